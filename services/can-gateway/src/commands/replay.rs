//! Sends a log's scans straight to a centre. The log stands in for the spool.

use std::time::Duration;

use anyhow::{Context, ensure};
use api::{
    Connection,
    v1::{self, PushScansRequest, ScanRun, ingest_service_client::IngestServiceClient},
};
use canbus::{Scan, log::LogScans};
use clap::Args;
use domain::Micros;
use tokio::time::Instant;
use tonic::Code;

use super::{
    LogFlags, TargetFlags,
    log::{Feed, Input},
};
use crate::{
    centre::{Backoff, Refusal, answer, channel_names},
    clock,
    gateway::duration,
};

/// A mebibyte, well below gRPC's limit of four.
const MAX_VALUES: usize = 128 << 10;
const DEADLINE: Duration = Duration::from_secs(60);
/// How long a centre that has answered before may be away.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct ReplayFlags {
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten)]
    target: TargetFlags,
    /// So many times as fast as it was recorded [default: as fast as the centre takes it]
    #[arg(long, value_name = "X", value_parser = speed)]
    speed: Option<f64>,
}

impl ReplayFlags {
    pub async fn replay(self) -> anyhow::Result<()> {
        let mut log = self.log.scans()?;
        let connection = self.target.hub.connect()?;
        let (site_id, mut had_before) = (self.target.site(&connection).await?, None);
        loop {
            match self.send(log, &connection, &site_id, had_before).await {
                Err(error) if self.log.log.is_file() => had_before = Some(error.downcast::<ScansLost>()?.left),
                result => return result,
            }
            log = self.log.scans()?;
        }
    }

    /// `had_before` is how many of the log's scans the centre has, if that is known.
    async fn send(
        &self,
        log: LogScans<Input>,
        connection: &Connection,
        site_id: &str,
        had_before: Option<u64>,
    ) -> anyhow::Result<()> {
        let channels = channel_names(log.scanner().channels())?;
        let mut sender = Sender {
            site_id: site_id.to_owned(),
            client: IngestServiceClient::new(connection.clone()),
            run: ScanRun {
                gateway_id: self.target.gateway.clone().unwrap_or_default(),
                channels,
                ..ScanRun::default()
            },
            had_before,
        };
        let mut pace = self.speed.map(|speed| Pace { speed, last: None });
        let mut feed = Feed::start(log, &self.log.log, MAX_VALUES);
        while let Some(batch) = feed.next_batch().await {
            for scan in batch {
                let is_new =
                    sender.run.first_sequence + sender.run.scans.len() as u64 >= sender.had_before.unwrap_or(0);
                // What the centre has already is passed over at full speed.
                pace.iter_mut().filter(|_| !is_new).for_each(|pace| pace.last = None);
                if let Some(due) = pace.as_mut().map(|pace| pace.due(scan.time)).filter(|due| *due > Instant::now()) {
                    sender.flush().await?;
                    tokio::time::sleep_until(due).await;
                }
                sender.add(scan);
            }
            sender.flush().await?;
        }
        feed.finish()?;
        let (sent, site) = (sender.run.first_sequence, sender.site_id);
        match sender.had_before.unwrap_or(0).min(sent) {
            0 => table::tell!("site {site} has acknowledged {sent} scans"),
            before => table::tell!("site {site} has acknowledged {sent} scans, of which it had {before} already"),
        }
        Ok(())
    }
}

/// As after a restored backup. A file is then read again, which a pipe cannot be.
#[derive(Debug, thiserror::Error)]
#[error("the centre has lost scans that it had acknowledged, and has {left} left; replay the log again")]
struct ScansLost {
    left: u64,
}

struct Pace {
    speed: f64,
    last: Option<(Micros, Instant)>,
}

impl Pace {
    /// From scan to scan, so that a clock set back in the log costs no wait.
    fn due(&mut self, time: Micros) -> Instant {
        let due = self.last.map_or_else(Instant::now, |(last, due)| due + duration(time - last).div_f64(self.speed));
        self.last.insert((time, due)).1
    }
}

struct Sender {
    client: IngestServiceClient<Connection>,
    site_id: String,
    /// The scans not yet sent.
    run: ScanRun,
    had_before: Option<u64>,
}

impl Sender {
    fn add(&mut self, Scan { time, values }: Scan) {
        if self.run.epoch == 0 {
            self.run.epoch = epoch_of(time, &values, &self.run.channels);
        }
        self.run.scans.push(v1::Scan { time: api::timestamp(time), clock: clock::quality_of(time).into(), values });
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        if self.had_before.is_none() && !self.run.scans.is_empty() {
            let probe =
                ScanRun { gateway_id: self.run.gateway_id.clone(), epoch: self.run.epoch, ..ScanRun::default() };
            self.had_before = Some(self.push(&probe).await?);
        }
        let scans = std::mem::take(&mut self.run.scans);
        if !scans.is_empty() {
            let end = self.run.first_sequence + scans.len() as u64;
            let stored = self.push(&ScanRun { scans, ..self.run.clone() }).await?;
            ensure!(stored >= end, ScansLost { left: stored });
            self.run.first_sequence = end;
        }
        Ok(())
    }

    /// How many of the epoch's scans the centre has afterwards.
    async fn push(&mut self, run: &ScanRun) -> anyhow::Result<u64> {
        let (mut backoff, mut heard) = (Backoff::default(), Instant::now());
        loop {
            let request =
                PushScansRequest { site_id: self.site_id.clone(), run: Some(run.clone()), ..Default::default() };
            match answer(DEADLINE, self.client.push_scans(request)).await {
                Ok(response) => return Ok(response.next.context("the centre named no cursor")?.sequence),
                Err(Refusal(status)) if status.code() == Code::ResourceExhausted => heard = Instant::now(),
                Err(refusal) if refusal.is_transient() && self.had_before.is_some() && heard.elapsed() < PATIENCE => {}
                Err(refusal) => return Err(refusal.into()),
            }
            backoff.pause().await;
        }
    }
}

/// A log's epoch follows from its beginning, so that a replay which was cut short, or is repeated, doubles nothing.
fn epoch_of(time: Micros, values: &[f64], channels: &[String]) -> u64 {
    let mut content = crc32fast::Hasher::new();
    values.iter().for_each(|value| content.update(&value.to_le_bytes()));
    channels.iter().for_each(|channel| content.update(channel.as_bytes()));
    (u64::from(content.finalize()) << 32 ^ time as u64).max(1)
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed| *speed >= 0.001).ok_or("expected a number of at least 0.001")
}
