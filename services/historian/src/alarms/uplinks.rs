//! Notices sites that fall silent, and a centre that stops hearing.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use api::v1::event;
use domain::{
    Micros,
    site::Subject,
    time::{MINUTE, SECOND, now},
};
use emissions::{
    alarm::{CENTRAL_OUTAGE, Change, Observation, SITE_SILENT, Timing},
    calendar::local,
    silence::{Heard, Hearing},
};
use pipeline::{Commit, Entry, Kind, Output, Record, SiteState, Spec, Stage, Tick, Topic};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};
use store::{Transaction, params};

use super::{Desk, Recorder};
use crate::chain::ledger::{self, Noted};

const TICK: Duration = Duration::from_secs(2);
/// The replicas that hear too little say so this often. The outage ends when none has for three times as long.
const OUTAGE_RENEWED: Micros = 3 * SECOND;

/// The stage that follows what comes in. It also notes each event in the ledger, as it is the first to see them.
#[derive(Clone)]
pub struct Uplinks {
    recorder: Recorder,
    survey: Arc<Mutex<Survey>>,
}

/// The sites of this replica's shards, which are a fair sample of the fleet.
#[derive(Default)]
struct Survey {
    /// By site, with when they were last brought up to date.
    sources: HashMap<String, (Micros, Vec<Heard>)>,
    hearing: Hearing,
    taken: Micros,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// When each gateway was last heard, and whether its silence has raised the alarm.
    sources: BTreeMap<String, (Micros, bool)>,
    desk: Desk,
    #[serde(skip)]
    unnoted: Vec<(&'static Noted, i64)>,
}

fn silence<'a>(source: &'a str, time: Micros, message: Option<&'a str>) -> Observation<'a> {
    let (active, message) = (message.is_some(), message.unwrap_or_default());
    Observation { kind: SITE_SILENT, subject: "", part: source, time, active, message, timing: Timing::AtOnce }
}

impl Uplinks {
    pub fn start(context: &Context, recorder: Recorder) {
        let uplinks = Self { recorder, survey: Arc::default() };
        pipeline::run(context, uplinks.clone());
        context.every("surveying the uplinks", Duration::from_micros(OUTAGE_RENEWED as u64), move |context| {
            let uplinks = uplinks.clone();
            async move { Ok(uplinks.survey(&context).await?) }
        });
    }

    async fn survey(&self, context: &Context) -> store::Result<()> {
        let now = now();
        let outage = {
            let survey = &mut *self.survey.lock().unwrap();
            survey.sources.retain(|_, (updated, _)| now - *updated < MINUTE);
            // After a start, or a minute without the database, no site could have been heard.
            if survey.sources.is_empty() || now - survey.taken > MINUTE {
                survey.hearing.since = now;
            }
            let sources: Vec<_> = survey.sources.values().flat_map(|(_, heard)| heard).copied().collect();
            survey.hearing.survey(&sources, now);
            survey.taken = now;
            survey.hearing.outage
        };
        if outage.is_some() {
            let renew =
                "INSERT INTO counters VALUES ('outage', $1) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
            context.db.execute(renew, params![now]).await?;
        }
        let open = "SELECT value FROM alarms, counters WHERE site_id = '' AND cleared IS NULL AND name = 'outage'";
        let renewed = context.db.fetch_optional(open, params![]).await?.map(|row| row.get::<Micros>(0)).transpose()?;
        let mut change = Change { kind: CENTRAL_OUTAGE.to_owned(), raised: now, time: now, ..Change::default() };
        match (outage, renewed) {
            (Some(_), None) => {
                change.message = "most gateways fell silent together: check the hub and its network".into()
            }
            (None, Some(renewed)) if now - renewed > 3 * OUTAGE_RENEWED => change.cleared = Some(now),
            _ => return Ok(()),
        }
        self.recorder.record_for_fleet(context, &change).await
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
                    state.sources.retain(|id, _| !site.retired && site.subjects().any(|subject| subject.1 == id));
                }
            }
        } else if !site.retired && (site.gateways.is_empty() || !entry.is(Kind::PlantState)) {
            if state.sources.insert(entry.subject_id.clone(), (arrived, false)).is_some_and(|(_, alarmed)| alarmed) {
                state.desk.observe(site, silence(&entry.subject_id, arrived, None), arrived);
            }
            state.desk.advance(arrived, arrived);
        }
        output.commit(state.desk.urgency());
        Ok(())
    }

    fn tick(&self, site: &AppliedSite, state: &mut State, tick: Tick) -> Option<Commit> {
        if tick.behind {
            return None;
        }
        let survey = &mut *self.survey.lock().unwrap();
        let (silent_after, mut all, mut commit) = (site.alarms.silent_after(), Vec::new(), None);
        for (source, (last, alarmed)) in &mut state.sources {
            // Judged as of the last survey, which would have called an outage if there were one.
            let surveyed = survey.sources.contains_key(&site.id);
            if !*alarmed
                && surveyed
                && survey.hearing.is_silent(&Heard { last: *last, silent_after, alarmed: false }, survey.taken)
            {
                let message = format!("nothing from {source} since {}", local(*last, &site.timezone));
                state.desk.observe(site, silence(source, tick.now, Some(&message)), tick.now);
                (*alarmed, commit) = (true, Some(Commit::Soon));
            }
            all.push(Heard { last: *last, silent_after, alarmed: *alarmed });
        }
        survey.sources.insert(site.id.clone(), (tick.now, all));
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
