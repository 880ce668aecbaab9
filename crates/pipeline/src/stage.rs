//! What a service writes in order to be a stage.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use domain::{Micros, Site};
use runtime::{AppliedSite, Context};
use serde::{Serialize, de::DeserializeOwned};
use store::Transaction;

use crate::{Batch, Entry, Kind, PIECE_WORK, Payload, Topic};

/// A step of [`Stage::work`] reads no more than about this many.
pub const STEP_RECORDS: usize = 2 * PIECE_WORK;

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Names its checkpoints, so it never changes.
    pub name: &'static str,
    /// At each position the stage is given these topics' entries, in this order, and it waits for all of them. With
    /// [`Topic::Scans`] among them, a site's description changes exactly at its event.
    pub inputs: &'static [Topic],
    /// Other kinds are passed over without being decoded.
    pub reads: &'static [Kind],
    /// The one stage that makes a topic names it here.
    pub output: Option<Topic>,
    /// How often [`Stage::tick`] is called for every site, if at all.
    pub tick: Option<Duration>,
    /// The least time between unasked checkpoints. It grows to a minute as more sites have changed.
    pub checkpoint_after: Duration,
    /// This much input brings a checkpoint, which bounds what is held, and done again after a fault, in a backlog.
    pub checkpoint_bytes: usize,
}

impl Spec {
    pub const fn new(name: &'static str, inputs: &'static [Topic], reads: &'static [Kind]) -> Self {
        let (checkpoint_after, checkpoint_bytes) = (Duration::from_secs(2), 32 << 20);
        Self { name, inputs, reads, output: None, tick: None, checkpoint_after, checkpoint_bytes }
    }

    pub(crate) fn wants(&self, entry: &Entry) -> bool {
        self.reads.iter().any(|kind| entry.is(*kind))
    }
}

/// How soon the state must reach the database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commit {
    #[default]
    InTurn,
    /// Within a second, so that calls can see it. Every event asks for this.
    Soon,
    /// Before anybody sees this position's outputs. For outputs that a replay would not make again.
    First,
}

/// What the work on one batch asks of the next checkpoint.
#[derive(Default)]
pub(crate) struct Demand {
    pub commit: Commit,
    pub rows: usize,
}

pub struct Output<'a> {
    pub(crate) site_id: &'a str,
    pub(crate) batch: &'a mut Batch,
    pub(crate) demand: &'a mut Demand,
    pub(crate) arrived: Micros,
}

impl Output<'_> {
    pub fn emit(&mut self, record: &impl Payload) {
        self.batch.push(self.site_id, record);
    }

    pub fn commit(&mut self, when: Commit) {
        self.demand.commit = when.max(self.demand.commit);
    }

    /// Says that [`Stage::commit`] has so many more rows to write. Enough of them bring a checkpoint.
    pub fn add_rows(&mut self, rows: usize) {
        self.demand.rows += rows;
    }

    /// That of the batch at hand.
    pub fn position(&self) -> i64 {
        self.batch.position
    }

    /// When the hub took in the batch at hand. Unlike the clock, it is the same in a replay.
    pub fn arrived(&self) -> Micros {
        self.arrived
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub now: Micros,
    /// The stage has yet to see what had come in by the tick before, so silence proves nothing.
    pub behind: bool,
}

/// A state for each of a site's points, beds or plants. Boxed, as a map makes room for eleven and most sites have one.
pub type BySubject<T> = BTreeMap<String, Box<T>>;

pub struct SiteState<T> {
    pub site: Arc<AppliedSite>,
    pub state: T,
    pub(crate) changed: bool,
}

/// Work on each site's records in their order, with state that survives any fault.
///
/// After a fault the stage goes back to its checkpoint and is given the same entries again, so `apply` must depend
/// only on its state and on them, or else ask for [`Commit::First`].
///
/// An error from a database or a service that is away sends the whole shard back to its checkpoint. Any other error or
/// a panic, in any step, sets aside the one site.
pub trait Stage: Send + Sync + 'static {
    /// One site's state, stored with postcard.
    ///
    /// What a release adds goes into an `Option` at the very end. The release before passes over it, and so still runs
    /// after a rollback, and a state without it is read as `None`.
    type State: Default + Serialize + DeserializeOwned + Send + Sync;

    /// Raise it when `State` changes in any other way after a release, and read the older ones in [`Stage::upgrade`].
    const STATE_VERSION: i64 = 1;

    fn spec(&self) -> Spec;

    /// Other sites get only their events, and no ticks.
    fn concerns(&self, _site: &Site) -> bool {
        true
    }

    fn apply(
        &self,
        site: &AppliedSite,
        state: &mut Self::State,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// The passing of time, for quiet sites too. Gives how soon to commit if the state has changed.
    fn tick(&self, _site: &AppliedSite, _state: &mut Self::State, _tick: Tick) -> Option<Commit> {
        None
    }

    /// When the site next has work of its own, such as a restatement. Only a stage with an output can have any.
    fn work_due(&self, _site: &Site, _state: &Self::State) -> Option<Micros> {
        None
    }

    /// One bounded step of that work. It is committed before its outputs are published, so it may read history.
    fn work(
        &self,
        _site: &AppliedSite,
        _state: &mut Self::State,
        _output: &mut Output<'_>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Writes the stage's own rows in the checkpoint's transaction, so exactly once. It is given the sites that have
    /// changed, and their states are stored after it. It must use `tx` alone to write.
    fn commit(
        &self,
        _tx: &mut Transaction,
        _sites: &mut [&mut SiteState<Self::State>],
    ) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// The state to go on from when an admin has given up the stored one: what the stage's tables still tell.
    fn start_over(
        &self,
        _context: &Context,
        _site: &AppliedSite,
    ) -> impl Future<Output = anyhow::Result<Self::State>> + Send {
        async { Ok(Self::State::default()) }
    }

    fn upgrade(version: i64, _state: &[u8]) -> anyhow::Result<Self::State> {
        anyhow::bail!("the stored state has version {version}, from a later release")
    }
}
