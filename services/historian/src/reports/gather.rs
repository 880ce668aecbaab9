//! Reads what a site's month holds.

use std::sync::Arc;

use domain::{
    Measure, Micros,
    site::{LimitPeriod, Period, Permit, Point},
    time::{DAY, HOUR, MINUTE, now},
};
use emissions::{
    Average, Month, Span,
    report::{PointMonth, Stored},
};
use jiff::tz::TimeZone;
use pipeline::SetAside;
use runtime::{AppliedSite, Context, Peer};
use store::{Db, params};
use tonic::Status;

use super::{
    bases,
    derived::DerivedMonth,
    logbook::{Correction, Event, Logbook},
    past::Past,
};
use crate::{
    averages::{
        self, Revision, Selection,
        derived::{Deriving, Reader},
        first_stored, monitored_since,
    },
    chain::{Chained, retention},
};

/// An hour is in the database this long after its end.
const STORED_WITHIN: Micros = 4 * MINUTE;
/// A limit differs from itself by up to this share once it has been through another unit.
const ROUNDING: f64 = 1e-9;

pub struct SiteMonth {
    /// As it was described at the month's end.
    pub site: Arc<AppliedSite>,
    /// The month, or as much of it as has passed.
    pub span: Span,
    pub whole_month: bool,
    /// Why averages are missing that the month has, or had.
    pub incomplete: Option<String>,
    pub points: Vec<PointSection>,
    /// What was recorded for the beds.
    pub filter_events: Vec<Event>,
    /// What was recorded for the points, and changes to the site's description.
    pub other_events: Vec<Event>,
    pub corrections: Vec<Correction>,
    pub savings: Vec<Saving>,
    /// The hours that bear on the figures: the whole month, and those before it that a limit reaches back to.
    pub rests_on: Span,
    /// That of the site's last hour average before the figures were read.
    pub sequence: i64,
    pub last_event_id: i64,
}

pub struct PointSection {
    pub point: Point,
    /// Of every concentration here.
    pub measure: Measure,
    pub permit: Permit,
    pub month: PointMonth,
    /// Left empty in a group's report.
    pub hours: Vec<Average>,
    /// Each limit that some of the month was judged by.
    pub limits: Vec<(LimitPeriod, f64)>,
    pub calibrations: Vec<Calibration>,
    /// No hour before this bears on the figures.
    rests_on: Micros,
}

pub struct Calibration {
    pub model_id: String,
    pub span: Span,
    pub summary: String,
}

store::row!(
    /// An estimate against the manual setting, with its 90% interval.
    pub struct Saving {
        pub plant_id: String,
        pub unit: String,
        pub baseline: f64,
        pub saved: f64,
        pub low: f64,
        pub high: f64,
    }
);

impl SiteMonth {
    pub async fn gather(
        context: &Context,
        today: &Arc<AppliedSite>,
        month: Month,
        with_hours: bool,
    ) -> Result<Self, Status> {
        let db = &context.db;
        let sequence = bases::last_sequence(db, &today.id, Micros::MAX).await?;
        let logbook = Logbook::read(db, today).await?;
        // The month's bounds depend on the zone that was in force, and no zone is a day from UTC.
        let in_utc = month.span(&TimeZone::UTC);
        let around = Span { start: in_utc.start - 2 * DAY, end: in_utc.end + DAY };
        let past = Past::read(context, &today.id, around, &logbook).await?;
        let site = past.at_end_of(month).unwrap_or(today);
        // It begins where the month before ended, so that a new zone leaves no hour out and counts none twice.
        let earlier_zone = &past.at_end_of(month.previous()).unwrap_or(site).timezone;
        let whole = Span { start: month.span(earlier_zone).start, ..month.span(&site.timezone) };
        let terms: Vec<_> = past.terms().iter().filter(|term| term.span.overlaps(whole)).collect();
        let retired_since = terms.iter().rev().take_while(|term| term.site.retired).last().map(|term| term.span.start);
        let until = retired_since.unwrap_or(Micros::MAX).min(now() - STORED_WITHIN);
        let span =
            Span { end: Span::of(Period::Hour, until, &site.timezone).start.clamp(whole.start, whole.end), ..whole };

        // A point or bed that has been removed or renamed belongs in the report of each month in which it has records.
        let mut points = Vec::<PointSection>::new();
        let mut beds = Vec::new();
        for described in [site].into_iter().chain(past.descriptions()) {
            beds.extend(described.beds.iter().map(|bed| bed.id.clone()));
            for point in &described.points {
                if !points.iter().any(|section| section.point.id == point.id) {
                    points.extend(PointSection::gather(db, site, &past, &logbook, point, span, with_hours).await?);
                }
            }
        }

        let (filter_events, mut other_events): (Vec<_>, Vec<_>) =
            logbook.events(whole).into_iter().partition(|e| beds.contains(&e.subject_id));
        other_events
            .retain(|e| e.subject_id.is_empty() || points.iter().any(|section| section.point.id == e.subject_id));
        let savings = savings(db, &site.id, span).await?;
        let incomplete = why_incomplete(context, site, &points, whole).await?;
        let earliest = points.iter().map(|section| section.rests_on).fold(whole.start, Micros::min);
        Ok(Self {
            site: site.clone(),
            span,
            whole_month: span == whole,
            incomplete,
            points,
            filter_events,
            other_events,
            corrections: logbook.corrections(whole),
            savings,
            rests_on: Span { start: earliest, ..whole },
            sequence,
            last_event_id: logbook.last_id(),
        })
    }
}

impl PointSection {
    /// None for a point that was not described at the month's end, if it has nothing in this month.
    async fn gather(
        db: &Db,
        site: &AppliedSite,
        past: &Past,
        logbook: &Logbook,
        point: &Point,
        mut span: Span,
        with_hours: bool,
    ) -> store::Result<Option<Self>> {
        let select = move |period| Selection::new(&site.id, &point.id, period, span);
        let hours = select(Period::Hour).fetch(db).await?;
        let measure = hours.last().map_or(point.measure(), |hour| hour.measure);
        let mut stored = Stored {
            monitored_since: match first_hour_for(db, &site.id, &point.id, span, logbook).await? {
                Some(first_hour) => first_hour,
                None => Span::of(Period::Hour, past.created, &site.timezone).end,
            },
            out_of_service: past.out_of_service(&point.id),
            minutes_above_limit: Selection { only_above_limit: true, ..select(Period::Minute) }
                .averages(db, measure)
                .await?,
            hours: hours.iter().map(|hour| hour.in_measure(measure)).collect(),
            ..Stored::default()
        };
        if site.point(&point.id).is_none() {
            let Some(last) = stored.hours.last() else { return Ok(None) };
            span.end = last.span.end;
        }

        let out_of_service = &stored.out_of_service;
        let deriving = Deriving { reader: Reader::Db(db), site, point_id: &point.id, measure, out_of_service };
        let derived = DerivedMonth::gather(deriving, past, span).await?;
        stored.derived = derived.means;
        stored.year = derived.year;

        let days = select(Period::Day).averages(db, measure).await?;
        let limit_of_day = |day: Span| match days.iter().find(|stored| stored.span == day) {
            Some(stored) => stored.limit,
            None => past.limit(&point.id, Period::Day, day.end, measure),
        };
        let permit = past.applying_to(&point.id, span.end).map_or(site.permit, |described| described.permit);
        let month = PointMonth::new(span, &stored, &site.timezone, limit_of_day, &permit);

        let mut limits = Vec::new();
        // Minutes within their limit are not read, so the descriptions tell which limits they had.
        for hour in &stored.hours {
            limits.push((Period::Minute.into(), past.limit(&point.id, Period::Minute, hour.span.end, measure)));
        }
        limits.extend(stored.minutes_above_limit.iter().map(|minute| (Period::Minute.into(), minute.limit)));
        limits.extend(stored.hours.iter().map(|hour| (Period::Hour.into(), hour.limit)));
        limits.extend(month.days.iter().map(|(day, _)| (Period::Day.into(), day.limit)));
        limits.extend(derived.limits.iter().map(|(period, limit)| (*period, Some(*limit))));
        let limits = distinct(limits);
        let calibrations = calibrations(db, &hours).await?;
        let hours = if with_hours { stored.hours } else { Vec::new() };
        let rests_on = derived.rests_on;
        Ok(Some(Self { point: point.clone(), measure, permit, month, hours, limits, calibrations, rests_on }))
    }

    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty() || self.month.year.is_some()
    }

    pub fn unit(&self) -> String {
        self.measure.label()
    }
}

/// The hour from which the point counts as monitored in `month`. History that was imported for earlier months does not
/// turn the time between it and the next reading into downtime.
async fn first_hour_for(
    db: &Db,
    site_id: &str,
    point_id: &str,
    month: Span,
    logbook: &Logbook,
) -> store::Result<Option<Micros>> {
    let mut first = monitored_since(db, site_id, point_id).await?;
    let earlier_imports: Vec<_> = logbook.imports().filter(|import| import.end <= month.start).collect();
    while let Some(start) = first {
        let hour = Span { start, end: start + HOUR };
        let import_ends = earlier_imports.iter().filter(|import| import.overlaps(hour)).map(|import| import.end);
        let Some(end) = import_ends.max() else { break };
        first = first_stored(db, site_id, point_id, Period::Hour, end).await?;
    }
    Ok(first)
}

async fn why_incomplete(
    context: &Context,
    site: &AppliedSite,
    points: &[PointSection],
    month: Span,
) -> store::Result<Option<String>> {
    if let Some(aside) = SetAside::by_any(&context.db, &[Peer::Calibration.name(), averages::STAGE], &site.id).await? {
        return Ok(Some(aside.to_string()));
    }
    let has_year = points.iter().any(|section| section.month.year.is_some());
    let first_hour =
        if has_year { emissions::derived::year_of(month.start, &site.timezone).start } else { month.start };
    let mut needed = vec![(Period::Hour, first_hour)];
    if site.points.iter().any(Point::has_limit_on_minutes) {
        needed.push((Period::Minute, month.start));
    }
    for (period, from) in needed {
        let removed_up_to = retention::removed_up_to(context, &site.id, Chained::Averages(period)).await?;
        if removed_up_to.is_some_and(|written| written >= from) {
            return Ok(Some(format!("retention has removed {} averages of site {:?}", period.as_str(), site.id)));
        }
    }
    Ok(None)
}

fn distinct(limits: Vec<(LimitPeriod, Option<f64>)>) -> Vec<(LimitPeriod, f64)> {
    let mut distinct: Vec<(LimitPeriod, f64)> = Vec::new();
    for (period, limit) in limits {
        let Some(limit) = limit else { continue };
        if !distinct.iter().any(|(known, value)| *known == period && (value - limit).abs() <= ROUNDING * limit) {
            distinct.push((period, limit));
        }
    }
    distinct
}

/// The models that made the month's readings, whenever they were activated.
async fn calibrations(db: &Db, hours: &[Revision]) -> store::Result<Vec<Calibration>> {
    let mut calibrations = Vec::new();
    for run in hours.chunk_by(|hour, next| hour.model_id == next.model_id).filter(|run| !run[0].model_id.is_empty()) {
        let model_id = run[0].model_id.clone();
        let summary =
            db.fetch_optional("SELECT summary FROM model_files WHERE model_id = $1", params![&model_id]).await?;
        let span = Span { start: run[0].average.span.start, end: run[run.len() - 1].average.span.end };
        calibrations.push(Calibration { model_id, span, summary: summary.unwrap_or_default() });
    }
    Ok(calibrations)
}

async fn savings(db: &Db, site_id: &str, span: Span) -> store::Result<Vec<Saving>> {
    let sql = "SELECT {columns} FROM plant_savings
               WHERE site_id = $1 AND hour >= $2 AND hour < $3 ORDER BY plant_id, unit, hour";
    // Summed here, in order, so that a reissue gets the same bits.
    let mut savings: Vec<Saving> = Vec::new();
    for hour in db.fetch::<Saving>(sql, params![site_id, span.start, span.end]).await? {
        match savings.last_mut() {
            Some(sum) if sum.plant_id == hour.plant_id && sum.unit == hour.unit => {
                sum.baseline += hour.baseline;
                sum.saved += hour.saved;
                sum.low += hour.low;
                sum.high += hour.high;
            }
            _ => savings.push(hour),
        }
    }
    Ok(savings)
}
