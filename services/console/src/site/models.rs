//! A site's models, and which are in force.

use api::v1;
use axum::{extract::Query, response::Redirect};
use maud::{Markup, html};
use serde::Deserialize;

use super::Visit;
use crate::{
    failure::Failure,
    view::{self, Done, Level, time},
};

pub async fn table(visit: &Visit) -> Result<Markup, Failure> {
    let models =
        visit.user.api.models().list_models(v1::ListModelsRequest { site_id: visit.id() }).await?.into_inner().models;
    Ok(html! {
        section #models .card.flush data-live {
            header { div { h2 { "Models" } small { "Activating an earlier one rolls back." } } }
            @if models.is_empty() { p.empty { "None yet." } } @else {
                table {
                    thead { tr { th { "Model" } th { "Added" } th { span.unseen { "In force" } } } }
                    tbody { @for model in &models { (model_row(visit, model)) } }
                }
            }
        }
    })
}

fn model_row(visit: &Visit, model: &v1::Model) -> Markup {
    let site = &visit.site;
    let subjects: Vec<&String> = match model.kind.as_str() {
        "calibration" => site.points.iter().map(|point| &point.id).collect(),
        "filter" => site.beds.iter().map(|bed| &bed.id).collect(),
        _ => site.plants.iter().map(|plant| &plant.id).collect(),
    };
    html! {
        tr {
            td { b { (view::words(&model.kind)) } " " code.soft { (model.model_id) } small.cause { (view::sentence(&model.summary)) } }
            td data-label="Added" { (time::moment(model.upload_time, &site.timezone)) small { "by " (model.uploaded_by) } }
            td.end { div.actions { @for subject in &subjects {
                @let which = if subjects.len() > 1 { format!(" for {subject}") } else { String::new() };
                @if model.active_subject_ids.contains(subject) {
                    (view::tag(Level::Calm, &format!("In force{which}")))
                } @else if visit.user.operates() {
                    (activation(visit, &model.model_id, subject, &format!("Activate{which}")))
                }
            } } }
        }
    }
}

pub fn activation(visit: &Visit, model_id: &str, subject_id: &str, label: &str) -> Markup {
    let action = view::link(&visit.path("/activate"), &[("model", model_id), ("subject", subject_id)]);
    html! { form method="post" action=(action) { button { (label) } } }
}

#[derive(Deserialize)]
pub struct Which {
    model: String,
    subject: String,
}

pub async fn activate(visit: Visit, Query(which): Query<Which>) -> Result<Redirect, Failure> {
    let request = v1::ActivateModelRequest { site_id: visit.id(), model_id: which.model, subject_id: which.subject };
    visit.user.api.models().activate_model(request).await?;
    Ok(Done::redirect(&visit.path("/calibration"), "activated"))
}
