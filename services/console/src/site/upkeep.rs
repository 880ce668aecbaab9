//! What a technician does at a point: gas checks, new modules and maintenance.

use api::v1;
use axum::{Form, extract::Path, response::Redirect};
use domain::site::Point;
use maud::{Markup, html};
use serde::Deserialize;

use super::Visit;
use crate::{
    failure::Failure,
    view::{Done, time},
};

type AtPoint = Path<(String, String)>;

pub fn card(visit: &Visit, point: &Point) -> Markup {
    let action = |job: &str| visit.path(&format!("/points/{}/{job}", point.id));
    html! {
        section.card {
            div {
                h2 { (Visit::heading("Upkeep", &point.id, visit.site.points.len())) }
                p.soft { "Each is kept as an event, in your name." }
            }
            details {
                summary { "Begin or end maintenance" }
                form.stack method="post" action=(action("maintenance")) {
                    p.soft { "Readings stay out of averages until it is ended, for two hours at most." }
                    div.actions { button.primary name="active" value="true" { "Begin maintenance" } button name="active" value="false" { "End maintenance" } }
                }
            }
            @if point.analyser.is_none() {
                details {
                    summary { "Record a zero or span check" }
                    form.stack method="post" action=(action("check")) {
                        div.fields {
                            label { "Gas (" (point.unit.symbol()) ")" input type="number" name="concentration" min="0" step="any" required; small { "0 for a zero check" } }
                            label { "Gas on" input type="datetime-local" name="start" required; }
                            label { "Gas off" input type="datetime-local" name="end"; small { "Now, if left empty" } }
                        }
                        div { button.primary { "Record check" } }
                    }
                }
                details {
                    summary { "Record a new module" }
                    form.stack method="post" action=(action("module")) {
                        div.fields { label { "Its position" input type="number" name="module" min="1" max=(point.modules.unwrap_or(64)) required; } }
                        div { button.primary { "Record module" } }
                    }
                }
            }
        }
    }
}

fn recorded(visit: &Visit) -> Redirect {
    Done::redirect(&visit.path("/events"), "recorded")
}

#[derive(Deserialize)]
pub struct Check {
    concentration: f64,
    start: String,
    end: String,
}

pub async fn record_check(
    visit: Visit,
    Path((site_id, point_id)): AtPoint,
    Form(check): Form<Check>,
) -> Result<Redirect, Failure> {
    let zone = &visit.site.timezone;
    let (start_time, end_time) = (time::typed(&check.start, zone)?, time::typed(&check.end, zone)?);
    let request =
        v1::RecordCheckRequest { site_id, point_id, concentration: check.concentration, start_time, end_time };
    visit.user.api.calibration().record_check(request).await?;
    Ok(recorded(&visit))
}

#[derive(Deserialize)]
pub struct Replacement {
    module: u32,
}

pub async fn replace_module(
    visit: Visit,
    Path((site_id, point_id)): AtPoint,
    Form(form): Form<Replacement>,
) -> Result<Redirect, Failure> {
    let request = v1::ReplaceModuleRequest { site_id, point_id, module: form.module, ..Default::default() };
    visit.user.api.calibration().replace_module(request).await?;
    Ok(recorded(&visit))
}

#[derive(Deserialize)]
pub struct Maintenance {
    active: bool,
}

pub async fn set_maintenance(
    visit: Visit,
    Path((site_id, point_id)): AtPoint,
    Form(form): Form<Maintenance>,
) -> Result<Redirect, Failure> {
    let request = v1::SetMaintenanceRequest { site_id, point_id, active: form.active, duration: None };
    visit.user.api.calibration().set_maintenance(request).await?;
    Ok(recorded(&visit))
}
