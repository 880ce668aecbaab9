//! The commands of `vocfleet gateway`, which are also those of the gateway's own binary.

mod check;
mod dump;
mod enrol;
mod log;
mod replay;
mod run;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use api::{
    Connection, HubFlags,
    v1::{ListSitesRequest, site_service_client::SiteServiceClient},
};
use clap::{Args, Subcommand};
pub use log::LogFlags;
pub use run::RunFlags;

use crate::{
    centre::{SHORT_DEADLINE, answer},
    config::Config,
};

#[derive(Subcommand)]
pub enum Command {
    /// Connect this box to a centre: get a token for its site and write the settings
    Enrol(enrol::EnrolFlags),
    /// Tell which modules are heard, what the PLC holds and whether each centre answers
    Check(check::CheckFlags),
    /// Record scans and send them, until stopped
    Run(RunFlags),
    /// Send the scans of a candump log to a centre; sending a log again adds nothing
    Replay(replay::ReplayFlags),
    /// Replace this box's tokens; a running gateway takes up the new ones
    RotateTokens(ConfigFlag),
    /// Print the scans in the spool as CSV: epoch,sequence,time,channel,value
    Dump(ConfigFlag),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let _ = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_ansi(io::stderr().is_terminal())
            .with_target(false)
            .try_init();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            match self {
                Self::Enrol(flags) => flags.enrol().await,
                Self::Check(flags) => flags.check().await,
                Self::Run(flags) => flags.run().await,
                Self::Replay(flags) => flags.replay().await,
                Self::RotateTokens(config) => enrol::rotate_tokens(&config.load()?).await,
                Self::Dump(config) => dump::dump(&config.load()?),
            }
        });
        // A name lookup or a read of standard input may still be blocked.
        runtime.shutdown_background();
        outcome
    }
}

#[derive(Args)]
pub struct ConfigFlag {
    /// The gateway's settings
    #[arg(
        long,
        value_name = "FILE",
        env = "VOCFLEET_GATEWAY_CONFIG",
        default_value = "/var/lib/vocfleet-gateway/gateway.toml"
    )]
    config: PathBuf,
}

impl ConfigFlag {
    fn load(&self) -> anyhow::Result<Config> {
        Config::load(&self.config)
    }
}

/// A centre, and one of its gateways.
#[derive(Args)]
struct TargetFlags {
    #[command(flatten)]
    hub: HubFlags,
    /// [default: the only one that the token covers]
    #[arg(long, value_name = "ID")]
    site: Option<String>,
    /// [default: the site's only one]
    #[arg(long, value_name = "ID")]
    gateway: Option<String>,
}

impl TargetFlags {
    async fn site(&self, connection: &Connection) -> anyhow::Result<String> {
        if let Some(site) = &self.site {
            return Ok(site.clone());
        }
        let mut client = SiteServiceClient::new(connection.clone());
        let request = ListSitesRequest { page_size: 2, ..ListSitesRequest::default() };
        match &answer(SHORT_DEADLINE, client.list_sites(request)).await?.sites[..] {
            [only] => Ok(only.site_id.clone()),
            [] => anyhow::bail!("the centre has no site yet; add one with `vocfleet site apply`"),
            _ => anyhow::bail!("the centre has several sites; name one with --site"),
        }
    }
}
