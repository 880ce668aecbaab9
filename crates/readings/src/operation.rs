//! What the plant behind a point is doing, and how we know.

use domain::{
    Micros, OperatingState, StateSource,
    site::{Point, Running},
    time::MINUTE,
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// How long a signal stands when its frames are lost.
const SIGNAL_HOLD: Micros = MINUTE;
/// How long after the last gas the plant is taken to be running, since work comes in bursts.
const GAS_HOLD: Micros = 30 * MINUTE;

/// What one scan says of the plant.
pub(crate) struct Evidence<'a> {
    pub time: Micros,
    pub running: &'a Running,
    /// The fan's current or the PLC's flag.
    pub signal: Option<f64>,
    pub has_gas: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Operation {
    /// The last signal: when it came, and whether it said running.
    signal: Option<(Micros, bool)>,
    last_gas: Option<Micros>,
    last_idle: Option<Micros>,
}

impl Operation {
    pub(crate) fn step(&mut self, point: &Point, zone: &TimeZone, seen: Evidence) -> (OperatingState, StateSource) {
        let Evidence { time, running, signal, has_gas } = seen;
        let is_within = |since: Micros, hold: Micros| (0..=hold).contains(&time.saturating_sub(since));
        let mut held = |says_running: Option<bool>| {
            self.signal = says_running.map(|running| (time, running)).or(self.signal);
            self.signal.filter(|(since, _)| is_within(*since, SIGNAL_HOLD)).map(|(_, running)| running)
        };
        let known = match running {
            Running::FanCurrent { above, .. } => {
                held(signal.map(|amperes| amperes > *above)).zip(Some(StateSource::FanCurrent))
            }
            Running::Plc { .. } => held(signal.map(|signal| signal != 0.0)).zip(Some(StateSource::Plc)),
            Running::Schedule(schedule) => Some((schedule.includes(time, zone), StateSource::Schedule)),
            Running::Gas {} => None,
        };

        // What no longer tells is forgotten, so that a restatement soon comes back to the state that it replaces.
        let start_up = Micros::from(point.start_up_minutes) * MINUTE;
        self.last_gas = if has_gas { Some(time) } else { self.last_gas.filter(|gas| is_within(*gas, GAS_HOLD)) };
        self.last_idle = self.last_idle.filter(|idle| start_up > 0 && is_within(*idle, start_up));
        match known {
            // Work outside the shift emits all the same.
            Some((false, StateSource::Schedule)) if has_gas => (OperatingState::Running, StateSource::Inferred),
            Some((false, source)) => {
                self.last_idle = Some(time);
                (OperatingState::Idle, source)
            }
            Some((true, source)) if self.last_idle.is_some() => (OperatingState::StartUp, source),
            Some((true, source)) => (OperatingState::Running, source),
            None if self.last_gas.is_some() => (OperatingState::Running, StateSource::Inferred),
            None => (OperatingState::Unknown, StateSource::Inferred),
        }
    }
}

#[cfg(test)]
mod tests {
    use OperatingState::*;
    use domain::Site;

    use super::*;
    use crate::{Setup, Wiring};

    /// The state at each of some minutes, with the value of the one channel and whether there is gas.
    fn states(keys: &str, channel: &str, scans: &[(i64, f64, bool)]) -> Vec<(OperatingState, StateSource)> {
        let site = Site::from_toml(&format!("id = 's'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{keys}")).unwrap();
        let wiring = Wiring::new(&site.points[0], &Setup::default(), &[channel.into()]);
        let mut operation = Operation::default();
        let step = |&(minute, value, has_gas)| {
            let signal = wiring.running_signal.only(&[value]);
            let seen = Evidence { time: minute * MINUTE, running: &wiring.running, signal, has_gas };
            operation.step(&site.points[0], &site.timezone, seen)
        };
        scans.iter().map(step).collect()
    }

    #[test]
    fn a_fan_tells_idle_from_running_until_it_is_not_heard() {
        let scans = [(0, 0.1, true), (1, 3.0, false), (40, 3.0, false), (41, f64::NAN, false), (42, f64::NAN, false)];
        let found = states("start_up_minutes = 5", "fan_current", &scans);
        assert_eq!(found.iter().map(|found| found.0).collect::<Vec<_>>(), [Idle, StartUp, Running, Running, Unknown]);
        assert_eq!(found[0].1, StateSource::FanCurrent);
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
