//! One point's part of the stage: its scans in, its readings, health and conditions out.

use api::Places;
use api::v1::{
    self, ClockQuality, Condition, ConditionKind, PointHealth, Reading, ScanRun, SensorHealth, SensorStatus,
};
use domain::{Micros, Quality, Site, site::Point};
use pipeline::Output;
use ranfis::{Doubt, Estimate, Health, Status};
use serde::{Deserialize, Serialize};

use crate::{
    calibrator::{self, Deed, Fitted, Logbook},
    operation::{Operation, Source},
};

/// There is gas when even the interval's lower end is above this share of the calibrated range.
const GAS_SHARE: f64 = 0.02;
/// The same for an analyser, in the point's unit.
const GAS_BY_ANALYSER: f64 = 1.0;
/// Pure gas, in ppb. Sums of larger values could overflow.
const LARGEST_CONCENTRATION: f64 = 1e9;

#[derive(Serialize, Deserialize)]
pub struct Active {
    pub model_id: String,
    pub state: ranfis::State,
    /// Loaded again after a restart, and after a change to the description.
    #[serde(skip)]
    pub fitted: Option<Fitted>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PointState {
    pub active: Option<Active>,
    pub logbook: Logbook,
    pub operation: Operation,
    /// What was last published.
    health: Vec<Health>,
    failed: Vec<String>,
    is_out_of_range: bool,
    is_old: bool,
}

impl PointState {
    pub fn activate(&mut self, model_id: String, fitted: Fitted) {
        self.active = Some(Active { model_id, state: fitted.start(&self.logbook), fitted: Some(fitted) });
        self.health.clear();
    }

    pub fn record(&mut self, time: Micros, deed: Deed) {
        if let Some(Active { state, fitted: Some(fitted), .. }) = &mut self.active {
            // The call tried it on this model. One activated since may refuse it, and is then left as it is.
            _ = fitted.apply(state, time, &deed);
        }
        self.logbook.add(time, deed);
    }

    pub fn take(&mut self, site: &Site, point: &Point, run: &ScanRun, output: &mut Output) {
        let places = match (&point.analyser, self.active.as_ref().and_then(|active| active.fitted.as_ref())) {
            (Some(channel), _) => Places::new(run, [channel.as_str()]),
            (None, fitted) => Places::new(run, fitted.iter().flat_map(|fitted| fitted.layout.channels())),
        };
        let (source, mut values) = (Source::new(point, run), Vec::new());
        let mut reading =
            Reading { point_id: point.id.clone(), unit: point.unit.label(&point.solvent), ..Default::default() };
        for scan in &run.scans {
            values.clear();
            values.extend(places.values(scan));
            reading.time = scan.time;
            let has_gas = self.measure(point, &values, &mut reading, output);
            if scan.clock() == ClockQuality::Unset && reading.value.is_some() {
                describe(&mut reading, Quality::Uncertain, "the gateway's clock is not set");
            }
            let (state, state_source) = self.operation.step(site, point, &source, scan, has_gas);
            reading.set_state(state.into());
            reading.set_state_source(state_source.into());
            output.emit(&reading);
        }
    }

    /// Fills in the value and its quality, and says whether there is gas.
    fn measure(&mut self, point: &Point, values: &[f64], reading: &mut Reading, output: &mut Output) -> bool {
        let present = |value: f64| value.is_finite().then_some(value);
        if point.analyser.is_some() {
            reading.value = Some(values[0]).filter(|value| value.abs() <= LARGEST_CONCENTRATION);
            match reading.value {
                Some(_) => describe(reading, Quality::Good, ""),
                None if values[0].is_nan() => describe(reading, Quality::Bad, "no signal from the analyser"),
                None => describe(reading, Quality::Bad, "the analyser's value is impossible"),
            }
            return reading.value.is_some_and(|value| value > GAS_BY_ANALYSER);
        }
        let Some(Active { model_id, state, fitted: Some(fitted) }) = &mut self.active else {
            describe(reading, Quality::Bad, "not calibrated yet");
            return false;
        };
        let time = api::micros(reading.time);
        state.upkeep = calibrator::upkeep(point);
        let estimate = fitted.model.step(state, time, values);
        [reading.value, reading.low, reading.high] = [estimate.value, estimate.low, estimate.high].map(present);
        reading.at_least = estimate.at_least();
        reading.model_id.clone_from(model_id);
        describe(reading, estimate.quality, estimate.reason());
        let has_gas = estimate.low > GAS_SHARE * fitted.model.conditions.range[1];
        self.publish_health(point, time, output);
        self.publish_doubts(point, time, &estimate, output);
        has_gas
    }

    fn publish_health(&mut self, point: &Point, time: Micros, output: &mut Output) {
        let Some(Active { state, fitted: Some(fitted), .. }) = &self.active else { return };
        if state.health().eq(self.health.iter().copied()) {
            return;
        }
        self.health = state.health().collect();
        let names =
            fitted.layout.arrays.iter().flat_map(|array| array.channels.iter().map(move |channel| (array, channel)));
        let sensors = names.zip(&self.health).filter(|((_, channel), _)| !crate::channels::is_absent(channel));
        let sensors = sensors.map(|((array, channel), health)| SensorHealth {
            sensor: channel.clone(),
            array: array.name.clone(),
            status: wire_status(health.condition.status()).into(),
            reason: health.condition.reason().to_owned(),
            since_time: health.since.and_then(api::timestamp),
        });
        let health = PointHealth { point_id: point.id.clone(), time: api::timestamp(time), sensors: sensors.collect() };

        let needs_a_person = |sensor: &&SensorHealth| {
            matches!(sensor.status(), SensorStatus::Failure | SensorStatus::MaintenanceRequired)
        };
        let failed: Vec<_> = health.sensors.iter().filter(needs_a_person).collect();
        for name in self.failed.iter().filter(|name| !failed.iter().any(|sensor| sensor.sensor == **name)) {
            let message = format!("{name} works again");
            output.emit(&Condition {
                part: name.clone(),
                ..condition(ConditionKind::SensorFailed, point, time, false, message)
            });
        }
        for sensor in failed.iter().filter(|sensor| !self.failed.contains(&sensor.sensor)) {
            let message = format!("sensor {}: {}", sensor.sensor, sensor.reason);
            output.emit(&Condition {
                part: sensor.sensor.clone(),
                ..condition(ConditionKind::SensorFailed, point, time, true, message)
            });
        }
        self.failed = failed.iter().map(|sensor| sensor.sensor.clone()).collect();
        output.emit(&health);
    }

    fn publish_doubts(&mut self, point: &Point, time: Micros, estimate: &Estimate, output: &mut Output) {
        let mut change = |was: &mut bool, is: bool, kind| {
            if std::mem::replace(was, is) != is {
                let message = format!(
                    "point {}: {}",
                    point.id,
                    if is { estimate.reason() } else { "readings are in order again" }
                );
                output.emit(&condition(kind, point, time, is, message));
            }
        };
        if estimate.quality != Quality::Bad {
            change(&mut self.is_out_of_range, estimate.at_least(), ConditionKind::CalibrationOutOfRange);
        }
        // A weightier doubt may hide these, so only a good value ends them.
        let needs_a_check = matches!(estimate.doubt, Some(Doubt::CheckOverdue | Doubt::LostGain | Doubt::Unverified));
        if needs_a_check || estimate.quality == Quality::Good {
            change(&mut self.is_old, needs_a_check, ConditionKind::CalibrationOld);
        }
    }
}

fn describe(reading: &mut Reading, quality: Quality, reason: &str) {
    reading.set_quality(v1::Quality::from(quality));
    reason.clone_into(&mut reading.reason);
}

fn condition(kind: ConditionKind, point: &Point, time: Micros, active: bool, message: String) -> Condition {
    Condition {
        kind: kind.into(),
        subject_id: point.id.clone(),
        part: String::new(),
        time: api::timestamp(time),
        active,
        message,
    }
}

fn wire_status(status: Status) -> SensorStatus {
    match status {
        Status::Ok => SensorStatus::Ok,
        Status::MaintenanceRequired => SensorStatus::MaintenanceRequired,
        Status::OutOfSpecification => SensorStatus::OutOfSpecification,
        Status::FunctionCheck => SensorStatus::FunctionCheck,
        Status::Failure => SensorStatus::Failure,
    }
}
