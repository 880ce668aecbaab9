//! What the user can say about a file. Messages name these by their flags.

use std::str::FromStr;

use domain::time::{DAY, HOUR, MINUTE, SECOND};
use jiff::tz::{Offset, TimeZone};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `--time`: the time column, or `DATE,TIME`.
    pub time: Option<String>,
    /// `--timezone`: the zone of times that state none. UTC if absent.
    pub timezone: Option<TimeZone>,
    /// `--time-unit`: what a time column of plain numbers counts.
    pub time_unit: Option<TimeUnit>,
    /// `--date-order`
    pub date_order: Option<DateOrder>,
    /// `--missing`: cells that stand for no value.
    pub missing: Vec<String>,
    /// `--not-missing`: measurements that only look like such markers.
    pub not_missing: Vec<f64>,
    /// `--decimal`
    pub decimal: Option<Decimal>,
    /// `--delimiter`
    pub delimiter: Option<u8>,
    /// `--encoding`: a label such as `windows-1252`, for text without a byte-order mark. UTF-8 if absent.
    pub encoding: Option<String>,
    /// `--sheet`
    pub sheet: Option<String>,
    /// `--header-line`, counted from 1.
    pub header_line: Option<u64>,
    /// `--column`: the name that a command asks for, and the file's column that holds it.
    pub aliases: Vec<(String, String)>,
    /// `--where`: only rows with this text in this column are read.
    pub conditions: Vec<(String, String)>,
    /// Is told what the user should know about a file that can still be read.
    pub note: Option<fn(&str)>,
}

impl Options {
    pub(crate) fn tell(&self, file: &str, note: &str) {
        if let Some(tell) = self.note {
            tell(&format!("{file}: {note}"));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("a date order is dmy, mdy or ymd"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decimal {
    Point,
    Comma,
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("a decimal mark is point or comma"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeUnit {
    /// Steps of this many microseconds since 1970.
    Elapsed(f64),
    /// A spreadsheet's serial days, on the local clock.
    Spreadsheet,
}

impl FromStr for TimeUnit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::Elapsed(match text {
            "ns" => 1e-3,
            "us" => 1.0,
            "ms" | "milliseconds" => 1e3,
            "s" | "sec" | "secs" | "seconds" => SECOND as f64,
            "min" | "mins" | "minutes" => MINUTE as f64,
            "h" | "hr" | "hrs" | "hours" => HOUR as f64,
            "d" | "day" | "days" => DAY as f64,
            "excel" => return Ok(Self::Spreadsheet),
            _ => return Err("a time unit is ns, us, ms, s, min, h, d or excel"),
        }))
    }
}

/// A zone's name (`Europe/Rome`) or an offset (`-05:00`, `+9`, `UTC-5`).
pub fn parse_timezone(text: &str) -> Result<TimeZone, String> {
    let fixed = crate::stamp::offset(text).and_then(|seconds| Offset::from_seconds(seconds).ok());
    fixed.map(TimeZone::fixed).or_else(|| TimeZone::get(text).ok()).ok_or_else(|| {
        format!("unknown time zone {text:?}: give a name such as Europe/Rome, or an offset such as -05:00")
    })
}
