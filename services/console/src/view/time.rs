//! Times as people read and type them, on a site's own clock.

use api::Timestamp;
use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, now, timestamp},
};
use jiff::{civil::DateTime, tz::TimeZone};

use crate::failure::Failure;

pub fn format(time: Micros, zone: &TimeZone, pattern: &str) -> String {
    zone.to_datetime(timestamp(time)).strftime(pattern).to_string()
}

pub fn date(time: Micros, zone: &TimeZone) -> String {
    format(time, zone, "%-d %b %Y")
}

pub fn moment(time: Option<Timestamp>, zone: &TimeZone) -> String {
    format(api::micros(time), zone, "%-d %b %Y, %H:%M")
}

pub fn duration(length: Micros) -> String {
    match length {
        ..MINUTE => "under a minute".to_owned(),
        length if length < 2 * HOUR => format!("{} min", length / MINUTE),
        length if length < 2 * DAY => format!("{} hours", (length + HOUR / 2) / HOUR),
        length => format!("{} days", (length + DAY / 2) / DAY),
    }
}

/// Two durations in one unit, rounded outwards.
pub fn between(short: Micros, long: Micros) -> String {
    let (unit, name) = if long < 3 * DAY { (HOUR, "hours") } else { (DAY, "days") };
    format!("{} to {} {name}", short / unit, long.saturating_add(unit - 1) / unit)
}

pub fn ago(time: Option<Timestamp>) -> String {
    match now().saturating_sub(api::micros(time)) {
        ..MINUTE => "just now".to_owned(),
        age => format!("{} ago", duration(age)),
    }
}

/// What was typed into a `datetime-local` field. Empty is `None`.
pub fn typed(text: &str, zone: &TimeZone) -> Result<Option<Timestamp>, Failure> {
    if text.is_empty() {
        return Ok(None);
    }
    let time = text.parse::<DateTime>().and_then(|time| zone.to_timestamp(time));
    let time =
        time.map_err(|_| Failure::invalid(format!("{text:?} is not a date and time such as 2026-03-02T14:30")))?;
    Ok(api::timestamp(time.as_microsecond()))
}
