//! How a command reaches a hub.

use std::path::PathBuf;

use crate::{ConnectError, Connection};

const HEADING: &str = "Reaching the hub";

#[derive(clap::Args, Clone)]
pub struct HubFlags {
    /// The hub's address
    #[arg(long, env = "VOCFLEET_URL", default_value = "http://127.0.0.1:7400", help_heading = HEADING)]
    pub url: String,
    /// Best given in the environment, where other users cannot see it
    #[arg(long, env = "VOCFLEET_TOKEN", hide_env_values = true, help_heading = HEADING)]
    pub token: String,
    /// The authority that signed the hub's certificate, as PEM [default: the system's]
    #[arg(long, env = "VOCFLEET_CA", value_name = "FILE", help_heading = HEADING)]
    pub ca: Option<PathBuf>,
}

impl HubFlags {
    pub fn connect(&self) -> Result<Connection, ConnectError> {
        Connection::open(&self.url, self.ca.as_deref())?.with_token(&self.token)
    }
}
