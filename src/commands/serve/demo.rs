//! `up` with a simulated fleet.

use std::fs;

use demo::Fleet;
use runtime::{Peer, ServerSettings};

use super::whole::run_whole;

#[derive(clap::Args)]
pub struct Demo {
    /// How many sites to simulate; the first six have four weeks of history
    #[arg(long, value_name = "N", default_value_t = demo::STORY_SITES as u16, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    sites: u16,
    #[command(flatten)]
    server: ServerSettings,
}

impl Demo {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.server.sign_in_by_link = true;
        let directory = tempfile::Builder::new().prefix("vocfleet-demo-").tempdir()?;
        run_whole(directory.path(), &self.server, async |context, serving, token| {
            eprintln!("Training three models and simulating four weeks. Nothing is kept when the demo stops.");
            let fleet = Fleet::start(context.peers.get(Peer::Hub)?.with_token(token)?, self.sites.into()).await?;
            let export = directory.path().join("simulated-analyser.csv");
            fs::write(&export, &fleet.analyser_export)?;
            eprintln!("For the command line: export VOCFLEET_URL={} VOCFLEET_TOKEN={token}", serving.url);
            eprintln!("To try a recalibration, upload column voc_ppm at Harbour Coatings from {}", export.display());
            println!("ready {}/sign-in?token={token}", serving.url);
            fleet.run().await
        })
    }
}
