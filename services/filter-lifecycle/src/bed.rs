//! One bed in the stage: readings and events in; statuses, conditions and rows out.

use api::v1::{Event, FilterStatus, OperatingState, Quality, Reading, StateSource, event::Kind};
use carbon::{Hour, Meter, Sample, Tracker};
use domain::{
    Micros, Site,
    site::Bed,
    time::{CLOCK_SET, HOUR, MINUTE},
};
use pipeline::{Commit, Output};
use runtime::Context;
use serde::{Deserialize, Serialize};

use crate::{
    MODELS,
    campaigns::{self, Basis, Campaigns},
    pairing::{Outlet, Pairing},
    status::{self, Heard, Raised},
    tables::{self, Unsaved},
};

/// A status is sent at least this often, by the readings' times.
const STATUS_EVERY: Micros = 5 * MINUTE;

/// Where a record is being applied.
pub struct At<'a, 'b> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub bed: &'a Bed,
    pub output: &'a mut Output<'b>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BedState {
    pairing: Pairing,
    meter: Meter,
    /// The last sample's time, and the last outlet that had a value.
    time: Option<Micros>,
    outlet: Option<f64>,
    doubt: String,
    announced: Option<Micros>,
    raised: Raised,
    /// The start of the campaign in which carbon was called for.
    ordered_in: Option<Micros>,
    /// Has a table of its own, and is read from there when first needed.
    #[serde(skip)]
    pub campaigns: Campaigns,
    #[serde(skip)]
    basis: Option<Result<Basis, String>>,
    #[serde(skip)]
    pub unsaved: Unsaved,
}

impl BedState {
    async fn load(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        if self.basis.is_none() {
            self.campaigns = tables::campaigns(&at.context.db, &at.site.id, &at.bed.id).await?;
            let (campaigns, filling) = (&self.campaigns, self.campaigns.logbook.current());
            let model = campaigns::model(at.context, at.site, at.bed, &campaigns.model_id).await?;
            self.basis = Some(model.and_then(|model| campaigns.basis(model, at.site, at.bed, &filling)));
        }
        Ok(())
    }

    pub async fn take_reading(&mut self, at: &mut At<'_, '_>, reading: &Reading) -> anyhow::Result<()> {
        let (time, arrived) = (api::micros(reading.time), at.output.arrived());
        if time < CLOCK_SET {
            return Ok(());
        }
        self.load(at).await?;
        // Span gas and open ducts say nothing about the bed.
        let serviced = reading.state() == OperatingState::Maintenance;
        let value = reading.value.filter(|_| reading.quality() != Quality::Bad && !serviced);
        if let Some(point) = at.site.point(&reading.point_id).filter(|point| point.id != at.bed.outlet) {
            let outlet = at.site.point(&at.bed.outlet).unwrap_or(point);
            let value = value.map(|value| point.unit.convert(value, outlet.unit, &point.solvent));
            self.pairing.add_inlet(time, value, arrived);
        } else {
            let running = match (reading.state_source(), reading.state()) {
                // A state that was inferred from the gas is no second opinion on it.
                (StateSource::Inferred | StateSource::Unspecified, _) => None,
                (_, OperatingState::Running | OperatingState::StartUp) => Some(true),
                (_, OperatingState::Idle) => Some(false),
                _ => None,
            };
            self.pairing.add_outlet(Outlet { time, value, running, arrived });
            self.doubt = match (value, reading.quality()) {
                (None, _) if serviced => "the estimate is held during maintenance".to_owned(),
                (None, _) => format!("the estimate is held while the outlet's readings are bad ({})", reading.reason),
                (_, Quality::Uncertain) => format!("the outlet's readings are uncertain ({})", reading.reason),
                _ => String::new(),
            };
        }
        while let Some(sample) = self.pairing.next(at.bed.inlet.is_some(), arrived) {
            self.take_sample(at, sample).await?;
        }
        Ok(())
    }

    async fn take_sample(&mut self, at: &mut At<'_, '_>, sample: Sample) -> anyhow::Result<()> {
        (self.time, self.outlet) = (Some(sample.time), sample.outlet.or(self.outlet));
        if let (None, Some(Ok(basis))) = (&self.campaigns.current, &self.basis) {
            self.campaigns.current = Some((sample.time, Tracker::new(&basis.setup, sample.time)));
            self.unsaved.campaigns = true;
        }
        if let Some(hour) = self.meter.push(sample) {
            self.take_hour(at, hour).await?;
            let status = self.announce(at);
            self.unsaved.hours.last_mut().into_iter().for_each(|row| row.note(&status));
        } else if self.announced.is_none_or(|last| (sample.time - last).abs() >= STATUS_EVERY) {
            self.announce(at);
        }
        Ok(())
    }

    async fn take_hour(&mut self, at: &mut At<'_, '_>, hour: Hour) -> anyhow::Result<()> {
        self.unsaved.hours.push(hour.into());
        at.output.add_rows(1);
        let (Some(Ok(basis)), Some((start, tracker))) = (&self.basis, &mut self.campaigns.current) else {
            return Ok(());
        };
        if hour.start < *start && self.campaigns.logbook.current().change().is_some() {
            return Ok(());
        }
        // A backlog can bring hours from before a measurement that is already counted.
        if self.campaigns.logbook.notes().last().is_some_and(|note| note.time.div_euclid(HOUR) > hour.number()) {
            return self.reassess(at, true).await;
        }
        tracker.take(&basis.setup, &hour);
        self.unsaved.campaigns = true;
        Ok(())
    }

    pub async fn take_event(&mut self, at: &mut At<'_, '_>, event: &Event) -> anyhow::Result<()> {
        self.load(at).await?;
        let mut verdict_stands = true;
        match &event.kind {
            Some(Kind::SiteApplied(_)) if self.campaigns.settings != campaigns::settings(at.site, at.bed) => {}
            _ if event.subject_id != at.bed.id => return Ok(()),
            Some(Kind::ModelActivated(activated)) if activated.kind == MODELS.name => {
                self.campaigns.model_id.clone_from(&activated.model_id);
            }
            kind if self.campaigns.logbook.enter(event, self.time) => {
                verdict_stands = !matches!(kind, Some(Kind::VerdictCleared(_) | Kind::FilterEventUndone(_)));
            }
            _ => return Ok(()),
        }
        self.reassess(at, verdict_stands).await?;
        self.ordered_in = self.ordered_in.filter(|_| verdict_stands);
        if self.time.is_some() || self.campaigns.current.is_some() {
            self.announce(at);
        }
        Ok(())
    }

    /// Builds the bed's assessment anew from its stored hours.
    async fn reassess(&mut self, at: &mut At<'_, '_>, verdict_stands: bool) -> anyhow::Result<()> {
        let (db, site, bed) = (&at.context.db, at.site, at.bed);
        let model = campaigns::model(at.context, site, bed, &self.campaigns.model_id).await?;
        let mut hours = tables::hours(db, &site.id, &bed.id, self.campaigns.remembered_since()).await?;
        hours.extend(self.unsaved.hours.iter().map(|row| row.hour));
        hours.sort_by_key(|hour| hour.start);
        hours.dedup_by_key(|hour| hour.start);
        if model.as_ref().is_ok_and(|model| model.lessons.is_empty()) {
            let peers = tables::peers(db, site, &bed.id, at.output.arrived()).await?;
            if std::mem::replace(&mut self.campaigns.peers, peers) != self.campaigns.peers {
                // Other sites move on, so a replay might not find the same peers.
                at.output.commit(Commit::First);
            }
        }
        let earlier = self.campaigns.current.take().filter(|_| verdict_stands);
        let basis = model.and_then(|model| self.campaigns.reassess(&model, site, bed, &hours));
        if let Some(((was, earlier), (start, tracker))) = earlier.zip(self.campaigns.current.as_mut())
            && was == *start
        {
            tracker.keep_verdict(&earlier);
        }
        self.campaigns.settings = campaigns::settings(site, bed);
        self.unsaved.peer = Some((at.output.arrived(), basis.as_ref().ok().and_then(|basis| basis.model.as_peer())));
        (self.basis, self.unsaved.campaigns) = (Some(basis), true);
        Ok(())
    }

    fn announce(&mut self, at: &mut At<'_, '_>) -> FilterStatus {
        let start = self.campaigns.current.as_ref().map(|current| current.0);
        let heard = Heard { time: self.time.max(start).unwrap_or_default(), outlet: self.outlet, doubt: &self.doubt };
        let basis = self.basis.as_ref().expect("the bed is loaded before it takes anything");
        let status = status::of(at.bed, &self.campaigns, basis, &heard, start.is_some() && self.ordered_in == start);
        self.ordered_in = start.filter(|_| status.order_carbon);
        at.output.emit(&status);
        for condition in status::changed_conditions(&status, &mut self.raised) {
            at.output.emit(&condition);
            at.output.commit(Commit::Soon);
        }
        (self.announced, self.unsaved.status) = (self.time, Some(status.clone()));
        status
    }

    /// Ends the conditions and the status of a bed that has left the site's description.
    pub fn retire(&mut self, bed_id: &str, time: Option<api::Timestamp>, output: &mut Output<'_>) {
        (self.unsaved.gone, self.unsaved.status, self.unsaved.peer) = (true, None, Some((0, None)));
        let status = status::without_forecast(bed_id, time, "");
        status::changed_conditions(&status, &mut self.raised).iter().for_each(|condition| output.emit(condition));
    }
}
