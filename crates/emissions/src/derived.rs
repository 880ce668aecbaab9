//! Means over half hours, rolling periods and years.
//!
//! They are worked out from the stored minutes and hours whenever they are needed, so they follow every revision.
//! Each list is oldest first, and the means that come back have no limit yet.

use domain::{
    Micros,
    site::{Period, Permit},
    time::MINUTE,
};
use jiff::tz::TimeZone;

use crate::{Average, Hours, Month, Span, Status, Terms};

const HALF_HOUR: Micros = 30 * MINUTE;
const QUARTER: Micros = 15 * MINUTE;
/// Of the day on which the clocks go back.
pub const MOST_HOURS_IN_A_DAY: usize = 25;

/// The half of the site's hour in which `time` lies.
pub fn half_hour_of(time: Micros, zone: &TimeZone) -> Span {
    let hour = Span::of(Period::Hour, time, zone);
    let middle = (hour.start + HALF_HOUR).min(hour.end);
    if time < middle { Span { end: middle, ..hour } } else { Span { start: middle, ..hour } }
}

pub fn year_of(time: Micros, zone: &TimeZone) -> Span {
    Month::of(time, zone).year_span(zone)
}

/// The mean of the readings in each half hour that has any.
pub fn half_hours(minutes: &[Average], hours: &[Average], zone: &TimeZone) -> Vec<Average> {
    let mut halves = Vec::new();
    let mut rest = minutes;
    while let Some(first) = rest.first() {
        let span = half_hour_of(first.span.start, zone);
        let (within, later) = rest.split_at(rest.partition_point(|minute| minute.span.start < span.end).max(1));
        let hour = hours.get(hours.partition_point(|hour| hour.span.end <= span.start));
        let is_hour_valid = hour.is_some_and(|hour| hour.span.contains(span.start) && hour.status == Status::Valid);
        halves.push(half_hour(span, within, is_hour_valid));
        rest = later;
    }
    halves
}

fn half_hour(span: Span, minutes: &[Average], is_hour_valid: bool) -> Average {
    let values: u32 = minutes.iter().map(|minute| minute.values).sum();
    let total: f64 = minutes.iter().filter_map(|minute| Some(minute.mean? * f64::from(minute.values))).sum();
    let (first, second) = minutes.split_at(minutes.partition_point(|minute| minute.span.start < span.start + QUARTER));
    let quarters = [quarter_status(first), quarter_status(second)];
    // The hour's status knows the rules around checks, and for sources too slow to fill each quarter.
    let status = if is_hour_valid && quarters.contains(&Status::Valid) {
        Status::Valid
    } else {
        let fault = quarters.into_iter().find(|status| Status::DOWNTIME.contains(status));
        fault.unwrap_or(quarter_status(minutes))
    };
    Average {
        span,
        status,
        mean: (values > 0).then(|| total / f64::from(values)),
        values,
        uncertain: minutes.iter().map(|minute| minute.uncertain).sum(),
        at_least: minutes.iter().any(|minute| minute.at_least),
        limit: None,
        emitted_kg: None,
        band: minutes.iter().filter_map(|minute| minute.band).reduce(crate::Band::join),
    }
}

/// One valid minute makes a quarter valid.
fn quarter_status(minutes: &[Average]) -> Status {
    let mut by_precedence =
        [Status::Valid].into_iter().chain(Status::DOWNTIME).chain(Status::LEFT_OUT.into_iter().rev());
    by_precedence.find(|status| minutes.iter().any(|minute| minute.status == *status)).unwrap_or(Status::NoData)
}

/// For each of `valid_hours` from `from` on, the mean of the `length` hours that end with it.
pub fn rolling_hours(valid_hours: &[Average], length: usize, from: Micros) -> Vec<Average> {
    let steps: Vec<_> = valid_hours.iter().map(|hour| hour.span).zip(0..).collect();
    rolling(valid_hours, &steps, length, from)
}

/// For each day of `valid_hours` from `from` on, the mean of the hours of the `length` days that end with it.
pub fn rolling_days(valid_hours: &[Average], length: usize, from: Micros, zone: &TimeZone) -> Vec<Average> {
    rolling(valid_hours, &days(valid_hours, zone), length, from)
}

/// Where the last `count` days of `valid_hours` before `time` begin. `None` if there are fewer.
pub fn start_of_days_before(valid_hours: &[Average], count: usize, time: Micros, zone: &TimeZone) -> Option<Micros> {
    let starts = days(valid_hours, zone).into_iter().map(|(day, _)| day.start);
    starts.rev().filter(|start| *start < time).nth(count.checked_sub(1)?)
}

/// Each with the index of its first hour.
fn days(valid_hours: &[Average], zone: &TimeZone) -> Vec<(Span, usize)> {
    let mut steps: Vec<(Span, usize)> = Vec::new();
    for (index, hour) in valid_hours.iter().enumerate() {
        if steps.last().is_none_or(|(day, _)| !day.contains(hour.span.start)) {
            steps.push((Span::of(Period::Day, hour.span.start, zone), index));
        }
    }
    steps
}

/// Each step is an hour or a day, with the index of its first hour.
fn rolling(valid_hours: &[Average], steps: &[(Span, usize)], length: usize, from: Micros) -> Vec<Average> {
    let mut means = Vec::new();
    for (number, (span, _)) in steps.iter().enumerate().filter(|(_, (span, _))| span.start >= from) {
        let first_step = (number + 1).checked_sub(length);
        let (_, first) = steps[first_step.unwrap_or(0)];
        let end = steps.get(number + 1).map_or(valid_hours.len(), |(_, next)| *next);
        let mean = Average::of_hours(*span, &valid_hours[first..end], &Hours::default(), &Terms::default());
        let status = if first_step.is_some() { Status::Valid } else { Status::TooFewHours };
        means.push(Average { status, emitted_kg: None, ..mean });
    }
    means
}

/// The mean and the mass of `so_far`, which is a year or its beginning, from all of its stored hours.
pub fn year(so_far: Span, hours: &[Average], out_of_service: &[Span], zone: &TimeZone, permit: &Permit) -> Average {
    let monitored = so_far.after(hours.first().map_or(so_far.end, |hour| hour.span.start));
    let counts = Hours::count_in_service(hours, monitored, out_of_service, zone);
    let terms = Terms { least_availability: permit.least_availability, ..Terms::default() };
    Average::of_hours(so_far, hours, &counts, &terms)
}

#[cfg(test)]
mod tests {
    use domain::time::{DAY, HOUR};

    use super::*;
    use crate::testing::{at, hour_of};

    fn with(start: Micros, length: Micros, status: Status, mean: f64, values: u32) -> Average {
        let span = Span { start, end: start + length };
        Average { span, status, mean: (values > 0).then_some(mean), values, ..hour_of("111 111 111 111") }
    }

    fn hours(means: &[(Micros, f64)]) -> Vec<Average> {
        means.iter().map(|(hour, mean)| with(hour * HOUR, HOUR, Status::Valid, *mean, 1)).collect()
    }

    fn summary(means: &[Average]) -> Vec<(Micros, Status, Option<f64>)> {
        means.iter().map(|mean| (mean.span.start, mean.status, mean.mean)).collect()
    }

    #[test]
    fn a_half_hour_is_the_mean_of_its_readings_and_needs_each_quarter_that_ran() {
        let minutes = [
            (0, Status::Valid, 10.0, 3),
            (20, Status::Valid, 50.0, 1),
            (30, Status::Valid, 70.0, 1),
            (60, Status::Idle, 0.0, 0),
            (75, Status::Valid, 5.0, 2),
            (90, Status::Idle, 0.0, 0),
            (110, Status::Idle, 0.0, 0),
        ];
        let minutes = minutes.map(|(minute, status, mean, values)| with(minute * MINUTE, MINUTE, status, mean, values));
        let expected = [
            (0, Status::Valid, Some(20.0)),
            (30 * MINUTE, Status::NoData, Some(70.0)),
            (60 * MINUTE, Status::Valid, Some(5.0)),
            (90 * MINUTE, Status::Idle, None),
        ];
        assert_eq!(summary(&half_hours(&minutes, &[], &TimeZone::UTC)), expected);
        // As with a source that gives a value every half hour.
        assert_eq!(half_hours(&minutes, &hours(&[(0, 30.0)]), &TimeZone::UTC)[1].status, Status::Valid);
    }

    #[test]
    fn half_hours_and_years_follow_the_site_s_clock() {
        let zone = TimeZone::get("Asia/Kathmandu").unwrap();
        let half = Span { start: at("2026-06-01T05:45Z"), end: at("2026-06-01T06:15Z") };
        assert_eq!(half_hour_of(at("2026-06-01T06:00Z"), &zone), half);
        let year = Span { start: at("2025-12-31T18:15Z"), end: at("2026-12-31T18:15Z") };
        assert_eq!(year_of(at("2025-12-31T20:00Z"), &zone), year);
    }

    #[test]
    fn a_rolling_mean_passes_over_hours_that_are_not_valid() {
        let means = rolling_hours(&hours(&[(0, 10.0), (1, 20.0), (2, 60.0), (40, 10.0)]), 3, HOUR);
        let expected = [
            (HOUR, Status::TooFewHours, Some(15.0)),
            (2 * HOUR, Status::Valid, Some(30.0)),
            (40 * HOUR, Status::Valid, Some(30.0)),
        ];
        assert_eq!(summary(&means), expected);
    }

    #[test]
    fn rolling_days_weigh_each_hour_alike() {
        let stored = hours(&[(0, 90.0), (24, 10.0), (25, 10.0), (26, 10.0), (100, 50.0)]);
        let expected = [(DAY, Status::Valid, Some(30.0)), (4 * DAY, Status::Valid, Some(20.0))];
        assert_eq!(summary(&rolling_days(&stored, 2, DAY, &TimeZone::UTC)), expected);
    }
}
