//! What a correction would change, with the form that confirms it.

use api::v1;
use chart::number;
use maud::{Markup, html};

use super::Visit;
use crate::{
    failure::Failure,
    view::{self, time},
};

/// As the API takes it.
const MOST_REASON_CHARACTERS: usize = 500;

pub struct Change<'a> {
    pub title: &'a str,
    pub what: String,
    /// Where the confirmation goes, and what it repeats of the first form.
    pub action: String,
    pub fields: &'a [(&'a str, String)],
}

pub async fn page(visit: &Visit, change: Change<'_>, previews: &[v1::Preview]) -> Result<Markup, Failure> {
    let superseded = match v1::ListReportsRequest::superseded_by(&visit.site.id, previews) {
        Some(request) => visit.user.api.historian().list_reports(request).await?.into_inner().reports,
        None => Vec::new(),
    };
    let content = html! {
        section.card { div { h2 { (change.title) ": a preview" } p.soft { (change.what) } } }
        @for preview in previews { (card(visit, preview)) }
        form.card method="post" action=(change.action) {
            @for report in &superseded { p.banner.warning { "This supersedes " (report.name()) "." } }
            @for (name, value) in change.fields { input type="hidden" name=(name) value=(value); }
            input type="hidden" name="confirmed" value="true";
            label {
                "Reason" input type="text" name="reason" maxlength=(MOST_REASON_CHARACTERS) required;
                small { "It is recorded with your name, and printed in the month's report." }
            }
            div.actions { button.primary { "Confirm" } a.button href=(visit.path("/corrections")) { "Cancel" } }
        }
    };
    Ok(visit.page("Corrections", content))
}

fn card(visit: &Visit, preview: &v1::Preview) -> Markup {
    let zone = &visit.site.timezone;
    let shown = |value: Option<f64>, unit: &str| match value {
        Some(hours) if unit == "h" => hours.to_string(),
        Some(value) => format!("{} {unit}", number(value)),
        None => "–".to_owned(),
    };
    html! {
        section.card.flush {
            header { div {
                h2 { "Point " (preview.point_id) }
                small {
                    (preview.changed_readings) " of " (preview.readings) " readings would change in the hours from "
                    (time::moment(preview.start_time, zone)) " until " (time::moment(preview.end_time, zone))
                }
            } }
            table {
                thead { tr { th { "Figure" } th { "Before" } th { "After" } } }
                tbody { @for figure in preview.figures() { tr {
                    td { b { (view::words(figure.name)) } }
                    td data-label="Before" { (shown(figure.before, figure.unit)) }
                    td data-label="After" { (shown(figure.after, figure.unit)) }
                } } }
            }
        }
    }
}
