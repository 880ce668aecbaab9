//! What has been said of a point's sensors, so that only changes are said.

use api::v1::{Condition, ConditionKind, PointHealth, SensorHealth, SensorStatus};
use domain::{Micros, Quality};
use pipeline::Output;
use ranfis::{Doubt, Estimate, Health, Status};
use readings::{Calibrator, Fitted};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Published {
    health: Vec<Health>,
    failed: Vec<String>,
    is_out_of_range: bool,
    is_old: bool,
}

/// The model in force, just after a scan.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub point_id: &'a str,
    pub time: Micros,
    pub calibrator: &'a Calibrator,
    pub fitted: &'a Fitted,
    /// `None` where the gas was not the duct's, or the values are disowned.
    pub estimate: Option<Estimate>,
}

impl Published {
    pub fn update(&mut self, finding: Finding, output: &mut Output) {
        self.update_health(finding, output);
        if let Some(estimate) = finding.estimate {
            self.update_doubts(finding, &estimate, output);
        }
    }

    fn update_health(&mut self, finding: Finding, output: &mut Output) {
        let Finding { point_id, time, calibrator, fitted, .. } = finding;
        if calibrator.state.health().eq(self.health.iter().copied()) {
            return;
        }
        self.health = calibrator.state.health().collect();
        let names =
            fitted.layout.arrays.iter().flat_map(|array| array.channels.iter().map(move |channel| (array, channel)));
        let sensors = names.zip(&self.health).filter(|((_, channel), _)| !readings::is_absent(channel));
        let sensors = sensors.map(|((array, channel), health)| SensorHealth {
            sensor: channel.clone(),
            array: array.name.clone(),
            status: wire_status(health.condition.status()).into(),
            reason: health.condition.reason().to_owned(),
            since_time: health.since.and_then(api::timestamp),
        });
        let health =
            PointHealth { point_id: point_id.to_owned(), time: api::timestamp(time), sensors: sensors.collect() };

        let needs_a_person = |sensor: &&SensorHealth| {
            matches!(sensor.status(), SensorStatus::Failure | SensorStatus::MaintenanceRequired)
        };
        let failed: Vec<_> = health.sensors.iter().filter(needs_a_person).collect();
        let of_sensor = |name: &String, active, message| Condition {
            part: name.clone(),
            ..condition(ConditionKind::SensorFailed, point_id, time, active, message)
        };
        for name in self.failed.iter().filter(|name| !failed.iter().any(|sensor| sensor.sensor == **name)) {
            output.emit(&of_sensor(name, false, format!("{name} works again")));
        }
        for sensor in failed.iter().filter(|sensor| !self.failed.contains(&sensor.sensor)) {
            output.emit(&of_sensor(&sensor.sensor, true, format!("sensor {}: {}", sensor.sensor, sensor.reason)));
        }
        self.failed = failed.iter().map(|sensor| sensor.sensor.clone()).collect();
        output.emit(&health);
    }

    fn update_doubts(&mut self, Finding { point_id, time, .. }: Finding, estimate: &Estimate, output: &mut Output) {
        let mut change = |was: &mut bool, is: bool, kind| {
            if std::mem::replace(was, is) != is {
                let news = if is { estimate.reason() } else { "readings are in order again" };
                output.emit(&condition(kind, point_id, time, is, format!("point {point_id}: {news}")));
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

pub fn condition(kind: ConditionKind, point_id: &str, time: Micros, active: bool, message: String) -> Condition {
    Condition {
        kind: kind.into(),
        subject_id: point_id.to_owned(),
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
