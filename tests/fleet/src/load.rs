//! Gateways at full rate.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use api::{
    Connection, Message,
    v1::{ingest_service_client::IngestServiceClient, live_service_client::LiveServiceClient, *},
};
use domain::{
    Micros,
    time::{SECOND, now},
};
use serde_json::{Value, json};
use simulator::{frames, rotor};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tonic::Code;

use crate::sites;

const PERIOD: Micros = 2 * SECOND;
/// Simulating each site would cost more than the centre does, so they all play one tape, each from its own place.
const TAPE_SCANS: usize = 20_000;
const BACKLOG_RUN: usize = 2048;
/// All sites share one token, and so take turns at its room for large requests.
const MOST_TRIES: usize = 500;

struct Tape {
    channels: Vec<String>,
    ducts: Vec<Vec<f64>>,
    plants: Vec<Vec<f64>>,
    epoch: u64,
    /// Between the times of two scans.
    step: Micros,
}

impl Tape {
    fn record(step: Micros) -> Arc<Self> {
        let (start, mut plant) = (now(), sites::rotor());
        let duct = sites::duct(start, PERIOD, 1).take(TAPE_SCANS);
        let (ducts, plants) = duct.map(|(time, _, bus)| (bus.heard(), plant.step(time).values())).unzip();
        let mut channels: Vec<_> = frames::channels().iter().map(|channel| channel.name.clone()).collect();
        channels.extend(rotor::plant().names().map(str::to_owned));
        Arc::new(Self { channels, ducts, plants, epoch: rand::random::<u64>() | 1, step })
    }

    /// A site's scans with these sequence numbers, where scan 0 is taken at `start`.
    fn push(&self, site: usize, start: Micros, sequences: std::ops::Range<usize>) -> PushScansRequest {
        let scan = |sequence: usize| {
            let place = (site * 7919 % (TAPE_SCANS / 2) + sequence) % TAPE_SCANS;
            let values =
                [&self.ducts[place][..], if sites::has_plant(site) { &self.plants[place] } else { &[] }].concat();
            Scan { time: api::timestamp(start + sequence as i64 * self.step), clock: ClockQuality::Good.into(), values }
        };
        let (first_sequence, scans): (_, Vec<_>) = (sequences.start as u64, sequences.map(scan).collect());
        let channels = self.channels[..scans[0].values.len()].to_vec();
        let run = ScanRun { epoch: self.epoch, first_sequence, channels, scans, ..Default::default() };
        PushScansRequest { site_id: sites::id(site), run: Some(run), ..Default::default() }
    }
}

/// Sends until it is taken, as a gateway does.
async fn send(hub: &Connection, push: impl Fn() -> PushScansRequest) -> anyhow::Result<()> {
    for _ in 0..MOST_TRIES {
        match IngestServiceClient::new(hub.clone()).push_scans(push()).await {
            Ok(_) => return Ok(()),
            Err(refusal) if matches!(refusal.code(), Code::Unavailable | Code::ResourceExhausted | Code::Cancelled) => {
                sleep(Duration::from_millis(100)).await;
            }
            Err(refusal) => return Err(refusal.into()),
        }
    }
    anyhow::bail!("the hub took nothing in {MOST_TRIES} tries")
}

pub async fn live(
    subscriber: Connection,
    connections: &[Connection],
    sites: usize,
    span: Micros,
) -> anyhow::Result<Value> {
    let (tape, scans) = (Tape::record(PERIOD), (span / PERIOD) as usize);
    let mut live = LiveServiceClient::new(subscriber);
    let mut readings = live.subscribe_readings(SubscribeReadingsRequest::default()).await?.into_inner();
    let start = now() + SECOND;
    let mut gateways = JoinSet::new();
    for site in 0..sites {
        let (tape, hub) = (tape.clone(), connections[site % connections.len()].clone());
        let start = start + PERIOD * site as i64 / sites as i64;
        gateways.spawn(async move {
            for sequence in 0..scans {
                sleep(Duration::from_micros((start + sequence as i64 * PERIOD - now()).max(0) as u64)).await;
                let status = ((sequence + site) % 15 == 0).then(GatewayStatus::default);
                send(&hub, || PushScansRequest {
                    status: status.clone(),
                    ..tape.push(site, start, sequence..sequence + 1)
                })
                .await?;
            }
            anyhow::Ok(())
        });
    }

    let (mut delays, mut with_value) = (Vec::with_capacity(sites * scans), 0);
    while delays.len() < sites * scans {
        let next = timeout(Duration::from_secs(120), readings.message()).await.context("the readings stopped")??;
        let reading = next.and_then(|next| next.reading).context("the subscription ended")?;
        with_value += usize::from(reading.value.is_some());
        delays.push(now() - api::micros(reading.time));
    }
    gateways.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    let by_tenth: Vec<_> = delays.chunks(delays.len().div_ceil(10)).map(|part| quantile_ms(part, 0.99)).collect();
    let ms = |share| quantile_ms(&delays, share);
    Ok(json!({
        "scans": delays.len(), "with_value": with_value, "epoch": format!("{:016x}", tape.epoch),
        "median_ms": ms(0.5), "p99_ms": ms(0.99), "worst_ms": ms(1.0), "p99_ms_by_tenth": by_tenth,
    }))
}

fn quantile_ms(delays: &[Micros], share: f64) -> f64 {
    let rank = ((delays.len() - 1) as f64 * share) as usize;
    *delays.to_vec().select_nth_unstable(rank).1 as f64 / 1000.0
}

pub async fn drain(hub: Connection, sites: usize, scans: usize, step: Micros) -> anyhow::Result<Value> {
    ensure!(scans > 0, "there must be scans to send");
    let (tape, start) = (Tape::record(step), now() - scans as i64 * step);
    let began = Instant::now();
    let drain_one = async |site| {
        for first in (0..scans).step_by(BACKLOG_RUN) {
            send(&hub, || tape.push(site, start, first..scans.min(first + BACKLOG_RUN))).await?;
        }
        anyhow::Ok(())
    };
    futures::future::try_join_all((0..sites).map(drain_one)).await?;
    let scan_bytes = tape.push(1, start, 0..1).run.unwrap_or_default().scans[0].encoded_len();
    Ok(json!({ "scans": sites * scans, "seconds": began.elapsed().as_secs_f64(), "scan_bytes": scan_bytes }))
}
