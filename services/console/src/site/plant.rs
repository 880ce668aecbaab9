//! A plant's advice on its response map, its mode, and what it has saved.

use std::collections::BTreeMap;

use api::v1::{self, ControlPath, PlantMode, Verdict};
use axum::{Form, extract::Path, response::Redirect};
use chart::{Chart, HeatMap, Tone, number};
use domain::{
    site::Plant,
    time::{DAY, now},
};
use maud::{Markup, html};
use serde::Deserialize;
use tonic::Status;

use super::{Visit, unavailable};
use crate::{
    answer,
    failure::Failure,
    view::{self, Done, Level},
};

/// Each choice's value in the form, its name, and what it means to the API.
const MODES: [(&str, &str, PlantMode, ControlPath); 4] = [
    ("off", "Off", PlantMode::Off, ControlPath::Unspecified),
    ("advise", "Advise only", PlantMode::Advise, ControlPath::Unspecified),
    ("gateway", "Closed loop through the gateway", PlantMode::ClosedLoop, ControlPath::Gateway),
    ("scada", "Closed loop through SCADA", PlantMode::ClosedLoop, ControlPath::Scada),
];

pub async fn card(visit: &Visit, plant: &Plant, status: &v1::SiteStatus) -> Markup {
    let request = v1::GetPlantStatusRequest { site_id: visit.id(), plant_id: plant.id.clone() };
    let state = visit.user.api.optimizer().get_plant_status(request).await;
    let state = state.map(|answer| answer.into_inner().status.unwrap_or_default());
    let advice = status.advice.iter().find(|advice| advice.plant_id == plant.id && !answer::is_expired(advice));
    let saving = saving(visit, plant).await;
    html! {
        section.card {
            div.stack id={ "plant-" (plant.id) } data-live {
                div.heading {
                    h2 { (Visit::heading("Plant", &plant.id, visit.site.plants.len())) }
                    @if let Ok(state) = &state { (view::tag(Level::Calm, &view::enum_words(state.mode().as_str_name(), 2))) }
                }
                @match &state {
                    Ok(state) if !state.fallback_reason.is_empty() => p.banner.warning { b { "Closed loop has handed over. " } (view::sentence(&state.fallback_reason)) },
                    Ok(_) => {},
                    Err(cause) => (unavailable(cause)),
                }
                @if let Some(advice) = advice {
                    @if let Ok(map) = response_map(visit, plant, advice).await { (map) }
                    (particulars(visit, plant, advice))
                } @else {
                    p.empty { "No advice is in force." }
                }
                (saving.unwrap_or_default())
            }
            @if let (true, Ok(state)) = (visit.user.operates(), &state) { (mode_form(visit, state)) }
        }
    }
}

fn label(plant: &Plant, name: &str) -> String {
    let setpoints = plant.setpoints.iter().map(|it| (&it.name, &it.unit));
    let mut units = setpoints
        .chain(plant.ambients.iter().map(|it| (&it.name, &it.unit)))
        .chain(plant.outcomes.iter().map(|it| (&it.name, &it.unit)));
    match units.find(|(known, _)| *known == name) {
        Some((_, Some(unit))) => format!("{} ({unit})", view::words(name)),
        _ => view::words(name),
    }
}

async fn response_map(visit: &Visit, plant: &Plant, advice: &v1::Advice) -> Result<Chart, Status> {
    let request = v1::GetResponseMapRequest {
        site_id: visit.id(),
        plant_id: plant.id.clone(),
        state: advice.assumed_state.clone(),
        size: 41,
        ..Default::default()
    };
    let map = visit.user.api.optimizer().get_response_map(request).await?.into_inner();
    let (x, y) = (map.x.unwrap_or_default(), map.y.unwrap_or_default());
    let excluded: Vec<_> = map.safe.iter().zip(&map.supported).map(|(safe, supported)| !(safe & supported)).collect();
    let place = |values: &BTreeMap<String, f64>| {
        [&x.name, &y.name].map(|name| values.get(name).or(advice.assumed_state.get(name)).copied().unwrap_or(f64::NAN))
    };
    let (current, advised) = (place(&advice.assumed_state), place(&advice.setpoints));
    let shades = HeatMap {
        name: &view::sentence(&map.cost_label),
        x: (x.low, x.high),
        y: (y.low, y.high),
        width: map.size as usize,
        values: &map.cost,
        excluded: ("Limits in doubt", &excluded),
    };
    let chart =
        Chart::new("").x_label(&label(plant, &x.name)).y_label(&label(plant, &y.name)).height(200).heat_map(&shades);
    let chart = chart.dashes("", Tone::Ink, [current, advised].map(|[x, y]| (x, y)));
    Ok(if current == advised {
        chart.marker("Now, as advised", Tone::Ink, current[0], current[1])
    } else {
        chart.marker("Now", Tone::Ink, current[0], current[1]).marker("Advised", Tone::Second, advised[0], advised[1])
    })
}

fn particulars(visit: &Visit, plant: &Plant, advice: &v1::Advice) -> Markup {
    let of = |values: &BTreeMap<String, f64>, name: &str| number(values.get(name).copied().unwrap_or(f64::NAN));
    let moves = matches!(advice.verdict(), Verdict::Move | Verdict::Infeasible);
    let setpoints: Vec<_> = plant
        .setpoints
        .iter()
        .map(|setpoint| {
            let (now, advised) = (of(&advice.assumed_state, &setpoint.name), of(&advice.setpoints, &setpoint.name));
            (label(plant, &setpoint.name), if now == advised { now } else { format!("{now} → {advised}") })
        })
        .collect();
    let priced = plant.outcomes.iter().filter(|outcome| outcome.cost != 0.0);
    let expected: Vec<_> = priced
        .filter_map(|outcome| {
            let estimate = advice.outcomes.get(&outcome.name)?;
            Some((label(plant, &outcome.name), format!("{} to {}", number(estimate.low), number(estimate.high))))
        })
        .collect();
    html! {
        (view::facts(setpoints.iter().chain(&expected).map(|(name, value)| (name.as_str(), value))))
        div.heading {
            p.grow { (view::sentence(&advice.reason)) @if !advice.binding_limits.is_empty() { small { "Held back by: " (advice.binding_limits.join(", ").replace('_', " ")) } } }
            @if moves && advice.apply_through() != ControlPath::Unspecified {
                (view::tag(Level::Calm, "Being applied"))
            } @else if moves && advice.mode() == PlantMode::Advise && visit.user.operates() {
                form method="post" action=(visit.path("/accept")) { button.primary name="advice" value=(advice.advice_id) { "Accept advice" } }
            }
        }
    }
}

async fn saving(visit: &Visit, plant: &Plant) -> Option<Markup> {
    let start_time = api::timestamp(now() - 30 * DAY);
    let request = v1::GetSavingsRequest { site_id: visit.id(), plant_id: plant.id.clone(), start_time, end_time: None };
    let savings = visit.user.api.optimizer().get_savings(request).await.ok()?.into_inner();
    let total = savings.total.filter(|total| total.estimate != 0.0 && total.baseline > 0.0)?;
    Some(html! {
        p.banner {
            b { (number(total.estimate)) " " (savings.unit) " saved" } " in 30 days, " (format!("{:.0}%", 100.0 * total.estimate / total.baseline)) " against the manual setting"
            small { "An estimate, with a 90% interval of " (number(total.low)) " to " (number(total.high)) "." }
        }
    })
}

fn mode_form(visit: &Visit, state: &v1::PlantStatus) -> Markup {
    html! {
        details {
            summary { "Switch mode" }
            form.stack method="post" action=(visit.path(&format!("/plants/{}/mode", state.plant_id))) {
                label {
                    "Mode"
                    select name="mode" { @for (value, name, mode, path) in MODES {
                        option value=(value) selected[mode == state.mode() && (mode != PlantMode::ClosedLoop || path == state.path())] { (name) }
                    } }
                    small { "In closed loop, setpoints are written without asking, in your name. Interlocks stay in the PLC." }
                }
                div { button.primary { "Set mode" } }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Acceptance {
    advice: String,
}

pub async fn accept(visit: Visit, Form(form): Form<Acceptance>) -> Result<Redirect, Failure> {
    let request = v1::AcceptAdviceRequest { site_id: visit.id(), advice_id: form.advice, ..Default::default() };
    visit.user.api.optimizer().accept_advice(request).await?;
    Ok(Done::redirect(&visit.path(""), "accepted"))
}

#[derive(Deserialize)]
pub struct Switch {
    mode: String,
}

pub async fn switch_mode(
    visit: Visit,
    Path((_, plant_id)): Path<(String, String)>,
    Form(form): Form<Switch>,
) -> Result<Redirect, Failure> {
    let (_, _, mode, path) = MODES.into_iter().find(|mode| mode.0 == form.mode).ok_or(Failure::not_found("mode"))?;
    let request = v1::SetPlantModeRequest { site_id: visit.id(), plant_id, mode: mode.into(), path: path.into() };
    visit.user.api.optimizer().set_plant_mode(request).await?;
    Ok(Done::redirect(&visit.path(""), "mode"))
}
