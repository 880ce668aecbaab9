//! A point's concentration against time, and the health of the sensors behind it.

use api::v1::{self, Period, SensorStatus};
use chart::{Chart, Tone, number};
use domain::{
    Micros,
    site::Point,
    time::{DAY, HOUR, MINUTE, SECOND, now},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Visit, derived_limits, unavailable};
use crate::view::{self, Level, time};

const SPANS: [(&str, Micros); 5] =
    [("Hour", HOUR), ("Day", DAY), ("Week", 7 * DAY), ("Month", 31 * DAY), ("Year", 365 * DAY)];

/// The time that charts show, in seconds. Without an end, it follows the present.
#[derive(Clone, Copy, Deserialize)]
pub struct Window {
    span: Option<i64>,
    end: Option<i64>,
}

impl Window {
    fn span(self) -> Micros {
        self.span.map_or(DAY, |span| span.saturating_mul(SECOND).clamp(10 * MINUTE, 1830 * DAY))
    }

    fn fixed_end(self) -> Option<Micros> {
        self.end.map(|end| end.saturating_mul(SECOND).max(0)).filter(|&end| end < now() - MINUTE)
    }

    fn address(visit: &Visit, span: Micros, end: Option<Micros>) -> String {
        let seconds = |time: Micros| (time / SECOND).to_string();
        view::link(&visit.path(""), &[("span", &seconds(span)), ("end", &end.map(seconds).unwrap_or_default())])
    }
}

pub async fn card(visit: &Visit, point: &Point, status: &v1::SiteStatus, window: Window) -> Markup {
    let (span, fixed_end) = (window.span(), window.fixed_end());
    let end = fixed_end.unwrap_or_else(now);
    let request = v1::GetSeriesRequest {
        site_id: visit.id(),
        point_id: point.id.clone(),
        start_time: api::timestamp(end - span),
        end_time: api::timestamp(end),
        ..Default::default()
    };
    let series = visit.user.api.historian().get_series(request).await;
    let reading = status.readings.iter().find(|reading| reading.point_id == point.id);
    let reading = reading.filter(|_| fixed_end.is_none() && !status.stale_ids.contains(&point.id));
    let at = |time| time::moment(api::timestamp(time), &visit.site.timezone);
    html! {
        section.card id={ "point-" (point.id) } data-live {
            header {
                div {
                    h2 { (Visit::heading("Concentration", &point.id, visit.site.points.len())) }
                    small { (at(end - span)) " to " @if fixed_end.is_some() { (at(end)) } @else { "now" } " · drag to zoom" }
                }
                nav.switch aria-label="Move in time" {
                    a href=(Window::address(visit, span, Some(end - span / 2))) { "‹ Earlier" }
                    @if fixed_end.is_some() {
                        a href=(Window::address(visit, span, Some(end + span / 2))) { "Later ›" }
                        a href=(Window::address(visit, span, None)) { "Now" }
                    }
                }
                (view::choices("switch", "Time shown", SPANS.map(|(name, this)| (name, Window::address(visit, this, fixed_end), this == span))))
            }
            @match &series {
                Ok(series) => {
                    div data-zoom=(visit.path("")) data-span=(span / SECOND) data-end=(end / SECOND) {
                        (plot(series.get_ref(), reading).time_axis(visit.site.timezone.clone()).x_range(end - span, end))
                    }
                    (summary(series.get_ref(), reading))
                    (derived_limits::table(visit, point, end).await)
                },
                Err(cause) => (unavailable(cause)),
            }
            @if let Some(health) = status.health.iter().find(|health| health.point_id == point.id) {
                (sensors(health, status.stale_ids.contains(&point.id)))
            }
        }
    }
}

fn period_name(period: Period) -> &'static str {
    match period {
        Period::Minute => "Minute",
        Period::Day => "Daily",
        _ => "Hourly",
    }
}

fn plot(series: &v1::GetSeriesResponse, reading: Option<&v1::Reading>) -> Chart {
    let middle =
        |average: &v1::Average| api::micros(average.start_time).midpoint(api::micros(average.end_time).min(now()));
    let bands = || series.averages.iter().map(|average| (middle(average), average.band));
    let gap = match series.period() {
        Period::Minute => 15 * MINUTE,
        Period::Day => 36 * HOUR,
        _ => 90 * MINUTE,
    };
    let exceedances = series.averages.iter().filter(|average| average.exceeds);
    let mut chart = Chart::new("")
        .y_label(&series.unit)
        .with_zero()
        .break_after(gap)
        .band(
            "90% interval",
            Tone::Main,
            bands().map(|(at, band)| band.map_or((at, f64::NAN, f64::NAN), |band| (at, band.low.max(0.0), band.high))),
        )
        .line(
            &format!("{} mean", period_name(series.period())),
            Tone::Main,
            bands().map(|(at, band)| (at, band.map_or(f64::NAN, |band| band.mean))),
        )
        .points(
            "Above the limit",
            Tone::Alarm,
            exceedances.filter_map(|average| Some((middle(average), average.mean?))),
        );
    for limit in &series.limits {
        let name = format!("{} limit {}", period_name(limit.period()), number(limit.value));
        chart = chart.threshold(&name, Tone::Ink, limit.value);
    }
    chart.points("", Tone::Ink, reading.and_then(|reading| Some((api::micros(reading.time), reading.value?))))
}

fn summary(series: &v1::GetSeriesResponse, reading: Option<&v1::Reading>) -> Markup {
    let valid = || series.averages.iter().filter(|it| it.status() == v1::AverageStatus::Valid);
    let means: Vec<f64> = valid().filter_map(|it| it.mean).collect();
    let figure = |value| if valid().any(|it| it.at_least) { "≥ " } else { "" }.to_owned() + &number(value);
    let (values, uncertain) = series.averages.iter().fold((0.0, 0.0), |(all, uncertain), average| {
        (all + f64::from(average.values), uncertain + f64::from(average.uncertain_values))
    });
    let interval = reading.and_then(|reading| Some(format!("{} to {}", number(reading.low?), number(reading.high?))));
    let highest = format!("Highest {} mean", period_name(series.period()).to_lowercase());
    view::facts([
        ("90% interval now", interval.unwrap_or("–".to_owned())),
        ("Mean while running", figure(means.iter().sum::<f64>() / means.len() as f64)),
        (&highest, figure(means.iter().copied().fold(f64::NAN, f64::max))),
        (
            "Uncertain readings",
            if values > 0.0 { format!("{:.1}%", 100.0 * uncertain / values) } else { "–".to_owned() },
        ),
    ])
}

fn sensors(health: &v1::PointHealth, stale: bool) -> Markup {
    let level = |sensor: &v1::SensorHealth| match sensor.status() {
        SensorStatus::Ok => Level::Calm,
        SensorStatus::Failure => Level::Critical,
        _ => Level::Warning,
    };
    let state = |sensor: &v1::SensorHealth| view::enum_words(sensor.status().as_str_name(), 2);
    let ailing: Vec<_> = health.sensors.iter().filter(|sensor| level(sensor) > Level::Calm).collect();
    html! {
        h3 { "Sensors by module " span.soft { "· " (health.sensors.len() - ailing.len()) " of " (health.sensors.len()) " sound" @if stale { " when last heard" } } }
        div.arrays {
            @for array in health.sensors.chunk_by(|a, b| a.array == b.array) {
                span.soft { (array[0].array) }
                ul.modules {
                    @for (position, sensor) in (1..).zip(array) {
                        li class=(level(sensor).class()) title={ (sensor.sensor) ": " (state(sensor)) } {
                            (position) @if level(sensor) > Level::Calm { " !" }
                            span.unseen { " " (sensor.sensor) ": " (state(sensor)) }
                        }
                    }
                }
            }
        }
        @for sensor in ailing {
            p { b class=(level(sensor).class()) { (sensor.sensor) ": " (state(sensor)) } " · " (sensor.reason) span.soft { " · began " (time::ago(sensor.since_time)) } }
        }
    }
}
