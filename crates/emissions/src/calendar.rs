//! Minutes, hours, days and months on a site's own clock.

use std::{fmt, str::FromStr};

use domain::{
    Micros,
    site::Period,
    time::{DAY, HOUR, MINUTE, SECOND, timestamp},
};
use jiff::{civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: Micros,
    pub end: Micros,
}

impl Span {
    pub const ALL_TIME: Self = Self { start: Micros::MIN, end: Micros::MAX };

    /// The minute, hour or day in which `time` lies.
    pub fn of(period: Period, time: Micros, zone: &TimeZone) -> Self {
        let time = timestamp(time).as_microsecond();
        match period {
            Period::Minute => Self::aligned(time, MINUTE, 0),
            Period::Hour => Self::hour(time, zone),
            Period::Day => {
                let date = zone.to_datetime(timestamp(time)).date();
                let next = date.tomorrow().ok();
                Self::between(date, next, zone).unwrap_or(Self::aligned(time, DAY, 0))
            }
        }
    }

    pub fn contains(self, time: Micros) -> bool {
        self.start <= time && time < self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The least span that covers both.
    pub fn join(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// What is left of it from `time` on.
    pub fn after(self, time: Micros) -> Self {
        Self { start: self.start.max(time).min(self.end), ..self }
    }

    pub fn duration(self) -> Micros {
        self.end - self.start
    }

    /// The minutes, hours or days that begin in this span or, for the first, hold its start.
    pub fn periods(self, period: Period, zone: &TimeZone) -> impl Iterator<Item = Span> {
        let first = (self.start < self.end).then(|| Self::of(period, self.start, zone));
        std::iter::successors(first, move |last| {
            Some(Self::of(period, last.end, zone)).filter(|next| last.end < self.end && next.end > last.end)
        })
    }

    fn aligned(time: Micros, length: Micros, offset: Micros) -> Self {
        let start = time - (time + offset).rem_euclid(length);
        Self { start, end: start + length }
    }

    /// An hour is cut where the clocks change, which matters where they move by half an hour.
    fn hour(time: Micros, zone: &TimeZone) -> Self {
        let offset = Micros::from(zone.to_offset(timestamp(time)).seconds()) * SECOND;
        let mut hour = Self::aligned(time, HOUR, offset);
        if let Some(change) = zone.following(timestamp(hour.start)).next() {
            match change.timestamp().as_microsecond() {
                change if change <= time => hour.start = hour.start.max(change),
                change => hour.end = hour.end.min(change),
            }
        }
        hour
    }

    fn between(first: Date, next: Option<Date>, zone: &TimeZone) -> Option<Self> {
        let start = |date: Date| Some(zone.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_microsecond());
        Some(Self { start: start(first)?, end: start(next?)? })
    }
}

/// A calendar month, written `2026-03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(Date);

impl Month {
    pub fn of(time: Micros, zone: &TimeZone) -> Self {
        Self(zone.to_datetime(timestamp(time)).date().first_of_month())
    }

    pub fn previous(self) -> Self {
        Self(self.0.yesterday().unwrap_or(self.0).first_of_month())
    }

    pub fn span(self, zone: &TimeZone) -> Span {
        Span::between(self.0, self.0.last_of_month().tomorrow().ok(), zone).unwrap_or_default()
    }

    /// Of the calendar year that it lies in.
    pub fn year_span(self, zone: &TimeZone) -> Span {
        Span::between(self.0.first_of_year(), self.0.last_of_year().tomorrow().ok(), zone).unwrap_or_default()
    }

    /// "March 2026".
    pub fn name(self) -> String {
        self.0.strftime("%B %Y").to_string()
    }
}

impl fmt::Display for Month {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.strftime("%Y-%m").fmt(formatter)
    }
}

impl FromStr for Month {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let first = format!("{}-01", text.trim()).parse::<Date>().ok();
        (first.filter(|date| (1970..=9998).contains(&date.year())).map(Self))
            .ok_or_else(|| format!("{text:?} is not a month; write it as 2026-03"))
    }
}

/// The moment on the site's clock with its offset, so that the repeated hour of autumn is told apart.
pub fn local(time: Micros, zone: &TimeZone) -> String {
    timestamp(time).to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M %:z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn hours_of_day(zone: &str, noon: &str) -> Vec<Span> {
        let zone = TimeZone::get(zone).unwrap();
        let day = Span::of(Period::Day, at(noon), &zone);
        let hours: Vec<_> = day.periods(Period::Hour, &zone).collect();
        assert_eq!((hours[0].start, hours[hours.len() - 1].end), (day.start, day.end));
        assert!(hours.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert!(hours.iter().all(|hour| Span::of(Period::Hour, hour.end - 1, &zone) == *hour));
        hours
    }

    #[test]
    fn the_days_on_which_the_clocks_change_have_23_and_25_hours() {
        assert_eq!(hours_of_day("Europe/Berlin", "2026-03-29T12:00Z").len(), 23);
        let autumn = hours_of_day("Europe/Berlin", "2026-10-25T12:00Z");
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        assert_eq!(autumn.len(), 25);
        assert_eq!(local(autumn[2].start, &berlin), "2026-10-25 02:00 +02:00");
        assert_eq!(local(autumn[3].start, &berlin), "2026-10-25 02:00 +01:00");
    }

    #[test]
    fn odd_zones_are_tiled_without_gap_or_overlap() {
        assert_eq!(hours_of_day("Asia/Kathmandu", "2026-06-01T06:00Z")[0].start, at("2026-05-31T18:15Z"));
        // Santiago skips midnight itself; Lord Howe moves by half an hour.
        assert_eq!(hours_of_day("America/Santiago", "2026-09-06T15:00Z").len(), 23);
        assert_eq!(hours_of_day("America/Santiago", "2026-04-04T15:00Z").len(), 25);
        for noon in ["2026-04-05T02:00Z", "2026-10-04T02:00Z"] {
            let hours = hours_of_day("Australia/Lord_Howe", noon);
            assert_eq!(hours.iter().filter(|hour| hour.duration() == 30 * MINUTE).count(), 1);
        }
    }

    #[test]
    fn months_follow_the_site_s_clock() {
        let (seoul, month) = (TimeZone::get("Asia/Seoul").unwrap(), "2026-01".parse::<Month>().unwrap());
        assert_eq!(month.span(&seoul), Span { start: at("2025-12-31T15:00Z"), end: at("2026-01-31T15:00Z") });
        assert_eq!(Month::of(at("2025-12-31T15:00Z"), &seoul), month);
        assert_eq!(month.previous().to_string(), "2025-12");
        for wrong in ["2026-13", "March", "2026-03-01", ""] {
            assert!(wrong.parse::<Month>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_ends_of_time_do_not_panic() {
        for (time, period) in [Micros::MIN, Micros::MAX].into_iter().flat_map(|time| Period::ALL.map(|p| (time, p))) {
            assert!(Span::of(period, time, &TimeZone::UTC).duration() > 0);
        }
    }
}
