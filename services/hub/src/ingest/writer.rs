//! Commits many calls' data in one transaction.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    time::Duration,
};

use api::v1::{PlantState, PushScansRequest, ScanCursor, ScanRun};
use pipeline::Append;
use runtime::{Context, telemetry};
use store::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};
use tonic::Status;
use tracing::Instrument;

use super::order::{Progress, decide, epoch_key};

/// Under load, commits are this far apart, which makes them fewer and larger.
const BUSY_PERIOD: Duration = Duration::from_millis(50);
const BUSY_CALLS: usize = 8;
/// Longer runs are split, so that a page of history stays below gRPC's usual message limit.
const RUN_SCANS: usize = 256;

pub enum Work {
    Scans(Box<PushScansRequest>),
    States(Vec<PlantState>),
}

#[derive(Default)]
pub struct Receipt {
    pub next: Option<ScanCursor>,
    /// Of the batch that holds the scans; 0 if none were new.
    pub position: i64,
}

struct Job {
    site_id: String,
    work: Work,
    trace_parent: String,
}

store::row!(
    struct StoredCursor {
        epoch_key: String,
        next_sequence: i64,
        last_scan_checksum: Option<i64>,
    }
);

type Reply = oneshot::Sender<Result<Receipt, Status>>;

pub struct Writer(mpsc::Sender<(Job, Reply)>);

impl Writer {
    pub fn start(context: &Context) -> Self {
        let (sender, mut queue) = mpsc::channel::<(Job, Reply)>(16_384);
        let context = context.clone();
        let stored = telemetry::counter("vocfleet.scans.stored", "Scans taken into the journal");
        tokio::spawn(async move {
            let mut calls = Vec::new();
            while queue.recv_many(&mut calls, 4096).await > 0 {
                let (began, busy) = (Instant::now(), calls.len() >= BUSY_CALLS);
                let (jobs, replies): (Vec<_>, Vec<_>) = calls.drain(..).unzip();
                // A commit has one parent, and a call whose trace is kept has the best claim.
                let sampled = jobs.iter().find(|job| telemetry::is_sampled(&job.trace_parent));
                let span = telemetry::span("ingest", &sampled.unwrap_or(&jobs[0]).trace_parent);
                match commit(&context, jobs).instrument(span).await {
                    Ok((receipts, scans)) => {
                        stored.add(scans, &[]);
                        replies.into_iter().zip(receipts).for_each(|(reply, receipt)| _ = reply.send(Ok(receipt)));
                    }
                    Err(error) => {
                        let refusal = Status::from(error);
                        replies.into_iter().for_each(|reply| _ = reply.send(Err(refusal.clone())));
                    }
                }
                if busy && queue.len() < 4096 {
                    sleep_until(began + BUSY_PERIOD).await;
                }
            }
        });
        Self(sender)
    }

    /// Returns once the work is in the database.
    pub async fn write(&self, site_id: &str, work: Work) -> Result<Receipt, Status> {
        let (reply, receipt) = oneshot::channel();
        let job = Job { site_id: site_id.to_owned(), work, trace_parent: telemetry::trace_parent() };
        self.0
            .try_send((job, reply))
            .map_err(|_| Status::resource_exhausted("the database is behind; send this again"))?;
        receipt.await.map_err(|_| Status::unavailable("the hub is stopping"))?
    }
}

/// Gives a receipt for each job, and the number of new scans.
async fn commit(context: &Context, jobs: Vec<Job>) -> store::Result<(Vec<Receipt>, u64)> {
    let site_ids: Vec<_> = jobs.iter().map(|job| job.site_id.as_str()).collect();
    let mut append = Append::begin(context, &site_ids).await?;
    let mut known = load_progress(&mut append, &jobs).await?;
    let (mut receipts, mut changed, mut scans) = (Vec::new(), BTreeMap::new(), 0);
    for Job { site_id, work, .. } in jobs {
        let mut receipt = Receipt::default();
        match work {
            Work::States(states) => states.iter().for_each(|state| _ = append.push(&site_id, state)),
            Work::Scans(mut push) => {
                let decision = decide(&mut push, &known);
                known.extend(decision.progress.clone());
                changed.extend(decision.progress);
                push.status.iter().for_each(|status| _ = append.push(&site_id, status));
                decision.gap.iter().for_each(|gap| _ = append.push(&site_id, gap));
                decision.condition.iter().for_each(|condition| _ = append.push(&site_id, condition));
                let run = push.run.unwrap_or_default();
                scans += run.scans.len() as u64;
                receipt = Receipt { next: decision.next, position: push_run(&mut append, &site_id, run) };
            }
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
    Ok((receipts, scans))
}

fn push_run(append: &mut Append, site_id: &str, mut run: ScanRun) -> i64 {
    let (mut scans, mut position) = (mem::take(&mut run.scans).into_iter(), 0);
    while scans.len() > 0 {
        run.scans = scans.by_ref().take(RUN_SCANS).collect();
        position = append.push(site_id, &run);
        run.first_sequence += RUN_SCANS as u64;
    }
    position
}

async fn load_progress(append: &mut Append, jobs: &[Job]) -> store::Result<HashMap<String, Progress>> {
    let mut keys = Vec::new();
    for job in jobs {
        if let Work::Scans(push) = &job.work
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
