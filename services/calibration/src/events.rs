//! From a site's events to a point's timeline.

use std::ops::Range;

use api::{
    Message, micros,
    v1::{Corrected, CorrectionKind, Event, event::Kind},
};
use domain::{Measure, Micros};
use readings::{Act, Entry, Timeline, Upkeep};
use runtime::Context;
use store::params;
use tonic::Status;

use crate::MODELS;

/// One point of one site.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub context: &'a Context,
    pub site_id: &'a str,
    pub point_id: &'a str,
}

impl Subject<'_> {
    /// Of the events up to and with `last_event_id`.
    pub async fn timeline(self, last_event_id: i64) -> Result<Timeline, Status> {
        let sql = "SELECT message FROM events WHERE site_id = $1 AND subject_id IN ('', $2) AND event_id <= $3
                   ORDER BY event_id";
        let mut timeline = Timeline::default();
        for message in
            self.context.db.fetch::<Vec<u8>>(sql, params![self.site_id, self.point_id, last_event_id]).await?
        {
            self.enter(&mut timeline, &decode(&message)?).await?;
        }
        Ok(timeline)
    }

    /// Adds an event, and gives the times whose readings it may change.
    pub async fn enter(self, timeline: &mut Timeline, event: &Event) -> Result<Option<Range<Micros>>, Status> {
        if !event.subject_id.is_empty() && event.subject_id != self.point_id {
            return Ok(None);
        }
        if let Some(Kind::CorrectionUndone(undone)) = &event.kind {
            let reach = timeline.reach_of(undone.event_id);
            timeline.withdraw(undone.event_id);
            return Ok(reach);
        }
        for (time, act) in self.acts(timeline, event).await? {
            timeline.add(Entry { event_id: event.event_id, time, act });
        }
        Ok(timeline.reach_of(event.event_id))
    }

    /// The point's measure when an event was recorded, which is that of the numbers in it.
    pub async fn measure_at(self, timeline: &Timeline, event_id: i64) -> Result<Measure, Status> {
        let Some(revision) = timeline.revision_before_event(event_id) else { return Ok(Measure::default()) };
        let site = self.context.sites.revision(self.site_id, revision).await?;
        Ok(site.point(self.point_id).map(|point| point.measure()).unwrap_or_default())
    }

    async fn acts(self, timeline: &Timeline, event: &Event) -> Result<Vec<(Micros, Act)>, Status> {
        let time = micros(event.effective_time);
        let measure = || self.measure_at(timeline, event.event_id);
        let act = match event.kind.clone() {
            Some(Kind::SiteApplied(applied)) => Act::Described { revision: applied.revision },
            Some(Kind::ModelActivated(activated)) if activated.kind == MODELS.name => {
                Act::Activated { model_id: activated.model_id, measure: measure().await? }
            }
            Some(Kind::SensorsReplaced(replaced)) => {
                let swaps = replaced.channels.into_iter().map(|channel| Act::Upkeep(Upkeep::Replaced { channel }));
                return Ok(swaps.map(|swap| (time, swap)).collect());
            }
            Some(Kind::GasChecked(check)) => {
                let (concentration, values) = (check.concentration, check.values);
                let checked = Upkeep::Checked { concentration, measure: measure().await?, values };
                return Ok(vec![
                    (micros(check.start_time), Act::Maintenance { end: time }),
                    (time, Act::Upkeep(checked)),
                ]);
            }
            Some(Kind::MaintenanceDeclared(declared)) => Act::DeclaredMaintenance { end: micros(declared.end_time) },
            Some(Kind::ReferenceVisited(visit)) if !visit.confirmed_model_id.is_empty() => {
                Act::Upkeep(Upkeep::Confirmed { model_id: visit.confirmed_model_id })
            }
            Some(Kind::Corrected(corrected)) => {
                let start = micros(corrected.start_time);
                return Ok(act_of(corrected, measure().await?).map(|act| (start, act)).into_iter().collect());
            }
            _ => return Ok(Vec::new()),
        };
        Ok(vec![(time, act)])
    }
}

fn act_of(corrected: Corrected, measure: Measure) -> Option<Act> {
    let end = micros(corrected.end_time);
    match corrected.kind() {
        CorrectionKind::Exclude => Some(Act::Excluded { end, reason: corrected.reason }),
        CorrectionKind::Maintenance => Some(Act::Maintenance { end }),
        CorrectionKind::Restate => Some(Act::Restated {
            end,
            model: Some((corrected.model_id, measure)).filter(|(model_id, _)| !model_id.is_empty()),
            revision: Some(corrected.site_revision).filter(|revision| *revision > 0),
        }),
        CorrectionKind::Unspecified => None,
    }
}

pub fn decode(message: &[u8]) -> Result<Event, Status> {
    Event::decode(message).map_err(|_| Status::data_loss("a stored event is damaged"))
}
