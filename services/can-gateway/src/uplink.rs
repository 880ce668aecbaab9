//! Sends the spool to one centre, in order, from wherever that centre says it stands.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use api::v1::{GatewayStatus, PushScansRequest, ScanCursor, ScanRun, ingest_service_client::IngestServiceClient};
use domain::{Micros, time::SECOND};
use tokio::sync::watch;
use tonic::Code;

use crate::{
    centre::{Backoff, Centre, Refusal, answer},
    clock,
    gateway::{Gateway, duration},
    spool::{Batch, Cursor},
};

const STATUS_EVERY: Duration = Duration::from_secs(30);
/// A change of faults or of "catching up" is told sooner.
const STATUS_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const CATCHING_UP: u64 = 10;
const DEADLINE: Duration = Duration::from_secs(60);
/// One call at a time and of this size at most, so that a backlog takes its turn with other sites.
const MAX_BATCH_BYTES: u64 = 256 << 10;
const MIN_BATCH_BYTES: u64 = 4 << 10;

pub struct Uplink {
    gateway: Arc<Gateway>,
    centre: Arc<Centre>,
    /// What the centre wants next. `None` until it has said.
    cursor: watch::Sender<Option<Cursor>>,
    batch_bytes: u64,
    told: Option<(Instant, GatewayStatus)>,
}

impl Uplink {
    pub fn new(gateway: Arc<Gateway>, centre: Arc<Centre>) -> Self {
        Self { gateway, centre, cursor: watch::Sender::new(None), batch_bytes: MAX_BATCH_BYTES, told: None }
    }

    pub fn cursor(&self) -> watch::Receiver<Option<Cursor>> {
        self.cursor.subscribe()
    }

    /// Never ends. Whatever the centre answers, the scans are safe in the spool and the call is made again.
    pub async fn run(mut self) {
        let (mut spooled, mut backoff) = (self.gateway.spooled.subscribe(), Backoff::default());
        loop {
            spooled.mark_unchanged();
            match self.push().await {
                Ok(idle) => {
                    self.gateway.faults.clear(&self.centre.config.url);
                    backoff = Backoff::default();
                    if idle {
                        let _ = tokio::time::timeout(STATUS_AT_MOST_EVERY, spooled.changed()).await;
                    }
                }
                Err(error) => {
                    // A centre that is merely busy is no fault of the site's.
                    if error.downcast_ref().is_none_or(|Refusal(status)| status.code() != Code::ResourceExhausted) {
                        self.gateway.faults.set(&self.centre.config.url, error);
                        self.batch_bytes = (self.batch_bytes / 2).max(MIN_BATCH_BYTES);
                    }
                    backoff.pause().await;
                }
            }
        }
    }

    /// Makes one call, unless there is nothing to say. True if there was nothing.
    async fn push(&mut self) -> anyhow::Result<bool> {
        let (cursor, max_bytes) = (*self.cursor.borrow(), self.batch_bytes);
        let read = self.gateway.with_spool(move |spool| {
            // The first call holds no scans: it learns the centre's place and time.
            let from = cursor.unwrap_or(spool.head());
            spool.archive().read(from, max_bytes).map(|batch| (batch, spool.archive().after(from)))
        });
        let (batch, backlog) = read.await.context("cannot read the spool")?;
        let loss = (batch.lost > 0).then(|| format!("{} scans were dropped or damaged before it had them", batch.lost));
        self.gateway.faults.note(&format!("spool for {}", self.centre.config.url), loss.map_or(Ok(()), Err));
        let status = cursor.and_then(|_| self.status_to_tell(backlog));
        if cursor.is_some() && backlog == 0 && status.is_none() {
            return Ok(true);
        }
        let (end, previous, count) = (batch.end(), batch.previous_epoch_end, batch.run.scans.len());
        let (mut client, sent) = (IngestServiceClient::new(self.centre.connection()?), Instant::now());
        let response = answer(DEADLINE, client.push_scans(self.request(batch, status.clone()))).await?;
        self.set_clock(response.centre_time.map(|time| api::micros(Some(time))), sent.elapsed()).await?;
        let ScanCursor { epoch, sequence } = response.next.context("the centre named no cursor")?;
        let next = Cursor { epoch, sequence };
        let ours = epoch == end.epoch || previous.is_some_and(|previous| previous.epoch == epoch);
        ensure!(ours, "the centre wants epoch {epoch:016x}, which is not this gateway's");
        ensure!(backlog == 0 || Some(next) != cursor, "the centre takes nothing after scan {sequence}");
        if count > 0 && sent.elapsed() < DEADLINE / 8 {
            self.batch_bytes = (2 * self.batch_bytes).min(MAX_BATCH_BYTES);
        }
        self.told = status.map(|status| (Instant::now(), status)).or(self.told.take());
        self.cursor.send_replace(Some(next));
        Ok(false)
    }

    fn request(&self, batch: Batch, status: Option<GatewayStatus>) -> PushScansRequest {
        let config = &self.gateway.config;
        PushScansRequest {
            site_id: config.site.clone(),
            run: Some(ScanRun { gateway_id: config.gateway.clone(), ..batch.run }),
            previous_epoch_end: batch
                .previous_epoch_end
                .map(|Cursor { epoch, sequence }| ScanCursor { epoch, sequence }),
            earlier_scans_lost: batch.lost > 0,
            status,
        }
    }

    fn status_to_tell(&self, backlog_scans: u64) -> Option<GatewayStatus> {
        let mut problems = self.gateway.faults.list();
        // If the call arrives, the way to this centre is in order.
        problems.retain(|problem| !problem.starts_with(&format!("{}: ", self.centre.config.url)));
        let due = self.told.as_ref().is_none_or(|(when, told)| {
            let changed =
                told.problems != problems || (told.backlog_scans > CATCHING_UP) != (backlog_scans > CATCHING_UP);
            when.elapsed() >= if changed { STATUS_AT_MOST_EVERY } else { STATUS_EVERY }
        });
        let version = env!("CARGO_PKG_VERSION").to_owned();
        due.then(|| GatewayStatus { backlog_scans, version, problems, ..GatewayStatus::default() })
    }

    /// Takes the first centre's word for the time, and dates the scans so far before any of them is sent.
    async fn set_clock(&self, centre_time: Option<Micros>, round_trip: Duration) -> anyhow::Result<()> {
        let believed = self.gateway.config.centres[0].url == self.centre.config.url;
        let Some(time) = centre_time.filter(|_| believed && round_trip < duration(clock::TOLERANCE)) else {
            return Ok(());
        };
        let (correction, error) = {
            let mut clock = self.gateway.clock.lock().unwrap();
            clock.hear_centre(time, self.gateway.moment());
            (clock.correction(), clock.error())
        };
        let wrong =
            |_| Err(format!("it is more than {} s off, so scans take the centre's time", clock::TOLERANCE / SECOND));
        self.gateway.faults.note("clock", error.map_or(Ok(()), wrong));
        let dated = self.gateway.with_spool(move |spool| correction.map_or(Ok(()), |by| spool.date(by)));
        dated.await.context("cannot write to the spool")
    }
}
