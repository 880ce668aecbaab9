//! The calls that list averages.

use api::{request, timestamp, v1};
use domain::{
    Measure, Micros,
    site::{LimitPeriod, Period, Point, Subject},
    time::{HOUR, MINUTE, now},
};
use emissions::{Average, Hours, Revision, Span, Terms};
use runtime::{AppliedSite, Context};
use tonic::Status;

use super::{Selection, derived_page, monitored_since};
use crate::reports::revisions;

const PAGE: usize = 10_000;

pub async fn series(
    context: &Context,
    site: &AppliedSite,
    asked: v1::GetSeriesRequest,
) -> Result<v1::GetSeriesResponse, Status> {
    let (point, measure) = point_and_measure(context, site, &asked.point_id, &asked.unit).await?;
    let start = request::time("start_time", asked.start_time)?;
    let end = request::optional_time("end_time", asked.end_time)?.unwrap_or_else(now);
    if end < start {
        return Err(request::invalid("end_time lies before start_time"));
    }
    let most = if asked.max_points == 0 { 1500 } else { Micros::from(asked.max_points).min(PAGE as Micros) };
    let fits = |(_, length): &(Period, Micros)| end - start <= most * length;
    let mut period =
        [(Period::Minute, MINUTE), (Period::Hour, HOUR)].into_iter().find(fits).map_or(Period::Day, |fit| fit.0);

    let span_of = |period| Span { start: Span::of(period, start, &site.timezone).start, end };
    let select =
        |period| Selection { most: PAGE as i64, ..Selection::new(&site.id, &point.id, period, span_of(period)) };
    let mut rows = select(period).fetch(&context.db).await?;
    if period == Period::Minute && rows.is_empty() {
        // A slow source has no minutes.
        rows = select(Period::Hour).fetch(&context.db).await?;
        if !rows.is_empty() {
            period = Period::Hour;
        }
    }
    let span = span_of(period);
    let mut averages: Vec<_> = rows.iter().map(|row| describe_stored(row, measure)).collect();
    let today = Span::of(Period::Day, now(), &site.timezone);
    if period == Period::Day && span.contains(today.start) && rows.last().is_none_or(|row| row.average.span < today) {
        let so_far = day_so_far(context, site, &point, today).await?;
        averages.extend(so_far.map(|day| describe(day.scaled(point.measure().factor_to(measure)), 0)));
    }
    let limit = |period| {
        let value = point.unit.convert(point.limit(period)?, measure.unit, &point.solvent);
        Some(v1::PeriodLimit { period: wire_period(period).into(), value })
    };
    let limits = Period::ALL.into_iter().filter_map(limit).collect();
    Ok(v1::GetSeriesResponse { period: wire_period(period).into(), unit: measure.label(), averages, limits })
}

async fn day_so_far(context: &Context, site: &AppliedSite, point: &Point, day: Span) -> store::Result<Option<Average>> {
    let stored = Selection::new(&site.id, &point.id, Period::Hour, day).averages(&context.db, point.measure()).await?;
    let Some(last) = stored.last() else { return Ok(None) };
    let since = monitored_since(&context.db, &site.id, &point.id).await?.unwrap_or(day.start);
    let hours = Hours::count(&stored, Span { end: last.span.end, ..day }.after(since), &site.timezone);
    Ok(Some(Average::of_hours(day, &stored, &hours, &Terms::of(site, point, Period::Day))))
}

pub async fn list(
    context: &Context,
    site: &AppliedSite,
    asked: v1::ListAveragesRequest,
) -> Result<v1::ListAveragesResponse, Status> {
    let (point, measure) = point_and_measure(context, site, &asked.point_id, &asked.unit).await?;
    let period = match asked.limit_period.as_str() {
        "" => Period::ALL.into_iter().find(|period| wire_period(*period) == asked.period()).unwrap_or_default().into(),
        name => name.parse().map_err(request::invalid)?,
    };
    let start = match asked.page_token.as_str() {
        "" => request::optional_time("start_time", asked.start_time)?.unwrap_or(Micros::MIN),
        token => request::page_before(token)?,
    };
    let span = Span { start, end: request::optional_time("end_time", asked.end_time)?.unwrap_or(Micros::MAX) };
    let period = match period {
        LimitPeriod::Stored(period) => period,
        LimitPeriod::Derived(_) if asked.all_revisions => {
            return Err(request::invalid("only minutes, hours and days are stored, and so have revisions"));
        }
        LimitPeriod::Derived(period) => {
            let (means, next) = derived_page::read(context, site, &point.id, measure, period, span).await?;
            return Ok(v1::ListAveragesResponse {
                unit: measure.label(),
                averages: means.into_iter().map(|mean| describe(mean, 0)).collect(),
                next_page_token: next.map(|next| next.to_string()).unwrap_or_default(),
            });
        }
    };
    let all = Selection::new(&site.id, &point.id, period, span);
    let mut rows =
        Selection { all_revisions: asked.all_revisions, most: PAGE as i64 + 1, ..all }.fetch(&context.db).await?;
    // A period's revisions stay on one page.
    let next = rows.get(PAGE).map(|row| row.average.span.start.max(rows[0].average.span.start + 1));
    rows.retain(|row| next.is_none_or(|next| row.average.span.start < next));
    Ok(v1::ListAveragesResponse {
        unit: measure.label(),
        averages: rows.iter().map(|row| describe_stored(row, measure)).collect(),
        next_page_token: next.map(|next| next.to_string()).unwrap_or_default(),
    })
}

async fn point_and_measure(
    context: &Context,
    site: &AppliedSite,
    point_id: &str,
    unit: &str,
) -> Result<(Point, Measure), Status> {
    let point = match site.resolve(Subject::Point, point_id) {
        Ok(id) => site.point(id).expect("a resolved point exists").clone(),
        // A point that was removed or renamed keeps its averages, and is taken as it was last described.
        Err(missing) => {
            let earlier = revisions(context, &site.id).await?;
            earlier.iter().rev().find_map(|described| described.point(point_id)).ok_or(missing)?.clone()
        }
    };
    let unit = if unit.is_empty() { point.unit } else { unit.parse().map_err(request::invalid)? };
    let measure = Measure { unit, ..point.measure() };
    Ok((point, measure))
}

fn wire_period(period: Period) -> v1::Period {
    [v1::Period::Minute, v1::Period::Hour, v1::Period::Day][period as usize]
}

fn describe_stored(row: &Revision, measure: Measure) -> v1::Average {
    let average = describe(row.in_measure(measure), row.number);
    v1::Average { reason: row.reason.clone(), withdrawn: row.is_withdrawn, ..average }
}

fn describe(average: Average, revision: u32) -> v1::Average {
    let status = format!("AVERAGE_STATUS_{}", average.status.as_str().to_uppercase());
    v1::Average {
        start_time: timestamp(average.span.start),
        end_time: timestamp(average.span.end),
        status: v1::AverageStatus::from_str_name(&status).unwrap_or_default().into(),
        mean: average.mean,
        values: average.values,
        uncertain_values: average.uncertain,
        at_least: average.at_least,
        limit: average.limit,
        exceeds: average.exceeds(),
        emitted_kg: average.emitted_kg,
        band: (average.band).map(|b| v1::Band { mean: b.mean, low: b.low, high: b.high, least: b.least, most: b.most }),
        revision,
        ..Default::default()
    }
}
