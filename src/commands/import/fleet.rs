//! The sites that a file's rows may belong to.

use std::collections::HashMap;

use api::{
    Connection,
    v1::{ListSitesRequest, site_service_client::SiteServiceClient},
};
use jiff::tz::TimeZone;
use table::names::plain;

use crate::commands::remote::{each_page, stored_site};

pub struct Fleet {
    /// The site that the user named.
    pub chosen: Option<String>,
    zones: HashMap<String, TimeZone>,
    /// Each site by its ID and its name, loosely spelled. `None` where that fits several.
    by_spelling: HashMap<String, Option<String>>,
}

impl Fleet {
    /// All that the token may see.
    pub async fn fetch(hub: &Connection, chosen: Option<&str>) -> anyhow::Result<Self> {
        if let Some(site_id) = chosen {
            stored_site(hub, site_id).await?;
        }
        let mut fleet = Self { chosen: chosen.map(str::to_owned), zones: HashMap::new(), by_spelling: HashMap::new() };
        let mut client = SiteServiceClient::new(hub.clone());
        each_page(async |page_token| {
            let page = client.list_sites(ListSitesRequest { page_token, ..Default::default() }).await?.into_inner();
            for site in page.sites {
                fleet.add_spelling(&site.site_id, &site.site_id);
                fleet.add_spelling(&site.name, &site.site_id);
                // A description that cannot be read has no zone. Its site is refused once the description is fetched.
                fleet.zones.insert(site.site_id, table::parse_timezone(&site.timezone).unwrap_or(TimeZone::UTC));
            }
            Ok(page.next_page_token)
        })
        .await?;
        Ok(fleet)
    }

    fn add_spelling(&mut self, spelling: &str, site_id: &str) {
        let meant = self.by_spelling.entry(plain(spelling)).or_insert_with(|| Some(site_id.to_owned()));
        if meant.as_deref() != Some(site_id) {
            *meant = None;
        }
    }

    /// The ID of the site that a cell names.
    pub fn site_named(&self, cell: &str) -> Option<&str> {
        if let Some((site_id, _)) = self.zones.get_key_value(cell) {
            return Some(site_id);
        }
        self.by_spelling.get(&plain(cell))?.as_deref()
    }

    pub fn has(&self, site_id: &str) -> bool {
        self.zones.contains_key(site_id)
    }

    /// Whether the user has chosen another site than this known one.
    pub fn is_passed_over(&self, site_id: &str) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| chosen != site_id && self.has(site_id))
    }

    /// The zone of a site's rows.
    pub fn zone(&self, site_id: &str) -> TimeZone {
        self.zones.get(self.chosen.as_deref().unwrap_or(site_id)).cloned().unwrap_or(TimeZone::UTC)
    }
}
