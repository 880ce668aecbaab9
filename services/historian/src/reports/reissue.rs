//! The part of a reissue's page that says what has changed, and why.

use chart::{Markup, html, table};
use domain::Micros;
use emissions::{
    calendar::local,
    report::{Difference, Figure},
};

use super::{Issue, Report};

/// The CSV lists them all.
const MOST_CHANGES: usize = 300;

pub fn causes(report: &Report, issue: &Issue) -> Markup {
    let rows = issue.causes.iter().map(|(site_id, cause)| {
        [
            format!("{site_id} {}", cause.point_id),
            time_at(report, site_id, cause.start_time),
            time_at(report, site_id, cause.end_time),
            cause.hours.to_string(),
            cause.reason.clone(),
        ]
    });
    html! { @if !issue.causes.is_empty() { h3 { "Why" } (table(&["Of", "From", "Until", "Hours", "Reason"], rows)) } }
}

fn time_at(report: &Report, site_id: &str, time: Micros) -> String {
    let month = report.sites.iter().find(|month| month.site.id == site_id);
    month.map(|month| local(time, &month.site.timezone)).unwrap_or_default()
}

pub fn changes(report: &Report, differences: &[Difference]) -> Markup {
    let stated = |figure: Option<&Figure>| {
        let Some(figure) = figure else { return "–".to_owned() };
        let value = figure.value.map(|value| format!("{} {} ", (value * 1e4).round() / 1e4, figure.unit));
        value.unwrap_or_default() + &figure.note.replace('_', " ")
    };
    let rows = differences.iter().take(MOST_CHANGES).filter_map(|difference| {
        let figure = difference.after.or(difference.before)?;
        let time = figure.time.map(|time| time_at(report, &figure.site, time)).unwrap_or_default();
        let what = format!("{}: {}", figure.section, figure.item).replace('_', " ");
        Some([
            format!("{} {}", figure.site, figure.subject),
            what,
            time,
            stated(difference.before),
            stated(difference.after),
        ])
    });
    html! {
        h3 { "What" }
        (table(&["Of", "Figure", "Time", "Before", "Now"], rows))
        @if differences.len() > MOST_CHANGES { p { "The CSV lists all " (differences.len()) " changes." } }
    }
}
