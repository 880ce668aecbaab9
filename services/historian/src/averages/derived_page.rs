//! A page of the means over half hours, rolling periods or years.

use domain::{
    Measure, Micros,
    site::{DerivedPeriod, Period},
    time::{DAY, now},
};
use emissions::{Average, Span, derived};
use runtime::{AppliedSite, Context};
use tonic::Status;

use super::{
    derived::{Deriving, Reader},
    first_stored,
};
use crate::reports::{Logbook, Past};

/// The time that a page of means covers. One of half hours reads every minute of it.
const HALF_HOURS_PAGE: Micros = 31 * DAY;
const ROLLING_PAGE: Micros = 366 * DAY;

/// The means of the periods that begin within `asked`, and where the next page begins.
pub async fn read(
    context: &Context,
    site: &AppliedSite,
    point_id: &str,
    measure: Measure,
    period: DerivedPeriod,
    asked: Span,
) -> Result<(Vec<Average>, Option<Micros>), Status> {
    let zone = &site.timezone;
    let period_of = |time| match period {
        DerivedPeriod::HalfHour => derived::half_hour_of(time, zone),
        DerivedPeriod::RollingHours(_) => Span::of(Period::Hour, time, zone),
        DerivedPeriod::RollingDays(_) => Span::of(Period::Day, time, zone),
        DerivedPeriod::Year => derived::year_of(time, zone),
    };
    let (source, length) = match period {
        DerivedPeriod::HalfHour => (Period::Minute, HALF_HOURS_PAGE),
        DerivedPeriod::RollingHours(_) | DerivedPeriod::RollingDays(_) => (Period::Hour, ROLLING_PAGE),
        DerivedPeriod::Year => (Period::Hour, 1),
    };
    let next_start = async |from: Micros| {
        let first = first_stored(&context.db, &site.id, point_id, source, from).await?;
        store::Result::Ok(first.map(|time| period_of(time).start).filter(|start| *start < asked.end.min(now())))
    };
    let Some(start) = next_start(asked.start).await? else { return Ok((Vec::new(), None)) };
    let end = period_of((start + length).min(asked.end) - 1).end;
    let ended = if period == DerivedPeriod::Year { Span::of(Period::Hour, now(), zone).start } else { now() };
    let span = Span { start, end: end.min(ended) };

    let logbook = Logbook::read(&context.db, site).await?;
    let past = Past::read(context, &site.id, span, &logbook).await?;
    let out_of_service = &past.out_of_service(point_id);
    let mut deriving = Deriving { reader: Reader::Db(&context.db), site, point_id, measure, out_of_service };
    let mut means = deriving.means(period, span).await?.means;
    means.retain(|mean| mean.span.start >= asked.start);
    for mean in &mut means {
        mean.limit = past.limit(point_id, period, mean.span.end, measure);
    }
    Ok((means, next_start(end).await?))
}
