//! A site's three answers, and the evidence behind each.

use api::v1;
use axum::extract::Query;
use maud::{Markup, html};

use super::{
    Visit,
    concentration::{self, Window},
    corrections, filter, plant,
};
use crate::{
    alarms,
    answer::Answer,
    failure::Failure,
    view::{self, Level, time},
};

pub async fn page(visit: Visit, Query(window): Query<Window>) -> Result<Markup, Failure> {
    let (site, status) = (&visit.site, visit.status().await?);
    let request = v1::ListAlarmsRequest { site_id: visit.id(), page_size: 20, ..Default::default() };
    let alarms = visit.user.api.alarms().list_alarms(request).await;
    let tile = |name: &str, id: &str, siblings: usize, answer: Answer| {
        html! { div.tile { small { (Visit::heading(name, id, siblings)) } (answer) } }
    };
    let content = html! {
        div #now .stack data-live {
            @match &alarms {
                Ok(found) => @for alarm in &found.get_ref().alarms { (banner(&visit, alarm)) },
                Err(cause) => p.banner.critical { "Alarms cannot be shown: " (cause.message()) },
            }
            @for gateway in &status.gateways { @for problem in &gateway.problems {
                p.banner.warning { b { "Gateway " (gateway.gateway_id) } " " (view::sentence(problem)) }
            } }
            (corrections::pending_note(&visit).await)
            div.tiles.wide {
                @for point in &site.points { (tile("Concentration", &point.id, site.points.len(), Answer::concentration(&status, &point.id))) }
                @for bed in &site.beds { (tile("Carbon filter", &bed.id, site.beds.len(), Answer::filter(&status, &bed.id))) }
                @for plant in &site.plants { (tile("Advice", &plant.id, site.plants.len(), Answer::advice(&status, &plant.id))) }
            }
        }
        @for point in &site.points { (concentration::card(&visit, point, &status, window).await) }
        div.columns-2 {
            @for bed in &site.beds { (filter::card(&visit, bed).await) }
            @for plant in &site.plants { (plant::card(&visit, plant, &status).await) }
        }
    };
    Ok(visit.page("Overview", content))
}

fn banner(visit: &Visit, alarm: &v1::Alarm) -> Markup {
    html! {
        div class={ "banner heading " (Level::from(alarm.severity()).class()) } {
            div { b { (alarm.title) } " " span.soft { (time::ago(alarm.raise_time)) } p { (view::sentence(&alarm.message)) } }
            (alarms::acknowledgement(&visit.user, alarm, &visit.path(""), false))
        }
    }
}
