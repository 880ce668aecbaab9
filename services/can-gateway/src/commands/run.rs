//! Wires a running gateway together.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, bail};
use canbus::{Scanner, log::LogScans};
use clap::Args;
use jiff::tz::TimeZone;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

use super::{
    ConfigFlag,
    log::{self, Feed},
};
use crate::{
    answers,
    centre::{Centre, channel_names},
    gateway::Gateway,
    plc::{self, Commander},
    recorder,
    spool::Cursor,
    uplink::Uplink,
};

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    config: ConfigFlag,
    /// Take frames from a candump log (- for standard input) in place of the interfaces and the PLC, and end once
    /// every centre has them
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

impl RunFlags {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let config = self.config.load()?;
        let scanner = config.scanner()?;
        let centres: Vec<_> =
            config.centres.iter().map(|it| Centre::open(it).map(Arc::new)).collect::<Result<_, _>>()?;
        let gateway = Gateway::open(config, channel_names(scanner.channels())?)?;
        let (mut tasks, mut cursors) = (JoinSet::new(), Vec::new());
        for centre in &centres {
            let uplink = Uplink::new(gateway.clone(), centre.clone());
            cursors.push(uplink.cursor());
            tasks.spawn(uplink.run());
        }
        let stop = Arc::new(AtomicBool::new(false));
        let mut threads = JoinSet::new();
        let from_log = match &self.log {
            Some(path) => Some(spool_log(&gateway, scanner, path, cursors)),
            None => {
                let scanner = Arc::new(Mutex::new(scanner));
                start_modbus(&gateway, &scanner, &centres, &mut tasks).await?;
                start_recording(&gateway, &scanner, &stop, &mut threads);
                None
            }
        };
        tracing::info!("recording for site {} into {}", gateway.config.site, gateway.config.spool.folder.display());
        let outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            Some(outcome) = async { Some(from_log?.await) } => outcome,
            // No part ends by itself. If one has, the service manager must start the whole again.
            Some(ended) = tasks.join_next() => Err(anyhow::anyhow!("a part of the gateway stopped: {ended:?}")),
            Some(ended) = threads.join_next() => Err(anyhow::anyhow!("recording stopped: {ended:?}")),
        };
        tasks.abort_all();
        stop.store(true, Ordering::Relaxed);
        while threads.join_next().await.is_some() {}
        outcome
    }
}

fn start_recording(
    gateway: &Arc<Gateway>,
    scanner: &Arc<Mutex<Scanner>>,
    stop: &Arc<AtomicBool>,
    threads: &mut JoinSet<()>,
) {
    for bus in (0..gateway.config.can.len()).map(Some).chain([None]) {
        let (gateway, scanner, stop) = (gateway.clone(), scanner.clone(), stop.clone());
        threads.spawn_blocking(move || match bus {
            Some(bus) => recorder::listen(&gateway, &scanner, bus, &stop),
            None => recorder::record(&gateway, &scanner, &stop),
        });
    }
}

async fn start_modbus(
    gateway: &Arc<Gateway>,
    scanner: &Arc<Mutex<Scanner>>,
    centres: &[Arc<Centre>],
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let config = &gateway.config;
    let controls = config.plc.as_ref().is_some_and(|plc| plc.control.is_some());
    let (mut all_answers, mut commander) = (Vec::new(), None);
    for centre in centres.iter().filter(|centre| config.registers.is_some() || controls && centre.config.commands) {
        let (latest, answers) = watch::channel(None);
        tasks.spawn(answers::follow(gateway.clone(), centre.clone(), latest));
        if centre.config.commands {
            commander = Some(Commander { centre: centre.clone(), answers: answers.clone() });
        }
        all_answers.push(answers);
    }
    if let Some(registers) = &config.registers {
        let address = registers.listen;
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("serving registers on {}", listener.local_addr()?);
        tasks.spawn(plc::serve(listener, gateway.clone(), all_answers));
    }
    tasks.spawn(plc::link(gateway.clone(), scanner.clone(), commander));
    Ok(())
}

async fn spool_log(
    gateway: &Arc<Gateway>,
    scanner: Scanner,
    path: &Path,
    cursors: Vec<watch::Receiver<Option<Cursor>>>,
) -> anyhow::Result<()> {
    let interfaces = match &gateway.config.can[..] {
        [] => bail!("--log needs a [[can]] table in the settings"),
        [_] => Vec::new(),
        several => several.iter().map(|can| can.interface.clone()).collect(),
    };
    let mut feed =
        Feed::start(LogScans::new(log::open(path, TimeZone::UTC)?, scanner, interfaces, None), path, 32 << 10);
    while let Some(scans) = feed.next_batch().await {
        let mut records = scans.into_iter().map(recorder::logged).collect();
        gateway.with_spool(move |spool| spool.append(&mut records)).await.context("cannot write to the spool")?;
        gateway.spooled.send_replace(());
    }
    feed.finish()?;
    tracing::info!("the log is in the spool");
    let head = gateway.with_spool(|spool| spool.head()).await;
    for mut cursor in cursors {
        cursor.wait_for(|cursor| *cursor == Some(head)).await?;
    }
    Ok(())
}
