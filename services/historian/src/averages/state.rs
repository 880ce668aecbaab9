//! The stage's state, and its stored form: all that 0.1.0 reads after a rollback, and then the state itself.

use std::collections::BTreeMap;

use domain::{Micros, Site};
use emissions::{
    Basis, Released,
    alarm::{Alarms, FloodGate},
};
use pipeline::BySubject;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{point::PointState, writer::Extent};
use crate::alarms::Desk;

pub struct State {
    pub points: BySubject<PointState>,
    pub desk: Desk,
    /// As 0.1.0 left them, until the site's description is at hand.
    released: BTreeMap<String, ReleasedPoint>,
}

#[derive(Serialize, Deserialize)]
struct ReleasedPoint {
    periods: Released,
    extent: Extent,
    model_id: String,
    analyser_down: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredState<A, C> {
    released: BTreeMap<String, ReleasedPoint>,
    alarms: A,
    current: Option<C>,
}

impl State {
    pub fn needs_upgrade(&self) -> bool {
        !self.released.is_empty()
    }

    /// Takes over a state of 0.1.0, which held the description `site`.
    pub fn upgrade(&mut self, site: &Site, applied: Micros) {
        for (id, released) in std::mem::take(&mut self.released) {
            let mut point = PointState::new(site);
            point.grid.set_service(!site.retired && site.point(&id).is_some(), applied);
            let basis = Basis::of_point(site, &id);
            (point.averager, point.limits) = released.periods.upgrade(&basis, &released.model_id);
            point.has_had_limits = basis.has_limits();
            point.extent = released.extent;
            point.analyser.is_down = released.analyser_down;
            self.points.insert(id, Box::new(point));
        }
    }
}

impl Default for State {
    fn default() -> Self {
        let desk = Desk::gated(Alarms::default(), FloodGate::default());
        Self { points: BySubject::new(), desk, released: BTreeMap::new() }
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.needs_upgrade() {
            return (&self.released, &self.desk.alarms).serialize(serializer);
        }
        let mut released = BTreeMap::new();
        for (id, point) in &self.points {
            let as_released = ReleasedPoint {
                periods: Released::of(&point.averager, &point.limits),
                extent: point.extent,
                model_id: point.averager.model_id().to_owned(),
                analyser_down: point.analyser.is_down,
            };
            released.insert(id.clone(), as_released);
        }
        let current = Some((&self.points, &self.desk.gate));
        StoredState { released, alarms: &self.desk.alarms, current }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredState::<Alarms, (BySubject<PointState>, Option<FloodGate>)>::deserialize(deserializer)?;
        let released = if stored.current.is_some() { BTreeMap::new() } else { stored.released };
        let (points, gate) = stored.current.unwrap_or_default();
        Ok(Self { points, desk: Desk::gated(stored.alarms, gate.unwrap_or_default()), released })
    }
}
