//! Checks of a caller's fields, each answering INVALID_ARGUMENT with the field's name.

use std::fmt::Display;

use domain::{
    Micros,
    time::{END_OF_TIME, MINUTE, SECOND, now, timestamp},
};
use prost_types::Timestamp;
use tonic::Status;

const END_OF_2999: i64 = END_OF_TIME / SECOND;
const LONGEST_TEXT: usize = 500;

pub fn invalid(cause: impl Display) -> Status {
    Status::invalid_argument(cause.to_string())
}

pub fn finite(name: impl Display, value: f64) -> Result<f64, Status> {
    if value.is_finite() { Ok(value) } else { Err(invalid(format_args!("{name} is {value}, not a finite number"))) }
}

pub fn optional_time(name: impl Display, time: Option<Timestamp>) -> Result<Option<Micros>, Status> {
    match time {
        None => Ok(None),
        Some(Timestamp { seconds: 0..END_OF_2999, nanos: 0..1_000_000_000 }) => Ok(Some(crate::micros(time))),
        Some(_) => Err(invalid(format_args!("{name} is not a time between the years 1970 and 2999"))),
    }
}

pub fn time(name: impl Display, time: Option<Timestamp>) -> Result<Micros, Status> {
    optional_time(&name, time)?.ok_or_else(|| invalid(format_args!("{name} is missing")))
}

/// A time that has been, or now if it is left out. The callers' clocks may be a little ahead.
pub fn past(name: &str, time: Option<Timestamp>) -> Result<Micros, Status> {
    match optional_time(name, time)? {
        Some(time) if time > now() + 5 * MINUTE => {
            Err(invalid(format_args!("{name} {} is in the future", timestamp(time))))
        }
        time => Ok(time.unwrap_or_else(now)),
    }
}

pub fn at_most(what: impl Display, count: usize, limit: usize) -> Result<(), Status> {
    if count <= limit { Ok(()) } else { Err(invalid(format_args!("{count} {what}, where the limit is {limit}"))) }
}

/// People's words, which go into summaries, alarms and reports, on one line.
pub fn text(name: &str, text: &str) -> Result<String, Status> {
    at_most(format_args!("characters in {name}"), text.chars().count(), LONGEST_TEXT)?;
    Ok(text.replace(char::is_control, " ").trim().to_owned())
}

/// The number of items to list: 1,000 if the caller leaves it out, and at most 10,000.
pub fn page_size(asked: u32) -> usize {
    if asked == 0 { 1000 } else { asked.min(10_000) as usize }
}

/// The ID below which a newest-first page begins.
pub fn page_before(token: &str) -> Result<i64, Status> {
    if token.is_empty() { Ok(i64::MAX) } else { token.parse().map_err(|_| invalid("the page token is damaged")) }
}

/// The token of the page after one that was asked to hold `size` items; empty if this was the last.
pub fn next_page<T, K: ToString>(items: &[T], size: usize, key: impl Fn(&T) -> K) -> String {
    items.last().filter(|_| items.len() >= size).map(|last| key(last).to_string()).unwrap_or_default()
}
