//! Ends every closed loop after a restore: an operator may have ended it since the backup, and nobody can tell.

use std::time::Duration;

use api::v1::{Advice, PlantMode, PlantModeSet, event};
use domain::time::now;
use pipeline::{Append, NewEvent};
use runtime::{Context, Restore, SYSTEM, Scope};
use store::params;
use tonic::Status;

use crate::switches::{self, Switch};

const CAUSE: &str = "the database was restored from a backup";

pub async fn start(context: &Context) -> anyhow::Result<()> {
    end_closed_loops(context).await?;
    context.every("ending closed loops after a restore", Duration::from_secs(1), |context| async move {
        end_closed_loops(&context).await
    });
    Ok(())
}

/// Fails for advice that a loop from the backup may have made.
pub async fn require_made_since(context: &Context, advice: &Advice) -> Result<(), Status> {
    context.check_for_restore().await?;
    let Some(restore) = Restore::latest(&context.db).await? else { return Ok(()) };
    if restore.loops_ended.is_some_and(|ended| api::micros(advice.time) > ended) {
        return Ok(());
    }
    Err(Status::failed_precondition(format!("the advice is withdrawn, as {CAUSE}")))
}

async fn end_closed_loops(context: &Context) -> anyhow::Result<()> {
    let Some(restore) = Restore::latest(&context.db).await?.filter(|restore| restore.loops_ended.is_none()) else {
        return Ok(());
    };
    context.catch_up().await?;
    for site in context.sites.list(&Scope::default(), "", "", usize::MAX).await? {
        // A description that cannot be read names no plant, though the site may have some.
        if !site.plants.is_empty() || site.require_readable().is_err() {
            end_at_site(context, &site.id, restore.entry_id).await?;
        }
    }
    let done = "UPDATE restores SET loops_ended = $1 WHERE entry_id <= $2 AND loops_ended IS NULL";
    context.db.execute(done, params![now(), restore.entry_id]).await?;
    Ok(())
}

/// Leaves alone a plant whose mode has been set since the audit entry `restored_at`.
async fn end_at_site(context: &Context, site_id: &str, restored_at: i64) -> anyhow::Result<()> {
    let mut append = Append::begin(context, &[site_id]).await?;
    for Switch { event_id, plant_id, mode } in switches::latest(&mut append.tx, site_id).await? {
        if mode == PlantMode::ClosedLoop && event_id < restored_at {
            let advise = PlantModeSet { mode: PlantMode::Advise.into(), cause: CAUSE.to_owned(), ..Default::default() };
            let switch = NewEvent {
                who: SYSTEM,
                site_id,
                subject_id: &plant_id,
                effective: None,
                summary: switches::summary(&plant_id, &format!("to advise, as {CAUSE}")),
                kind: event::Kind::PlantModeSet(advise),
            };
            append.event(switch).await?;
        }
    }
    Ok(append.commit().await?)
}
