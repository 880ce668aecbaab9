//! Commits many calls' data in one transaction.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::{Arc, LazyLock},
    time::Duration,
};

use api::{
    Message,
    v1::{ImportedSpan, PlantState, PushScansRequest, ScanCursor, ScanRun, ScansImported, event},
};
use domain::time::now;
use opentelemetry::metrics::Counter;
use pipeline::{Append, NewEvent, Turn};
use runtime::{Context, health, telemetry};
use store::{Value, params};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};
use tonic::Status;
use tracing::Instrument;

use super::order::{Progress, decide, epoch_key};

/// Under load, commits are this far apart, which makes them fewer and larger.
const BUSY_PERIOD: Duration = Duration::from_millis(50);
const BUSY_CALLS: usize = 8;
/// A commit ends with the call that takes it past either of these, which bounds what a stage makes of one batch.
const COMMIT_CALLS: usize = 4096;
const COMMIT_WORK: usize = 32_768;
const QUEUE_BYTES: usize = 48 << 20;
/// What a waiting call takes beside its data.
const BYTES_PER_CALL: usize = 2048;
/// Longer runs are split, so that a page of history stays below gRPC's usual message limit.
const RUN_SCANS: usize = 256;

static SCANS_STORED: LazyLock<Counter<u64>> =
    LazyLock::new(|| telemetry::counter("vocfleet.scans.stored", "Scans taken into the journal"));

pub enum Data {
    Scans(Box<PushScansRequest>),
    States(Vec<PlantState>),
    Imported(Box<ImportedPiece>),
}

pub struct ImportedPiece {
    /// With the first piece, so that no imported scan is ever stored without it.
    pub event: Option<ImportEvent>,
    pub span: ImportedSpan,
    pub runs: Vec<ScanRun>,
}

pub struct ImportEvent {
    pub who: String,
    pub summary: String,
    pub imported: ScansImported,
}

pub struct Job {
    pub site_id: String,
    pub data: Data,
    /// See [`pipeline::PIECE_WORK`].
    pub work: usize,
    /// For a piece of a backlog. It goes with the job, which is written even if its caller leaves.
    pub turn: Option<Turn>,
}

#[derive(Default)]
pub struct Receipt {
    pub next: Option<ScanCursor>,
    /// Of the batch that holds the scans or states, if any were new.
    pub position: Option<i64>,
}

struct Call {
    job: Job,
    trace_parent: String,
    reply: oneshot::Sender<Result<Receipt, Status>>,
    _room: OwnedSemaphorePermit,
}

store::row!(
    struct StoredCursor {
        epoch_key: String,
        next_sequence: i64,
        last_scan_checksum: Option<i64>,
    }
);

#[derive(Clone)]
pub struct Writer {
    queue: mpsc::UnboundedSender<Call>,
    /// A permit for each byte that may wait in the queue.
    room: Arc<Semaphore>,
}

impl Writer {
    pub fn start(context: &Context) -> Self {
        let (queue, calls) = mpsc::unbounded_channel();
        tokio::spawn(write_all(context.clone(), calls));
        Self { queue, room: Arc::new(Semaphore::new(QUEUE_BYTES)) }
    }

    /// Returns once the data is in the database.
    pub async fn write(&self, job: Job) -> Result<Receipt, Status> {
        let bytes = match &job.data {
            Data::Scans(push) => push.encoded_len(),
            Data::States(states) => states.iter().map(Message::encoded_len).sum(),
            Data::Imported(piece) => piece.runs.iter().map(Message::encoded_len).sum(),
        };
        let room = self.room.clone().try_acquire_many_owned((bytes + BYTES_PER_CALL) as u32);
        let room = room.map_err(|_| Status::resource_exhausted("the database is behind; send this again"))?;
        let (reply, receipt) = oneshot::channel();
        // If the queue has closed, the reply's sender is dropped with the call.
        let _ = self.queue.send(Call { job, trace_parent: telemetry::trace_parent(), reply, _room: room });
        receipt.await.map_err(|_| Status::unavailable("the hub is stopping"))?
    }
}

async fn write_all(context: Context, mut queue: mpsc::UnboundedReceiver<Call>) {
    let mut works = true;
    loop {
        context.health.report("ingest", works);
        let first = match timeout(health::REPORT_EVERY, queue.recv()).await {
            Ok(Some(call)) => call,
            Ok(None) => return,
            Err(_) => {
                works = rehearse(&context, works).await.is_ok();
                continue;
            }
        };
        let began = Instant::now();
        let mut work = first.job.work;
        let mut calls = vec![first];
        while calls.len() < COMMIT_CALLS
            && work < COMMIT_WORK
            && let Ok(call) = queue.try_recv()
        {
            work += call.job.work;
            calls.push(call);
        }
        let should_pause = calls.len() >= BUSY_CALLS && queue.is_empty();
        works = answer(&context, calls).await;
        if should_pause {
            sleep_until(began + BUSY_PERIOD).await;
        }
    }
}

/// Finds out whether a scan could be stored, while none comes. Only a write shows that a failure has ended.
async fn rehearse(context: &Context, has_worked: bool) -> store::Result<()> {
    let mut append = Append::begin_all(context).await?;
    if !has_worked {
        let write = "INSERT INTO counters (name, value) VALUES ('ingest', $1)
                     ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        append.tx.execute(write, params![now()]).await?;
    }
    append.commit().await
}

/// Says whether the calls were stored.
async fn answer(context: &Context, mut calls: Vec<Call>) -> bool {
    // A commit has one parent, and a call whose trace is kept has the best claim.
    let sampled = calls.iter().find(|call| telemetry::is_sampled(&call.trace_parent));
    let span = telemetry::span("ingest", &sampled.unwrap_or(&calls[0]).trace_parent);
    match commit(context, &mut calls).instrument(span).await {
        Ok(receipts) => {
            for (call, receipt) in calls.into_iter().zip(receipts) {
                if let Some((turn, position)) = call.job.turn.zip(receipt.position) {
                    turn.written_at(position);
                }
                let _ = call.reply.send(Ok(receipt));
            }
            true
        }
        Err(error) => {
            tracing::warn!(%error, "scans were not stored");
            for call in calls {
                let _ = call.reply.send(Err(Status::unavailable("the database did not answer; try again")));
            }
            false
        }
    }
}

/// Gives a receipt for each call.
async fn commit(context: &Context, calls: &mut [Call]) -> store::Result<Vec<Receipt>> {
    let site_ids: Vec<_> = calls.iter().map(|call| call.job.site_id.as_str()).collect();
    let mut append = Append::begin(context, &site_ids).await?;
    let mut known = load_progress(&mut append, calls).await?;
    let mut changed = BTreeMap::new();
    let mut receipts = Vec::new();
    let mut new_scans = 0;
    for Call { job: Job { site_id, data, turn, .. }, .. } in calls {
        let mut receipt = Receipt::default();
        match data {
            Data::States(states) => {
                for state in states {
                    receipt.position = Some(append.push(site_id, state));
                }
            }
            Data::Imported(piece) => {
                new_scans += piece.runs.iter().map(|run| run.scans.len() as u64).sum::<u64>();
                receipt.position = Some(push_imported(&mut append, site_id, piece).await?);
            }
            Data::Scans(push) => {
                let decision = decide(push, &known);
                known.extend(decision.progress.clone());
                changed.extend(decision.progress);
                if let Some(gap) = &decision.gap {
                    append.push(site_id, gap);
                }
                if let Some(condition) = &decision.condition {
                    append.push(site_id, condition);
                }
                let run = push.run.take().unwrap_or_default();
                new_scans += run.scans.len() as u64;
                receipt = Receipt { next: decision.next, position: push_run(&mut append, site_id, run) };
                // After the scans, or a gateway that is back would seem for a moment to answer without any.
                if let Some(status) = &push.status {
                    append.push(site_id, status);
                }
            }
        }
        if turn.is_some() && receipt.position.is_some() {
            append.mark_as_backlog(site_id);
        }
        receipts.push(receipt);
    }
    let rows = changed.into_iter().map(|(epoch_key, progress)| StoredCursor {
        epoch_key,
        next_sequence: progress.next_sequence as i64,
        last_scan_checksum: progress.last_scan_checksum,
    });
    append.tx.upsert("scan_cursors", &["epoch_key"], rows.collect()).await?;
    append.commit().await?;
    SCANS_STORED.add(new_scans, &[]);
    Ok(receipts)
}

async fn push_imported(append: &mut Append, site_id: &str, piece: &mut ImportedPiece) -> store::Result<i64> {
    if let Some(ImportEvent { who, summary, imported }) = piece.event.take() {
        let subject_id = &piece.span.gateway_id;
        let kind = event::Kind::ScansImported(imported);
        append.event(NewEvent { who: &who, site_id, subject_id, effective: None, summary, kind }).await?;
    }
    let position = append.push(site_id, &piece.span);
    for run in mem::take(&mut piece.runs) {
        push_run(append, site_id, run);
    }
    Ok(position)
}

fn push_run(append: &mut Append, site_id: &str, mut run: ScanRun) -> Option<i64> {
    let mut scans = mem::take(&mut run.scans).into_iter();
    let mut position = None;
    while scans.len() > 0 {
        run.scans = scans.by_ref().take(RUN_SCANS).collect();
        position = Some(append.push(site_id, &run));
        run.first_sequence += RUN_SCANS as u64;
    }
    position
}

async fn load_progress(append: &mut Append, calls: &[Call]) -> store::Result<HashMap<String, Progress>> {
    let mut keys = Vec::new();
    for Call { job, .. } in calls {
        if let Data::Scans(push) = &job.data
            && let Some(run) = &push.run
        {
            let epochs = [run.epoch].into_iter().chain(push.previous_epoch_end.map(|end| end.epoch));
            keys.extend(epochs.map(|epoch| Value::from(epoch_key(&job.site_id, run, epoch))));
        }
    }
    let sql = "SELECT {columns} FROM scan_cursors WHERE epoch_key IN ({keys})";
    let mut known = HashMap::new();
    for StoredCursor { epoch_key, next_sequence, last_scan_checksum } in append.tx.fetch_by_keys(sql, &keys).await? {
        known.insert(epoch_key, Progress { next_sequence: next_sequence as u64, last_scan_checksum });
    }
    Ok(known)
}
