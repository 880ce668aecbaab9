//! The flags that every file command shares.

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Serialize;
use table::{CsvWriter, DateOrder, Decimal, Options, Output, Table, TimeUnit};

const READING: &str = "Reading tables";

#[derive(Args, Clone, Debug, Default)]
pub struct TableFlags {
    /// The time column, or DATE,TIME for two [default: found by name or type]
    #[arg(long, value_name = "COL", help_heading = READING)]
    time: Option<String>,
    /// The zone or offset of times that state none, such as Europe/Rome or -05:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = table::parse_timezone, allow_hyphen_values = true, help_heading = READING)]
    timezone: Option<TimeZone>,
    /// A cell that stands for no value, such as -200; may be repeated
    #[arg(long, value_name = "MARKER", allow_hyphen_values = true, help_heading = READING)]
    missing: Vec<String>,
    /// A real value that only looks like such a marker
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true, help_heading = READING)]
    not_missing: Vec<f64>,
    /// Read NAME from the file's column COL, or from its Nth with #N; may be repeated
    #[arg(long, value_name = "NAME=COL", value_parser = pair, help_heading = READING)]
    column: Vec<(String, String)>,
    /// Read only the rows with TEXT in COL; may be repeated
    #[arg(long = "where", value_name = "COL=TEXT", value_parser = pair, help_heading = READING)]
    conditions: Vec<(String, String)>,
    /// The order in dates such as 01/02/2026, if the file does not show it
    #[arg(long, value_name = "dmy|mdy|ymd", help_heading = READING)]
    date_order: Option<DateOrder>,
    /// What a time column of plain numbers counts
    #[arg(long, value_name = "ms|s|min|h|d|excel", help_heading = READING)]
    time_unit: Option<TimeUnit>,
    /// The decimal mark, if the file does not show it
    #[arg(long, value_name = "point|comma", help_heading = READING)]
    decimal: Option<Decimal>,
    /// The character between cells, or "tab" [default: found]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = READING)]
    delimiter: Option<u8>,
    /// The line that names the columns [default: found]
    #[arg(long, value_name = "N", help_heading = READING)]
    header_line: Option<u64>,
    /// The sheet of an xlsx workbook
    #[arg(long, value_name = "NAME", help_heading = READING)]
    sheet: Option<String>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "LABEL", help_heading = READING)]
    encoding: Option<String>,
}

impl TableFlags {
    pub fn options(&self) -> Options {
        let flags = self.clone();
        Options {
            time: flags.time,
            timezone: flags.timezone,
            time_unit: flags.time_unit,
            date_order: flags.date_order,
            missing: flags.missing,
            not_missing: flags.not_missing,
            decimal: flags.decimal,
            delimiter: flags.delimiter,
            encoding: flags.encoding,
            sheet: flags.sheet,
            header_line: flags.header_line,
            aliases: flags.column,
            conditions: flags.conditions,
            note: Some(|note| table::tell!("note: {note}")),
        }
    }

    pub fn open(&self, path: &Path) -> Result<Table, table::Error> {
        Table::open(path, &self.options())
    }
}

/// How a separate reference file differs from the sensors' file.
#[derive(Args, Clone, Debug, Default)]
pub struct ReferenceFlags {
    /// The reference file's time column [default: found by name or type]
    #[arg(long, value_name = "COL", help_heading = READING)]
    reference_time: Option<String>,
    /// The reference file's zone [default: as --timezone]
    #[arg(long, value_name = "ZONE", value_parser = table::parse_timezone, allow_hyphen_values = true, help_heading = READING)]
    reference_timezone: Option<TimeZone>,
    /// Read only the reference rows with TEXT in COL; may be repeated
    #[arg(long, value_name = "COL=TEXT", value_parser = pair, help_heading = READING)]
    reference_where: Vec<(String, String)>,
    /// The reference workbook's sheet
    #[arg(long, value_name = "NAME", help_heading = READING)]
    reference_sheet: Option<String>,
}

impl ReferenceFlags {
    /// The user's conventions carry over from `data`; the layout of that one file does not.
    pub fn options(&self, data: &TableFlags) -> Options {
        let (flags, data) = (self.clone(), data.options());
        Options {
            time: flags.reference_time,
            timezone: flags.reference_timezone.or(data.timezone.clone()),
            conditions: flags.reference_where,
            sheet: flags.reference_sheet,
            header_line: None,
            delimiter: None,
            ..data
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct OutputFlag {
    /// Write to FILE in place of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl OutputFlag {
    pub fn create(&self) -> io::Result<Output> {
        Output::create(self.output.as_deref())
    }

    pub fn csv(&self, headers: &[impl AsRef<str>]) -> io::Result<CsvWriter> {
        Ok(CsvWriter::new(self.create()?, headers))
    }
}

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct JsonFlag {
    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

impl JsonFlag {
    /// `summary` on standard output with `--json`, and otherwise `text` on standard error.
    pub fn print(self, summary: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        if self.json {
            table::write_stdout(serde_json::to_string_pretty(summary)? + "\n")?;
        } else {
            table::tell!("{text}");
        }
        Ok(())
    }
}

/// A bar on standard error, drawn only on a terminal and cleared when dropped.
pub fn progress(steps: u64, label: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}").expect("a valid template");
    ProgressBar::new(steps).with_style(style).with_message(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

/// A whole file, with its name in the error.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (left, right) = text.split_once('=').ok_or("expected two parts with = between them")?;
    Ok((left.trim().to_owned(), right.trim().to_owned()))
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("a delimiter is one ASCII character, or \"tab\""),
    }
}
