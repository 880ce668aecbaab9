//! A stage's steps for one site. Each gives the site's failure as an error, and never panics.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use anyhow::anyhow;
use api::v1::{Event, event};
use futures::FutureExt;
use runtime::{AppliedSite, Context};
use store::Transaction;

use crate::{
    Commit, Entry, Output, SiteState, Spec, Stage, Tick, Topic, checkpoint::Lease, schedule::CHECKPOINT_WITHIN,
};

pub(crate) async fn caught<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(&*panic)))
}

fn panicked(panic: &(dyn Any + Send)) -> anyhow::Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    anyhow!("a fault in the program: {}", message.unwrap_or("it panicked"))
}

/// The revision that an entry puts in force.
pub(crate) fn applied_revision(entry: &Entry) -> Option<i64> {
    match entry.get::<Event>()?.kind? {
        event::Kind::SiteApplied(applied) => Some(applied.revision),
        _ => None,
    }
}

/// The description to apply an entry under, where that may differ from the one held.
pub(crate) async fn description_for(
    context: &Context,
    spec: &Spec,
    entry: &Entry,
    is_held: bool,
) -> anyhow::Result<Option<Arc<AppliedSite>>> {
    let site = if let Some(revision) = applied_revision(entry) {
        Some(context.sites.revision(&entry.site_id, revision).await?)
    } else if !spec.wants(entry) || (is_held && spec.inputs.contains(&Topic::Scans)) {
        None
    } else {
        context.sites.current(&entry.site_id).await?
    };
    if let Some(site) = &site {
        site.require_readable()?;
    }
    Ok(site)
}

/// Gives whether the entry was one for the stage.
pub(crate) async fn apply<S: Stage>(
    stage: &S,
    spec: &Spec,
    held: &mut SiteState<S::State>,
    entry: &Entry,
    output: &mut Output<'_>,
) -> anyhow::Result<bool> {
    let is_event = entry.is(crate::Kind::Event);
    if !spec.wants(entry) || !(is_event || stage.concerns(&held.site)) {
        return Ok(false);
    }
    if is_event && spec.checkpoint_after < CHECKPOINT_WITHIN {
        output.commit(Commit::Soon);
    }
    caught(stage.apply(&held.site, &mut held.state, entry, output)).await?;
    Ok(true)
}

pub(crate) fn tick<S: Stage>(stage: &S, held: &mut SiteState<S::State>, tick: Tick) -> anyhow::Result<Option<Commit>> {
    if !stage.concerns(&held.site) {
        return Ok(None);
    }
    let work = AssertUnwindSafe(|| stage.tick(&held.site, &mut held.state, tick));
    std::panic::catch_unwind(work).map_err(|panic| panicked(&*panic))
}

/// Writes the rows and the states of sites.
pub(crate) async fn commit<S: Stage>(
    stage: &S,
    lease: &Lease,
    tx: &mut Transaction,
    sites: &mut [&mut SiteState<S::State>],
) -> anyhow::Result<()> {
    caught(async {
        stage.commit(tx, sites).await?;
        lease.save::<S>(tx, sites).await
    })
    .await
}

/// As [`commit`] for one site, whose own failure is the inner error and leaves the transaction as it was.
pub(crate) async fn commit_alone<S: Stage>(
    stage: &S,
    lease: &Lease,
    tx: &mut Transaction,
    held: &mut SiteState<S::State>,
) -> anyhow::Result<anyhow::Result<()>> {
    tx.begin_part().await?;
    let result = own_failure(commit(stage, lease, tx, &mut [held]).await)?;
    if result.is_ok() {
        tx.keep_part().await?;
    } else {
        tx.undo_part().await?;
    }
    Ok(result)
}

/// Sorts errors: an outage, which concerns the whole shard, becomes the outer one and the site's own the inner.
pub(crate) fn own_failure<T>(result: anyhow::Result<T>) -> anyhow::Result<anyhow::Result<T>> {
    match result {
        Err(error) if runtime::is_transient(&error) => Err(error),
        result => Ok(result),
    }
}
