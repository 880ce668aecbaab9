//! Putting a site's past right: the forms, and the list from which a correction is taken back.

use std::time::Duration;

use api::v1::{self, CorrectionKind};
use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::time::timeout;
use tonic::Status;

use super::{Visit, preview};
use crate::{
    failure::Failure,
    view::{self, Done, Level, time},
};

/// How long a page of results waits to learn what is being restated.
const NOTE_PATIENCE: Duration = Duration::from_secs(1);

struct Job {
    kind: CorrectionKind,
    title: &'static str,
    effect: &'static str,
}

const JOBS: [Job; 3] = [
    Job {
        kind: CorrectionKind::Exclude,
        title: "Exclude readings",
        effect: "The readings lose their values. Time in which the plant ran becomes downtime of the monitor.",
    },
    Job {
        kind: CorrectionKind::Restate,
        title: "Restate readings",
        effect: "The readings are worked out again from the stored scans.",
    },
    Job {
        kind: CorrectionKind::Maintenance,
        title: "Record past maintenance",
        effect: "The readings stay out of the averages, as if the maintenance had been declared at the time.",
    },
];

async fn listed(visit: &Visit) -> Result<v1::ListCorrectionsResponse, Status> {
    let request = v1::ListCorrectionsRequest { site_id: visit.id() };
    Ok(visit.user.api.corrections().list_corrections(request).await?.into_inner())
}

pub async fn page(visit: Visit) -> Result<Markup, Failure> {
    let listed = listed(&visit).await?;
    let request = v1::ListModelsRequest { site_id: visit.id() };
    let mut models = visit.user.api.models().list_models(request).await?.into_inner().models;
    models.retain(|model| model.kind == "calibration");
    let content = html! {
        div #pending .stack data-live { (pending(&visit, &listed.pending)) }
        @if visit.user.operates() && !visit.site.points.is_empty() {
            section.card {
                div {
                    h2 { "Correct the record" }
                    p.soft { "You see what would change before anything is recorded. The old figures stay on record." }
                }
                @for job in &JOBS { details { summary { (job.title) } (form(&visit, job, &models)) } }
            }
        }
        section.card.flush {
            header { h2 { "Corrections, checks, swaps and maintenance" } }
            @if listed.corrections.is_empty() { p.empty { "None yet." } } @else {
                table {
                    thead { tr { th { "Event" } th { "Time concerned" } th { "Recorded" } th { span.unseen { "Undo" } } } }
                    tbody { @for correction in &listed.corrections { (row(&visit, correction)) } }
                }
            }
        }
    };
    Ok(visit.page("Corrections", content))
}

/// For pages that show results. They still show if the calibration service is away or behind.
pub async fn pending_note(visit: &Visit) -> Markup {
    match timeout(NOTE_PATIENCE, listed(visit)).await {
        Ok(Ok(listed)) => pending(visit, &listed.pending),
        _ => Markup::default(),
    }
}

fn pending(visit: &Visit, pending: &[v1::PendingRestatement]) -> Markup {
    html! {
        @for job in pending {
            p.banner {
                b { "Results are being worked out again. " }
                "Those of " (job.point_id) " from " (time::moment(job.start_time, &visit.site.timezone))
                " on may still change: " (job.reason) "."
            }
        }
    }
}

fn form(visit: &Visit, job: &Job, models: &[v1::Model]) -> Markup {
    let is_restating = job.kind == CorrectionKind::Restate;
    html! {
        form.stack method="post" action=(visit.path("/corrections")) aria-label=(job.title) {
            p.soft { (job.effect) }
            input type="hidden" name="kind" value=(job.kind.as_str_name());
            div.fields {
                @if visit.site.points.len() > 1 {
                    label { "Point" select name="point" {
                        option value="" { "Every point" }
                        @for point in &visit.site.points { option value=(point.id) { (point.id) } }
                    } }
                }
                label { "From" input type="datetime-local" name="start" required; }
                label { "Until" input type="datetime-local" name="end" required; }
                @if is_restating && !models.is_empty() {
                    label { "Calibration" select name="model" {
                        option value="" { "The one that was in force" }
                        @for model in models {
                            option value=(model.model_id) { (time::moment(model.upload_time, &visit.site.timezone)) " · " (model.model_id) }
                        }
                    } }
                }
            }
            @if is_restating {
                label.check { input type="checkbox" name="current_description" value="true"; "Use today's description of the site" }
            }
            div { button.primary { "Preview" } }
        }
    }
}

fn row(visit: &Visit, correction: &v1::Correction) -> Markup {
    let Some(event) = &correction.event else { return Markup::default() };
    let zone = &visit.site.timezone;
    let (start, end) = event.span();
    html! {
        tr {
            td {
                (view::sentence(&event.summary))
                small { "Event " (event.event_id) }
                @if let Some(undone) = &correction.undone {
                    small { "Taken back by " (undone.who) " on " (time::moment(undone.recorded_time, zone)) ": " (undone.reason()) }
                }
            }
            td data-label="Time concerned" { (time::moment(start, zone)) @if end.is_some() { small { "until " (time::moment(end, zone)) } } }
            td data-label="Recorded" { (time::moment(event.recorded_time, zone)) small { "by " (event.who) } }
            td.end {
                @if correction.undone.is_some() {
                    (view::tag(Level::Calm, "Withdrawn"))
                } @else if visit.user.operates() {
                    form method="post" action=(undo_path(visit, event.event_id)) { button { "Undo" } }
                }
            }
        }
    }
}

fn undo_path(visit: &Visit, event_id: i64) -> String {
    visit.path(&format!("/corrections/{event_id}/undo"))
}

/// A form without `confirmed` gets a preview, whose own form sends the same again with a reason.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answers {
    kind: String,
    point: String,
    start: String,
    end: String,
    model: String,
    current_description: bool,
    reason: String,
    confirmed: bool,
}

pub async fn correct(visit: Visit, Form(answers): Form<Answers>) -> Result<Response, Failure> {
    let job = JOBS.iter().find(|job| job.kind.as_str_name() == answers.kind);
    let job = job.ok_or_else(|| Failure::not_found("kind of correction"))?;
    let zone = &visit.site.timezone;
    let start_time = time::typed(&answers.start, zone)?;
    let end_time = time::typed(&answers.end, zone)?;
    let request = v1::CorrectRequest {
        site_id: visit.id(),
        point_id: answers.point.clone(),
        kind: job.kind.into(),
        start_time,
        end_time,
        reason: answers.reason,
        model_id: answers.model.clone(),
        current_description: answers.current_description,
        dry_run: !answers.confirmed,
    };
    let previews = visit.user.api.corrections().correct(request).await?.into_inner().previews;
    if answers.confirmed {
        return Ok(Done::redirect(&visit.path("/corrections"), "corrected").into_response());
    }
    let mut what =
        format!("From {} until {}. {}", time::moment(start_time, zone), time::moment(end_time, zone), job.effect);
    if !answers.model.is_empty() {
        what += &format!(" Calibration {} is used.", answers.model);
    }
    if answers.current_description {
        what += " Today's description of the site is used.";
    }
    let fields = [
        ("kind", answers.kind),
        ("point", answers.point),
        ("start", answers.start),
        ("end", answers.end),
        ("model", answers.model),
        ("current_description", answers.current_description.to_string()),
    ];
    let change = preview::Change { title: job.title, what, action: visit.path("/corrections"), fields: &fields };
    Ok(preview::page(&visit, change, &previews).await?.into_response())
}

pub async fn undo(
    visit: Visit,
    Path((site_id, event_id)): Path<(String, String)>,
    Form(answers): Form<Answers>,
) -> Result<Response, Failure> {
    let event_id = event_id.parse().map_err(|_| Failure::not_found("event"))?;
    let request = v1::UndoCorrectionRequest { site_id, event_id, reason: answers.reason, dry_run: !answers.confirmed };
    let previews = visit.user.api.corrections().undo_correction(request).await?.into_inner().previews;
    if answers.confirmed {
        return Ok(Done::redirect(&visit.path("/corrections"), "undone").into_response());
    }
    let mut events = listed(&visit).await?.corrections.into_iter().filter_map(|correction| correction.event);
    let what = view::sentence(&events.find(|event| event.event_id == event_id).unwrap_or_default().summary);
    let title = &format!("Undo event {event_id}");
    let change = preview::Change { title, what, action: undo_path(&visit, event_id), fields: &[] };
    Ok(preview::page(&visit, change, &previews).await?.into_response())
}
