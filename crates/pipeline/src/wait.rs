//! Lets a call wait for a stage.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use domain::Micros;
use runtime::{Context, Peer};
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::{Entry, Kind, Restating, Topic, checkpoint, journal, shard_of};

/// More than lies between two checkpoints.
const PATIENCE: Duration = Duration::from_secs(75);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// Returns once `stage` has committed its work on the events that have come in so far, on the scans that each site
/// took before the given time, and on the readings that are restated for their sake.
pub async fn wait_for_scans(context: &Context, stage: &str, before: &HashMap<&str, Micros>) -> Result<(), Status> {
    let is_needed = |entry: &Entry| {
        let Some(end) = before.get(&*entry.site_id) else { return false };
        entry.is(Kind::Event) || (entry.is(Kind::ScanRun) && entry.first_time < *end)
    };
    let all_sites = async {
        for shard in before.keys().map(|site_id| shard_of(context, site_id)).collect::<BTreeSet<_>>() {
            for stage in [Peer::Calibration.name(), stage] {
                wait_for_entries(context, stage, shard, &is_needed).await?;
            }
        }
        for (site_id, end) in before {
            let position = wait_for_restatements(context, site_id, *end).await?;
            wait_for_position(context, stage, shard_of(context, site_id), position).await?;
        }
        Ok(())
    };
    patiently(all_sites, "scans of that time are still being worked through").await
}

/// Returns once `stage` has committed its work on the events of a site that have come in so far.
pub async fn wait_for_events(context: &Context, stage: &str, site_id: &str) -> Result<(), Status> {
    let is_needed = |entry: &Entry| entry.is(Kind::Event) && entry.site_id == site_id;
    let waiting = wait_for_entries(context, stage, shard_of(context, site_id), &is_needed);
    patiently(waiting, "the site's latest events are still being worked through").await
}

async fn patiently(waiting: impl Future<Output = anyhow::Result<()>>, delay: &str) -> Result<(), Status> {
    match timeout(PATIENCE, waiting).await {
        Ok(result) => result.map_err(|error| Status::unavailable(format!("{error:#}"))),
        Err(_) => Err(Status::unavailable(format!("{delay}; try again later"))),
    }
}

async fn wait_for_entries(
    context: &Context,
    stage: &str,
    shard: u32,
    is_needed: &(impl Fn(&Entry) -> bool + Sync),
) -> anyhow::Result<()> {
    let end = journal::head(&context.db, shard).await?.position;
    let mut read = checkpoint::position(&context.db, stage, shard).await?;
    let mut needed = read;
    while read < end {
        let mut stored = journal::read(&context.db, Topic::Scans, shard, read).await?;
        if stored.is_empty() {
            break;
        }
        while let Some(batch) = stored.next()? {
            if batch.entries.iter().any(is_needed) {
                needed = batch.position;
            }
            read = batch.position;
        }
    }
    Ok(wait_for_position(context, stage, shard, needed).await?)
}

async fn wait_for_position(context: &Context, stage: &str, shard: u32, position: i64) -> store::Result<()> {
    while checkpoint::position(&context.db, stage, shard).await? < position {
        sleep(LOOK_AGAIN_AFTER).await;
    }
    Ok(())
}

/// Gives the position of the site's latest restated readings, once none before `end` will change.
async fn wait_for_restatements(context: &Context, site_id: &str, end: Micros) -> store::Result<i64> {
    loop {
        let points = Restating::of_site(&context.db, site_id).await?;
        if points.iter().all(|point| point.pending_from.is_none_or(|start| start >= end)) {
            return Ok(points.iter().map(|point| point.position).max().unwrap_or(0));
        }
        sleep(LOOK_AGAIN_AFTER).await;
    }
}
