//! Reads what a site's month holds.

use std::sync::Arc;

use domain::{
    Micros,
    site::{Period, Point},
    time::{MINUTE, now},
};
use emissions::{
    Average, Month, Span, Terms,
    report::{PointMonth, Stored},
};
use runtime::{AppliedSite, Context};
use store::{Db, params};
use tonic::Status;

use crate::averages::{Revision, Selection, monitored_since};

/// An hour is in the database this long after its end.
const STORED_WITHIN: Micros = 4 * MINUTE;

pub struct SiteMonth {
    pub site: Arc<AppliedSite>,
    /// The month, or as much of it as has passed.
    pub span: Span,
    pub whole_month: bool,
    pub points: Vec<PointSection>,
    /// What was recorded for the beds.
    pub filter_events: Vec<Event>,
    /// What was recorded for the points, and changes to the site's description.
    pub other_events: Vec<Event>,
    pub savings: Vec<Saving>,
}

pub struct PointSection {
    pub point: Point,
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

store::row!(
    struct Applied {
        revision: i64,
        applied: Micros,
    }
);

impl SiteMonth {
    pub async fn gather(
        context: &Context,
        site: &Arc<AppliedSite>,
        month: Month,
        with_hours: bool,
    ) -> Result<Self, Status> {
        let (db, whole) = (&context.db, month.span(&site.timezone));
        let until = if site.retired { site.applied } else { now() - STORED_WITHIN };
        let span =
            Span { end: Span::of(Period::Hour, until, &site.timezone).start.clamp(whole.start, whole.end), ..whole };

        let (mut points, mut created) = (Vec::<PointSection>::new(), site.applied);
        let mut beds: Vec<_> = site.beds.iter().map(|bed| bed.id.clone()).collect();
        let mut described = vec![site.clone()];
        // A point or bed that has since been removed still belongs in the month's report.
        let revisions = "SELECT {columns} FROM site_revisions WHERE site_id = $1 ORDER BY revision DESC";
        for row in db.fetch::<Applied>(revisions, params![&site.id]).await?.iter().skip(1) {
            if created > span.start {
                described.push(context.sites.revision(&site.id, row.revision).await?);
            }
            created = row.applied;
        }
        for version in &described {
            beds.extend(version.beds.iter().map(|bed| bed.id.clone()));
            for point in &version.points {
                if !points.iter().any(|section| section.point.id == point.id) {
                    points.extend(PointSection::gather(db, site, point, span, created, with_hours).await?);
                }
            }
        }

        let events = "SELECT event_id AS id, subject_id, effective AS time, who, summary FROM events
                      WHERE site_id = $1 AND effective >= $2 AND effective < $3 ORDER BY effective, event_id";
        let events: Vec<Event> = db.fetch(events, params![&site.id, whole.start, whole.end]).await?;
        let (filter_events, mut other_events): (_, Vec<_>) =
            events.into_iter().partition(|e| beds.contains(&e.subject_id));
        other_events
            .retain(|e| e.subject_id.is_empty() || points.iter().any(|section| section.point.id == e.subject_id));
        let savings = savings(db, &site.id, span).await?;
        Ok(Self { site: site.clone(), span, whole_month: span == whole, points, filter_events, other_events, savings })
    }
}

impl PointSection {
    /// None for a point that has been removed, if it has nothing in this month.
    async fn gather(
        db: &Db,
        site: &AppliedSite,
        point: &Point,
        mut span: Span,
        site_created: Micros,
        with_hours: bool,
    ) -> store::Result<Option<Self>> {
        let select = |period| Selection::new(&site.id, &point.id, period, span);
        let hours = select(Period::Hour).fetch(db).await?;
        let stored = Stored {
            monitored_since: match monitored_since(db, &site.id, &point.id).await? {
                Some(first_hour) => first_hour,
                None => Span::of(Period::Hour, site_created, &site.timezone).end,
            },
            minutes_above_limit: Selection { only_above_limit: true, ..select(Period::Minute) }
                .averages(db, point)
                .await?,
            hours: hours.iter().map(|hour| hour.in_unit(point.unit)).collect(),
            days: select(Period::Day).averages(db, point).await?,
        };
        if site.point(&point.id).is_none() {
            let Some(last) = stored.hours.last() else { return Ok(None) };
            span.end = last.span.end;
        }
        let month = PointMonth::new(span, &stored, &site.timezone, &Terms::of(site, point, Period::Day), &site.permit);

        // Minutes within their limit are not read, so today's stands for theirs.
        let mut limits: Vec<_> = point.limit(Period::Minute).map(|limit| (Period::Minute, limit)).into_iter().collect();
        let judged = (stored.minutes_above_limit.iter().map(|minute| (Period::Minute, minute)))
            .chain(stored.hours.iter().map(|hour| (Period::Hour, hour)))
            .chain(month.days.iter().map(|(day, _)| (Period::Day, day)));
        for limit in judged.filter_map(|(period, average)| Some((period, average.limit?))) {
            if !limits.contains(&limit) {
                limits.push(limit);
            }
        }
        let calibrations = calibrations(db, &hours).await?;
        let hours = if with_hours { stored.hours } else { Vec::new() };
        Ok(Some(Self { point: point.clone(), month, hours, limits, calibrations }))
    }

    pub fn unit(&self) -> String {
        self.point.unit.label(&self.point.solvent)
    }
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
