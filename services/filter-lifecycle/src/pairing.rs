//! Joins a bed's inlet readings to its outlet readings. Each point's come in order, but either may be far ahead.

use std::collections::VecDeque;

use carbon::Sample;
use domain::{
    Micros,
    time::{MINUTE, SECOND},
};
use serde::{Deserialize, Serialize};

/// An outlet waits this long, by arrival times, for an inlet that has fallen silent.
const PATIENCE: Micros = 10 * SECOND;
/// An inlet reading serves outlets this much later.
const FRESH: Micros = 2 * MINUTE;
const MOST_WAITING: usize = 20_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outlet {
    pub time: Micros,
    pub value: Option<f64>,
    pub running: Option<bool>,
    pub arrived: Micros,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pairing {
    outlets: VecDeque<Outlet>,
    inlets: VecDeque<(Micros, Option<f64>, Micros)>,
}

impl Pairing {
    pub fn add_outlet(&mut self, outlet: Outlet) {
        self.outlets.push_back(outlet);
    }

    pub fn add_inlet(&mut self, time: Micros, value: Option<f64>, arrived: Micros) {
        // Those whose outlets have not come by now will not be matched.
        while self.inlets.len() >= MOST_WAITING || self.inlets.front().is_some_and(|old| arrived - old.2 > FRESH) {
            self.inlets.pop_front();
        }
        self.inlets.push_back((time, value, arrived));
    }

    /// The next outlet that need wait no longer, with the inlet of its moment.
    pub fn next(&mut self, has_inlet: bool, arrived: Micros) -> Option<Sample> {
        let first = self.outlets.front()?;
        let caught_up = self.inlets.back().is_some_and(|inlet| inlet.0 >= first.time);
        if has_inlet && !caught_up && arrived - first.arrived < PATIENCE && self.outlets.len() < MOST_WAITING {
            return None;
        }
        let Outlet { time, value, running, .. } = self.outlets.pop_front()?;
        while self.inlets.get(1).is_some_and(|later| later.0 <= time) {
            self.inlets.pop_front();
        }
        let inlet = self.inlets.front().filter(|inlet| (time - inlet.0).abs() <= FRESH).and_then(|inlet| inlet.1);
        Some(Sample { time, outlet: value, inlet, running })
    }
}

#[cfg(test)]
mod tests {
    use domain::time::HOUR;

    use super::*;

    fn outlet(time: Micros) -> Outlet {
        Outlet { time, value: Some(1.0), running: None, arrived: 0 }
    }

    #[test]
    fn a_backlog_of_outlets_waits_for_its_inlets_but_not_for_ever() {
        let mut pairing = Pairing::default();
        (0..3).for_each(|hour| pairing.add_outlet(outlet(hour * HOUR)));
        assert_eq!(pairing.next(true, 0), None);
        (0..2).for_each(|hour| pairing.add_inlet(hour * HOUR, Some(hour as f64), 0));
        let mut inlets =
            |arrived| std::iter::from_fn(|| pairing.next(true, arrived)).map(|sample| sample.inlet).collect::<Vec<_>>();
        assert_eq!(inlets(0), [Some(0.0), Some(1.0)]);
        assert_eq!(inlets(PATIENCE), [None]);
    }
}
