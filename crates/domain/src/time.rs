//! Moments and durations, as whole microseconds.

use jiff::Timestamp;

/// Microseconds since 1970-01-01T00:00:00Z, or a duration in microseconds.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// A reading from before this has the time of a clock that was never set.
pub const CLOCK_SET: Micros = 365 * DAY;
/// 3000-01-01. A centre takes no time from then on.
pub const END_OF_TIME: Micros = 32_503_680_000 * SECOND;

/// The moment as a calendar time, which displays as RFC 3339 in UTC. Clamped to the years ±9999.
pub fn timestamp(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// The wall clock. For services and commands: logic is handed the time.
pub fn now() -> Micros {
    Timestamp::now().as_microsecond()
}

/// A time on the command line: RFC 3339, or a date or a date and time in UTC.
pub fn parse(text: &str) -> Result<Micros, jiff::Error> {
    let time = text.parse::<Timestamp>().or_else(|_| jiff::tz::TimeZone::UTC.to_timestamp(text.parse()?));
    time.map(Timestamp::as_microsecond)
}

pub fn hours(duration: Micros) -> f64 {
    duration as f64 / HOUR as f64
}
