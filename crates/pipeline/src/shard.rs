//! One stage's sites in one shard. A site that fails in any step is set aside, and the others go on.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::ensure;
use domain::{Micros, time::now};
use runtime::Context;
use store::Transaction;
use tokio::time::Instant;

use crate::{
    Batch, Commit, Demand, Entry, Kind, Output, STEP_RECORDS, SetAside, SiteState, Spec, Stage, Tick,
    catch_up::{Aside, Attempt, Step},
    checkpoint::Lease,
    schedule::Pending,
    set_aside::cause_of,
    site_work::{self, own_failure},
};

/// The hub keeps batches far below this, but the journal may hold larger ones from an earlier release. A site that
/// takes a batch's outputs past it is set aside, and so gets its work done in steps.
const MOST_OUTPUTS: usize = 200_000;
const FEW_OUTPUTS: usize = 1024;
/// Sites that are due for an attempt get about this long together, and so do those with work of their own.
const ATTEMPTS_FOR: Duration = Duration::from_millis(100);

pub(crate) struct Shard<'a, S: Stage> {
    context: &'a Context,
    stage: &'a S,
    spec: Spec,
    pub lease: Lease,
    pub pending: Pending,
    /// The position up to which this stage's outputs may have been seen.
    pub published: i64,
    sites: HashMap<String, SiteState<S::State>>,
    aside: BTreeMap<String, Aside>,
    steps: Vec<Step<S::State>>,
    last_tick: Option<Tick>,
    /// Of the sites that have work of their own.
    work_due: HashMap<String, Micros>,
}

impl<'a, S: Stage> Shard<'a, S> {
    pub async fn load(context: &'a Context, stage: &'a S, lease: Lease) -> anyhow::Result<Self> {
        let rows = SetAside::of_shard(&context.db, lease.stage, lease.shard).await?;
        let states = lease.stored_states(context).await?;
        let mut shard = Self {
            context,
            stage,
            spec: stage.spec(),
            pending: Pending::default(),
            published: lease.stored,
            lease,
            sites: HashMap::new(),
            aside: rows.into_iter().map(|row| (row.site_id.clone(), Aside::new(row, false))).collect(),
            steps: Vec::new(),
            last_tick: None,
            work_due: HashMap::new(),
        };
        for stored in states {
            if shard.aside.contains_key(&stored.site_id) {
                continue;
            }
            let load = async {
                let site = context.sites.revision(&stored.site_id, stored.site_revision).await?;
                site.require_readable()?;
                Ok(SiteState { site, state: stored.decode::<S>()?, changed: false })
            };
            match own_failure(site_work::caught(load).await)? {
                Ok(held) => shard.admit(held),
                Err(error) => shard.set_aside(&stored.site_id, &error),
            }
        }
        Ok(shard)
    }

    /// Whether a site has been set aside or has taken a step since the checkpoint. Until that is committed, no
    /// further output may be published: a replay might not do the same.
    pub fn must_commit(&self) -> bool {
        !self.steps.is_empty() || self.aside.values().any(|aside| aside.is_unsaved)
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        self.aside.values().map(|aside| aside.next_attempt).min()
    }

    pub fn next_work(&self) -> Option<Micros> {
        self.work_due.values().copied().min()
    }

    fn admit(&mut self, held: SiteState<S::State>) {
        let site_id = held.site.id.clone();
        self.sites.insert(site_id.clone(), held);
        self.note_work(&site_id, Micros::MIN);
    }

    fn note_work(&mut self, site_id: &str, earliest: Micros) {
        match self.sites.get(site_id).and_then(|held| self.stage.work_due(&held.site, &held.state)) {
            Some(due) => _ = self.work_due.insert(site_id.to_owned(), due.max(earliest)),
            None => _ = self.work_due.remove(site_id),
        }
    }

    /// Drops what the site has done since the checkpoint, which is where it will catch up from.
    fn set_aside(&mut self, site_id: &str, error: &anyhow::Error) {
        let cause = cause_of(error);
        tracing::error!(stage = self.spec.name, site_id, cause, "set a site aside");
        let row = SetAside {
            stage: self.spec.name.to_owned(),
            shard: self.lease.shard,
            site_id: site_id.to_owned(),
            since: now(),
            cause,
            next_position: self.lease.checkpoint.position + 1,
            entries_done: 0,
            published: self.published,
            may_discard: false,
        };
        self.sites.remove(site_id);
        self.work_due.remove(site_id);
        self.aside.insert(site_id.to_owned(), Aside::new(row, true));
    }

    pub async fn apply(&mut self, entry: &Entry, made: &mut Batch, demand: &mut Demand) -> anyhow::Result<()> {
        if let Some(aside) = self.aside.get_mut(&entry.site_id) {
            if entry.is(Kind::Event) {
                aside.try_soon();
            }
            return Ok(());
        }
        if let Err(error) = own_failure(self.apply_to_site(entry, made, demand).await)? {
            made.remove_site(&entry.site_id);
            self.set_aside(&entry.site_id, &error);
        }
        Ok(())
    }

    async fn apply_to_site(&mut self, entry: &Entry, made: &mut Batch, demand: &mut Demand) -> anyhow::Result<()> {
        let site_id = entry.site_id.as_str();
        let description = site_work::description_for(self.context, &self.spec, entry, self.sites.contains_key(site_id));
        let description = description.await?;
        let is_described_anew = description.is_some();
        // A site that the stage does not concern is held too, or it would be looked up at a later revision.
        if let Some(site) = description {
            match self.sites.get_mut(site_id) {
                Some(held) => held.site = site,
                None => {
                    _ = self
                        .sites
                        .insert(site_id.to_owned(), SiteState { site, state: Default::default(), changed: false })
                }
            }
        }
        let Some(held) = self.sites.get_mut(site_id) else { return Ok(()) };

        let outputs_before = made.entries.len();
        let mut output = Output { site_id, arrived: made.arrived, batch: made, demand };
        let was_applied = site_work::apply(self.stage, &self.spec, held, entry, &mut output).await?;
        let is_small = made.entries.len() <= MOST_OUTPUTS || made.entries.len() - outputs_before <= FEW_OUTPUTS;
        ensure!(is_small, "more scans came at once than fit in memory, so they are worked through in steps");
        if was_applied {
            self.pending.bytes += entry.payload.len();
        }
        if was_applied || is_described_anew {
            mark_changed(held, &mut self.pending);
            // A site that is waiting for its next step keeps its place in line.
            let place = self.work_due.get(site_id).copied().filter(|due| *due <= made.arrived);
            self.note_work(site_id, place.unwrap_or(Micros::MIN));
        }
        Ok(())
    }

    /// Lets the sites that have waited longest take a step of their own work. `made` gets the outputs.
    pub async fn work(&mut self, made: &mut Batch) -> anyhow::Result<()> {
        let began = Instant::now();
        let due = self.work_due.iter().filter(|(_, due)| **due <= made.arrived);
        let mut due: Vec<_> = due.map(|(site_id, due)| (*due, site_id.clone())).collect();
        due.sort_unstable();
        for (_, site_id) in due {
            let held = self.sites.get_mut(&site_id).expect("only a site that is held has work");
            let demand = &mut Demand::default();
            let mut output = Output { site_id: &site_id, arrived: made.arrived, batch: made, demand };
            match own_failure(site_work::caught(self.stage.work(&held.site, &mut held.state, &mut output)).await)? {
                Ok(()) => {
                    mark_changed(held, &mut self.pending);
                    self.note_work(&site_id, made.arrived);
                }
                Err(error) => {
                    made.remove_site(&site_id);
                    self.set_aside(&site_id, &error);
                }
            }
            if began.elapsed() > ATTEMPTS_FOR || made.entries.len() >= STEP_RECORDS / 2 {
                break;
            }
        }
        Ok(())
    }

    /// Gives how soon to commit, if any state has changed.
    pub fn tick(&mut self, tick: Tick) -> Option<Commit> {
        self.last_tick = Some(tick);
        let mut soonest = None;
        let mut failed = Vec::new();
        for (site_id, held) in &mut self.sites {
            match site_work::tick(self.stage, held, tick) {
                Ok(None) => {}
                Ok(commit) => {
                    mark_changed(held, &mut self.pending);
                    soonest = soonest.max(commit);
                }
                Err(error) => failed.push((site_id.clone(), error)),
            }
        }
        for (site_id, error) in failed {
            self.set_aside(&site_id, &error);
        }
        soonest
    }

    /// Lets the sites that are due take a step towards `made`, which gets their outputs.
    pub async fn catch_up(&mut self, made: &mut Batch) -> anyhow::Result<()> {
        let began = Instant::now();
        if self.next_attempt().is_none_or(|due| due > began) {
            return Ok(());
        }
        for row in SetAside::of_shard(&self.context.db, self.spec.name, self.lease.shard).await? {
            if let Some(aside) = self.aside.get_mut(&row.site_id) {
                aside.row.may_discard = row.may_discard;
            }
        }
        let mut due: Vec<_> = self.aside.values_mut().filter(|aside| aside.next_attempt <= began).collect();
        due.sort_by_key(|aside| aside.next_attempt);
        for aside in due {
            // Before the shard's first tick, a site's is tried as if the shard were behind.
            let tick = self.spec.tick.map(|_| self.last_tick.unwrap_or(Tick { now: now(), behind: true }));
            let attempt = Attempt { context: self.context, stage: self.stage, lease: &self.lease, aside, tick };
            match own_failure(site_work::caught(attempt.step(made)).await)? {
                Ok(step) => self.steps.push(step),
                Err(error) => {
                    made.remove_site(&aside.row.site_id);
                    aside.failed(&error);
                }
            }
            if began.elapsed() > ATTEMPTS_FOR {
                break;
            }
        }
        Ok(())
    }

    /// Writes all that has changed. A site that fails loses its outputs in `unpublished`.
    ///
    /// Together, sites cost few statements, but a failure cannot be laid to any one and fails the whole.
    pub async fn commit(
        &mut self,
        tx: &mut Transaction,
        one_by_one: bool,
        unpublished: Option<&mut Batch>,
    ) -> anyhow::Result<()> {
        let mut changed: Vec<_> = self.sites.values_mut().filter(|held| held.changed).collect();
        changed.sort_unstable_by(|a, b| a.site.id.cmp(&b.site.id));
        let mut failures = Vec::new();
        if one_by_one {
            for held in changed {
                if let Err(error) = site_work::commit_alone(self.stage, &self.lease, tx, held).await? {
                    failures.push((held.site.id.clone(), error));
                }
            }
        } else {
            site_work::commit(self.stage, &self.lease, tx, &mut changed).await?;
        }
        let mut failed = self.commit_steps(tx).await?;
        for (site_id, error) in failures {
            self.set_aside(&site_id, &error);
            failed.push(site_id);
        }
        if let Some(batch) = unpublished {
            for site_id in &failed {
                batch.remove_site(site_id);
            }
        }

        let mut rows = Vec::new();
        for aside in self.aside.values_mut().filter(|aside| aside.is_unsaved) {
            aside.is_unsaved = false;
            rows.push(aside.row.clone());
        }
        self.pending = Pending::default();
        Ok(SetAside::save(tx, rows).await?)
    }

    /// Gives the sites whose step could not be written.
    async fn commit_steps(&mut self, tx: &mut Transaction) -> anyhow::Result<Vec<String>> {
        let mut failed = Vec::new();
        for mut step in std::mem::take(&mut self.steps) {
            let site_id = step.held.site.id.clone();
            let aside = self.aside.get_mut(&site_id).expect("only a site that is set aside takes steps");
            if let Err(error) = site_work::commit_alone(self.stage, &self.lease, tx, &mut step.held).await? {
                aside.failed(&error);
                failed.push(site_id);
            } else if step.is_last {
                tracing::info!(stage = self.spec.name, site_id, "a site that was set aside has caught up");
                aside.row.delete(tx).await?;
                self.aside.remove(&site_id);
                self.admit(step.held);
            } else {
                aside.advanced(&step);
            }
        }
        Ok(failed)
    }
}

fn mark_changed<T>(held: &mut SiteState<T>, pending: &mut Pending) {
    if !held.changed {
        held.changed = true;
        pending.sites += 1;
    }
}
