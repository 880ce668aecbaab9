//! What has happened at a site: its alarms, events and reports.

use api::v1;
use axum::{Form, extract::Query};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Visit, corrections};
use crate::{
    alarms,
    failure::Failure,
    reports,
    view::{self, time},
};

pub async fn alarms(visit: Visit, Query(listing): Query<alarms::Listing>) -> Result<Markup, Failure> {
    Ok(visit.page("Alarms", alarms::list(&visit.user, &visit.site.id, &visit.path("/alarms"), &listing).await?))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    page: String,
}

pub async fn events(visit: Visit, Query(paging): Query<Paging>) -> Result<Markup, Failure> {
    let request =
        v1::ListEventsRequest { site_id: visit.id(), page_size: 50, page_token: paging.page, ..Default::default() };
    let found = visit.user.api.sites().list_events(request).await?.into_inner();
    let zone = &visit.site.timezone;
    let content = html! {
        section.card.flush {
            header { h2 { "Everything that affects results" } }
            table {
                thead { tr { th { "Event" } th { "Took effect" } th { "Recorded" } } }
                tbody { @for event in &found.events { tr {
                    td { (view::sentence(&event.summary)) small { (event.subject_id) } }
                    td data-label="Took effect" { (time::moment(event.effective_time, zone)) }
                    td data-label="Recorded" { (time::moment(event.recorded_time, zone)) small { "by " (event.who) } }
                } } }
            }
            @if !found.next_page_token.is_empty() {
                footer { a.button href=(view::link(&visit.path("/events"), &[("page", &found.next_page_token)])) { "Older" } }
            }
        }
    };
    Ok(visit.page("Events", content))
}

pub async fn reports(visit: Visit) -> Result<Markup, Failure> {
    let content = html! {
        (corrections::pending_note(&visit).await)
        (reports::months(&visit.user, &reports::Choice::of_site(&visit.site.id), &visit.site.timezone).await?)
        form.card method="post" action=(visit.path("/verify")) {
            div { h2 { "Verify the records" } p.soft { "Finds any record that was changed or removed after it was written." } }
            label { "Chain head from a report (optional)" input type="text" name="head"; }
            div { button { "Verify" } }
        }
    };
    Ok(visit.page("Reports", content))
}

#[derive(Deserialize)]
pub struct Verification {
    head: String,
}

pub async fn verify(visit: Visit, Form(form): Form<Verification>) -> Result<Markup, Failure> {
    let request = v1::VerifyRecordsRequest { site_id: visit.id(), head: form.head.trim().to_owned() };
    let found = visit.user.api.historian().verify_records(request).await?.into_inner();
    let content = html! {
        section.card {
            h2 { @if found.problems.is_empty() { "The records are as they were written" } @else { "The records have been altered" } }
            @for problem in &found.problems { p.banner.critical { (view::sentence(problem)) } }
            @for anchor in &found.anchors { p.soft { (anchor) } }
            p { (found.records) " records were checked." }
            @if !found.head.is_empty() { p { "The chain's head is now:" } pre { (found.head) } }
        }
    };
    Ok(visit.page("Reports", content))
}
