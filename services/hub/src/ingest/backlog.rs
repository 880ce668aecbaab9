//! Keeps a backlog from burying the live scans of its shard.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use pipeline::{Topic, shard_of};
use runtime::Context;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep, timeout},
};
use tonic::Status;

use crate::live::View;

/// A run of more scans than this is backlog.
const LIVE_SCANS: usize = 32;
/// How many runs of backlog may stand between calibration and a live scan, for each hub.
const RUNS_AHEAD: usize = 4;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Backlog {
    context: Context,
    view: Arc<View>,
    /// For each shard, the positions of its last runs of backlog. Waiters get the lock in the order that they came.
    shards: Vec<Mutex<VecDeque<(i64, Instant)>>>,
}

pub struct Turn<'a>(MutexGuard<'a, VecDeque<(i64, Instant)>>);

impl Turn<'_> {
    pub fn ends_at(mut self, position: i64) {
        self.0.push_back((position, Instant::now()));
    }
}

impl Backlog {
    pub fn new(context: &Context, view: Arc<View>) -> Self {
        Self { context: context.clone(), view, shards: (0..context.shards).map(|_| Mutex::default()).collect() }
    }

    pub async fn wait_for_turn(&self, site_id: &str, scans: usize) -> Result<Option<Turn<'_>>, Status> {
        if scans <= LIVE_SCANS {
            return Ok(None);
        }
        let shard = shard_of(&self.context, site_id);
        let turn = async {
            let mut ahead = self.shards[shard as usize].lock().await;
            loop {
                let (done, end) = (self.view.position(Topic::Readings, shard), self.view.position(Topic::Scans, shard));
                // A position that stays beyond the journal's end is from before a restored backup.
                ahead
                    .retain(|(position, sent)| *position > done && (*position <= end || sent.elapsed() < PATIENCE / 2));
                if ahead.len() < RUNS_AHEAD {
                    return Some(Turn(ahead));
                }
                sleep(Duration::from_millis(2)).await;
            }
        };
        timeout(PATIENCE, turn).await.map_err(|_| Status::resource_exhausted("calibration is behind; send this again"))
    }
}
