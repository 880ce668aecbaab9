//! Scans to readings.

use std::ops::RangeInclusive;

use domain::{
    Micros, OperatingState, Places, Quality, StateSource,
    site::{AIRFLOWS, Point},
    time::{DAY, SECOND},
};
use jiff::tz::TimeZone;
use ranfis::{CheckOutcome, Estimate};
use serde::{Deserialize, Serialize};

use crate::{
    Fitted, Operation, Timeline, Wiring,
    cadence::Cadence,
    operation::Evidence,
    transmitter::{Fault, Stillness},
};

/// There is gas when even the interval's lower end is above this share of the calibrated range.
const GAS_SHARE: f64 = 0.02;
/// The same for an analyser, in the point's unit.
const GAS_BY_ANALYSER: f64 = 1.0;
/// The first scans were dated by a wrong clock if the silence after them is longer than this, and than so many times
/// their own span. Scans that span a day are believed.
const STRAY_SILENCE: Micros = 2 * DAY;
const STRAY_SILENCE_RATIO: i64 = 10_000;
/// Two boxes on one bus date the same scan less than this apart.
const COPY_WITHIN: Micros = SECOND;

/// What an [`InForce`](crate::InForce) names, loaded.
#[derive(Clone, Default)]
pub struct Setup {
    pub model: Option<Fitted>,
    pub stand_in: Option<Fitted>,
    /// The reason that excluded readings give.
    pub exclusion: Option<String>,
    pub is_maintenance: bool,
}

/// A model at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibrator {
    pub model_id: String,
    pub state: ranfis::State,
}

/// All that one point's readings so far mean for the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Engine {
    pub calibrator: Option<Calibrator>,
    pub operation: Operation,
    pub watch: Watch,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    /// The time of the latest scan.
    pub last: Option<Micros>,
    /// That of the first, until the scans span a day.
    first: Option<Micros>,
    /// The model in force works on beside it, so that what follows a restated span stays as it was.
    stand_in: Option<Calibrator>,
    cadence: Cadence,
    stillness: Stillness,
    origin: Origin,
}

/// Who sent a scan, and a fingerprint of its values.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Origin {
    epoch: u64,
    fingerprint: u64,
}

/// The numbers are NaN where there are none.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub quality: Quality,
    pub reason: &'a str,
    pub at_least: bool,
    pub model_id: &'a str,
    /// What the plant is doing, also during maintenance.
    pub plant_state: OperatingState,
    pub state_source: StateSource,
    /// Zero for a fast source, and while it is not known.
    pub period: Micros,
    pub airflow: Option<f64>,
    /// That of the model in force, whatever became of the reading.
    pub estimate: Option<Estimate>,
}

impl<'a> Reading<'a> {
    fn without_value(reason: &'a str) -> Self {
        Self {
            value: f64::NAN,
            low: f64::NAN,
            high: f64::NAN,
            quality: Quality::Bad,
            reason,
            at_least: false,
            model_id: "",
            plant_state: OperatingState::Unknown,
            state_source: StateSource::Inferred,
            period: 0,
            airflow: None,
            estimate: None,
        }
    }

    fn of_model(fitted: &'a Fitted, estimate: Estimate) -> Self {
        let Estimate { value, low, high, quality, .. } = estimate;
        let named = Self { model_id: &fitted.model_id, ..Self::without_value(estimate.reason()) };
        Self { value, low, high, quality, at_least: estimate.at_least(), ..named }
    }

    fn of_transmitter(value: f64, fault: Option<Fault>) -> Self {
        let quality = fault.map_or(Quality::Good, Fault::quality);
        Self {
            value: if quality == Quality::Bad { f64::NAN } else { value },
            quality,
            at_least: fault == Some(Fault::Saturated),
            ..Self::without_value(fault.map_or("", Fault::reason))
        }
    }

    fn withdraw_value(&mut self, reason: &'a str) {
        (self.value, self.low, self.high) = (f64::NAN, f64::NAN, f64::NAN);
        self.quality = Quality::Bad;
        self.at_least = false;
        self.reason = reason;
    }
}

impl Engine {
    /// The times of all scans so far, if the next one at `time` shows that a wrong clock dated them.
    pub fn strays_before(&self, time: Micros) -> Option<RangeInclusive<Micros>> {
        let (first, last) = self.watch.first.zip(self.watch.last)?;
        (time - last > STRAY_SILENCE.max((last - first) * STRAY_SILENCE_RATIO)).then_some(first..=last)
    }

    /// Whether the next scan is one of its own, and not another box's copy of the latest.
    pub fn admit(&mut self, time: Micros, epoch: u64, values: &[f64]) -> bool {
        let fingerprint = values.iter().fold(0, |sum: u64, value| sum.rotate_left(7) ^ value.to_bits());
        let latest = self.watch.origin;
        let is_close = self.watch.last.is_some_and(|last| time - last < COPY_WITHIN);
        if is_close && epoch != latest.epoch && fingerprint == latest.fingerprint {
            return false;
        }
        self.watch.origin = Origin { epoch, fingerprint };
        true
    }

    pub fn period(&self) -> Option<Micros> {
        self.watch.cadence.period()
    }

    /// Whether the scans have only just begun, and have yet to show their period.
    pub fn awaits_period(&self) -> bool {
        self.watch.first.is_some() && self.period().is_none()
    }

    /// Before the first scan: the second comes so much later.
    pub fn expect_step(&mut self, step: Micros) {
        self.watch.cadence.observe(step);
    }

    /// Catches up with what was done since the latest scan and up to `time`. Call it before a scan at that time,
    /// unless the scan before had the same `setup`. Gives what became of each check, and each refusal.
    pub fn enter(
        &mut self,
        timeline: &Timeline,
        setup: &Setup,
        time: Micros,
    ) -> Vec<(Micros, Result<CheckOutcome, ranfis::Error>)> {
        let since = self.watch.last.unwrap_or(Micros::MIN);
        let mut outcomes = Vec::new();
        for (held, wanted) in [(&mut self.calibrator, &setup.model), (&mut self.watch.stand_in, &setup.stand_in)] {
            match (held.as_mut(), wanted) {
                (_, None) => *held = None,
                (Some(held), Some(fitted)) if held.model_id == fitted.model_id => {
                    for (time, upkeep) in timeline.upkeep(since, time) {
                        let outcome = fitted.apply(&mut held.state, time, upkeep).transpose();
                        outcomes.extend(outcome.map(|outcome| (time, outcome)));
                    }
                }
                (_, Some(fitted)) => {
                    *held = Some(Calibrator { model_id: fitted.model_id.clone(), state: fitted.start(timeline, time) });
                }
            }
        }
        outcomes
    }

    /// Takes a scan, whose `values` are those of the channels that `wiring` was made for.
    pub fn step<'a>(
        &mut self,
        point: &Point,
        zone: &TimeZone,
        setup: &'a Setup,
        wiring: &mut Wiring,
        time: Micros,
        values: &[f64],
    ) -> Reading<'a> {
        let step = self.watch.advance_to(time);
        let (mut reading, has_gas) = match point.analyser {
            Some(_) => {
                let value = wiring.analyser.only(values).unwrap_or(f64::NAN);
                let reading = Reading::of_transmitter(value, Fault::of(point, value));
                (reading, reading.value > GAS_BY_ANALYSER)
            }
            None => self.calibrate(setup, wiring, time, values),
        };

        // Span gas, and values that a person has disowned, say nothing of the plant.
        let has_gas = has_gas && !setup.is_maintenance && setup.exclusion.is_none();
        let seen = Evidence { time, running: &wiring.running, signal: wiring.running_signal.only(values), has_gas };
        (reading.plant_state, reading.state_source) = self.operation.step(point, zone, seen);
        if point.analyser.is_some() && reading.quality == Quality::Good {
            let is_running = reading.plant_state == OperatingState::Running;
            if self.watch.stillness.observe(point, reading.value, step, is_running) {
                reading.withdraw_value(Fault::Frozen.reason());
            }
        }
        if let Some(reason) = &setup.exclusion {
            reading.withdraw_value(reason);
        }

        let described_period = point.period_seconds.map(|seconds| Micros::from(seconds) * SECOND);
        reading.period = described_period.or(self.period()).unwrap_or(0);
        // A standing fan's meter reads a little either side of zero.
        reading.airflow = wiring.airflow.only(values).filter(|flow| flow <= AIRFLOWS.end()).map(|flow| flow.max(0.0));
        reading
    }

    /// Also says whether there is gas.
    fn calibrate<'a>(
        &mut self,
        setup: &'a Setup,
        wiring: &mut Wiring,
        time: Micros,
        values: &[f64],
    ) -> (Reading<'a>, bool) {
        let Wiring { sensors, stand_in_sensors, inputs, .. } = wiring;
        let mut estimate = |held: &mut Option<Calibrator>, fitted: &'a Option<Fitted>, places: &Places| {
            let (held, fitted) = held.as_mut().zip(fitted.as_ref())?;
            inputs.clear();
            inputs.extend(places.values(values));
            Some((fitted, fitted.step(&mut held.state, time, inputs)))
        };
        let in_force = estimate(&mut self.calibrator, &setup.model, sensors);
        let stand_in = estimate(&mut self.watch.stand_in, &setup.stand_in, stand_in_sensors);
        let Some((fitted, shown)) = stand_in.or(in_force) else {
            return (Reading::without_value("not calibrated yet"), false);
        };
        let reading = Reading { estimate: in_force.map(|(_, estimate)| estimate), ..Reading::of_model(fitted, shown) };
        (reading, shown.low > GAS_SHARE * fitted.model.conditions.range[1] * fitted.factor)
    }
}

impl Watch {
    /// Gives the time since the scan before.
    fn advance_to(&mut self, time: Micros) -> Micros {
        let Some(last) = self.last.replace(time) else {
            self.first = Some(time);
            return 0;
        };
        self.first = self.first.filter(|first| (0..DAY).contains(&time.saturating_sub(*first)));
        let step = time.saturating_sub(last).max(0);
        self.cadence.observe(step);
        step
    }
}
