//! Works through one shard's batches for one stage: publishes and stores the outputs, and takes checkpoints.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Context as _;
use domain::{
    Micros,
    time::{SECOND, now},
};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram},
};
use runtime::{Context, is_transient, telemetry};
use tokio::{
    sync::Semaphore,
    task::yield_now,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Append, Batch, Commit, Demand, Lane, Place, Progress, STEP_RECORDS, Spec, Stage, Tick,
    batch::pack,
    catch_up::SKIPPED,
    checkpoint::Lease,
    follow, journal,
    schedule::{CHECKPOINT_WITHIN, STORE_WITHIN, Turn},
    shard::Shard,
    site_work::caught,
};

/// Outputs are stored once they come to this, which bounds a row of the journal.
const MOST_UNSTORED_BYTES: usize = 1 << 20;
/// Work on one batch lets the process's other tasks run this often.
const YIELD_EVERY: Duration = Duration::from_millis(2);
const RESTART_AFTER: Duration = Duration::from_millis(500);

/// A process writes one large checkpoint at a time, which leaves the database room for calls and ingest.
static LARGE_CHECKPOINT: Semaphore = Semaphore::const_new(1);

static DELAY: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    telemetry::seconds("vocfleet.stage.delay", "Time from a batch's arrival until a stage is done with it")
});
static RESTARTS: LazyLock<Counter<u64>> =
    LazyLock::new(|| telemetry::counter("vocfleet.stage.restarts", "Returns to a checkpoint after an error"));

/// A checkpoint failed for the sake of a site, and nobody knows which. The work is done again with the sites
/// committed one by one, until it is past that place and a tick has had time to do the same.
#[derive(Clone, Copy)]
struct Search {
    position: i64,
    until: Instant,
}

pub(crate) async fn work<S: Stage>(context: Context, stage: Arc<S>, shard: u32, stop: CancellationToken) {
    let name = stage.spec().name;
    let labels = [KeyValue::new("stage", name)];
    // A counter that first appears at 1 shows no increase.
    SKIPPED.add(0, &labels);
    RESTARTS.add(0, &labels);
    let mut last_logged: Option<Instant> = None;
    let mut search = None;
    while !stop.is_cancelled() {
        let attempt = async {
            let Some(lease) = Lease::take(&context, name, shard).await? else { return Ok(()) };
            Worker::resume(&context, &*stage, lease, &mut search).await?.run(&stop).await
        };
        if let Err(error) = caught(attempt).await {
            RESTARTS.add(1, &labels);
            if last_logged.is_none_or(|time| time.elapsed() > CHECKPOINT_WITHIN) {
                tracing::warn!(stage = name, shard, error = format!("{error:#}"), "going back to the checkpoint");
                last_logged = Some(Instant::now());
            }
        }
        stop.run_until_cancelled(sleep(RESTART_AFTER)).await;
    }
}

/// The wall clock may be set, so a far time is looked at again.
fn instant_of(time: Micros) -> Instant {
    let wait = Duration::from_micros(time.saturating_sub(now()).max(0) as u64);
    Instant::now() + wait.min(CHECKPOINT_WITHIN)
}

struct Worker<'a, S: Stage> {
    context: &'a Context,
    spec: Spec,
    number: u32,
    turn: Turn,
    shard: Shard<'a, S>,
    search: &'a mut Option<Search>,
    at: Place,
    /// Outputs that are published but not stored, and when they have to be.
    unstored: Vec<Batch>,
    store_by: Option<Instant>,
    /// The position of an empty batch that is on its way, for sites to catch up in or to do their own work in.
    awaited_opening: i64,
    /// Paces that work. It is started when first needed.
    lane: Option<Lane>,
}

impl<'a, S: Stage> Worker<'a, S> {
    async fn resume(
        context: &'a Context,
        stage: &'a S,
        lease: Lease,
        search: &'a mut Option<Search>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            context,
            spec: stage.spec(),
            number: lease.shard,
            turn: Turn::of(lease.stage, lease.shard, context.shards),
            at: lease.checkpoint,
            shard: Shard::load(context, stage, lease).await?,
            search,
            unstored: Vec::new(),
            store_by: None,
            awaited_opening: 0,
            lane: None,
        })
    }

    async fn run(mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut inputs = follow(self.context, self.spec.inputs, self.number, self.at);
        let mut next_tick = self.spec.tick.map(|period| Instant::now() + period);
        let mut head_at_last_tick = journal::head(&self.context.db, self.number).await?.position;
        loop {
            let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= Instant::now());
            let next_checkpoint = self.shard.pending.due(&self.spec);
            let may_open = self.at.position >= self.awaited_opening;
            let next_attempt = self.shard.next_attempt().filter(|_| may_open);
            let next_work = self.shard.next_work().filter(|_| may_open).map(instant_of);
            if is_due(next_checkpoint) || self.shard.must_commit() {
                self.checkpoint(None).await?;
            } else if is_due(self.store_by) {
                self.store_outputs().await?;
            } else if is_due(next_tick) {
                let tick = Tick { now: now(), behind: self.at.position < head_at_last_tick };
                if let Some(commit) = self.shard.tick(tick) {
                    self.shard.pending.ask(commit, self.turn);
                }
                head_at_last_tick = journal::head(&self.context.db, self.number).await?.position;
                next_tick = self.spec.tick.map(|period| Instant::now() + period);
            } else if is_due(next_attempt) {
                self.awaited_opening = Append::empty_batch(self.context, self.number, false).await?;
            } else {
                let has_work = is_due(next_work);
                let later_work = next_work.filter(|_| !has_work);
                let wake =
                    [next_checkpoint, self.store_by, next_tick, next_attempt, later_work].into_iter().flatten().min();
                let turn = async {
                    self.lane
                        .get_or_insert_with(|| Lane::start(self.context, self.number))
                        .wait_for_turn(STEP_RECORDS)
                        .await
                };
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    turn = turn, if has_work => if let Some(turn) = turn {
                        self.awaited_opening = Append::empty_batch(self.context, self.number, true).await?;
                        turn.written_at(self.awaited_opening);
                    },
                    batches = inputs.recv() => self.process(batches.context("the journal's reader ended")??).await?,
                    () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
                }
            }
        }
        if !self.shard.pending.is_empty() {
            self.checkpoint(None).await?;
        }
        Ok(self.shard.lease.release(&self.context.db).await?)
    }

    async fn process(&mut self, inputs: Vec<Batch>) -> anyhow::Result<()> {
        let Batch { position, link, previous_link, arrived, is_backlog, .. } = inputs[0];
        let span = telemetry::span(self.spec.name, &inputs[inputs.len() - 1].trace_parent);
        let trace_parent = span.in_scope(telemetry::trace_parent);
        let mut made = Batch { position, link, previous_link, arrived, is_backlog, trace_parent, entries: Vec::new() };
        let demand = self.apply(&inputs, &mut made).instrument(span).await?;

        // What a site makes as it catches up cannot be made again by a replay. So it goes only into a batch that came
        // in empty, whose outputs every holder of the shard stores before it publishes them.
        let is_new = position > self.shard.lease.stored;
        let is_opening = is_new && inputs[0].entries.is_empty();
        if is_opening {
            self.shard.catch_up(&mut made).await?;
            self.shard.work(&mut made).await?;
        }
        drop(inputs);
        self.shard.pending.rows += demand.rows;
        self.shard.pending.ask(demand.commit, self.turn);

        let topic = self.spec.output.filter(|_| is_new);
        let must_commit = demand.commit == Commit::First || self.shard.must_commit() || (is_opening && topic.is_some());
        if must_commit {
            self.checkpoint(Some(&mut made)).await?;
        }
        self.at = made.place();
        self.shard.published = self.shard.published.max(position);
        if let Some(topic) = topic {
            self.context.bus.publish(&journal::stream(topic, self.number), pack([&made]).into());
            if !must_commit {
                self.keep_for_storing(made);
            }
        }
        if is_backlog {
            Progress { stage: self.spec.name.to_owned(), position }.publish(self.context, self.number);
        }
        DELAY.record((now() - arrived) as f64 / SECOND as f64, &[KeyValue::new("stage", self.spec.name)]);
        // A backlog is always ready, and must not keep the thread from live sites.
        yield_now().await;
        Ok(())
    }

    async fn apply(&mut self, inputs: &[Batch], made: &mut Batch) -> anyhow::Result<Demand> {
        let mut demand = Demand::default();
        let mut yielded = Instant::now();
        for entry in inputs.iter().flat_map(|batch| &batch.entries) {
            self.shard.apply(entry, made, &mut demand).await?;
            if yielded.elapsed() > YIELD_EVERY {
                yield_now().await;
                yielded = Instant::now();
            }
        }
        Ok(demand)
    }

    fn keep_for_storing(&mut self, made: Batch) {
        self.unstored.push(made);
        let is_full = self.unstored.iter().map(Batch::bytes).sum::<usize>() > MOST_UNSTORED_BYTES;
        if is_full {
            self.store_by = Some(Instant::now());
        }
        self.store_by.get_or_insert_with(|| Instant::now() + STORE_WITHIN);
    }

    async fn store_outputs(&mut self) -> anyhow::Result<()> {
        let row = self.output_row(None);
        let mut tx = self.context.db.begin().await?;
        self.shard.lease.advance(self.context, &mut tx, self.at, false).await?;
        tx.insert("journal", row.into_iter().collect()).await?;
        tx.commit().await?;
        self.shard.lease.advanced(self.at, false);
        self.unstored.clear();
        self.store_by = None;
        Ok(())
    }

    /// Stores the outputs, the sites' rows and states, and the position, in one transaction. `unpublished` holds the
    /// outputs of one more position, which nobody has seen yet.
    async fn checkpoint(&mut self, mut unpublished: Option<&mut Batch>) -> anyhow::Result<()> {
        let at = unpublished.as_ref().map_or(self.at, |batch| batch.place());
        let _turn = if self.shard.pending.is_large() { Some(LARGE_CHECKPOINT.acquire().await?) } else { None };
        let mut tx = self.context.db.begin().await?;
        self.shard.lease.advance(self.context, &mut tx, at, true).await?;
        if let Err(error) = self.shard.commit(&mut tx, self.search.is_some(), unpublished.as_deref_mut()).await {
            drop(tx);
            return self.prepare_search(error, at).await;
        }
        let is_new = at.position > self.shard.lease.stored;
        let row = self.output_row(unpublished.as_deref().filter(|_| is_new));
        tx.insert("journal", row.into_iter().collect()).await?;
        tx.commit().await?;

        self.shard.lease.advanced(at, true);
        self.unstored.clear();
        self.store_by = None;
        self.search.take_if(|search| at.position >= search.position && Instant::now() > search.until);
        Ok(())
    }

    /// Gives the checkpoint's error back, after which the worker starts again.
    async fn prepare_search(&mut self, error: anyhow::Error, failed_at: Place) -> anyhow::Result<()> {
        if !is_transient(&error) {
            *self.search = Some(Search { position: failed_at.position, until: Instant::now() + CHECKPOINT_WITHIN });
            // The replay then knows just which outputs have been seen.
            self.store_outputs().await?;
        }
        Err(error)
    }

    fn output_row(&self, unpublished: Option<&Batch>) -> Option<journal::JournalRow> {
        let batches: Vec<_> = self.unstored.iter().chain(unpublished).collect();
        Some(journal::row(self.spec.output?, self.number, batches.last()?.place(), pack(batches)))
    }
}
