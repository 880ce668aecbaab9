//! `vocfleet can`

use std::io::{self, Write};

use anyhow::Context;
use can_gateway::LogFlags;
use canbus::{Tally, dbc::Value};
use clap::{Args, Subcommand};
use domain::{Micros, time::SECOND};

use super::files::OutputFlag;

#[derive(Subcommand)]
pub enum Command {
    /// Print a log's signals as CSV: time,message,signal,value
    Decode(Box<Decode>),
    /// Print the reference module's DBC file
    Dbc,
}

#[derive(Args)]
pub struct Decode {
    #[command(flatten)]
    log: LogFlags,
    /// A row for each scan, as the gateway assembles them, and a column for each channel
    #[arg(long)]
    wide: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let remarks = match self {
            Self::Dbc => return Ok(io::stdout().write_all(canbus::dbc::REFERENCE.as_bytes())?),
            Self::Decode(decode) if decode.wide => decode.scans()?,
            Self::Decode(decode) => decode.signals()?,
        };
        remarks.iter().for_each(|remark| table::tell!("note: {remark}"));
        Ok(())
    }
}

impl Decode {
    fn signals(&self) -> anyhow::Result<Vec<String>> {
        if self.log.shapes_scans() {
            return Err(super::usage("--period, --start and an interface's prefix apply to scans; add --wide"));
        }
        let (dbc, mut reader) = (self.log.dbc()?, self.log.reader()?);
        let interfaces: Vec<_> = self.log.interfaces().map(|(name, _)| name.as_bytes()).collect();
        let mut csv = self.output.csv(&["time", "message", "signal", "value"])?;
        let (mut tally, mut time, mut digits) = (Tally::default(), String::new(), itoa::Buffer::new());
        loop {
            // Rows from a live bus show as they come.
            if reader.has_caught_up() && tally.decoded > 0 {
                csv.flush()?;
            }
            let Some(entry) = reader.next_entry().with_context(|| self.log.name())? else { break };
            let wanted = interfaces.is_empty() || interfaces.contains(&entry.interface);
            let Some(message) = wanted.then(|| dbc.identify(&entry.frame, &mut tally)).flatten() else { continue };
            let message = &dbc.messages()[message];
            time.clear();
            entry.time.inspect(|micros| write_seconds(*micros, &mut time));
            for (_, signal) in message.present(&entry.frame) {
                // The names in a DBC are identifiers, and need no quotes.
                csv.verbatim(&time).verbatim(&message.name).verbatim(&signal.name);
                match signal.value(&entry.frame) {
                    Value::Float(value) if value.is_finite() => csv.number(value),
                    Value::Float(value) => csv.verbatim(if value.is_nan() {
                        "NaN"
                    } else if value > 0.0 {
                        "inf"
                    } else {
                        "-inf"
                    }),
                    Value::Integer(value) => match i64::try_from(value) {
                        Ok(value) => csv.verbatim(digits.format(value)),
                        Err(_) => csv.verbatim(digits.format(value)),
                    },
                };
                csv.end_row()?;
            }
        }
        csv.finish()?;
        Ok(reader.unreadable().iter().map(ToString::to_string).chain(tally.remarks()).collect())
    }

    fn scans(&self) -> anyhow::Result<Vec<String>> {
        let (mut log, live) = (self.log.scans()?, self.log.name() == "-");
        let channels = log.scanner().channels().iter().map(|channel| channel.name.as_str());
        let mut csv = self.output.csv(&["time"].into_iter().chain(channels).collect::<Vec<_>>())?;
        while let Some(scan) = log.next_scan().with_context(|| self.log.name())? {
            let row = if log.has_times() { csv.time(scan.time) } else { csv.verbatim("") };
            scan.values.iter().fold(row, |row, value| row.number(*value)).end_row()?;
            if live {
                csv.flush()?;
            }
        }
        csv.finish()?;
        Ok(log.remarks())
    }
}

/// With six decimals, as candump has it. `write!` would take as long as all the decoding.
fn write_seconds(time: Micros, text: &mut String) {
    let mut digits = itoa::Buffer::new();
    text.push_str(digits.format(time / SECOND));
    text.push('.');
    text.push_str(&digits.format(SECOND + time % SECOND)[1..]);
}
