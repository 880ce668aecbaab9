//! A site's description, and the command that connects its gateway.

use api::v1;
use axum::{
    Form,
    extract::{FromRequestParts, Path},
    http::request::Parts,
    response::Redirect,
};
use domain::Site;
use maud::{Markup, html};
use serde::Deserialize;

use super::Visit;
use crate::{
    Console,
    failure::Failure,
    guard,
    view::{Done, time},
};

pub async fn page(visit: Visit) -> Result<Markup, Failure> {
    let (status, admin) = (visit.status().await?, visit.user.is_admin());
    let content = html! {
        section #gateways .card.flush data-live {
            header { h2 { "Gateways" } }
            table {
                thead { tr { th { "Gateway" } th { "Last heard" } th { "Scans waiting" } th { span.unseen { "Actions" } } } }
                tbody { @for gateway in &visit.site.gateways {
                    @let heard = status.gateways.iter().find(|heard| heard.gateway_id == gateway.id);
                    tr {
                        td { b { (gateway.id) } @if let Some(heard) = heard { small { (heard.version) } } }
                        td data-label="Last heard" { (heard.map_or("Never".to_owned(), |heard| time::ago(heard.arrival_time))) }
                        td data-label="Scans waiting" { (heard.map_or("–".to_owned(), |heard| heard.backlog_scans.to_string())) }
                        td.end { @if admin {
                            form method="post" action=(visit.path(&format!("/gateways/{}/command", gateway.id))) { button { "Get its command" } }
                        } }
                    }
                } }
            }
        }
        form.card method="post" action=(visit.path("/setup")) {
            div { h2 { "Description" } p.soft { "The same file that " code { "vocfleet site apply" } " takes. Each change is kept as an event." } }
            textarea name="description" rows="24" spellcheck="false" readonly[!admin] aria-label="Description" { "\n" (visit.description) }
            @if admin { div { button.primary { "Save description" } } }
        }
    };
    Ok(visit.page("Setup", content))
}

#[derive(Deserialize)]
pub struct Edit {
    description: String,
}

pub async fn save(visit: Visit, Form(edit): Form<Edit>) -> Result<Redirect, Failure> {
    let description = edit.description.replace("\r\n", "\n");
    if Site::from_toml(&description).map_err(Failure::invalid)?.id != visit.site.id {
        return Err(Failure::invalid("a site's ID cannot change; add a new site instead"));
    }
    visit.user.api.sites().apply_site(v1::ApplySiteRequest { description }).await?;
    Ok(Done::redirect(&visit.path("/setup"), "saved"))
}

/// The address by which the browser reached the hub, which is then good for a gateway too.
pub struct HubUrl(String);

impl FromRequestParts<Console> for HubUrl {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, console: &Console) -> Result<Self, Failure> {
        // It goes into a shell command.
        let plain = |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
        let host = guard::host(&request.uri, &request.headers).filter(plain).unwrap_or("HUB");
        let origin = request.headers.get("origin").is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        Ok(Self(format!("{}://{host}", if console.secure_cookie || origin { "https" } else { "http" })))
    }
}

pub async fn gateway_command(
    visit: Visit,
    hub: HubUrl,
    Path((_, gateway)): Path<(String, String)>,
) -> Result<Markup, Failure> {
    enrolment(&visit, &hub, &gateway).await
}

/// Makes a token for the gateway, and shows it this once.
pub(super) async fn enrolment(visit: &Visit, HubUrl(hub): &HubUrl, gateway: &str) -> Result<Markup, Failure> {
    let gateway =
        &visit.site.gateways.iter().find(|known| known.id == gateway).ok_or(Failure::not_found("gateway"))?.id;
    let request = v1::CreateTokenRequest::for_gateway(&visit.site.id, gateway);
    let secret = visit.user.api.access().create_token(request).await?.into_inner().secret;
    let content = html! {
        section.card {
            h2 { "Connect the gateway" }
            p { "Run this on the gateway at the site. Its token is shown only this once, and works only for this site." }
            pre { "VOCFLEET_URL='" (hub) "' VOCFLEET_TOKEN='" (secret) "' vocfleet-gateway enrol --site " (visit.site.id) " --gateway " (gateway) }
            @if hub.starts_with("http:") {
                p.banner.warning { "A gateway on another machine needs the hub's https address in place of this one." }
            }
            div.actions { a.button.primary href=(visit.path("")) { "Go to the site" } }
        }
    };
    Ok(visit.page("Setup", content))
}
