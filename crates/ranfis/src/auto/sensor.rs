//! One sensor: how its signal maps onto its array's common level, and what the signal alone says of its health.

use domain::{Micros, time::MINUTE};
use serde::{Deserialize, Serialize};

use super::{pace::Pace, record::Record};
use crate::{Condition, Health, linalg::dot, stats::Pairs};

/// A shorter silence is a few lost frames; a longer one may have been a loss of power.
const SILENCE: Micros = 5 * MINUTE;
const SILENT_SCANS: Micros = 5;
/// A sensor that holds a value above this level is taken as saturated even if it has been higher.
const HIGH_LEVEL: f64 = 2.5;
const LARGEST_LEVEL: f64 = 1e6;

/// `signal = offset + gain x level + ambient . inputs`, where the level has a mean of 0 and a deviation of 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sensor {
    pub offset: f64,
    /// Negative for a signal that falls as the gas rises.
    pub gain: f64,
    pub ambient: Vec<f64>,
    /// Its held-out error in level, and how that grows with the level's distance from the usual one.
    pub noise: f64,
    pub gain_error: f64,
    /// The signal at which it was seen to stop rising.
    pub ceiling: Option<f64>,
}

impl Sensor {
    pub fn level(&self, signal: f64, ambient: &[f64]) -> f64 {
        ((signal - self.offset - dot(&self.ambient, ambient)) / self.gain).clamp(-LARGEST_LEVEL, LARGEST_LEVEL)
    }
}

/// How often a sound sensor of this type repeats a value exactly.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeats {
    /// More repeats than this at its highest value mean saturation.
    pub pinned: u32,
    /// More than this anywhere mean that it may be stuck.
    pub still: u32,
    /// More than this mean that it is stuck, whatever the others do. `None` for a type that often rests on a value.
    pub frozen: Option<u32>,
}

/// The part that a sensor can play in one scan, from the most trusted to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Trusted,
    /// Repeating a value, which the others may yet bear out.
    Still,
    Pinned,
    Aligning,
    Warming,
    Suspect,
    Stuck,
    Absent,
}

/// A correction in service, from a check or from aligning a new sensor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trim {
    pub gain: f64,
    pub offset: f64,
}

impl Default for Trim {
    fn default() -> Self {
        Self { gain: 1.0, offset: 0.0 }
    }
}

impl Trim {
    pub fn apply(self, level: f64) -> f64 {
        self.gain * level + self.offset
    }
}

/// What is remembered of one sensor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    pub health: Health,
    pub trim: Trim,
    pub record: Record,
    /// The neighbours' level against this sensor's, while it is new.
    pub aligning: Option<Pairs>,
    pub is_stuck: bool,
    /// Its smoothed distance from the array's level.
    pub contrast: f64,
    /// When it last had a signal, or when watching began.
    heard: Option<Micros>,
    signal: Option<f64>,
    repeats: u32,
    /// Its highest signal of late, turned so that higher is more gas.
    peak: f64,
    warm_at: Option<Micros>,
}

impl Watch {
    /// Takes in a signal, and gives the sensor's role and its own idea of the level.
    pub fn observe(&mut self, sensor: &Sensor, rules: &Observing, signal: f64) -> (Role, f64) {
        let Observing { pace, ambient, repeats, warm_up, .. } = *rules;
        let was_silent = self.is_silent(pace);
        if !signal.is_finite() {
            self.heard.get_or_insert(pace.time);
            return (Role::Absent, f64::NAN);
        }
        if was_silent && pace.usual < warm_up {
            self.warm_at = Some(pace.time.saturating_add(warm_up));
        }
        self.warm_at = self.warm_at.filter(|&warm_at| pace.time < warm_at && !pace.restarted);
        self.heard = Some(pace.time);

        let upwards = signal * sensor.gain.signum();
        if self.signal == Some(signal) {
            self.repeats = self.repeats.saturating_add(1);
        } else {
            let faded = self.peak + (upwards - self.peak) / 1024.0;
            self.peak = if self.signal.is_some() { faded.max(upwards) } else { upwards };
            (self.signal, self.repeats, self.is_stuck) = (Some(signal), 0, false);
        }

        let level = self.trim.apply(sensor.level(signal, ambient));
        let is_at_peak = self.repeats > repeats.pinned && level > if upwards >= self.peak { 0.0 } else { HIGH_LEVEL };
        let role = match () {
            () if self.is_stuck => Role::Stuck,
            () if is_at_peak || sensor.ceiling == Some(signal) => Role::Pinned,
            () if repeats.frozen.is_some_and(|frozen| self.repeats > frozen) => Role::Stuck,
            () if self.warm_at.is_some() => Role::Warming,
            () if self.aligning.is_some() => Role::Aligning,
            () if self.repeats > repeats.still && !self.record.is_suspect() => Role::Still,
            () if self.record.is_suspect() => Role::Suspect,
            () => Role::Trusted,
        };
        (role, level)
    }

    pub fn end_warm_up(&mut self) {
        self.warm_at = None;
    }

    /// Whether it has repeated itself for longer than a sound sensor does.
    pub fn is_still(&self, repeats: &Repeats) -> bool {
        self.repeats > repeats.still
    }

    fn is_silent(&self, pace: &Pace) -> bool {
        let patience = SILENCE.max(pace.usual.saturating_mul(SILENT_SCANS));
        self.heard.is_some_and(|heard| pace.time.saturating_sub(heard) > patience)
    }

    pub fn report(&mut self, role: Role, pace: &Pace) {
        let condition = match role {
            Role::Absent if self.is_silent(pace) => Condition::NoSignal,
            Role::Absent => self.health.condition,
            _ if self.is_stuck => Condition::Stuck,
            Role::Stuck => Condition::Stuck,
            Role::Pinned => Condition::Saturated,
            Role::Warming => Condition::WarmingUp,
            Role::Aligning => Condition::Aligning,
            Role::Trusted | Role::Still | Role::Suspect => self.record.condition(),
        };
        self.health.update(condition, pace.time);
    }
}

/// What all of an array's sensors are observed with in one scan.
#[derive(Clone, Copy)]
pub struct Observing<'a> {
    pub pace: &'a Pace,
    pub ambient: &'a [f64],
    pub repeats: &'a Repeats,
    pub warm_up: Micros,
    /// Widens what is tolerated, where training was short or saw other weather.
    pub latitude: f64,
}
