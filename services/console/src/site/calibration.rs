//! Calibrating a point against a visiting analyser's export.

use std::collections::HashMap;

use api::v1;
use axum::extract::{Multipart, Path, multipart::MultipartError};
use chart::number;
use domain::site::Point;
use maud::{Markup, html};
use tonic::Status;

use super::{Visit, models, upkeep};
use crate::{failure::Failure, view};

pub async fn page(visit: Visit) -> Result<Markup, Failure> {
    let points = visit.site.points.iter().filter(|_| visit.user.operates());
    let content = html! {
        @for point in points { div.columns-2 { @if point.analyser.is_none() { (upload_form(&visit, point)) } (upkeep::card(&visit, point)) } }
        (models::table(&visit).await?)
    };
    Ok(visit.page("Calibration", content))
}

fn upload_form(visit: &Visit, point: &Point) -> Markup {
    html! {
        form.card method="post" enctype="multipart/form-data" action=(visit.path(&format!("/points/{}/reference", point.id))) {
            div {
                h2 { (Visit::heading("Upload reference data", &point.id, visit.site.points.len())) }
                p.soft { "A visiting analyser's export is aligned with this point's scans, and a new calibration is trained and tested on it." }
            }
            div.fields {
                label { "Analyser export" input type="file" name="file" required; small { "CSV, TSV or xlsx, up to 32 MiB" } }
                label { "Concentration column" input type="text" name="column" required; small { "In " (point.unit.label(&point.solvent)) } }
            }
            label.check { input type="checkbox" name="activate"; "Activate it at once if it is better" }
            details {
                summary { "How to read the file" }
                div.fields {
                    label { "Time zone" input type="text" name="timezone" placeholder=(visit.site.timezone_name()); }
                    label { "Time column" input type="text" name="time" placeholder="Found by itself"; }
                    label { "Marker of missing values" input type="text" name="missing" placeholder="Such as -200"; }
                    label { "Date order" select name="date_order" {
                        option value="" { "Found by itself" } option value="dmy" { "Day first" } option value="mdy" { "Month first" } option value="ymd" { "Year first" }
                    } }
                }
            }
            div { button.primary { "Upload and train" } }
        }
    }
}

pub async fn upload(
    visit: Visit,
    Path((_, point_id)): Path<(String, String)>,
    mut form: Multipart,
) -> Result<Markup, Failure> {
    let unreadable =
        |cause: MultipartError| Failure::invalid(format!("{}; a file may have up to 32 MiB", cause.body_text()));
    let (mut file, mut file_name, mut answers) = (Vec::new(), String::new(), HashMap::new());
    while let Some(field) = form.next_field().await.map_err(unreadable)? {
        if let Some(name) = field.file_name() {
            file_name = name.to_owned();
            file = field.bytes().await.map_err(unreadable)?.into();
        } else {
            answers.insert(field.name().unwrap_or_default().to_owned(), field.text().await.map_err(unreadable)?);
        }
    }
    let answer = |name: &str| answers.get(name).map_or("", |text| text.trim()).to_owned();
    let request = v1::RecalibrateRequest {
        site_id: visit.id(),
        point_id: point_id.clone(),
        file,
        file_name,
        column: answer("column"),
        timezone: answer("timezone"),
        missing: answer("missing").split_whitespace().map(str::to_owned).collect(),
        time_column: answer("time"),
        date_order: answer("date_order"),
        keep_active_model: answer("activate").is_empty(),
        ..Default::default()
    };
    let result = visit.user.api.calibration().recalibrate(request).await.map_err(in_the_forms_words)?.into_inner();
    Ok(visit.page("Calibration", outcome(&visit, &point_id, &result)))
}

/// The table reader's messages name command-line flags.
fn in_the_forms_words(refusal: Status) -> Status {
    let fields = [
        ("--timezone", "Time zone"),
        ("--time ", "Time column"),
        ("--missing", "Marker of missing values"),
        ("--date-order", "Date order"),
    ];
    let named = fields.iter().filter(|(flag, _)| refusal.message().contains(flag));
    let hints = named.map(|(flag, field)| format!("\n\n{} is “{field}”, under “How to read the file”.", flag.trim()));
    Status::new(refusal.code(), refusal.message().to_owned() + &hints.collect::<String>())
}

fn outcome(visit: &Visit, point_id: &str, result: &v1::RecalibrateResponse) -> Markup {
    let compared = [("New calibration", &result.candidate), ("The one before", &result.active)];
    html! {
        section.card.flush {
            header { div {
                h2 { @if result.activated { "The new calibration is in force" } @else { "A new calibration is ready" } }
                p.cause { (view::sentence(&result.summary)) }
            } }
            table {
                thead { tr { th { "On held-out time" } th { "RMSE" } th { "Slope" } th { "Intercept" } th { "Within its 90% interval" } } }
                tbody { @for (name, error) in compared { @if let Some(error) = error { tr {
                    td { b { (name) } }
                    td data-label="RMSE" { (number(error.rmse)) }
                    td data-label="Slope" { (number(error.slope)) }
                    td data-label="Intercept" { (number(error.intercept)) }
                    td data-label="Within its interval" { (format!("{:.0}%", 100.0 * error.coverage)) }
                } } } }
            }
            footer.actions {
                @if !result.activated { (models::activation(visit, &result.model_id, point_id, "Activate the new calibration")) }
                a href=(visit.path("/calibration")) { "Back to the models" }
            }
        }
    }
}
