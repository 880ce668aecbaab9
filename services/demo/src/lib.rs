//! A simulated fleet, which drives a centre through its public API as gateways and operators would.

mod gateway;
mod history;
mod models;
mod story;
mod works;

use api::Connection;
use domain::time::{SECOND, now};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;

use crate::{gateway::Gateway, models::Models, story::Plot};

pub use story::STORY_SITES;

/// How many sites are given their history at a time.
const SIDE_BY_SIDE: usize = 8;
/// A large fleet's sites scan less often, so that it sends no more than this.
const MOST_SCANS_A_SECOND: i64 = 100;

/// The running fleet, which stops when dropped.
pub struct Fleet {
    /// A day's export from an analyser at the first site, with which to try a recalibration.
    pub analyser_export: String,
    admin: Connection,
    models: Models,
    sites: usize,
    gateways: JoinSet<()>,
}

impl Fleet {
    /// Trains the models, and starts the sites that tell the story, with their history. `admin` has an admin's token.
    pub async fn start(admin: Connection, sites: usize) -> anyhow::Result<Self> {
        let models = Models::train(now() - story::HISTORY).await?;
        let mut fleet = Self { analyser_export: String::new(), admin, models, sites, gateways: JoinSet::new() };
        fleet.add(0..sites.min(STORY_SITES)).await?;
        Ok(fleet)
    }

    /// Adds the remaining sites, and keeps all of them running.
    pub async fn run(mut self) -> anyhow::Result<()> {
        self.add(STORY_SITES..self.sites).await?;
        while let Some(ended) = self.gateways.join_next().await {
            ended?;
        }
        Ok(())
    }

    async fn add(&mut self, numbers: std::ops::Range<usize>) -> anyhow::Result<()> {
        let (admin, models) = (&self.admin, &self.models);
        let slowest = canbus::DEFAULT_PERIOD.max(self.sites as i64 * SECOND / MOST_SCANS_A_SECOND);
        let started = stream::iter(numbers).map(|number| async move {
            let (admin, models) = (admin.clone(), models.clone());
            let past = tokio::spawn(async move { history::live_through(&admin, &models, story::script(number)).await });
            anyhow::Ok((number, past.await??))
        });
        let mut started = started.buffer_unordered(SIDE_BY_SIDE);
        while let Some((number, (gateway, export))) = started.try_next().await? {
            if number == 0 {
                self.analyser_export = export;
            }
            if gateway.script().plot != Plot::Silent {
                let period = if number < STORY_SITES { canbus::DEFAULT_PERIOD } else { slowest };
                self.gateways.spawn(Gateway::run(gateway, period));
            }
        }
        Ok(())
    }
}
