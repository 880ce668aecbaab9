//! One running plant: its mode, whether it has settled, whether its model still fits, and what it has saved.
//!
//! A state machine that is handed samples, events and the time, and leaves [`Effect`]s for its caller to carry out.

mod issue;
mod ledger;
mod steady;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::BTreeSet;

use domain::{Micros, site::Plant};
use serde::{Deserialize, Serialize};

use self::{issue::Last, ledger::Ledger, steady::Settling, watch::Watch};
pub use self::{
    issue::{Issued, Prompt},
    ledger::{Saving, saving_unit},
};
use crate::{Planner, Verdict};

/// Settled records between requests for a challenger: while the plant drifts, and otherwise.
const RETRAIN_DRIFTING: u32 = 96;
const RETRAIN_ANYWAY: u32 = 1000;
/// Closed loop ends after this many moves in a row that the plant did not make.
const MOST_REFUSALS: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Off,
    #[default]
    Advise,
    ClosedLoop(Path),
}

/// Who writes setpoints to the plant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Path {
    Gateway,
    Scada,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Alarm {
    Infeasible,
    /// The model cannot speak for the plant's state.
    Unsupported,
    /// Closed loop has ended by itself.
    FellBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// A settled record, to learn from.
    Record {
        time: Micros,
        values: Vec<f64>,
    },
    Saving(Saving),
    Alarm {
        alarm: Alarm,
        active: bool,
        message: String,
    },
    /// A challenger is wanted, for this reason.
    Retrain(String),
}

/// What is known of a plant at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub time: Micros,
    /// When it reached the centre.
    pub arrived: Micros,
    /// In the plant's order. NaN for a variable that it does not carry.
    pub values: &'a [f64],
    pub good: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Supervisor {
    mode: Mode,
    fallback: Option<String>,
    alarms: BTreeSet<Alarm>,
    effects: Vec<Effect>,
    /// The variables that `seen` is about.
    names: Vec<String>,
    seen: Seen,
    last: Option<Last>,
    /// Setpoints that an operator has just asked for.
    accepted: Option<(Path, Vec<f64>)>,
    /// The loop has decided on the present setting, and so answers for it.
    in_charge: bool,
    refusals: u32,
    /// Where the plant stood when a move was reported as made, until it has settled.
    left: Option<Vec<f64>>,
    records_since_training: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Seen {
    /// Of the latest sample: its own time, and the time by which it goes stale.
    latest: Option<(Micros, Micros)>,
    /// Each variable's latest value and its time. A source need not send all of them at once.
    values: Vec<(f64, Micros)>,
    bad: bool,
    /// The outcomes of the last settled record.
    recorded: Vec<f64>,
    settling: Settling,
    watch: Watch,
    ledger: Ledger,
}

impl Seen {
    /// The latest values, with NaN for those that have gone stale since.
    fn current(&self, plant: &Plant) -> Vec<f64> {
        let oldest = self.latest.map_or(0, |latest| latest.0.saturating_sub(plant.stale_after()));
        self.values.iter().map(|&(value, time)| if time >= oldest { value } else { f64::NAN }).collect()
    }
}

impl Supervisor {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Why closed loop ended by itself, until the mode is next set.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    pub fn is_drifting(&self) -> bool {
        self.seen.watch.is_drifting()
    }

    /// For each outcome, how far recent records lay above their predictions.
    pub fn biases(&self) -> impl Iterator<Item = f64> {
        self.seen.watch.biases()
    }

    pub fn has_advised(&self) -> bool {
        self.last.is_some()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn set_mode(&mut self, mode: Mode) {
        (self.mode, self.fallback, self.in_charge, self.refusals) = (mode, None, false, 0);
        self.seen.watch.forgive();
        self.alarm(Alarm::FellBack, None);
    }

    pub fn model_changed(&mut self) {
        (self.seen.watch, self.records_since_training) = (Watch::default(), 0);
    }

    /// Has the next advice applied, if it is about these setpoints.
    pub fn accept(&mut self, path: Path, setpoints: Vec<f64>) {
        self.accepted = Some((path, setpoints));
    }

    /// An acceptance that no advice followed at once must not move the plant later.
    pub fn drop_acceptance(&mut self) {
        self.accepted = None;
    }

    /// Word of a move: that it was made, or why it was not. Says whether that ended closed loop.
    pub fn reported(&mut self, plant: &Plant, result: Result<(), &str>) -> bool {
        let before = self.mode;
        // A refused move stays outstanding, so that it is not asked for again at once.
        let command = self.last.as_mut().filter(|_| result.is_ok()).and_then(Last::answer);
        match (result, self.seen.latest) {
            (Ok(()), Some((time, _))) => {
                self.seen.settling.expect_move(plant, time);
                self.left = command.or(self.left.take());
            }
            (Ok(()), None) => {}
            (Err(reason), _) => self.not_followed(reason),
        }
        self.mode != before
    }

    /// Takes a sample, and says whether it was newer than those before it.
    pub fn observe(&mut self, plant: &Plant, planner: Option<&Planner>, sample: Sample) -> bool {
        self.follow_description(plant);
        let Sample { time, arrived, .. } = sample;
        // One sample from a clock that is far ahead would make all later ones look old.
        let ahead = !plant.accelerated && time > arrived.saturating_add(plant.stale_after());
        if ahead || self.seen.latest.is_some_and(|latest| time < latest.0) {
            return false;
        }
        let seen = &mut self.seen;
        let repeated = seen.latest.is_some_and(|latest| time == latest.0);
        (seen.latest, seen.bad) =
            (Some((time, if plant.accelerated { arrived } else { time.min(arrived) })), !sample.good);
        for (known, &value) in seen.values.iter_mut().zip(sample.values).filter(|(_, value)| !value.is_nan()) {
            *known = (if sample.good && value.abs() < 1e30 { value } else { f64::NAN }, time);
        }
        let values = seen.current(plant);
        let inputs = &values[..plant.inputs()];
        if seen.bad || inputs.iter().any(|value| value.is_nan()) {
            seen.settling.interrupt(time);
            seen.ledger.interrupt();
        } else if !repeated {
            self.effects.extend(seen.ledger.take(plant, planner, time, inputs).map(Effect::Saving));
            let scales = planner.map_or(&[][..], |planner| &planner.model.card().scales);
            if let Some(record) = seen.settling.take(plant, scales, time, &values) {
                // Live meters never repeat themselves exactly: a frozen link does, and must teach the model nothing.
                let outcomes = &record.means[plant.inputs()..];
                let frozen =
                    outcomes.iter().map(|value| value.to_bits()).eq(seen.recorded.iter().map(|value| value.to_bits()));
                seen.recorded = outcomes.to_vec();
                let teaches = record.calm && !frozen;
                self.records_since_training += u32::from(teaches);
                planner.into_iter().for_each(|planner| self.check(planner, &record));
                self.effects.extend(teaches.then_some(Effect::Record { time, values: record.means }));
            }
        }
        true
    }

    /// What was seen of other variables, or in another order, means nothing now.
    fn follow_description(&mut self, plant: &Plant) {
        if !plant.names().eq(&self.names) {
            self.names = plant.names().map(str::to_owned).collect();
            self.seen = Seen { values: vec![(f64::NAN, 0); self.names.len()], ..Seen::default() };
            (self.last, self.left) = (None, None);
        }
    }

    fn check(&mut self, planner: &Planner, record: &steady::Steady) {
        let cornered = self.last.as_ref().is_some_and(|last| last.verdict == Verdict::Infeasible);
        if let Some(trouble) = self.seen.watch.check(planner, record, cornered).filter(|_| self.in_charge) {
            self.fall_back(&trouble);
        }
        match self.left.take() {
            Some(before) if !planner.plant.moved(&before, &record.means) => self.not_followed("its setpoints stayed"),
            Some(_) => self.refusals = 0,
            None => {}
        }

        let (enough, reason) = match self.is_drifting() {
            true => (RETRAIN_DRIFTING, "The plant has drifted from its model."),
            false => (RETRAIN_ANYWAY, "The plant has many new records."),
        };
        if planner.plant.learn && self.records_since_training >= enough {
            self.records_since_training = 0;
            self.effects.push(Effect::Retrain(reason.to_owned()));
        }
    }

    fn not_followed(&mut self, cause: &str) {
        self.refusals += 1;
        if self.refusals >= MOST_REFUSALS {
            self.fall_back(&format!("the plant did not make the last {MOST_REFUSALS} moves ({cause})"));
        }
    }

    /// Ends closed loop, with an alarm that gives the cause.
    pub fn fall_back(&mut self, cause: &str) {
        if let Mode::ClosedLoop(_) = self.mode {
            let reason = format!("Closed loop has ended, as {cause}. An operator must switch it on again.");
            self.alarm(Alarm::FellBack, Some(&reason));
            (self.mode, self.fallback, self.in_charge) = (Mode::Advise, Some(reason), false);
        }
    }

    /// Raises an alarm with this message, or ends it.
    fn alarm(&mut self, alarm: Alarm, message: Option<&str>) {
        if if message.is_some() { self.alarms.insert(alarm) } else { self.alarms.remove(&alarm) } {
            let (active, message) = (message.is_some(), message.unwrap_or_default().to_owned());
            self.effects.push(Effect::Alarm { alarm, active, message });
        }
    }
}
