//! What the commands that talk to a hub share.

use std::path::PathBuf;

use api::{Connection, Timestamp};
use domain::Micros;
use table::CsvWriter;

const HEADING: &str = "Reaching the hub";

#[derive(clap::Args, Clone)]
pub struct RemoteFlags {
    /// The hub's address
    #[arg(long, env = "VOCFLEET_URL", default_value = "http://127.0.0.1:7400", help_heading = HEADING)]
    url: String,
    /// Best given in the environment, where other users cannot see it
    #[arg(long, env = "VOCFLEET_TOKEN", hide_env_values = true, help_heading = HEADING)]
    token: String,
    /// The authority that signed the hub's certificate, as PEM [default: the system's]
    #[arg(long, env = "VOCFLEET_CA", value_name = "FILE", help_heading = HEADING)]
    ca: Option<PathBuf>,
}

impl RemoteFlags {
    /// Runs `calls` to its end, with a connection that carries the token.
    pub fn call<T>(&self, calls: impl AsyncFnOnce(Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(async { calls(Connection::open(&self.url, self.ca.as_deref())?.with_token(&self.token)?).await })
    }
}

/// Calls `page` with each page's token, beginning with none. It gives the next page's.
pub async fn each_page(mut page: impl AsyncFnMut(String) -> anyhow::Result<String>) -> anyhow::Result<()> {
    let mut token = page(String::new()).await?;
    while !token.is_empty() {
        token = page(token).await?;
    }
    Ok(())
}

/// A time on the command line: RFC 3339, or a date or a date and time in UTC.
pub fn parse_time(text: &str) -> Result<Micros, jiff::Error> {
    let time = text.parse::<jiff::Timestamp>().or_else(|_| {
        let civil: jiff::civil::DateTime = text.parse()?;
        jiff::tz::TimeZone::UTC.to_timestamp(civil)
    });
    time.map(|time| time.as_microsecond())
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
