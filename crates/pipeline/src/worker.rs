//! Works through one shard for one stage.

use std::{
    collections::HashMap,
    mem,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Context as _;
use api::v1::{Event, event};
use domain::time::{SECOND, now};
use futures::FutureExt;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram},
};
use runtime::{Context, may_pass, telemetry};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Batch, Commit, Entry, Output, Place, SiteState, Spec, Stage, Tick, Topic, batch::pack, checkpoint::Lease, follow,
    journal,
};

/// Outputs reach the database this soon, which is how long a reader waits for what the bus lost.
const STORE_WITHIN: Duration = Duration::from_millis(750);
const CHECKPOINT_WITHIN: Duration = Duration::from_secs(60);

/// A process writes one checkpoint of more sites than this at a time, which leaves the database room for ingest.
const FEW_SITES: u32 = 64;
static LARGE_CHECKPOINT: Semaphore = Semaphore::const_new(1);

static DELAY: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    telemetry::seconds("vocfleet.stage.delay", "Time from a batch's arrival until a stage is done with it")
});
static SKIPPED: LazyLock<Counter<u64>> =
    LazyLock::new(|| telemetry::counter("vocfleet.stage.skipped", "Records that a stage could not apply"));
static RESTARTS: LazyLock<Counter<u64>> =
    LazyLock::new(|| telemetry::counter("vocfleet.stage.restarts", "Returns to a checkpoint after an error"));

pub(crate) async fn work<S: Stage>(context: Context, stage: Arc<S>, shard: u32, stop: CancellationToken) {
    let name = stage.spec().name;
    let labels = [KeyValue::new("stage", name)];
    // A counter that first appears at 1 shows no increase.
    SKIPPED.add(0, &labels);
    RESTARTS.add(0, &labels);
    let mut last_logged: Option<Instant> = None;
    while !stop.is_cancelled() {
        let attempt = async {
            let Some(lease) = Lease::take(&context, name, shard).await? else { return Ok(()) };
            Worker::resume(&context, &*stage, shard, lease).await?.run(&stop).await
        };
        if let Err(error) = caught(attempt).await.inspect_err(|_| RESTARTS.add(1, &labels))
            && last_logged.is_none_or(|time| time.elapsed() > CHECKPOINT_WITHIN)
        {
            tracing::warn!(stage = name, shard, error = format!("{error:#}"), "going back to the checkpoint");
            last_logged = Some(Instant::now());
        }
        stop.run_until_cancelled(sleep(Duration::from_millis(500))).await;
    }
}

async fn caught(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(anyhow::anyhow!("the stage panicked")))
}

struct Worker<'a, S: Stage> {
    context: &'a Context,
    stage: &'a S,
    spec: Spec,
    shard: u32,
    lease: Lease,
    at: Place,
    sites: HashMap<String, SiteState<S::State>>,
    /// Outputs that are published but not stored, and when the oldest was.
    unstored: Vec<Batch>,
    unstored_since: Option<Instant>,
    pending: Pending,
}

/// What has happened since the checkpoint.
#[derive(Default)]
struct Pending {
    since: Option<Instant>,
    /// The soonest checkpoint that was asked for, or else the shard's next turn.
    asked: Option<Instant>,
    sites: u32,
    bytes: usize,
}

impl<'a, S: Stage> Worker<'a, S> {
    async fn resume(context: &'a Context, stage: &'a S, shard: u32, lease: Lease) -> anyhow::Result<Self> {
        let (sites, at, spec) = (lease.load::<S>(context).await?, lease.checkpoint, stage.spec());
        let pending = Pending::default();
        Ok(Self { context, stage, spec, shard, lease, at, sites, unstored: Vec::new(), unstored_since: None, pending })
    }

    async fn run(mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut inputs = follow(self.context, self.spec.inputs, self.shard, self.at);
        let mut next_tick = self.spec.tick.map(|period| Instant::now() + period);
        let mut head_at_last_tick = journal::head(&self.context.db, self.shard).await?.position;
        loop {
            let (checkpoint_due, store_due) =
                (self.checkpoint_due(), self.unstored_since.map(|since| since + STORE_WITHIN));
            let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= Instant::now());
            if is_due(checkpoint_due) || is_due(store_due) {
                self.write(is_due(checkpoint_due)).await?;
                continue;
            }
            if is_due(next_tick) {
                self.tick(Tick { now: now(), behind: self.at.position < head_at_last_tick });
                head_at_last_tick = journal::head(&self.context.db, self.shard).await?.position;
                next_tick = self.spec.tick.map(|period| Instant::now() + period);
                continue;
            }
            let wake = [checkpoint_due, store_due, next_tick].into_iter().flatten().min();
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                batches = inputs.recv() => self.process(batches.context("the journal's reader ended")??).await?,
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
        }
        if self.pending.since.is_some() {
            self.write(true).await?;
        }
        Ok(self.lease.release(&self.context.db).await?)
    }

    fn checkpoint_due(&self) -> Option<Instant> {
        let Pending { since, asked, sites, bytes } = self.pending;
        let wait = match sites {
            _ if bytes >= self.spec.checkpoint_bytes => Duration::ZERO,
            0 => CHECKPOINT_WITHIN,
            _ => self.spec.checkpoint_after + sites * Duration::from_millis(250),
        };
        since.map(|since| since + wait).into_iter().chain(asked).min()
    }

    fn ask(&mut self, commit: Commit) {
        let now = Instant::now();
        let wait = if commit > Commit::InTurn { STORE_WITHIN / 2 } else { self.until_turn() };
        self.pending.since.get_or_insert(now);
        self.pending.asked = Some(self.pending.asked.map_or(now + wait, |asked| asked.min(now + wait)));
    }

    /// Each stage's shards have their own moments in the minute, or their checkpoints would all load the database at once.
    fn until_turn(&self) -> Duration {
        let period = CHECKPOINT_WITHIN.as_micros() as i64;
        let of_stage = i64::from(crc32fast::hash(self.spec.name.as_bytes()));
        let moment = of_stage + period * i64::from(self.shard) / i64::from(self.context.shards);
        Duration::from_micros((moment - now()).rem_euclid(period) as u64)
    }

    fn tick(&mut self, tick: Tick) {
        let mut soonest = None;
        for held in self.sites.values_mut().filter(|held| self.stage.concerns(&held.site)) {
            let commit = self.stage.tick(&held.site, &mut held.state, tick);
            self.pending.sites += u32::from(commit.is_some() && !mem::replace(&mut held.changed, true));
            soonest = soonest.max(commit);
        }
        soonest.into_iter().for_each(|commit| self.ask(commit));
    }

    async fn process(&mut self, inputs: Vec<Batch>) -> anyhow::Result<()> {
        let Batch { position, link, previous_link, arrived, .. } = inputs[0];
        let span = telemetry::span(self.spec.name, &inputs[inputs.len() - 1].trace_parent);
        let trace_parent = span.in_scope(telemetry::trace_parent);
        let mut made = Batch { position, link, previous_link, arrived, trace_parent, entries: Vec::new() };
        let mut commit = Commit::InTurn;
        let apply_all = async {
            for entry in inputs.iter().flat_map(|batch| &batch.entries) {
                self.apply(entry, &mut made, &mut commit).await?;
            }
            anyhow::Ok(())
        };
        apply_all.instrument(span).await?;
        self.at = made.place();
        self.ask(commit);

        let topic = self.spec.output.filter(|_| position > self.lease.stored);
        let message = topic.map(|topic| (journal::stream(topic, self.shard), pack(std::slice::from_ref(&made))));
        if message.is_some() {
            self.unstored.push(made);
            self.unstored_since.get_or_insert_with(Instant::now);
        }
        if commit == Commit::First {
            self.write(true).await?;
        }
        if let Some((stream, message)) = message {
            self.context.bus.publish(&stream, message.into());
        }
        DELAY.record((now() - arrived) as f64 / SECOND as f64, &[KeyValue::new("stage", self.spec.name)]);
        // A backlog is always ready, and must not keep the thread from live sites.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn apply(&mut self, entry: &Entry, batch: &mut Batch, commit: &mut Commit) -> anyhow::Result<()> {
        let (site_id, event) = (entry.site_id.as_str(), entry.get::<Event>());
        let wanted = self.spec.reads.iter().any(|kind| entry.is(*kind));
        let site = match &event {
            Some(Event { kind: Some(event::Kind::SiteApplied(applied)), .. }) => {
                Some(self.context.sites.revision(site_id, applied.revision).await?)
            }
            _ if !wanted => return Ok(()),
            _ if self.spec.inputs.contains(&Topic::Scans) && self.sites.contains_key(site_id) => None,
            _ => self.context.sites.current(site_id).await?,
        };
        // A site that the stage does not concern is held too, or it would be looked up at a later revision.
        let revised = site.map(|site| {
            let new = || SiteState { site: site.clone(), state: Default::default(), changed: false };
            self.sites.entry(site_id.to_owned()).or_insert_with(new).site = site.clone();
        });
        let Some(held) = self.sites.get_mut(site_id) else { return Ok(()) };
        let wanted = wanted && (event.is_some() || self.stage.concerns(&held.site));
        self.pending.sites += u32::from((wanted || revised.is_some()) && !mem::replace(&mut held.changed, true));
        if !wanted {
            return Ok(());
        }
        self.pending.bytes += entry.payload.len();
        let mut output = Output { site_id, batch, commit };
        if event.is_some() && self.spec.checkpoint_after < CHECKPOINT_WITHIN {
            output.commit(Commit::Soon);
        }
        match caught(self.stage.apply(&held.site, &mut held.state, entry, &mut output)).await {
            Err(error) if !may_pass(&error) => {
                tracing::error!(stage = self.spec.name, site_id, error = format!("{error:#}"), "passed over a record");
                SKIPPED.add(1, &[KeyValue::new("stage", self.spec.name)]);
                Ok(())
            }
            result => result,
        }
    }

    /// Stores the outputs and, for a checkpoint, the state and the position, in one transaction.
    async fn write(&mut self, checkpoint: bool) -> anyhow::Result<()> {
        let topic = self.spec.output.filter(|_| self.unstored_since.take().is_some());
        let outputs = topic.map(|topic| journal::row(topic, self.shard, self.at, pack(&mem::take(&mut self.unstored))));
        let is_large = checkpoint && self.pending.sites > FEW_SITES;
        let _turn = if is_large { Some(LARGE_CHECKPOINT.acquire().await?) } else { None };
        let mut tx = self.context.db.begin().await?;
        self.lease.advance(self.context, &mut tx, self.at, checkpoint).await?;
        tx.insert("journal", outputs.into_iter().collect()).await?;
        if checkpoint {
            let mut changed: Vec<_> = self.sites.values_mut().filter(|held| held.changed).collect();
            changed.sort_unstable_by(|a, b| a.site.id.cmp(&b.site.id));
            self.stage.commit(&mut tx, &mut changed).await?;
            self.lease.save::<S>(&mut tx, &mut changed).await?;
            self.pending = Pending::default();
        }
        Ok(tx.commit().await?)
    }
}
