//! Reads what a site's month holds.

use std::sync::Arc;

use api::{Message, v1};
use domain::{
    Measure, Micros,
    site::{Period, Point},
    time::{DAY, MINUTE, now},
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

use super::past::Past;
use crate::{
    averages::{self, Revision, Selection, monitored_since},
    chain::{Chained, retention},
};

/// An hour is in the database this long after its end.
const STORED_WITHIN: Micros = 4 * MINUTE;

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
    pub savings: Vec<Saving>,
}

pub struct PointSection {
    pub point: Point,
    /// Of every concentration here.
    pub measure: Measure,
    pub month: PointMonth,
    /// Left empty in a group's report.
    pub hours: Vec<Average>,
    /// Each limit that some of the month was judged by.
    pub limits: Vec<(Period, f64)>,
    pub calibrations: Vec<Calibration>,
}

pub struct Calibration {
    pub model_id: String,
    pub span: Span,
    pub summary: String,
}

store::row!(
    pub struct Event {
        pub id: i64,
        pub subject_id: String,
        pub time: Micros,
        pub who: String,
        pub summary: String,
    }
);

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
        // The month's bounds depend on the zone that was in force, and no zone is a day from UTC.
        let in_utc = month.span(&TimeZone::UTC);
        let past = Past::read(context, &today.id, Span { start: in_utc.start - DAY, end: in_utc.end + DAY }).await?;
        let zone = &past.last_before(in_utc.end).unwrap_or(today).timezone;
        // A month from before the site was described, whose data came later, has only today's description.
        let site = past.last_before(month.span(zone).end).unwrap_or(today);
        let whole = month.span(&site.timezone);
        let terms: Vec<_> = past.terms().iter().filter(|term| term.span.overlaps(whole)).collect();
        let retired_since = terms.iter().rev().take_while(|term| term.site.retired).last().map(|term| term.span.start);
        let until = retired_since.unwrap_or(Micros::MAX).min(now() - STORED_WITHIN);
        let span =
            Span { end: Span::of(Period::Hour, until, &site.timezone).start.clamp(whole.start, whole.end), ..whole };

        // A point or bed that was removed within the month belongs in its report, and so does a later one's history.
        let mut points = Vec::<PointSection>::new();
        let mut beds = Vec::new();
        for described in [site].into_iter().chain(terms.iter().rev().map(|term| &term.site)).chain([today]) {
            beds.extend(described.beds.iter().map(|bed| bed.id.clone()));
            for point in &described.points {
                if !points.iter().any(|section| section.point.id == point.id) {
                    points.extend(PointSection::gather(db, site, &past, point, span, with_hours).await?);
                }
            }
        }

        let events = "SELECT event_id AS id, subject_id, effective AS time, who, summary FROM events
                      WHERE site_id = $1 AND effective >= $2 AND effective < $3 ORDER BY effective, event_id";
        let events: Vec<Event> = db.fetch(events, params![&site.id, whole.start, whole.end]).await?;
        let (mut filter_events, mut other_events): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|e| beds.contains(&e.subject_id));
        other_events
            .retain(|e| e.subject_id.is_empty() || points.iter().any(|section| section.point.id == e.subject_id));
        mark_withdrawn(db, &site.id, &mut filter_events).await?;
        let savings = savings(db, &site.id, span).await?;
        let incomplete = why_incomplete(context, site, whole).await?;
        Ok(Self {
            site: site.clone(),
            span,
            whole_month: span == whole,
            incomplete,
            points,
            filter_events,
            other_events,
            savings,
        })
    }
}

impl PointSection {
    /// None for a point that was not described at the month's end, if it has nothing in this month.
    async fn gather(
        db: &Db,
        site: &AppliedSite,
        past: &Past,
        point: &Point,
        mut span: Span,
        with_hours: bool,
    ) -> store::Result<Option<Self>> {
        let select = move |period| Selection::new(&site.id, &point.id, period, span);
        let hours = select(Period::Hour).fetch(db).await?;
        let measure = hours.last().map_or(point.measure(), |hour| hour.measure);
        let stored = Stored {
            monitored_since: match monitored_since(db, &site.id, &point.id).await? {
                Some(first_hour) => first_hour,
                None => Span::of(Period::Hour, past.created, &site.timezone).end,
            },
            out_of_service: past.out_of_service(&point.id),
            minutes_above_limit: Selection { only_above_limit: true, ..select(Period::Minute) }
                .averages(db, measure)
                .await?,
            hours: hours.iter().map(|hour| hour.in_measure(measure)).collect(),
        };
        if site.point(&point.id).is_none() {
            let Some(last) = stored.hours.last() else { return Ok(None) };
            span.end = last.span.end;
        }

        let limit_in = |described: &AppliedSite, period| {
            let point = described.point(&point.id)?;
            Some(point.limit(period)? * point.measure().factor_to(measure))
        };
        let days = select(Period::Day).averages(db, measure).await?;
        let limit_of_day = |day: Span| {
            let nearest_stored = days.iter().min_by_key(|stored| (stored.span.start - day.start).abs());
            match (nearest_stored, past.last_before(day.end)) {
                (Some(stored), _) if stored.span == day => stored.limit,
                (_, Some(described)) => limit_in(described, Period::Day),
                (Some(stored), None) => stored.limit,
                (None, None) => limit_in(site, Period::Day),
            }
        };
        let month = PointMonth::new(span, &stored, &site.timezone, limit_of_day, &site.permit);

        // Minutes within their limit are not all read, so the first one's stands for theirs until the next revision.
        let first_minute = Selection { most: 1, ..select(Period::Minute) }.averages(db, measure).await?.pop();
        let mut minute_limits = vec![first_minute.and_then(|minute| minute.limit)];
        for term in past.terms().iter().filter(|term| term.span.overlaps(month.whole.span)) {
            minute_limits.push(limit_in(&term.site, Period::Minute));
        }
        let mut limits = Vec::new();
        let judged = (stored.minutes_above_limit.iter().map(|minute| (Period::Minute, minute)))
            .chain(stored.hours.iter().map(|hour| (Period::Hour, hour)))
            .chain(month.days.iter().map(|(day, _)| (Period::Day, day)));
        let judged = judged.filter_map(|(period, average)| Some((period, average.limit?)));
        for limit in minute_limits.into_iter().flatten().map(|limit| (Period::Minute, limit)).chain(judged) {
            if !limits.iter().any(|known| is_same_limit(*known, limit)) {
                limits.push(limit);
            }
        }
        let calibrations = calibrations(db, &hours).await?;
        let hours = if with_hours { stored.hours } else { Vec::new() };
        Ok(Some(Self { point: point.clone(), measure, month, hours, limits, calibrations }))
    }

    pub fn unit(&self) -> String {
        self.measure.label()
    }
}

async fn why_incomplete(context: &Context, site: &AppliedSite, month: Span) -> store::Result<Option<String>> {
    if let Some(aside) = SetAside::by_any(&context.db, &[Peer::Calibration.name(), averages::STAGE], &site.id).await? {
        return Ok(Some(aside.to_string()));
    }
    let mut needed = vec![Period::Hour];
    if site.points.iter().any(|point| point.limit(Period::Minute).is_some()) {
        needed.push(Period::Minute);
    }
    for period in needed {
        let removed_up_to = retention::removed_up_to(context, &site.id, Chained::Averages(period)).await?;
        if removed_up_to.is_some_and(|written| written >= month.start) {
            return Ok(Some(format!("retention has removed {} averages of site {:?}", period.as_str(), site.id)));
        }
    }
    Ok(None)
}

/// One limit differs from itself in the last digits once it has been through another unit.
fn is_same_limit((period, value): (Period, f64), (other_period, other_value): (Period, f64)) -> bool {
    period == other_period && (value - other_value).abs() <= 1e-9 * value
}

/// Marks what has been taken back, however long after the month that was.
async fn mark_withdrawn(db: &Db, site_id: &str, events: &mut [Event]) -> store::Result<()> {
    let Some(first_id) = events.iter().map(|event| event.id).min() else { return Ok(()) };
    let undoings = "SELECT message FROM events WHERE site_id = $1 AND event_id > $2 AND summary LIKE 'undid %'";
    for message in db.fetch::<Vec<u8>>(undoings, params![site_id, first_id]).await? {
        if let Ok(v1::Event { who, kind: Some(v1::event::Kind::FilterEventUndone(undone)), .. }) =
            Message::decode(&*message)
            && let Some(event) = events.iter_mut().find(|event| event.id == undone.event_id)
        {
            event.summary += &format!(" (withdrawn by {who})");
        }
    }
    Ok(())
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
