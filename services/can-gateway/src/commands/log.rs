//! The flags of every command that reads a candump log.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    thread,
};

use anyhow::Context;
use canbus::{
    Bus, Dbc, Scan, Scanner,
    log::{LogReader, LogScans},
};
use clap::Args;
use domain::Micros;
use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use crate::config::{PERIOD_SECONDS, micros};

pub type Input = BufReader<Box<dyn Read + Send>>;

#[derive(Args)]
pub struct LogFlags {
    /// What candump wrote, to a file or to the screen; - for standard input
    pub(super) log: PathBuf,
    /// The signals in each frame
    #[arg(long, value_name = "FILE")]
    dbc: PathBuf,
    /// Read only this interface, and put PREFIX before its channels' names; may be repeated
    #[arg(long, value_name = "NAME[=PREFIX]")]
    interface: Vec<String>,
    /// Seconds from scan to scan [default: 2, or each burst of frames]
    #[arg(long, value_name = "SECONDS", value_parser = period)]
    period: Option<Micros>,
    /// Move the scans in time so that the first is at TIME (RFC 3339, or "now")
    #[arg(long, value_name = "TIME", value_parser = moment)]
    start: Option<Micros>,
    /// The zone or offset of the dates that candump -tA writes
    #[arg(long, value_name = "ZONE", value_parser = table::parse_timezone, default_value = "UTC", allow_hyphen_values = true)]
    timezone: TimeZone,
}

impl LogFlags {
    pub fn name(&self) -> String {
        self.log.display().to_string()
    }

    /// Whether a flag is given that has a meaning for scans only.
    pub fn shapes_scans(&self) -> bool {
        self.period.is_some() || self.start.is_some() || self.interfaces().any(|(_, prefix)| !prefix.is_empty())
    }

    pub fn dbc(&self) -> anyhow::Result<Dbc> {
        let dbc = Dbc::open(&self.dbc)?;
        if !dbc.left_out().is_empty() {
            table::tell!("note: left out, as longer than 64 bits or beyond 64 bytes: {}", dbc.left_out().join(", "));
        }
        Ok(dbc)
    }

    /// The interfaces asked for, with their prefixes. None means all.
    pub fn interfaces(&self) -> impl Iterator<Item = (&str, &str)> {
        self.interface.iter().map(|text| split_interface(text))
    }

    pub fn reader(&self) -> anyhow::Result<LogReader<Input>> {
        open(&self.log, self.timezone.clone())
    }

    pub fn scans(&self) -> anyhow::Result<LogScans<Input>> {
        let dbc = self.dbc()?;
        let prefixes = self.interfaces().map(|(_, prefix)| prefix).chain(self.interface.is_empty().then_some(""));
        let buses = prefixes.map(|prefix| Bus { dbc: dbc.clone(), prefix: prefix.to_owned() }).collect();
        let interfaces = self.interfaces().map(|(name, _)| name.to_owned()).collect();
        Ok(LogScans::new(self.reader()?, Scanner::new(buses, Vec::new(), self.period)?, interfaces, self.start))
    }
}

pub fn split_interface(text: &str) -> (&str, &str) {
    text.split_once('=').unwrap_or((text, ""))
}

pub fn open(path: &Path, zone: TimeZone) -> anyhow::Result<LogReader<Input>> {
    let input: Box<dyn Read + Send> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    Ok(LogReader::new(BufReader::with_capacity(64 << 10, input), zone))
}

/// A log's scans, read on a thread of its own so that a pipe which pauses holds back none of them.
pub struct Feed {
    scans: mpsc::Receiver<Scan>,
    reader: thread::JoinHandle<anyhow::Result<()>>,
    batch: usize,
}

impl Feed {
    /// A batch holds at most `max_values`, and as many more are read ahead.
    pub fn start(mut log: LogScans<Input>, path: &Path, max_values: usize) -> Self {
        let batch = (max_values / (log.scanner().channels().len() + 4)).clamp(1, api::v1::ScanRun::MAX_SCANS);
        let ((sender, scans), name) = (mpsc::channel(batch), path.display().to_string());
        let mut read = move || {
            let mut any = false;
            while let Some(scan) = log.next_scan()? {
                anyhow::ensure!(log.has_times(), "it has no times; say with --start when it began");
                sender.blocking_send(scan)?;
                any = true;
            }
            log.remarks().iter().for_each(|remark| table::tell!("note: {remark}"));
            anyhow::ensure!(any, "none of its frames is one that the DBC describes");
            Ok(())
        };
        Self { scans, reader: thread::spawn(move || read().context(name)), batch }
    }

    /// The scans that are ready. `None` at the end, where [`finish`](Self::finish) tells whether it was a good one.
    pub async fn next_batch(&mut self) -> Option<Vec<Scan>> {
        let mut batch = Vec::new();
        (self.scans.recv_many(&mut batch, self.batch).await > 0).then_some(batch)
    }

    pub fn finish(self) -> anyhow::Result<()> {
        self.reader.join().expect("reading a log does not panic")
    }
}

fn period(text: &str) -> Result<Micros, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| PERIOD_SECONDS.contains(seconds));
    seconds.map(micros).ok_or("expected seconds from 0.01 to 3600")
}

fn moment(text: &str) -> Result<Micros, jiff::Error> {
    if text == "now" { Ok(domain::time::now()) } else { domain::time::parse(text) }
}
