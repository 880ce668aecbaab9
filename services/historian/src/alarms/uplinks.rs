//! Notices sites that fall silent.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use api::v1::{GatewayStatus, ScanRun, event};
use domain::{Micros, Site, site::Subject, time::SECOND};
use emissions::{
    alarm::{Observation, SITE_SILENT, Timing},
    calendar::local,
    silence::Heard,
};
use pipeline::{Commit, Entry, Kind, Output, Record, SiteState, Spec, Stage, Tick, Topic};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};
use store::Transaction;

use super::{Desk, Recorder, survey::Survey};
use crate::chain::ledger::{self, Noted};

const TICK: Duration = Duration::from_secs(2);

/// The stage that follows what comes in. It also notes each event in the ledger, as it is the first to see them.
pub struct Uplinks {
    recorder: Recorder,
    survey: Arc<Mutex<Survey>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    sources: BTreeMap<String, Source>,
    desk: Desk,
    #[serde(skip)]
    unnoted: Vec<(&'static Noted, i64)>,
}

/// A gateway, or a plant at a site without one.
#[derive(Serialize, Deserialize)]
struct Source {
    heard: Micros,
    /// When data last came, or else when it was first heard.
    delivered: Micros,
    alarmed: bool,
}

impl Source {
    /// Raises its alarm if there is a `message`, and otherwise clears it.
    fn report(&mut self, id: &str, message: Option<String>, site: &AppliedSite, desk: &mut Desk, time: Micros) {
        let (active, message) = (message.is_some(), &message.unwrap_or_default());
        if std::mem::replace(&mut self.alarmed, active) != active {
            let (kind, timing) = (SITE_SILENT, Timing::AtOnce);
            desk.observe(site, Observation { kind, subject: "", part: id, time, active, message, timing }, time);
        }
    }
}

/// A plant speaks for itself only at a site without a gateway.
pub(super) fn is_source(site: &Site, id: &str) -> bool {
    site.subjects().any(|(kind, own)| own == id && (kind == Subject::Gateway || site.gateways.is_empty()))
}

/// History from a file says nothing of its gateway, and a plant speaks for itself only at a site without one.
fn is_sign_of_life(site: &Site, entry: &Entry) -> bool {
    if entry.is(Kind::ScanRun) {
        return !ScanRun::is_imported(&entry.payload);
    }
    site.gateways.is_empty() || !entry.is(Kind::PlantState)
}

/// A gateway whose points are all described as slow has its next scan's period as well.
fn silent_after(site: &Site, source_id: &str) -> Micros {
    let points = site.points.iter().filter(|point| site.subject(Subject::Gateway, &point.gateway) == Ok(source_id));
    let period_seconds = points.map(|point| point.period_seconds.unwrap_or(0)).min().unwrap_or(0);
    site.alarms.silent_after() + Micros::from(period_seconds) * SECOND
}

impl State {
    fn hear(&mut self, site: &AppliedSite, entry: &Entry, arrived: Micros) {
        let (id, new) = (&entry.subject_id, Source { heard: arrived, delivered: arrived, alarmed: false });
        let (source, status) = (self.sources.entry(id.clone()).or_insert(new), entry.get::<GatewayStatus>());
        source.heard = arrived;
        if status.is_none() {
            source.delivered = arrived;
        }
        // With its bus dead, a gateway still reports, but nothing is measured.
        let overdue = arrived - source.delivered > silent_after(site, id);
        let message = status.filter(|status| overdue && status.backlog_scans == 0).map(|status| {
            let cause =
                format!("{id} answers, but has sent no scans since {}", local(source.delivered, &site.timezone));
            crate::one_line(&[&[cause], &status.problems[..]].concat().join("; "))
        });
        source.report(id, message, site, &mut self.desk, arrived);
        self.desk.advance(arrived, arrived);
    }
}

impl Uplinks {
    pub fn start(context: &Context, recorder: Recorder) {
        pipeline::run(context, Self { recorder, survey: Survey::start(context, recorder) });
    }
}

impl Stage for Uplinks {
    type State = State;

    fn spec(&self) -> Spec {
        let reads = &[Kind::ScanRun, Kind::GatewayStatus, Kind::PlantState, Kind::Condition, Kind::Event];
        Spec { tick: Some(TICK), ..Spec::new("uplinks", &[Topic::Scans], reads) }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        state: &mut State,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        let arrived = output.arrived();
        if entry.is(Kind::Condition) || entry.is(Kind::Event) {
            let record = entry.record()?;
            state.desk.take_in(site, &[Subject::Gateway], &record, arrived);
            if let Record::Event(event) = record {
                state.unnoted.push((&ledger::EVENT, event.event_id));
                if let Some(event::Kind::SiteApplied(applied)) = event.kind {
                    state.unnoted.push((&ledger::DESCRIPTION, applied.revision));
                    state.sources.retain(|id, _| !site.retired && is_source(site, id));
                }
            }
        } else if !site.retired && is_sign_of_life(site, entry) {
            state.hear(site, entry, arrived);
        }
        output.commit(state.desk.urgency());
        Ok(())
    }

    fn tick(&self, site: &AppliedSite, state: &mut State, tick: Tick) -> Option<Commit> {
        if tick.behind {
            return None;
        }
        let survey = &mut *self.survey.lock().unwrap();
        let mut all = Vec::new();
        let mut commit = None;
        for (id, source) in &mut state.sources {
            let heard = Heard { last: source.heard, silent_after: silent_after(site, id), alarmed: source.alarmed };
            if !source.alarmed && survey.finds_silent(&site.id, &heard) {
                let message = format!("nothing from {id} since {}", local(source.heard, &site.timezone));
                source.report(id, Some(message), site, &mut state.desk, tick.now);
                commit = Some(Commit::Soon);
            }
            all.push(Heard { alarmed: source.alarmed, ..heard });
        }
        survey.update(&site.id, all, tick.now);
        commit
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<State>]) -> anyhow::Result<()> {
        let concerned =
            sites.iter().filter(|held| !held.state.unnoted.is_empty() || !held.state.desk.changes.is_empty());
        let mut links = ledger::open(tx, &concerned.map(|held| held.site.id.as_str()).collect::<Vec<_>>()).await?;
        for held in sites.iter_mut() {
            for (table, id) in std::mem::take(&mut held.state.unnoted) {
                table.note(tx, &mut links, &held.site.id, id).await?;
            }
        }
        links.finish(tx).await?;
        let desks = sites.iter_mut().map(|held| (&*held.site, &mut held.state.desk)).collect();
        Ok(self.recorder.record(tx, desks).await?)
    }
}
