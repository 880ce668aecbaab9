//! A site's readings into one bed's feed, whether they are live or stored.

use api::v1::{OperatingState, Quality, Reading, StateSource};
use carbon::{Arrival, Feed, Inlet, Outlet};
use domain::{
    Measure, Micros,
    site::Bed,
    time::{CLOCK_SET, MINUTE},
};
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::bed::At;

/// A status is made for the outlet's first reading in each such part of an hour.
const STATUS_EVERY: Micros = 5 * MINUTE;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Intake {
    pub feed: Feed,
    pub heard: Heard,
    /// The bed's points under the revision of the description that the last reading was made under.
    #[serde(skip)]
    points: Option<Points>,
}

/// The outlet's reading that the status is about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heard {
    /// Its value, or else that of the one before.
    pub outlet: Option<f64>,
    /// Why it is missing or in doubt; empty if it is not.
    pub doubt: String,
    pub time: Option<Micros>,
}

#[derive(Clone, Default)]
struct Points {
    revision: i64,
    outlet_id: Option<String>,
    inlet_id: Option<String>,
    /// For each of the two, the unit of its last reading and what turns that into the bed's.
    factors: [(String, f64); 2],
}

impl Intake {
    pub fn new(feed: Feed, outlet: Option<f64>) -> Self {
        Self { feed, heard: Heard { outlet, ..Heard::default() }, points: None }
    }

    pub fn has_inlet(&self, bed: &Bed) -> bool {
        self.points.as_ref().map_or(bed.inlet.is_some(), |points| points.inlet_id.is_some())
    }

    /// `None` if the reading is not the bed's. Outlets from before `since` are passed over.
    pub async fn take(
        &mut self,
        at: &At<'_, '_>,
        measure: Measure,
        reading: &Reading,
        (since, arrived): (Micros, Micros),
    ) -> Result<Option<Arrival>, Status> {
        // Readings of 0.1.0 name no revision.
        let revision = if reading.site_revision == 0 { at.site.revision } else { reading.site_revision };
        let points = match &mut self.points {
            Some(points) if points.revision == revision => points,
            other => other.insert(Points::under(at, revision).await?),
        };
        let time = api::micros(reading.time);
        let is_inlet = points.inlet_id.as_ref() == Some(&reading.point_id);
        let is_outlet = points.outlet_id.as_ref() == Some(&reading.point_id) && time >= since;
        if time < CLOCK_SET || !(is_inlet || is_outlet) {
            return Ok(None);
        }

        let (unit, factor) = &mut points.factors[usize::from(is_inlet)];
        if *unit != reading.unit || unit.is_empty() {
            unit.clone_from(&reading.unit);
            *factor = Measure::from_label(unit).map_or(1.0, |own| own.factor_to(measure));
        }
        // Span gas and open ducts say nothing about the bed.
        let is_usable = reading.quality() != Quality::Bad && reading.state() != OperatingState::Maintenance;
        let value = reading.value.filter(|_| is_usable).map(|value| value * *factor);
        if is_inlet {
            return Ok(Some(self.feed.add_inlet(Inlet { time, value, arrived })));
        }
        if is_status_due(self.heard.time, time) {
            self.heard = Heard { outlet: value.or(self.heard.outlet), doubt: doubt(reading, value), time: Some(time) };
        }
        Ok(Some(self.feed.add_outlet(Outlet { time, value, running: running(reading), arrived })))
    }
}

impl Points {
    async fn under(at: &At<'_, '_>, revision: i64) -> Result<Self, Status> {
        let site = at.context.sites.revision(&at.site.id, revision).await?;
        let bed = site.bed(&at.bed.id);
        Ok(Self {
            revision,
            outlet_id: bed.map(|bed| bed.outlet.clone()),
            inlet_id: bed.and_then(|bed| bed.inlet.clone()),
            ..Self::default()
        })
    }
}

pub fn is_status_due(time_before: Option<Micros>, time: Micros) -> bool {
    time_before.is_none_or(|before| before.div_euclid(STATUS_EVERY) < time.div_euclid(STATUS_EVERY))
}

fn running(reading: &Reading) -> Option<bool> {
    match (reading.state_source(), reading.state()) {
        // A state that was inferred from the gas is no second opinion on it.
        (StateSource::Inferred | StateSource::Unspecified, _) => None,
        (_, OperatingState::Running | OperatingState::StartUp) => Some(true),
        (_, OperatingState::Idle) => Some(false),
        _ => None,
    }
}

fn doubt(reading: &Reading, value: Option<f64>) -> String {
    if reading.state() == OperatingState::Maintenance {
        "the estimate is held during maintenance".to_owned()
    } else if value.is_none() {
        format!("the estimate is held while the outlet's readings are bad ({})", reading.reason)
    } else if reading.quality() == Quality::Uncertain {
        format!("the outlet's readings are uncertain ({})", reading.reason)
    } else {
        String::new()
    }
}
