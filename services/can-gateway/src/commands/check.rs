//! The installer's view of a box. It writes nothing, and may run beside the gateway.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use api::v1::{PushScansRequest, ScanRun, ingest_service_client::IngestServiceClient};
use canbus::{Dbc, Tally};
use clap::Args;
use domain::time::SECOND;
use serde::Serialize;

use super::ConfigFlag;
use crate::{
    answers,
    centre::{Centre, SHORT_DEADLINE, answer, channel_names},
    clock,
    config::{CentreConfig, Config},
    gateway::duration,
    plc::{Plc, PlcConfig},
    socket::{Heard, Listener},
    spool::Archive,
};

#[derive(Args)]
pub struct CheckFlags {
    #[command(flatten)]
    config: ConfigFlag,
    /// How long to listen to the buses [default: three periods]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: Option<u64>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// What was found of one part of the box.
#[derive(Default, Serialize)]
struct Finding {
    part: String,
    problem: Option<String>,
    facts: Vec<String>,
    /// For a bus: the frames heard of each message, and of each identifier that the DBC lacks.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    frames: BTreeMap<String, u64>,
}

impl Finding {
    fn of(part: &str) -> Self {
        Self { part: part.to_owned(), ..Self::default() }
    }

    fn judged(self, outcome: anyhow::Result<()>) -> Self {
        Self { problem: outcome.err().map(|error| format!("{error:#}")), ..self }
    }
}

impl CheckFlags {
    pub async fn check(self) -> anyhow::Result<()> {
        let config = self.config.load()?;
        let scanner = config.scanner()?;
        channel_names(scanner.channels())?;
        let time = self.seconds.map_or(duration(3 * config.period()), Duration::from_secs);
        let mut findings: Vec<_> = std::thread::scope(|scope| {
            let buses = config.can.iter().zip(scanner.buses());
            let threads: Vec<_> =
                buses.map(|(can, bus)| scope.spawn(|| check_bus(&can.interface, &bus.dbc, time))).collect();
            threads.into_iter().map(|thread| thread.join().expect("listening does not panic")).collect()
        });
        if let Some(plc) = &config.plc {
            findings.push(check_plc(plc).await);
        }
        for centre in &config.centres {
            let mut finding = Finding::of(&centre.url);
            let outcome = check_centre(&config, centre, &mut finding.facts).await;
            findings.push(finding.judged(outcome));
        }
        findings.push(check_spool(&config));
        self.print(&findings)?;
        let faulty: Vec<_> = findings.iter().filter(|it| it.problem.is_some()).map(|it| it.part.as_str()).collect();
        ensure!(faulty.is_empty(), "not in order: {}", faulty.join(", "));
        Ok(())
    }

    fn print(&self, findings: &[Finding]) -> anyhow::Result<()> {
        if self.json {
            return Ok(table::write_stdout(serde_json::to_string_pretty(findings)? + "\n")?);
        }
        for Finding { part, problem, facts, .. } in findings {
            table::write_stdout(format_args!("{part}: {}\n", problem.as_deref().unwrap_or("ok")))?;
            for fact in facts {
                table::write_stdout(format_args!("  {fact}\n"))?;
            }
        }
        Ok(())
    }
}

fn check_bus(interface: &str, dbc: &Dbc, time: Duration) -> Finding {
    let (mut listener, mut tally, mut fault) = (Listener::new(interface), Tally::default(), None);
    // For each message: its count, and its first and last time.
    let mut heard = vec![(0, 0, 0); dbc.messages().len()];
    let started = Instant::now();
    while started.elapsed() < time {
        match listener.listen() {
            Heard::Frame(time, frame) => {
                if let Some(message) = dbc.identify(&frame, &mut tally) {
                    let (count, first, _) = heard[message];
                    heard[message] = (count + 1, if count == 0 { time } else { first }, time);
                }
            }
            Heard::Fault(cause) => fault = Some(cause),
            Heard::Nothing => {}
        }
    }
    let (mut finding, mut silent) = (Finding::of(interface), Vec::new());
    for (message, (count, first, last)) in dbc.messages().iter().zip(heard) {
        let name = format!("{} {} from {}", message.id, message.name, message.sender);
        let (name, every) =
            (name.trim_end_matches(" from "), (last - first) as f64 / SECOND as f64 / (count as f64 - 1.0));
        match count {
            0 => silent.push(message.name.as_str()),
            1 => finding.facts.push(format!("{name}: once")),
            _ => finding.facts.push(format!("{name}: {count} frames, every {every:.3} s")),
        }
        finding.frames.insert(message.name.clone(), count);
    }
    finding.facts.extend((!silent.is_empty()).then(|| format!("not heard: {}", silent.join(", "))));
    finding.facts.extend(tally.remarks());
    finding.frames.extend(tally.unknown_ids.iter().map(|(id, count)| (format!("0x{id}"), *count)));
    Finding {
        problem: fault.or((tally.decoded == 0).then(|| "no module of the DBC file is heard".to_owned())),
        ..finding
    }
}

async fn check_plc(config: &PlcConfig) -> Finding {
    let (mut plc, mut finding) = (Plc::new(config), Finding::of(&format!("PLC {}", config.address)));
    let (values, mut outcome) = plc.poll().await;
    for (variable, value) in config.variables().zip(values).filter(|(_, value)| !value.is_nan()) {
        finding.facts.push(format!("{} = {:?}", variable.name, value as f32));
        if value < variable.min || value as f32 > variable.max as f32 || (value as f32).is_subnormal() {
            let doubt = anyhow::anyhow!("{} is not plausible; check its type, scale and word order", variable.name);
            outcome = outcome.and(Err(doubt));
        }
    }
    if let (Some(control), Ok(())) = (&config.control, &outcome) {
        let switch = plc.read(&control.remote).await;
        outcome =
            switch.map(|it| finding.facts.push(format!("switched to {}", if it == 0.0 { "local" } else { "remote" })));
    }
    finding.judged(outcome)
}

async fn check_centre(config: &Config, centre: &CentreConfig, facts: &mut Vec<String>) -> anyhow::Result<()> {
    let (centre, asked) = (Centre::open(centre)?, Instant::now());
    // A call without an epoch or a status changes nothing, and proves that the token may write this gateway's scans.
    let run = Some(ScanRun { gateway_id: config.gateway.clone(), ..ScanRun::default() });
    let request = PushScansRequest { site_id: config.site.clone(), run, ..PushScansRequest::default() };
    let response = answer(SHORT_DEADLINE, IngestServiceClient::new(centre.connection()?).push_scans(request)).await?;
    facts.push(format!("answers in {} ms, and takes scans for site {}", asked.elapsed().as_millis(), config.site));
    let ahead = domain::time::now() - api::micros(response.centre_time);
    if ahead.abs() > clock::TOLERANCE {
        facts.push(format!("this box's clock differs from the centre's by {:+} s", ahead / SECOND));
    }
    let site = answers::ask(&centre, &config.site).await?.site.context("the centre does not describe the site")?;
    let plant = config.plc.as_ref().and_then(|plc| Some(&plc.control.as_ref()?.plant));
    let unknown_plant = plant.filter(|plant| centre.config.commands && !site.plant_ids.contains(plant));
    let stranger = config.registers.iter().flat_map(|registers| registers.strangers(&site)).chain(unknown_plant).next();
    stranger.map_or(Ok(()), |id| Err(anyhow::anyhow!("the site has no point, bed or plant {id:?}")))
}

fn check_spool(config: &Config) -> Finding {
    let (mut finding, spool) = (Finding::of("spool"), &config.spool);
    let held = if spool.folder.exists() {
        Archive::open(&spool.folder).map(|it| (it.scans(), it.bytes()))
    } else {
        Ok((0, 0))
    };
    let describe = |(scans, bytes): (u64, u64)| format!("{scans} scans in {} of {} MiB", bytes >> 20, spool.max_mib);
    let outcome = held.map(|held| finding.facts.push(describe(held)));
    finding.judged(outcome)
}
