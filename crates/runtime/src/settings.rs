use std::{env, fmt::Display, net::SocketAddr, path::PathBuf, str::FromStr};

use anyhow::{anyhow, ensure};
use domain::{Micros, time::DAY};

/// What `up`, `demo` and `serve` share.
#[derive(Clone, Debug, clap::Args)]
pub struct ServerSettings {
    /// The address for gRPC and HTTP; beyond loopback it needs a certificate [default: 127.0.0.1:7400 for the hub]
    #[arg(long, env = "VOCFLEET_LISTEN", value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// An address for /healthz, /readyz and /metrics, which need no token
    #[arg(long, env = "VOCFLEET_PROBES_LISTEN", value_name = "ADDR")]
    pub probes_listen: Option<SocketAddr>,
    /// The server's certificate chain, as PEM
    #[arg(long, env = "VOCFLEET_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "VOCFLEET_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Calls a second that one token may make of one replica; a gateway's token gets a hundredth of it
    #[arg(long, env = "VOCFLEET_RATE_LIMIT", value_name = "N", default_value_t = 50_000,
          value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    pub rate_limit: u32,
    /// Whether `/sign-in?token=` signs its opener in. A browser keeps such a link, so it is for tokens that soon end.
    #[arg(skip)]
    pub sign_in_by_link: bool,
}

/// A service's own setting, from the environment variable `name`. An empty one counts as absent.
pub fn setting<T: FromStr<Err: Display>>(name: &str) -> anyhow::Result<Option<T>> {
    let text = env::var(name).ok().filter(|text| !text.is_empty());
    // The value stays out of the message, as it may be a secret.
    text.map(|text| text.parse().map_err(|cause| anyhow!("{name}: {cause}"))).transpose()
}

/// Five years, and the month that a report may follow them.
pub const USUAL_KEPT_DAYS: u32 = 1860;

/// How long `VOCFLEET_KEEP_{what}_DAYS` says to keep something.
pub fn kept_for(what: &str, usual_days: u32) -> anyhow::Result<Micros> {
    let name = format!("VOCFLEET_KEEP_{}_DAYS", what.to_uppercase());
    let days = setting(&name)?.unwrap_or(usual_days);
    ensure!((1..=36_500).contains(&days), "{name} must be 1 to 36500, not {days}");
    Ok(Micros::from(days) * DAY)
}

/// Plant records and the training jobs that are made from them.
pub fn plant_records_kept_for() -> anyhow::Result<Micros> {
    kept_for("plant_records", 400)
}
