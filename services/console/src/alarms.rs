//! Alarms: listing and acknowledging them.

use std::collections::HashMap;

use api::v1::{self, AlarmFilter};
use axum::{Form, extract::Query, response::Redirect};
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    failure::Failure,
    session::{User, own_path},
    view::{self, Level, Section, time},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    show: String,
    page: String,
}

pub async fn page(user: User, Query(listing): Query<Listing>) -> Result<Markup, Failure> {
    let list = list(&user, "", "/alarms", &listing).await?;
    let content = html! {
        div.heading { h1 { "Alarms" } @if user.is_admin() { a.button href="/alarms/recipients" { "Who is told" } } }
        (list)
    };
    Ok(view::page(&user, Section::Alarms, "Alarms", content))
}

/// The alarms of one site or, with an empty ID, of the fleet, for the page at `path`.
pub async fn list(user: &User, site_id: &str, path: &str, listing: &Listing) -> Result<Markup, Failure> {
    let filters = [
        ("Open", "", AlarmFilter::Open),
        ("Not acknowledged", "new", AlarmFilter::Unacknowledged),
        ("History", "all", AlarmFilter::All),
    ];
    let filter = filters.iter().find(|filter| filter.1 == listing.show).unwrap_or(&filters[0]).2;
    let request = v1::ListAlarmsRequest {
        site_id: site_id.to_owned(),
        filter: filter.into(),
        page_size: 50,
        page_token: listing.page.clone(),
        ..Default::default()
    };
    let found = user.api.alarms().list_alarms(request).await?.into_inner();
    let mut sites = HashMap::new();
    for alarm in &found.alarms {
        if !alarm.site_id.is_empty() && !sites.contains_key(&alarm.site_id) {
            let request = v1::GetSiteRequest { site_id: alarm.site_id.clone() };
            sites.insert(
                &alarm.site_id,
                user.api.sites().get_site(request).await?.into_inner().site.unwrap_or_default(),
            );
        }
    }
    let to_page = |page: &str| view::link(path, &[("show", &listing.show), ("page", page)]);
    Ok(html! {
        section #alarms .card.flush data-live {
            header { div { (view::choices("switch", "Which alarms", filters.map(|(name, show, this)| (name, view::link(path, &[("show", show)]), this == filter)))) } }
            @if found.alarms.is_empty() { p.empty { "No alarms here." } } @else {
                table {
                    thead { tr { th { "Alarm" } @if site_id.is_empty() { th { "Site" } } th { "Raised" } th { "Cleared" } th { "Acknowledged" } } }
                    tbody { @for alarm in &found.alarms { (row(user, alarm, sites.get(&alarm.site_id), site_id.is_empty(), &to_page(&listing.page))) } }
                }
            }
            @if !found.next_page_token.is_empty() { footer { a.button href=(to_page(&found.next_page_token)) { "Older" } } }
        }
    })
}

fn row(user: &User, alarm: &v1::Alarm, site: Option<&v1::Site>, names_site: bool, here: &str) -> Markup {
    let zone = site.and_then(|site| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(&site.timezone).ok());
    let zone = zone.unwrap_or(TimeZone::UTC);
    let level = if alarm.clear_time.is_some() { Level::Calm } else { alarm.severity().into() };
    html! {
        tr class={ "level-" (level.class()) } {
            td {
                b class=(level.class()) { (alarm.title) }
                @if alarm.past { " " (view::tag(Level::Calm, "Found in a backlog")) }
                small { (view::sentence(&alarm.message)) }
            }
            @if names_site {
                td { @match site {
                    Some(site) => { a href={ "/sites/" (site.site_id) } { (site.name) } @if site.simulated { small { "Simulated" } } },
                    None => "All sites (times in UTC)",
                } }
            }
            td data-label="Raised" { (time::moment(alarm.raise_time, &zone)) small { (time::ago(alarm.raise_time)) } }
            td data-label="Cleared" { @if alarm.clear_time.is_some() { (time::moment(alarm.clear_time, &zone)) } @else { "Still open" } }
            td { (acknowledgement(user, alarm, here, true)) }
        }
    }
}

/// Who has seen an alarm, or the form with which to say so.
pub fn acknowledgement(user: &User, alarm: &v1::Alarm, here: &str, with_note: bool) -> Markup {
    html! {
        @if !alarm.acknowledged_by.is_empty() {
            div { "Acknowledged by " (alarm.acknowledged_by) small { (alarm.note) } }
        } @else if user.operates() && (user.covers(None) || !alarm.site_id.is_empty()) {
            form.actions method="post" action=(view::link("/alarms/acknowledge", &[("site", &alarm.site_id), ("alarm", &alarm.alarm_id.to_string())])) {
                input type="hidden" name="back" value=(here);
                @if with_note { input type="text" name="note" size="12" maxlength="1000" placeholder="Note" aria-label="Note"; }
                button { "Acknowledge" }
            }
        } @else {
            span.soft { "Not acknowledged" }
        }
    }
}

#[derive(Deserialize)]
pub struct Which {
    #[serde(default)]
    site: String,
    alarm: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Acknowledgement {
    note: String,
    back: String,
}

pub async fn acknowledge(
    user: User,
    Query(which): Query<Which>,
    Form(form): Form<Acknowledgement>,
) -> Result<Redirect, Failure> {
    let request = v1::AcknowledgeAlarmRequest { site_id: which.site, alarm_id: which.alarm, note: form.note };
    user.api.alarms().acknowledge_alarm(request).await?;
    Ok(Redirect::to(own_path(&form.back)))
}
