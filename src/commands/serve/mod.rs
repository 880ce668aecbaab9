//! `demo`, `up` and `serve`.

mod demo;
mod process;
mod services;
mod whole;

use std::path::PathBuf;

use anyhow::Context as _;
use api::Connection;
use bus::Bus;
use runtime::{Context, Deployment, Peer, ServerSettings, setting};
use store::Db;

pub use demo::Demo;
pub use whole::Up;

#[derive(clap::Subcommand)]
pub enum Serve {
    /// The one public address: sites, tokens, ingest and the console
    Hub {
        /// Becomes an admin's token for every site, unless it has been revoked
        #[arg(long, env = "VOCFLEET_ADMIN_TOKEN", value_name = "SECRET", hide_env_values = true)]
        admin_token: Option<String>,
        #[command(flatten)]
        central: Central,
    },
    /// Scans to readings and sensor health
    Calibration(Central),
    /// Readings to filter verdicts and remaining life
    FilterLifecycle(Central),
    /// Trains and serves each plant's ensemble
    SurrogatePredictor(Central),
    /// Plant state to setpoint advice
    Optimizer(Central),
    /// History, averages, alarms and reports
    Historian(Central),
    /// At the site: frames and PLC registers to scans; the same as `gateway run`
    CanGateway(can_gateway::RunFlags),
}

#[derive(clap::Args)]
#[command(
    after_help = "Other services are found at VOCFLEET_CALIBRATION_URL, VOCFLEET_FILTER_LIFECYCLE_URL and so on, \
                        or else at their default ports on this machine, 7400 to 7405 in the order listed by `serve --help`."
)]
pub struct Central {
    /// redis:// or rediss://, of a primary or a cluster
    #[arg(long, env = "VOCFLEET_REDIS_URL", value_name = "URL", hide_env_values = true)]
    redis_url: String,
    /// postgres://
    #[arg(long, env = "VOCFLEET_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,
    /// The most connections that this process opens to PostgreSQL
    #[arg(long, env = "VOCFLEET_DATABASE_CONNECTIONS", value_name = "N", default_value_t = 8,
          value_parser = clap::value_parser!(u32).range(2..))]
    database_connections: u32,
    /// The number of shards, and so the most replicas that can share a stage; it counts only for a new database
    #[arg(long, env = "VOCFLEET_SHARDS", value_name = "N", default_value_t = 8,
          value_parser = clap::value_parser!(u32).range(1..=256))]
    shards: u32,
    /// The authority that signed the other services' certificates, as PEM [default: the system's]
    #[arg(long, env = "VOCFLEET_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    #[command(flatten)]
    server: ServerSettings,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Hub { admin_token, central } => central.run(Peer::Hub, admin_token),
            Self::Calibration(central) => central.run(Peer::Calibration, None),
            Self::FilterLifecycle(central) => central.run(Peer::FilterLifecycle, None),
            Self::SurrogatePredictor(central) => central.run(Peer::SurrogatePredictor, None),
            Self::Optimizer(central) => central.run(Peer::Optimizer, None),
            Self::Historian(central) => central.run(Peer::Historian, None),
            Self::CanGateway(flags) => can_gateway::Command::Run(flags).run(),
        }
    }
}

impl Central {
    fn run(self, service: Peer, admin_token: Option<String>) -> anyhow::Result<()> {
        // On a machine that is short of cores, readings go first. The rest catch up from the journal.
        if !matches!(service, Peer::Hub | Peer::Calibration) {
            rustix::process::nice(10).context("cannot lower the process's priority")?;
        }
        let open = async || {
            let bus = Bus::redis(&self.redis_url).context("VOCFLEET_REDIS_URL")?;
            bus.check().await.context("VOCFLEET_REDIS_URL")?;
            let db =
                Db::postgres(&self.database_url, self.database_connections).await.context("VOCFLEET_DATABASE_URL")?;
            let context = Context::open(db, bus, Deployment::Distributed, self.shards).await?;
            for peer in Peer::ALL.into_iter().filter(|peer| *peer != service) {
                let variable = format!("VOCFLEET_{}_URL", peer.name().to_uppercase().replace('-', "_"));
                let url = setting(&variable)?.unwrap_or_else(|| format!("http://127.0.0.1:{}", peer.default_port()));
                context.peers.set(peer, Connection::open(&url, self.ca.as_deref()).context(variable)?);
            }
            if let Some(token) = admin_token {
                hub::grant_first_admin(&context, token.trim()).await?;
            }
            Ok(context)
        };
        process::run(&[service], &self.server, open, async |_, serving| {
            println!("ready {}", serving.url);
            Ok(())
        })
    }
}
