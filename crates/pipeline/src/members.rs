//! Shares a stage's shards among its living replicas.

use std::{collections::HashMap, sync::Arc, time::Duration};

use domain::{
    Micros,
    time::{MINUTE, SECOND, now},
};
use runtime::{Context, Deployment};
use store::params;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Stage, worker};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica not heard from for this long loses its shards. A wrong clock can only move shards needlessly: what
/// keeps two writers apart is the fence.
const LEASE: Micros = 6 * SECOND;

/// Runs a stage on this replica's share of the shards until shutdown.
pub fn run(context: &Context, stage: impl Stage) {
    let (stage, tasks, context) = (Arc::new(stage), context, context.clone());
    let name = stage.spec().name;
    let mut working = HashMap::<u32, CancellationToken>::new();
    tasks.spawn(async move {
        while !context.shutdown.is_cancelled() {
            // While the database is away the workers keep their shards; they cannot commit, and say so themselves.
            if let Ok((rank, replicas)) = rank(&context, name).await {
                working.extract_if(|shard, _| shard % replicas != rank).for_each(|(_, stop)| stop.cancel());
                for shard in (0..context.shards).filter(|shard| shard % replicas == rank) {
                    working.entry(shard).or_insert_with(|| {
                        let stop = context.shutdown.child_token();
                        context.spawn_busy(worker::work(context.clone(), stage.clone(), shard, stop.clone()));
                        stop
                    });
                }
            }
            context.shutdown.run_until_cancelled(sleep(HEARTBEAT)).await;
        }
        // Leaving a second later, not at once, gives the workers time to checkpoint before others take over.
        let leave = "UPDATE stage_members SET expires = $3 WHERE stage = $1 AND member = $2";
        let _ = context.db.execute(leave, params![name, &context.member, now() + SECOND]).await;
    });
}

/// Renews this replica's membership, and gives its rank among the living and their number.
async fn rank(context: &Context, stage: &str) -> store::Result<(u32, u32)> {
    if context.deployment == Deployment::Whole {
        return Ok((0, 1));
    }
    let (db, me) = (&context.db, &context.member);
    let renew = "UPDATE stage_members SET expires = $3 WHERE stage = $1 AND member = $2";
    if db.execute(renew, params![stage, me, now() + LEASE]).await? == 0 {
        db.execute("DELETE FROM stage_members WHERE expires < $1", params![now() - MINUTE]).await?;
        let join = "INSERT INTO stage_members (stage, member, expires) VALUES ($1, $2, $3)";
        db.execute(join, params![stage, me, now() + LEASE]).await?;
    }
    let living = "SELECT member FROM stage_members WHERE stage = $1 AND member <> $2 AND expires > $3";
    let others: Vec<String> = db.fetch(living, params![stage, me, now()]).await?;
    Ok((others.iter().filter(|other| *other < me).count() as u32, others.len() as u32 + 1))
}
