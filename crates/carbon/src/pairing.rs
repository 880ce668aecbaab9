//! Joins a bed's inlet readings to its outlet readings. Each point's come in order, but either may be far ahead.

use std::collections::VecDeque;

use domain::{
    Micros,
    time::{MINUTE, SECOND},
};
use serde::{Deserialize, Serialize};

use crate::Sample;

/// An outlet waits this long, by arrival times, for an inlet that has fallen silent.
pub const INLET_PATIENCE: Micros = 10 * SECOND;
/// An inlet reading serves outlets this much later.
pub const INLET_HOLD: Micros = 2 * MINUTE;
const MOST_WAITING: usize = 20_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outlet {
    pub time: Micros,
    pub value: Option<f64>,
    pub running: Option<bool>,
    pub arrived: Micros,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Inlet {
    pub time: Micros,
    pub value: Option<f64>,
    pub arrived: Micros,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pairing {
    outlets: VecDeque<Outlet>,
    /// Never empty again after the first.
    inlets: VecDeque<Inlet>,
}

impl Pairing {
    pub fn add_outlet(&mut self, outlet: Outlet) {
        self.outlets.push_back(outlet);
    }

    pub fn add_inlet(&mut self, inlet: Inlet) {
        // Those whose outlets have not come by now are not kept for them.
        let is_old = |old: &Inlet| inlet.arrived - old.arrived > INLET_HOLD;
        while self.inlets.len() >= MOST_WAITING || self.inlets.get(1).is_some_and(is_old) {
            self.inlets.pop_front();
        }
        self.inlets.push_back(inlet);
    }

    pub fn latest_waiting_outlet(&self) -> Option<&Outlet> {
        self.outlets.back()
    }

    pub fn latest_inlet(&self) -> Option<Micros> {
        self.inlets.back().map(|inlet| inlet.time)
    }

    /// Whether the inlet of that moment may have been dropped.
    pub fn has_passed(&self, time: Micros) -> bool {
        self.inlets.front().is_some_and(|inlet| inlet.time > time)
    }

    /// The next outlet that need wait no longer, with the inlet of its moment.
    pub fn next(&mut self, has_inlet: bool, now: Micros) -> Option<Sample> {
        let first = self.outlets.front()?;
        let is_waiting = has_inlet && self.latest_inlet() < Some(first.time);
        if is_waiting && now - first.arrived < INLET_PATIENCE && self.outlets.len() < MOST_WAITING {
            return None;
        }
        let Outlet { time, value, running, .. } = self.outlets.pop_front()?;
        while self.inlets.get(1).is_some_and(|later| later.time <= time) {
            self.inlets.pop_front();
        }
        let inlet = self.inlets.front().filter(|inlet| (0..=INLET_HOLD).contains(&(time - inlet.time)));
        Some(Sample { time, outlet: value, inlet: inlet.and_then(|inlet| inlet.value), running })
    }
}

#[cfg(test)]
mod tests {
    use domain::time::HOUR;

    use super::*;

    #[test]
    fn a_backlog_of_outlets_waits_for_its_inlets_but_not_for_ever() {
        let mut pairing = Pairing::default();
        for hour in 0..3 {
            pairing.add_outlet(Outlet { time: hour * HOUR, value: Some(1.0), running: None, arrived: 0 });
        }
        assert_eq!(pairing.next(true, 0), None);
        for hour in 0..2 {
            pairing.add_inlet(Inlet { time: hour * HOUR, value: Some(hour as f64), arrived: 0 });
        }
        let mut inlets =
            |now| std::iter::from_fn(|| pairing.next(true, now)).map(|sample| sample.inlet).collect::<Vec<_>>();
        assert_eq!(inlets(0), [Some(0.0), Some(1.0)]);
        assert_eq!(inlets(INLET_PATIENCE), [None]);
    }
}
