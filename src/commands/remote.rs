//! What the commands that talk to a hub share.

use api::{
    Connection, HubFlags, Timestamp,
    v1::{GetSiteRequest, site_service_client::SiteServiceClient},
};
use domain::Site;
pub use domain::time::parse as parse_time;
use table::CsvWriter;

use super::files::OutputFlag;

#[derive(clap::Args, Clone)]
pub struct RemoteFlags {
    #[command(flatten)]
    hub: HubFlags,
}

impl RemoteFlags {
    /// Runs `calls` to its end, with a connection that carries the token.
    pub fn call<T>(&self, calls: impl AsyncFnOnce(Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { calls(self.hub.connect()?).await })
    }
}

/// A site as the centre has it described.
pub async fn stored_site(hub: &Connection, site_id: &str) -> anyhow::Result<Site> {
    let request = GetSiteRequest { site_id: site_id.to_owned() };
    let found = SiteServiceClient::new(hub.clone()).get_site(request).await?;
    Ok(Site::from_stored(&found.get_ref().description)?)
}

/// Calls `page` with each page's token, beginning with none. It gives the next page's.
pub async fn each_page(mut page: impl AsyncFnMut(String) -> anyhow::Result<String>) -> anyhow::Result<()> {
    let mut token = page(String::new()).await?;
    while !token.is_empty() {
        token = page(token).await?;
    }
    Ok(())
}

/// A table with rows for each site.
#[derive(clap::Args)]
pub struct FleetListing {
    /// Only this group's sites
    #[arg(long, default_value = "", hide_default_value = true)]
    pub group: String,
    #[command(flatten)]
    pub output: OutputFlag,
    #[command(flatten)]
    pub remote: RemoteFlags,
}

/// Cells for the API's types.
pub trait ApiCells {
    /// Empty where the time is absent.
    fn timestamp(&mut self, time: Option<Timestamp>) -> &mut Self;
    /// An enum's variant in snake case, such as `ask_operator`.
    fn variant(&mut self, variant: impl std::fmt::Debug) -> &mut Self;
}

impl ApiCells for CsvWriter {
    fn timestamp(&mut self, time: Option<Timestamp>) -> &mut Self {
        if time.is_some() { self.time(api::micros(time)) } else { self.text("") }
    }

    fn variant(&mut self, variant: impl std::fmt::Debug) -> &mut Self {
        self.text(&snake_case(variant))
    }
}

pub fn snake_case(variant: impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
