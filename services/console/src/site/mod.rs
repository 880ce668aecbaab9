//! One site's pages.

pub mod add;
pub mod calibration;
mod concentration;
pub mod corrections;
mod derived_limits;
pub mod filter;
pub mod models;
pub mod overview;
pub mod plant;
mod preview;
pub mod records;
pub mod setup;
pub mod upkeep;

use std::collections::HashMap;

use api::v1;
use axum::{
    extract::{FromRequestParts, Path, Query},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use domain::Site;
use maud::{Markup, html};
use tonic::Status;

use crate::{
    Console,
    failure::Failure,
    session::User,
    view::{self, Done, Level, Section},
};

const TABS: [(&str, &str); 7] = [
    ("Overview", ""),
    ("Calibration", "/calibration"),
    ("Alarms", "/alarms"),
    ("Events", "/events"),
    ("Corrections", "/corrections"),
    ("Reports", "/reports"),
    ("Setup", "/setup"),
];

/// A signed-in user at the site that the address names.
pub struct Visit {
    pub user: User,
    pub site: Site,
    /// The site's TOML file.
    pub description: String,
    done: Done,
}

impl FromRequestParts<Console> for Visit {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, console: &Console) -> Result<Self, Response> {
        let user = User::from_request_parts(request, console).await?;
        let path = Path::<HashMap<String, String>>::from_request_parts(request, console).await;
        let site_id = path.map_err(IntoResponse::into_response)?.remove("site").unwrap_or_default();
        let done = Query::try_from_uri(&request.uri).map(|Query(done)| done).unwrap_or_default();
        Self::new(user, site_id, done).await.map_err(IntoResponse::into_response)
    }
}

impl Visit {
    async fn new(user: User, site_id: String, done: Done) -> Result<Self, Failure> {
        let found = user.api.sites().get_site(v1::GetSiteRequest { site_id }).await?.into_inner();
        let description = found.description;
        let v1::Site { site_id, name, group_id, simulated, .. } = found.site.unwrap_or_default();
        // Its alarm says why it cannot be read, and Setup is where it is mended.
        let site =
            Site::from_stored(&description).unwrap_or_else(|_| Site::without_parts(site_id, name, group_id, simulated));
        Ok(Self { user, site, description, done })
    }

    fn id(&self) -> String {
        self.site.id.clone()
    }

    /// The address of something below the site's own page.
    fn path(&self, rest: &str) -> String {
        format!("/sites/{}{rest}", self.site.id)
    }

    async fn status(&self) -> Result<v1::SiteStatus, Status> {
        let request = v1::GetSiteStatusRequest { site_id: self.id() };
        Ok(self.user.api.live().get_site_status(request).await?.into_inner().status.unwrap_or_default())
    }

    /// A card's heading, which names its subject where the site has several of the kind.
    fn heading(name: &str, id: &str, siblings: usize) -> String {
        if siblings > 1 { format!("{name} · {}", view::words(id)) } else { name.to_owned() }
    }

    fn page(&self, tab: &str, content: Markup) -> Markup {
        let site = &self.site;
        let content = html! {
            div {
                h1 {
                    (site.name)
                    @if site.simulated { " " (view::tag(Level::Calm, "Simulated")) }
                    @if site.retired { " " (view::tag(Level::Calm, "Retired")) }
                }
                p.soft { a href=(view::link("/", &[("q", &site.group)])) { (site.group) } " · Times in " (site.timezone_name()) }
            }
            (view::choices("tabs", "Site", TABS.map(|(name, rest)| (name, self.path(rest), name == tab))))
            (self.done)
            (content)
        };
        view::page(&self.user, Section::Fleet, &format!("{} · {tab}", site.name), content)
    }
}

/// A part of a page whose service did not answer. The other parts still show.
fn unavailable(cause: &Status) -> Markup {
    html! { p.empty { "Not available now: " (cause.message()) } }
}
