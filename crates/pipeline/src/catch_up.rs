//! Brings a site that was set aside up to its shard, a bounded step at a time, from the site's history.

use std::{ops::ControlFlow, sync::LazyLock, time::Duration};

use anyhow::Context as _;
use api::micros;
use domain::Micros;
use opentelemetry::{KeyValue, metrics::Counter};
use runtime::{Context, telemetry};
use tokio::time::Instant;

use crate::{
    Batch, Cursor, Demand, Entry, Kind, Output, Record, SetAside, SiteState, Stage, Tick, archive,
    checkpoint::Lease,
    history::{self, Query},
    set_aside::cause_of,
    site_work::{self, caught, own_failure},
};

/// A step ends with the position that takes it past this much of a topic, or with the entry that takes it past
/// this many outputs.
const STEP_BYTES: usize = 256 << 10;
const STEP_OUTPUTS: usize = 8192;
/// What is not yet archived has to be picked out of the whole shard's journal, so a step reads no more batches.
const STEP_BATCHES: i64 = 2000;
/// Between steps, the shard's other sites have the stage to themselves for at least this long.
const STEP_PAUSE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(20);

pub(crate) static SKIPPED: LazyLock<Counter<u64>> =
    LazyLock::new(|| telemetry::counter("vocfleet.stage.skipped", "Records that an admin let a stage pass over"));

/// What is tried, in this order, when the one before has failed. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    /// The same work again, as its cause may have been mended.
    Repeat,
    /// Under the newest description, in place of the one that it failed under.
    NewestDescription,
    /// Without the records that fail. It needs an admin's word, as does the next.
    PassOver,
    /// From a fresh state.
    StartOver,
}

/// A site that is set aside, and its next attempt.
pub(crate) struct Aside {
    pub row: SetAside,
    /// The row differs from the database's.
    pub is_unsaved: bool,
    pub next_attempt: Instant,
    remedy: Remedy,
    wait: Duration,
}

/// A site's state after a step, not yet committed.
pub(crate) struct Step<T> {
    pub held: SiteState<T>,
    pub next_position: i64,
    pub entries_done: u32,
    /// The site is level with its shard.
    pub is_last: bool,
}

impl Aside {
    pub fn new(row: SetAside, is_unsaved: bool) -> Self {
        Self { row, is_unsaved, next_attempt: Instant::now() + STEP_PAUSE, remedy: Remedy::Repeat, wait: FIRST_RETRY }
    }

    /// Something has happened that may have mended it.
    pub fn try_soon(&mut self) {
        self.next_attempt = self.next_attempt.min(Instant::now() + STEP_PAUSE);
    }

    pub fn advanced<T>(&mut self, step: &Step<T>) {
        self.row.next_position = step.next_position;
        self.row.entries_done = step.entries_done;
        self.is_unsaved = true;
        self.next_attempt = Instant::now() + STEP_PAUSE;
        self.wait = FIRST_RETRY;
        // The fresh state is the one to go on from.
        self.remedy = self.remedy.min(Remedy::PassOver);
    }

    pub fn failed(&mut self, error: &anyhow::Error) {
        let next_remedy = match self.remedy {
            Remedy::Repeat => Some(Remedy::NewestDescription),
            Remedy::NewestDescription if self.row.may_discard => Some(Remedy::PassOver),
            Remedy::PassOver => Some(Remedy::StartOver),
            Remedy::NewestDescription | Remedy::StartOver => None,
        };
        self.remedy = next_remedy.unwrap_or(Remedy::Repeat);
        if next_remedy.is_some() {
            self.next_attempt = Instant::now() + STEP_PAUSE;
            return;
        }
        self.next_attempt = Instant::now() + self.wait;
        self.wait = LONGEST_RETRY.min(2 * self.wait);
        // What stands in the way when all has been tried is what a person has to mend.
        let cause = cause_of(error);
        if cause != self.row.cause {
            self.row.cause = cause;
            self.is_unsaved = true;
        }
    }
}

/// What one attempt works with.
pub(crate) struct Attempt<'a, S> {
    pub context: &'a Context,
    pub stage: &'a S,
    pub lease: &'a Lease,
    pub aside: &'a Aside,
    /// The shard's latest, if the stage has ticks.
    pub tick: Option<Tick>,
}

impl<S: Stage> Attempt<'_, S> {
    /// Applies the site's next entries, up to those at the position of `made`, and adds their outputs to it.
    pub async fn step(&self, made: &mut Batch) -> anyhow::Result<Step<S::State>> {
        let row = &self.aside.row;
        let (entries, read_up_to) = self.read(made.position).await?;
        let mut held = self.load(&entries).await?;
        let outputs_before = made.entries.len();
        for same_position in entries.chunk_by(|a, b| a.cursor().position == b.cursor().position) {
            let position = same_position[0].cursor().position;
            let arrived = same_position.iter().find_map(arrival_of).unwrap_or(made.arrived);
            let skipped = if position == row.next_position { row.entries_done as usize } else { 0 };
            for (index, entry) in same_position.iter().enumerate().skip(skipped) {
                if made.entries.len() - outputs_before >= STEP_OUTPUTS {
                    return Ok(Step { held, next_position: position, entries_done: index as u32, is_last: false });
                }
                let mut repeated = Batch::default();
                let batch = if position > row.published { &mut *made } else { &mut repeated };
                self.apply(&mut held, entry, batch, arrived).await?;
            }
        }
        let is_last = read_up_to == made.position;
        if let Some(tick) = self.tick.filter(|_| is_last) {
            // A site whose tick fails would otherwise rejoin, only to be set aside again.
            site_work::tick(self.stage, &mut held, tick)?;
        }
        Ok(Step { held, next_position: read_up_to + 1, entries_done: 0, is_last })
    }

    async fn load(&self, entries: &[Entry]) -> anyhow::Result<SiteState<S::State>> {
        let Self { context, stage, lease, aside, .. } = *self;
        let site_id = &aside.row.site_id;
        let stored = lease.stored_state(&context.db, site_id).await?;
        let first_revision = || entries.first().and_then(site_work::applied_revision);
        let revision = stored.as_ref().map(|stored| stored.site_revision).or_else(first_revision);
        let site = match revision.filter(|_| aside.remedy == Remedy::Repeat) {
            Some(revision) => context.sites.revision(site_id, revision).await?,
            None => context.sites.current(site_id).await?.context("the site is not in the database")?,
        };
        site.require_readable()?;
        let state = match stored {
            _ if aside.remedy == Remedy::StartOver => caught(stage.start_over(context, &site)).await?,
            Some(stored) => stored.decode::<S>()?,
            None => S::State::default(),
        };
        Ok(SiteState { site, state, changed: false })
    }

    async fn apply(
        &self,
        held: &mut SiteState<S::State>,
        entry: &Entry,
        batch: &mut Batch,
        arrived: Micros,
    ) -> anyhow::Result<()> {
        let spec = self.stage.spec();
        if self.aside.remedy == Remedy::Repeat
            && let Some(site) = site_work::description_for(self.context, &spec, entry, true).await?
        {
            held.site = site;
        }
        let mut output = Output { site_id: &entry.site_id, batch, demand: &mut Demand::default(), arrived };
        match own_failure(site_work::apply(self.stage, &spec, held, entry, &mut output).await)? {
            Err(error) if self.aside.remedy >= Remedy::PassOver => {
                tracing::error!(
                    stage = spec.name,
                    site_id = entry.site_id,
                    error = cause_of(&error),
                    "passed over a record"
                );
                SKIPPED.add(1, &[KeyValue::new("stage", spec.name)]);
                Ok(())
            }
            result => result.map(drop),
        }
    }

    /// The site's next entries in the order that the stage would have had them, and the position that they reach to.
    async fn read(&self, last: i64) -> anyhow::Result<(Vec<Entry>, i64)> {
        let SetAside { site_id, next_position, .. } = &self.aside.row;
        let mut up_to = last;
        let mut entries = Vec::new();
        for &topic in self.stage.spec().inputs {
            let filed = archive::filed_up_to(self.context, topic, site_id).await?;
            up_to = up_to.min(filed.max(*next_position) + STEP_BATCHES);
            let after = Cursor { position: next_position - 1, index: u32::MAX };
            let query = Query { after, up_to_position: Some(up_to), ..Query::site(site_id) };
            let mut bytes = 0;
            let mut position = 0;
            let take = |entry: &Entry| {
                if bytes >= STEP_BYTES && entry.cursor().position > position {
                    up_to = position;
                    return ControlFlow::Break(());
                }
                bytes += entry.payload.len();
                position = entry.cursor().position;
                entries.push(entry.detached());
                ControlFlow::Continue(())
            };
            history::visit(self.context, topic, Kind::ALL, &query, take).await?;
        }
        entries.retain(|entry| entry.cursor().position <= up_to);
        // The sort is stable, so within a position the topics stay in order.
        entries.sort_by_key(|entry| entry.cursor().position);
        Ok((entries, up_to))
    }
}

/// When the hub took an entry in. The archive does not keep its batch's time, but what came in carries its own.
fn arrival_of(entry: &Entry) -> Option<Micros> {
    let time = match entry.record().ok()? {
        Record::ScanRun(run) => run.arrival_time,
        Record::GatewayStatus(status) => status.arrival_time,
        Record::PlantState(state) => state.arrival_time,
        Record::Event(event) => event.recorded_time,
        _ => None,
    };
    time.map(|time| micros(Some(time)))
}
