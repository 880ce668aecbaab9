//! A bed's efficiency so far and to come, its due date, and what is done to it.

use api::v1::{self, DueCause};
use axum::{Form, extract::Path, response::Redirect};
use chart::{Chart, Tone};
use domain::site::Bed;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde::Deserialize;

use super::{Visit, unavailable};
use crate::{
    failure::Failure,
    view::{self, Done, time},
};

pub async fn card(visit: &Visit, bed: &Bed) -> Markup {
    let request = v1::GetFilterCurveRequest { site_id: visit.id(), bed_id: bed.id.clone() };
    let curve = visit.user.api.filters().get_filter_curve(request).await.map(tonic::Response::into_inner);
    let action = |job: &str| visit.path(&format!("/beds/{}/{job}", bed.id));
    let zone = &visit.site.timezone;
    html! {
        section.card {
            div.stack id={ "bed-" (bed.id) } data-live {
                h2 { (Visit::heading("Carbon filter", &bed.id, visit.site.beds.len())) }
                @match &curve {
                    Ok(curve) => @if let Some(status) = &curve.status {
                        @if status.suspected_change_time.is_some() {
                            div.banner.warning.heading {
                                p { "Since " (time::moment(status.suspected_change_time, zone)) " the outlet has looked like fresh carbon. If it was changed, record that below." }
                                @if visit.user.operates() { form method="post" action=(action("deny")) { button { "It was not changed" } } }
                            }
                        }
                        (plot(curve, status).time_axis(zone.clone()))
                        (particulars(status, zone))
                    },
                    Err(cause) => (unavailable(cause)),
                }
            }
            @if visit.user.operates() {
                details {
                    summary { "Record a filter change" }
                    form.stack method="post" action=(action("change")) {
                        div.fields {
                            label { "When" input type="datetime-local" name="time"; small { "Now, if left empty" } }
                            label { "Carbon (kg)" input type="number" name="amount" min="0" step="any"; small { "The usual amount, if left empty" } }
                        }
                        div.actions { button.primary { "Record change" } button formaction=(action("undo")) { "Take back the last one" } }
                    }
                }
                details {
                    summary { "Record a measured efficiency" }
                    form.stack method="post" action=(action("efficiency")) {
                        div.fields {
                            label { "When" input type="datetime-local" name="time"; small { "Now, if left empty" } }
                            label { "Efficiency (%)" input type="number" name="amount" min="0" max="100" step="any" required; }
                        }
                        div { button.primary { "Record efficiency" } }
                    }
                }
            }
        }
    }
}

fn plot(curve: &v1::GetFilterCurveResponse, status: &v1::FilterStatus) -> Chart {
    let value = |point: &v1::EfficiencyPoint| (api::micros(point.time), point.efficiency);
    let range = |point: &v1::EfficiencyPoint| (api::micros(point.time), point.low, point.high);
    Chart::new("")
        .y_label("Efficiency (%)")
        .height(218)
        .band("90% interval", Tone::Main, curve.history.iter().chain(&curve.forecast).map(range))
        .line("So far", Tone::Main, curve.history.iter().map(value))
        .dashes("Forecast", Tone::Main, curve.forecast.iter().map(value))
        .points("Measured", Tone::Ink, curve.measurements.iter().map(value))
        .threshold(&format!("Target {}%", status.target), Tone::Ink, status.target)
        .rule("Due", if status.order_carbon { Tone::Warning } else { Tone::Muted }, api::micros(status.due_time))
}

fn particulars(status: &v1::FilterStatus, zone: &TimeZone) -> Markup {
    let day = |time| time::format(api::micros(time), zone, "%-d %b");
    let date = |time| time::date(api::micros(time), zone);
    let why = match status.due_cause() {
        DueCause::Limit => "It is due when the outlet would break its limit, before the efficiency reaches its target.",
        _ => "It is due when the efficiency falls below its target.",
    };
    html! {
        (view::facts([
            ("Due", date(status.due_time)),
            ("90% interval", format!("{} – {}", day(status.due_low_time), day(status.due_high_time))),
            ("Efficiency now", status.efficiency.map_or("–".to_owned(), |efficiency| format!("{efficiency:.0}%"))),
            ("In use since", date(status.campaign_start_time)),
        ]))
        p { (why) @if !status.reason.is_empty() { small { "Uncertain: " (status.reason) } } }
    }
}

type AtBed = Path<(String, String)>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    time: String,
    amount: String,
}

impl Entry {
    fn amount(&self) -> Result<Option<f64>, Failure> {
        let given = Some(self.amount.trim()).filter(|amount| !amount.is_empty());
        given
            .map(|amount| amount.parse().map_err(|_| Failure::invalid(format!("{amount:?} is not a number"))))
            .transpose()
    }
}

pub async fn record_change(
    visit: Visit,
    Path((site_id, bed_id)): AtBed,
    Form(entry): Form<Entry>,
) -> Result<Redirect, Failure> {
    let time = time::typed(&entry.time, &visit.site.timezone)?;
    let request =
        v1::RecordFilterChangeRequest { site_id, bed_id, time, carbon_kg: entry.amount()?, ..Default::default() };
    visit.user.api.filters().record_filter_change(request).await?;
    Ok(Done::redirect(&visit.path(""), "filter-changed"))
}

pub async fn record_efficiency(
    visit: Visit,
    Path((site_id, bed_id)): AtBed,
    Form(entry): Form<Entry>,
) -> Result<Redirect, Failure> {
    let time = time::typed(&entry.time, &visit.site.timezone)?;
    visit
        .user
        .api
        .filters()
        .record_efficiency(v1::RecordEfficiencyRequest { site_id, bed_id, time, efficiency: entry.amount()? })
        .await?;
    Ok(Done::redirect(&visit.path(""), "recorded"))
}

pub async fn undo_change(visit: Visit, Path((site_id, bed_id)): AtBed) -> Result<Redirect, Failure> {
    let request = v1::UndoFilterEventRequest { site_id, bed_id, event_id: 0, reason: "recorded by mistake".to_owned() };
    visit.user.api.filters().undo_filter_event(request).await?;
    Ok(Done::redirect(&visit.path("/events"), "recorded"))
}

pub async fn deny_change(visit: Visit, Path((site_id, bed_id)): AtBed) -> Result<Redirect, Failure> {
    visit.user.api.filters().deny_filter_change(v1::DenyFilterChangeRequest { site_id, bed_id }).await?;
    Ok(Done::redirect(&visit.path(""), "recorded"))
}
