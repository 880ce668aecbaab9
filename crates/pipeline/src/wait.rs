//! Lets a call wait for a stage.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use domain::Micros;
use runtime::Context;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::{Kind, Topic, checkpoint, journal, shard_of};

/// More than lies between two checkpoints.
const PATIENCE: Duration = Duration::from_secs(75);

/// Returns once `stage` has committed its work on the scans that have come in so far, of those that each site took
/// before the given time.
pub async fn wait_for_scans(context: &Context, stage: &str, before: &HashMap<&str, Micros>) -> Result<(), Status> {
    let all_shards = async {
        for shard in before.keys().map(|site_id| shard_of(context, site_id)).collect::<BTreeSet<_>>() {
            let end = journal::head(&context.db, shard).await?.position;
            let mut read = checkpoint::position(&context.db, stage, shard).await?;
            let mut needed = read;
            while read < end {
                let mut stored = journal::read(&context.db, Topic::Scans, shard, read).await?;
                if stored.is_empty() {
                    break;
                }
                while let Some(batch) = stored.next()? {
                    let mut runs = batch.entries.iter().filter(|entry| entry.is(Kind::ScanRun));
                    if runs.any(|run| before.get(&*run.site_id).is_some_and(|end| run.first_time < *end)) {
                        needed = batch.position;
                    }
                    read = batch.position;
                }
            }
            while checkpoint::position(&context.db, stage, shard).await? < needed {
                sleep(Duration::from_millis(100)).await;
            }
        }
        anyhow::Ok(())
    };
    match timeout(PATIENCE, all_shards).await {
        Ok(result) => result.map_err(|error| Status::unavailable(format!("{error:#}"))),
        Err(_) => Err(Status::unavailable("scans of that time are still being worked through; try again later")),
    }
}
