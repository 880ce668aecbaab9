//! What the plant behind a point is doing, and how we know.

use std::ops::Range;

use api::Places;
use api::v1::{Scan, ScanRun};
use domain::{
    Micros, OperatingState, Site, StateSource,
    site::{FAN_RUNNING_AMPERES, Point, Running},
    time::MINUTE,
};
use serde::{Deserialize, Serialize};

/// How long a signal stands when its frames are lost.
const SIGNAL_HOLD: Micros = MINUTE;
/// How long after the last gas the plant is taken to be running, since work comes in bursts.
const GAS_HOLD: Micros = 30 * MINUTE;

/// The source that a point uses in one run of scans.
pub struct Source {
    running: Running,
    place: Places,
}

impl Source {
    /// Where the description is silent: a channel `running`, then one `fan_current`, and then the gas.
    pub fn new(point: &Point, run: &ScanRun) -> Self {
        let channel = |name: &str| run.channels.iter().find(|channel| *channel == name).cloned();
        let running = (point.running.clone())
            .or_else(|| Some(Running::Plc { channel: channel("running")? }))
            .or_else(|| Some(Running::FanCurrent { channel: channel("fan_current")?, above: FAN_RUNNING_AMPERES }))
            .unwrap_or(Running::Gas {});
        let name = match &running {
            Running::FanCurrent { channel, .. } | Running::Plc { channel } => Some(channel.as_str()),
            Running::Schedule(_) | Running::Gas {} => None,
        };
        Self { place: Places::new(run, name), running }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Operation {
    maintenance: Range<Micros>,
    /// The last signal: when it came, and whether it said running.
    signal: Option<(Micros, bool)>,
    last_gas: Option<Micros>,
    last_idle: Option<Micros>,
}

impl Operation {
    pub fn declare_maintenance(&mut self, from: Micros, to: Micros) {
        // Scans from the earlier part may still be on their way.
        let start = if self.maintenance.contains(&from) { self.maintenance.start } else { from };
        self.maintenance = start..to;
    }

    pub fn step(
        &mut self,
        site: &Site,
        point: &Point,
        source: &Source,
        scan: &Scan,
        has_gas: bool,
    ) -> (OperatingState, StateSource) {
        let time = api::micros(scan.time);
        let is_within = |since: Micros, hold: Micros| (0..=hold).contains(&time.saturating_sub(since));
        if self.maintenance.contains(&time) {
            return (OperatingState::Maintenance, StateSource::Operator);
        }
        let signal = source.place.values(scan).next().filter(|signal| signal.is_finite());
        let mut held = |says_running: Option<bool>| {
            self.signal = says_running.map(|running| (time, running)).or(self.signal);
            self.signal.filter(|signal| is_within(signal.0, SIGNAL_HOLD)).map(|signal| signal.1)
        };
        let known = match &source.running {
            Running::FanCurrent { above, .. } => {
                held(signal.map(|amperes| amperes > *above)).zip(Some(StateSource::FanCurrent))
            }
            Running::Plc { .. } => held(signal.map(|signal| signal != 0.0)).zip(Some(StateSource::Plc)),
            Running::Schedule(schedule) => Some((schedule.includes(time, &site.timezone), StateSource::Schedule)),
            Running::Gas {} => None,
        };

        self.last_gas = if has_gas { Some(time) } else { self.last_gas };
        let start_up = Micros::from(point.start_up_minutes) * MINUTE;
        match known {
            // Work outside the shift emits all the same.
            Some((false, StateSource::Schedule)) if has_gas => (OperatingState::Running, StateSource::Inferred),
            Some((false, source)) => {
                self.last_idle = Some(time);
                (OperatingState::Idle, source)
            }
            Some((true, source)) if start_up > 0 && self.last_idle.is_some_and(|idle| is_within(idle, start_up)) => {
                (OperatingState::StartUp, source)
            }
            Some((true, source)) => (OperatingState::Running, source),
            None if self.last_gas.is_some_and(|gas| is_within(gas, GAS_HOLD)) => {
                (OperatingState::Running, StateSource::Inferred)
            }
            None => (OperatingState::Unknown, StateSource::Inferred),
        }
    }
}

#[cfg(test)]
mod tests {
    use OperatingState::*;

    use super::*;

    /// The state at each of some minutes, with the value of the one channel and whether there is gas.
    fn states(keys: &str, channel: &str, scans: &[(i64, f64, bool)]) -> Vec<(OperatingState, StateSource)> {
        let site = Site::from_toml(&format!("id = 's'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{keys}")).unwrap();
        let source = Source::new(&site.points[0], &ScanRun { channels: vec![channel.into()], ..Default::default() });
        let mut operation = Operation::default();
        operation.declare_maintenance(100 * MINUTE, 200 * MINUTE);
        operation.declare_maintenance(110 * MINUTE, 110 * MINUTE);
        let step = |&(minute, value, has_gas)| {
            let scan = Scan { time: api::timestamp(minute * MINUTE), values: vec![value], ..Default::default() };
            operation.step(&site, &site.points[0], &source, &scan, has_gas)
        };
        scans.iter().map(step).collect()
    }

    #[test]
    fn a_fan_tells_idle_start_up_and_running_and_its_silence_is_unknown() {
        let nan = f64::NAN;
        let scans = [(0, 0.1), (5, 4.0), (6, 4.0), (7, nan), (8, nan), (105, 4.0), (110, 4.0)]
            .map(|(at, amperes)| (at, amperes, false));
        let found = states("start_up_minutes = 5", "fan_current", &scans);
        assert_eq!(
            found.iter().map(|found| found.0).collect::<Vec<_>>(),
            [Idle, StartUp, Running, Running, Unknown, Maintenance, Running]
        );
        assert_eq!((found[0].1, found[5].1), (StateSource::FanCurrent, StateSource::Operator));
    }

    #[test]
    fn gas_means_running_but_clean_air_does_not_mean_idle() {
        let found = states("", "other", &[(0, 0.0, false), (1, 0.0, true), (31, 0.0, false), (32, 0.0, false)]);
        assert_eq!(found, [Unknown, Running, Running, Unknown].map(|state| (state, StateSource::Inferred)));
        let shift = "running = { by = 'schedule', days = ['thu'], from = '00:00', to = '01:00' }";
        let found = states(shift, "fan_current", &[(0, 0.0, false), (60, 9.0, false), (61, 9.0, true)]);
        assert_eq!(
            found,
            [(Running, StateSource::Schedule), (Idle, StateSource::Schedule), (Running, StateSource::Inferred)]
        );
    }
}
