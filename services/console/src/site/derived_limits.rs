//! Where a point stands against its limits on half hours, rolling periods and the year, which its chart does not show.

use api::v1;
use chart::number;
use domain::{
    Micros,
    site::{DerivedPeriod, LimitPeriod, Point},
    time::{DAY, timestamp},
};
use maud::{Markup, html};
use tonic::Status;

use super::Visit;
use crate::view::{self, Level, time};

/// How far back the latest mean is looked for. A rolling mean stands still while the plant does.
const HALF_HOURS_SOUGHT: Micros = DAY;
const ROLLING_SOUGHT: Micros = 31 * DAY;

struct Row {
    name: String,
    unit: String,
    value: Option<f64>,
    until: Option<api::Timestamp>,
    is_valid: bool,
    at_least: bool,
    limit: f64,
}

/// The latest means of the periods that began before `end`, against today's limits.
pub async fn table(visit: &Visit, point: &Point, end: Micros) -> Markup {
    let rows = match rows(visit, point, end).await {
        Ok(rows) if rows.is_empty() => return Markup::default(),
        Ok(rows) => rows,
        Err(cause) => return super::unavailable(&cause),
    };
    html! {
        table aria-label="Further limits" {
            thead { tr { th { "Limit on" } th { "Latest" } th { "Limit" } } }
            tbody { @for row in &rows { tr {
                td { b { (view::sentence(&row.name)) } }
                td data-label="Latest" {
                    @if let Some(value) = row.value {
                        @if row.at_least { "≥ " } (number(value)) " " (row.unit) " "
                        @if value > row.limit {
                            (view::tag(if row.is_valid { Level::Critical } else { Level::Warning }, "Above the limit"))
                        }
                        small { "until " (time::moment(row.until, &visit.site.timezone)) @if !row.is_valid { ", not valid" } }
                    } @else { "–" }
                }
                td data-label="Limit" { (number(row.limit)) " " (row.unit) }
            } } }
        }
    }
}

async fn rows(visit: &Visit, point: &Point, end: Micros) -> Result<Vec<Row>, Status> {
    let mut rows = Vec::new();
    for period in point.derived_periods() {
        let latest = latest(visit, point, period, end).await?;
        let row = |name, unit, value, limit| Row {
            name,
            unit,
            value,
            until: latest.end_time,
            is_valid: latest.status() == v1::AverageStatus::Valid,
            at_least: latest.at_least,
            limit,
        };
        if let Some(limit) = point.limit(period) {
            let name = format!("mean of the {}", LimitPeriod::from(period).in_words());
            rows.push(row(name, point.measure().label(), latest.mean, limit));
        }
        if let Some(limit) = point.mass_limit().filter(|_| period == DerivedPeriod::Year) {
            // Mass that has been counted was emitted, however many hours are missing.
            let mass = row("mass emitted in the year".to_owned(), "kg".to_owned(), latest.emitted_kg, limit);
            rows.push(Row { is_valid: true, ..mass });
        }
    }
    Ok(rows)
}

/// One without values if there is none.
async fn latest(visit: &Visit, point: &Point, period: DerivedPeriod, end: Micros) -> Result<v1::Average, Status> {
    let start = match period {
        DerivedPeriod::HalfHour => end - HALF_HOURS_SOUGHT,
        DerivedPeriod::RollingHours(_) | DerivedPeriod::RollingDays(_) => end - ROLLING_SOUGHT,
        DerivedPeriod::Year => {
            let zone = &visit.site.timezone;
            let new_year = zone.to_datetime(timestamp(end)).first_of_year().start_of_day();
            zone.to_timestamp(new_year).map_or(end, |start| start.as_microsecond())
        }
    };
    let request = v1::ListAveragesRequest {
        site_id: visit.id(),
        point_id: point.id.clone(),
        limit_period: LimitPeriod::from(period).to_string(),
        start_time: api::timestamp(start),
        end_time: api::timestamp(end),
        ..Default::default()
    };
    let means = visit.user.api.historian().list_averages(request).await?.into_inner().averages;
    Ok(means.into_iter().rfind(|mean| mean.mean.is_some() || mean.emitted_kg.is_some()).unwrap_or_default())
}
