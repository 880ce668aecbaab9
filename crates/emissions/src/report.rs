//! A month's figures for one point, and what differs between two issues of a report.

use std::collections::HashMap;

use domain::{
    Micros,
    site::{DerivedPeriod, LimitPeriod, Period, Permit},
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Average, Hours, Span, Status, Terms};

/// A point's stored averages of one month, each list oldest first.
#[derive(Debug, Default)]
pub struct Stored {
    /// Time before this is not downtime.
    pub monitored_since: Micros,
    /// Nor is time in which the site was retired, or the point was not described.
    pub out_of_service: Vec<Span>,
    pub minutes_above_limit: Vec<Average>,
    pub hours: Vec<Average>,
    /// The means over half hours and rolling periods that have a limit.
    pub derived: Vec<(DerivedPeriod, Vec<Average>)>,
    pub year: Option<YearSoFar>,
}

/// The calendar year up to the end of a report, for a point with a limit on it.
#[derive(Clone, Debug)]
pub struct YearSoFar {
    /// With the limit on its mean.
    pub average: Average,
    pub has_ended: bool,
    /// In kilograms.
    pub mass_limit: Option<f64>,
}

impl YearSoFar {
    pub fn exceeds_mass_limit(&self) -> bool {
        self.average.emitted_kg.zip(self.mass_limit).is_some_and(|(kg, limit)| kg > limit)
    }

    /// A mean that is above its limit before the year has ended may yet fall below it.
    fn exceedance(&self) -> Option<Exceedance> {
        let run = runs(DerivedPeriod::Year, [&self.average]).pop()?;
        Some(Exceedance { valid: run.valid && self.has_ended, ..run })
    }
}

/// Consecutive periods above one limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Exceedance {
    pub period: LimitPeriod,
    pub span: Span,
    pub periods: u32,
    pub highest: f64,
    pub limit: f64,
    pub at_least: bool,
    /// An average that is not valid is listed all the same, but is not counted as excess.
    pub valid: bool,
}

#[derive(Debug)]
pub struct PointMonth {
    /// The part of the month in which the point was monitored, as one average.
    pub whole: Average,
    pub hours: Hours,
    pub days: Vec<(Average, Hours)>,
    pub highest_hour: Option<f64>,
    pub exceedances: Vec<Exceedance>,
    pub year: Option<YearSoFar>,
    /// Valid hours that lie in a valid exceedance other than the year's, or hold one.
    pub excess_hours: u32,
    /// Excess or downtime has reached the share at which the permit asks for a full report.
    pub reportable: bool,
}

impl PointMonth {
    /// `limit_of` gives the limit that held on a day.
    pub fn new(
        month: Span,
        stored: &Stored,
        zone: &TimeZone,
        limit_of: impl Fn(Span) -> Option<f64>,
        permit: &Permit,
    ) -> Self {
        let terms = Terms { least_availability: permit.least_availability, ..Terms::default() };
        let monitored = month.after(stored.monitored_since);
        let summarise = |span: Span, limit: Option<f64>| {
            let seen = Span { start: span.start.max(monitored.start), end: span.end.min(monitored.end) };
            let from = |time| stored.hours.partition_point(|hour| hour.span.start < time);
            let within = &stored.hours[from(seen.start)..from(seen.end)];
            let hours = Hours::count_in_service(within, seen, &stored.out_of_service, zone);
            (Average::of_hours(span, within, &hours, &Terms { limit, ..terms }), hours)
        };
        let mut days: Vec<_> = monitored.periods(Period::Day, zone).map(|day| summarise(day, limit_of(day))).collect();
        // A day out of service has no hours of any kind.
        days.retain(|(_, hours)| *hours != Hours::default());
        let (whole, hours) = summarise(monitored, None);

        let mut exceedances = runs(Period::Minute, &stored.minutes_above_limit);
        exceedances.extend(runs(Period::Hour, &stored.hours));
        exceedances.extend(runs(Period::Day, days.iter().map(|day| &day.0).filter(|day| day.span.end <= month.end)));
        for (period, means) in &stored.derived {
            exceedances.extend(runs(*period, means));
        }
        let valid_hours = || stored.hours.iter().filter(|hour| hour.status == Status::Valid);
        let in_excess = |hour: &&Average| exceedances.iter().any(|run| run.valid && run.span.overlaps(hour.span));
        let excess_hours = valid_hours().filter(in_excess).count() as u32;
        exceedances.extend(stored.year.as_ref().and_then(YearSoFar::exceedance));
        let reaches = |count, share| count > 0 && hours.percent(count).is_some_and(|percent| percent >= share);
        Self {
            highest_hour: valid_hours().filter_map(|hour| hour.mean).reduce(f64::max),
            reportable: reaches(excess_hours, permit.reportable_excess)
                || reaches(hours.downtime(), permit.reportable_downtime),
            whole,
            hours,
            days,
            exceedances,
            excess_hours,
            year: stored.year.clone(),
        }
    }

    /// Runs of valid averages above a limit, and the year's mass if it is above its own.
    pub fn count_exceedances(&self) -> usize {
        let of_mass = self.year.as_ref().is_some_and(YearSoFar::exceeds_mass_limit);
        self.exceedances.iter().filter(|run| run.valid).count() + usize::from(of_mass)
    }
}

fn runs<'a>(period: impl Into<LimitPeriod>, averages: impl IntoIterator<Item = &'a Average>) -> Vec<Exceedance> {
    let period = period.into();
    let mut runs: Vec<Exceedance> = Vec::new();
    for average in averages.into_iter().filter(|average| average.exceeds()) {
        let (Some(highest), Some(limit)) = (average.mean, average.limit) else { continue };
        let (span, at_least, valid) = (average.span, average.at_least, average.status == Status::Valid);
        match runs.last_mut().filter(|run| run.span.end == span.start && run.limit == limit && run.valid == valid) {
            Some(run) => {
                (run.span.end, run.periods) = (span.end, run.periods + 1);
                (run.highest, run.at_least) = (run.highest.max(highest), run.at_least || at_least);
            }
            None => runs.push(Exceedance { period, span, periods: 1, highest, limit, at_least, valid }),
        }
    }
    runs
}

/// One statement of a report. Its first five fields say which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub site: String,
    pub subject: String,
    pub section: String,
    pub time: Option<Micros>,
    pub item: String,
    pub value: Option<f64>,
    pub unit: String,
    pub note: String,
}

impl Figure {
    fn key(&self) -> ([&str; 4], Option<Micros>) {
        ([&self.site, &self.subject, &self.section, &self.item], self.time)
    }
}

/// A figure that a reissue added, withdrew or changed.
#[derive(Debug, PartialEq)]
pub struct Difference<'a> {
    pub before: Option<&'a Figure>,
    pub after: Option<&'a Figure>,
}

pub fn differences<'a>(before: &'a [Figure], after: &'a [Figure]) -> Vec<Difference<'a>> {
    let mut earlier: HashMap<_, _> = before.iter().map(|figure| (figure.key(), figure)).collect();
    let paired = after.iter().map(|figure| Difference { before: earlier.remove(&figure.key()), after: Some(figure) });
    let mut differences: Vec<_> = paired.filter(|pair| pair.before != pair.after).collect();
    let withdrawn = before.iter().filter(|figure| earlier.contains_key(&figure.key()));
    differences.extend(withdrawn.map(|figure| Difference { before: Some(figure), after: None }));
    differences
}

#[cfg(test)]
mod tests {
    use domain::time::{DAY, HOUR};

    use super::*;
    use crate::testing::{TERMS, hour_of};

    #[test]
    fn a_month_that_begins_late_and_has_a_silent_day() {
        // Monitoring starts on the second day, at 20:00. The third day is silent.
        let steps = ["666 666 666 666", "888 888 888 888", "999 xxx xxx xxx", "111 111 111 111"];
        let hour = |(steps, n)| Average { span: Span { start: n * HOUR, end: (n + 1) * HOUR }, ..hour_of(steps) };
        let hours = steps.into_iter().zip(44..).map(hour).collect();
        let stored = Stored { monitored_since: 44 * HOUR, hours, ..Stored::default() };
        let month = PointMonth::new(
            Span { start: 0, end: 3 * DAY },
            &stored,
            &TimeZone::UTC,
            |_| TERMS.limit,
            &Permit::default(),
        );

        assert_eq!((month.whole.mean, month.highest_hour), (Some(50.0), Some(80.0)));
        assert_eq!((month.hours.operating(), month.hours.with(Status::NoData)), (28, 24));
        assert_eq!(month.days.iter().map(|day| day.0.status).collect::<Vec<_>>(), [Status::Valid, Status::NoData]);
        let runs: Vec<_> = month.exceedances.iter().map(|run| (run.periods, run.highest, run.valid)).collect();
        assert_eq!(runs, [(2, 80.0, true), (1, 90.0, false)]);
        assert_eq!((month.excess_hours, month.reportable), (2, true));
    }

    #[test]
    fn a_reissue_lists_what_was_changed_added_and_withdrawn() {
        let figure = |(item, value): (&str, f64)| Figure { item: item.into(), value: Some(value), ..Figure::default() };
        let before = [("same", 1.0), ("changed", 2.0), ("withdrawn", 3.0)].map(figure);
        let after = [("same", 1.0), ("changed", 4.0), ("added", 5.0)].map(figure);
        let value = |figure: Option<&Figure>| figure.and_then(|figure| figure.value);
        let found: Vec<_> = differences(&before, &after).iter().map(|d| (value(d.before), value(d.after))).collect();
        assert_eq!(found, [(Some(2.0), Some(4.0)), (None, Some(5.0)), (Some(3.0), None)]);
    }
}
