//! Simulated sites for the fault test, the load test and the benchmarks.

mod load;
mod sites;

use std::io::Write;

use api::Connection;
use clap::Parser;
use domain::time::SECOND;

#[derive(Parser)]
struct Cli {
    #[arg(long, env = "VOCFLEET_URL", default_value = "http://127.0.0.1:7400")]
    url: String,
    #[arg(long, env = "VOCFLEET_TOKEN", hide_env_values = true, default_value = "")]
    token: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Apply site-0, site-1… each with a 24-sensor model and a bed, and every tenth with a plant
    Setup {
        sites: usize,
        /// When the models' three days of training data end, in seconds since 1970
        trained_at: i64,
    },
    /// Print a site's candump log
    Log { site: u64, start: i64, step_seconds: i64, scans: i64 },
    /// Send each site's scan every 2 s, and print as JSON how late the readings came
    Live { sites: usize, seconds: i64, connections: usize },
    /// Send each site's backlog as fast as it is taken, and print as JSON how long that took
    Drain {
        sites: usize,
        scans: usize,
        #[arg(default_value_t = 2)]
        step_seconds: i64,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Cli { url, token, command } = Cli::parse();
    let connect = || Connection::open(&url, None)?.with_token(&token);
    match command {
        Command::Setup { sites, trained_at } => sites::set_up(connect()?, sites, trained_at * SECOND).await?,
        Command::Log { site, start, step_seconds, scans } => {
            let mut log = std::io::stdout().lock();
            for (time, _, bus) in sites::duct(start * SECOND, step_seconds * SECOND, site + 1).take(scans as usize) {
                log.write_all(bus.log(time, "can0").as_bytes())?;
            }
        }
        Command::Live { sites, seconds, connections } => {
            let connections = (0..connections).map(|_| connect()).collect::<Result<Vec<_>, _>>()?;
            println!("{}", load::live(connect()?, &connections, sites, seconds * SECOND).await?);
        }
        Command::Drain { sites, scans, step_seconds } => {
            println!("{}", load::drain(connect()?, sites, scans, step_seconds * SECOND).await?);
        }
    }
    Ok(())
}
