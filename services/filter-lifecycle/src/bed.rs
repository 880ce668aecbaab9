//! One bed in the stage: readings and events in; statuses, conditions and rows out.

use std::ops::Range;

use api::v1::{Event, Reading, Restatement, RestatementStatus, event::Kind};
use carbon::{Arrival, Basis, Campaigns, Deed, Hour, Measures, Tracker, outlet_measure};
use domain::{
    Micros,
    site::Bed,
    time::{DAY, HOUR},
};
use pipeline::{Commit, Output};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};

use crate::{
    MODELS,
    arrears::Arrears,
    conditions::{Raised, Said},
    intake::{Heard, Intake, is_status_due},
    logbook, model, status,
    tables::{self, HourRow, Unsaved},
};

/// Where a record is being applied.
pub struct At<'a, 'b> {
    pub context: &'a Context,
    pub site: &'a AppliedSite,
    pub bed: &'a Bed,
    pub output: &'a mut Output<'b>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BedState {
    pub intake: Intake,
    raised: Raised,
    /// The start of the campaign in which carbon was called for.
    pub ordered_in: Option<Micros>,
    /// Is stored after all that 0.1.0 reads.
    #[serde(skip)]
    pub course: Course,
    /// Has a table of its own, and is read from there when first needed.
    #[serde(skip)]
    pub campaigns: Campaigns,
    #[serde(skip)]
    pub basis: Option<Result<Basis, String>>,
    #[serde(skip)]
    pub unsaved: Unsaved,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Course {
    pub arrears: Arrears,
    /// When a reading arrived whose status has not been sent.
    pub status_owed: Option<Micros>,
    /// The times of the latest import, which get a status by the hour only.
    pub imported: Range<Micros>,
    said: Said,
    /// What the bed's row in `restatements` says.
    pub listed_since: Option<Micros>,
}

pub fn lead_of(bed: &Bed) -> Micros {
    (bed.lead_days * DAY as f64) as Micros
}

fn has_point(bed: &Bed, point_id: &str) -> bool {
    bed.outlet == point_id || bed.inlet.as_deref() == Some(point_id)
}

impl BedState {
    pub async fn load(&mut self, at: &At<'_, '_>) -> anyhow::Result<()> {
        if self.basis.is_none() {
            self.campaigns = tables::campaigns(&at.context.db, &at.site.id, &at.bed.id).await?;
            if self.campaigns.measures.is_none() {
                self.campaigns.measures = Some(self.campaigns.measures(at.site, at.bed));
                self.unsaved.campaigns = true;
            }
            let filling = self.campaigns.logbook.current();
            let model = model::of(at.context, at.site, at.bed, &self.campaigns.model_id).await?;
            self.basis = Some(model.and_then(|model| self.campaigns.basis(model, at.site, at.bed, &filling)));
        }
        Ok(())
    }

    pub fn measures(&self) -> Measures {
        self.campaigns.measures.expect("the bed is loaded before it takes anything")
    }

    pub async fn take_reading(&mut self, at: &mut At<'_, '_>, reading: &Reading) -> anyhow::Result<()> {
        self.load(at).await?;
        let now = at.output.arrived();
        let heard_before = self.intake.heard.time;
        let Some(arrival) = self.intake.take(at, self.measures().hours, reading, (Micros::MIN, now)).await? else {
            return Ok(());
        };
        if arrival == Arrival::Late {
            let time = api::micros(reading.time);
            self.course.arrears.add_readings(time..time + 1, now);
        }
        if self.intake.heard.time != heard_before {
            self.course.status_owed = Some(now);
        }
        self.take_samples(at).await
    }

    pub fn take_restatement(&mut self, at: &At<'_, '_>, restatement: &Restatement) {
        let times = api::micros(restatement.start_time)..api::micros(restatement.end_time);
        // A point that is no longer the bed's may have been so then.
        if has_point(at.bed, &restatement.point_id) || at.site.revision > 1 {
            self.course.arrears.add_readings(times, at.output.arrived());
        }
    }

    pub fn take_restatement_status(&mut self, bed: &Bed, status: &RestatementStatus) {
        let point_ids = &mut self.course.arrears.pending_point_ids;
        if status.pending && has_point(bed, &status.point_id) {
            point_ids.insert(status.point_id.clone());
        } else {
            point_ids.remove(&status.point_id);
        }
    }

    /// Takes those that need wait no longer for their inlet.
    pub async fn take_samples(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        let now = at.output.arrived();
        let has_inlet = self.intake.has_inlet(at.bed);
        let mut time_before = self.intake.feed.time();
        while let Some((sample, closed)) = self.intake.feed.next(has_inlet, now, &self.campaigns.logbook) {
            self.begin_campaign(sample.time);
            if let Some(hour) = closed {
                self.take_hour(at, hour);
                // A backlog from before the last note is assessed once, when it has come up to it.
                if !self.has_note_after_hour_of(sample.time) {
                    self.catch_up_with_hours(at).await?;
                }
            }
            let is_due = is_status_due(time_before.replace(sample.time), sample.time);
            let is_imported = self.course.imported.contains(&sample.time);
            if !is_due || (closed.is_none() && is_imported) {
                continue;
            }
            if self.intake.heard.time > Some(sample.time) || is_imported {
                let heard = Heard { time: Some(sample.time), outlet: sample.outlet, ..self.intake.heard.clone() };
                self.announce_for(at, &heard, is_imported);
            } else {
                self.announce(at);
            }
        }
        Ok(())
    }

    fn has_note_after_hour_of(&self, time: Micros) -> bool {
        self.campaigns.logbook.notes().last().is_some_and(|note| note.time.div_euclid(HOUR) > time.div_euclid(HOUR))
    }

    /// Where no change is recorded, the carbon is taken as fresh at the first sample.
    pub fn begin_campaign(&mut self, time: Micros) {
        if let (None, Some(Ok(basis))) = (&self.campaigns.current, &self.basis) {
            self.campaigns.current = Some((time, Tracker::new(&basis.setup, time)));
            self.unsaved.campaigns = true;
        }
    }

    fn take_hour(&mut self, at: &mut At<'_, '_>, hour: Hour) {
        let mut row = HourRow::from(hour);
        let precedes_note = self.has_note_after_hour_of(hour.start);
        if let (Some(Ok(basis)), Some((start, tracker))) = (&self.basis, &mut self.campaigns.current) {
            if hour.start < *start || precedes_note {
                self.course.arrears.add_hours(hour.start, at.output.arrived());
            } else {
                tracker.take(&basis.setup, &hour.scaled(basis.factor));
                row = HourRow::assessed(hour, basis, tracker);
                if tracker.may_be_due_within(lead_of(at.bed)) {
                    self.ordered_in = Some(*start);
                }
                self.unsaved.campaigns = true;
            }
        }
        self.unsaved.hours.insert(hour.start, row);
        at.output.add_rows(1);
    }

    pub async fn take_event(&mut self, at: &mut At<'_, '_>, event: &Event) -> anyhow::Result<()> {
        self.load(at).await?;
        match &event.kind {
            Some(Kind::SiteApplied(_)) if self.campaigns.settings != carbon::settings(at.site, at.bed) => {
                self.meet_peers(at).await?;
                self.reassess(at, Micros::MAX).await?;
            }
            _ if event.subject_id != at.bed.id => return Ok(()),
            Some(Kind::ModelActivated(activated)) if activated.kind == MODELS.name => {
                self.campaigns.model_id.clone_from(&activated.model_id);
                self.campaigns.measures = Some(Measures { model: outlet_measure(at.site, at.bed), ..self.measures() });
                self.meet_peers(at).await?;
                self.reassess(at, Micros::MAX).await?;
            }
            _ => {
                let seen = self.intake.feed.time();
                let Some(note) = logbook::enter(&mut self.campaigns.logbook, event, seen) else { return Ok(()) };
                if matches!(note.deed, Deed::Change { .. }) {
                    self.meet_peers(at).await?;
                    if self.intake.feed.has_had_inlet() && Some(note.time) <= self.intake.feed.open_since() {
                        self.course.arrears.add_readings(note.time..note.time + 1, at.output.arrived());
                    }
                }
                if note.deed == Deed::Clearance {
                    self.campaigns.current = None;
                }
                self.reassess(at, note.time).await?;
            }
        }
        if self.intake.heard.time.is_some() || self.campaigns.current.is_some() {
            self.announce(at);
        }
        Ok(())
    }

    pub fn announce(&mut self, at: &mut At<'_, '_>) {
        // Otherwise the hour that the reading closes is yet to be taken.
        if self.intake.feed.waiting_since().is_none() || self.intake.feed.time() >= self.intake.heard.time {
            self.course.status_owed = None;
        }
        self.announce_for(at, &self.intake.heard.clone(), false);
    }

    /// History raises and ends no condition. The status that is still owed at its end does.
    fn announce_for(&mut self, at: &mut At<'_, '_>, heard: &Heard, is_history: bool) {
        if self.course.arrears.holds_status(at.output.arrived()) {
            self.course.status_owed = Some(at.output.arrived());
            return;
        }
        let start = self.campaigns.current.as_ref().map(|(start, _)| *start);
        let basis = self.basis.as_ref().expect("the bed is loaded before it takes anything");
        let status = status::of(at.bed, &self.campaigns, basis, heard, start.is_some() && self.ordered_in == start);
        at.output.emit(&status);
        if is_history {
            self.unsaved.status = Some(status);
            return;
        }
        let change = self.campaigns.logbook.current().change();
        for condition in self.course.said.update(&mut self.raised, &status, change, &at.site.timezone) {
            at.output.emit(&condition);
            at.output.commit(Commit::Soon);
        }
        self.unsaved.status = Some(status);
    }

    /// Ends the conditions and the status of a bed that has left the site's description.
    pub fn retire(&mut self, bed_id: &str, time: Option<api::Timestamp>, output: &mut Output<'_>) {
        self.unsaved.gone = true;
        self.unsaved.status = None;
        self.unsaved.peer = Some((0, None));
        for condition in Said::end_all(&mut self.raised, &status::without_forecast(bed_id, time, "")) {
            output.emit(&condition);
        }
    }
}
