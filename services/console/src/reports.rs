//! Monthly reports of a site or a group: drafts, issues and downloads.

use std::collections::BTreeMap;

use api::v1::{self, ReportFormat};
use axum::{
    Form,
    extract::Query,
    http::header,
    response::{IntoResponse, Redirect, Response},
};
use domain::time::{now, timestamp};
use jiff::{ToSpan, tz::TimeZone};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    failure::Failure,
    guard,
    session::User,
    view::{self, Done, Level, Section, time},
};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    site: String,
    group: String,
    month: String,
    /// 0 is a draft.
    revision: u32,
    format: String,
}

impl Choice {
    pub fn of_site(site_id: &str) -> Self {
        Self { site: site_id.to_owned(), ..Self::default() }
    }

    fn scope(&self) -> Option<v1::ReportScope> {
        Some(v1::ReportScope { site_id: self.site.clone(), group_id: self.group.clone() })
    }

    fn downloads(&self, month: &str, revision: u32) -> Markup {
        let revision = revision.to_string();
        let link = |format| {
            let query = [
                ("site", &*self.site),
                ("group", &self.group),
                ("month", month),
                ("revision", &revision),
                ("format", format),
            ];
            view::link("/reports/download", &query)
        };
        html! { a.button href=(link("html")) { "Open" } a.button href=(link("csv")) { "Download CSV" } }
    }
}

pub async fn page(user: User, Query(mut choice): Query<Choice>, Query(done): Query<Done>) -> Result<Markup, Failure> {
    let sites = user.api.all_sites().await?;
    let mut groups: BTreeMap<&str, usize> = BTreeMap::new();
    let (grouped, single): (Vec<_>, Vec<_>) = sites.iter().partition(|site| user.covers(Some(&site.group_id)));
    grouped.iter().for_each(|site| *groups.entry(&site.group_id).or_default() += 1);
    // A group that was renamed has no sites left, but keeps its reports.
    let reporting = user.api.historian().list_report_groups(v1::ListReportGroupsRequest {}).await?.into_inner();
    for group in &reporting.group_ids {
        groups.entry(group).or_default();
    }
    if choice.group.is_empty() {
        choice.group = groups.keys().next().copied().unwrap_or_default().to_owned();
    }
    let months = if groups.is_empty() { None } else { Some(months(&user, &choice, &TimeZone::UTC).await?) };
    let content = html! {
        div.heading {
            div { h1 { "Monthly reports" } p.soft { "For a whole group. Each site's own report is on its page." } }
            @if !groups.is_empty() { form.actions action="/reports" {
                select name="group" aria-label="Group" {
                    @for (group, count) in &groups { option value=(group) selected[*group == choice.group] { (group) " (" (count) ")" } }
                }
                button { "Show" }
            } }
        }
        (done)
        @if let Some(months) = months { (months) }
        @if !single.is_empty() {
            section.card { @for site in single { p { a href={ "/sites/" (site.site_id) "/reports" } { (site.name) } } } }
        }
        @if sites.is_empty() { p.card.empty { "No sites yet." } }
    };
    Ok(view::page(&user, Section::Reports, "Reports", content))
}

/// The issued reports, and a draft for each recent month.
pub async fn months(user: &User, choice: &Choice, zone: &TimeZone) -> Result<Markup, Failure> {
    let request = v1::ListReportsRequest { scope: choice.scope(), ..Default::default() };
    let issued = user.api.historian().list_reports(request).await?.into_inner().reports;
    let this_month = zone.to_datetime(timestamp(now())).date().first_of_month();
    let scope = html! {
        input type="hidden" name="site" value=(choice.site);
        input type="hidden" name="group" value=(choice.group);
    };
    Ok(html! {
        form.card action="/reports/download" {
            div { h2 { "Prepare a report" } p.soft { "A draft shows today's records. Issuing freezes it; a reissue lists what changed." } }
            (scope)
            div.actions {
                select name="month" aria-label="Month" {
                    @for (age, month) in this_month.series(-1.month()).take(60).enumerate() {
                        option value=(month.strftime("%Y-%m")) selected[age == 1] { (month.strftime("%B %Y")) @if age == 0 { " so far" } }
                    }
                }
                button name="format" value="html" { "Open draft" }
                button name="format" value="csv" { "Draft as CSV" }
                @if user.operates() { button.primary formmethod="post" formaction="/reports/issue" { "Issue report" } }
            }
        }
        section.card.flush {
            header { h2 { "Issued reports" } }
            @if issued.is_empty() { p.empty { "None yet." } } @else {
                table {
                    thead { tr { th { "Month" } th { "Revision" } th { "Issued" } th { span.unseen { "Downloads" } } } }
                    tbody { @for report in &issued { tr {
                        td { b { (report.month) } (superseded(report)) }
                        td data-label="Revision" { (report.revision) @if report.revision > 1 { small { (report.changes) " figures changed" } } }
                        td data-label="Issued" { (time::moment(report.issue_time, zone)) small { "by " (report.issued_by) } }
                        td.end { div.actions { (choice.downloads(&report.month, report.revision)) } }
                    } } }
                }
            }
        }
    })
}

fn superseded(report: &v1::Report) -> Markup {
    let (level, cause) = match report.superseded() {
        v1::Superseded::Unspecified => return Markup::default(),
        v1::Superseded::LaterRevision => (Level::Calm, "A later revision has been issued."),
        v1::Superseded::NewerRecords => (Level::Warning, "The month's records have changed. Issue the month again."),
    };
    html! { " " (view::tag(level, "Superseded")) small { (cause) } }
}

pub async fn issue(user: User, Form(choice): Form<Choice>) -> Result<Redirect, Failure> {
    let request = v1::IssueReportRequest { scope: choice.scope(), month: choice.month.clone() };
    let issued = user.api.historian().issue_report(request).await?.into_inner().issued;
    let back = match choice.site.as_str() {
        "" => view::link("/reports", &[("group", &choice.group)]),
        site => format!("/sites/{site}/reports"),
    };
    Ok(Done::redirect(&back, if issued { "issued" } else { "unchanged" }))
}

pub async fn download(user: User, Query(choice): Query<Choice>) -> Result<Response, Failure> {
    let (format, kind, disposition) = match choice.format.as_str() {
        "csv" => (ReportFormat::Csv, "text/csv; charset=utf-8", "attachment"),
        _ => (ReportFormat::Html, "text/html; charset=utf-8", "inline"),
    };
    let request = v1::DownloadReportRequest {
        scope: choice.scope(),
        month: choice.month,
        revision: choice.revision,
        draft: choice.revision == 0,
        format: format.into(),
    };
    let mut pieces = user.api.historian().download_report(request).await?.into_inner();
    let (mut name, mut content) = (String::new(), Vec::new());
    while let Some(piece) = pieces.message().await? {
        name += &piece.file_name;
        content.extend_from_slice(&piece.content);
    }
    let disposition = format!("{disposition}; filename=\"{name}\"");
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::CONTENT_SECURITY_POLICY, guard::REPORT_POLICY),
    ];
    Ok((headers, content).into_response())
}
