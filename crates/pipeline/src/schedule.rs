//! When a shard's next checkpoint is due.

use std::time::Duration;

use domain::time::now;
use tokio::time::Instant;

use crate::{Commit, Spec};

/// Outputs reach the database this soon, which is how long a reader waits for what the bus lost.
pub(crate) const STORE_WITHIN: Duration = Duration::from_millis(750);
pub(crate) const CHECKPOINT_WITHIN: Duration = Duration::from_secs(60);
/// Each site that has changed puts the checkpoint off by this much, so that a large fleet's are rare.
const WAIT_FOR_EACH_SITE: Duration = Duration::from_millis(250);
/// So many rows bring a checkpoint, which keeps its transaction short. On SQLite every other writer waits for it.
const MOST_ROWS: usize = 4096;

/// Beyond any of these, a checkpoint is large.
const FEW_SITES: u32 = 64;
const FEW_ROWS: usize = 512;
const FEW_BYTES: usize = 1 << 20;

/// What has happened since the checkpoint.
#[derive(Default)]
pub(crate) struct Pending {
    since: Option<Instant>,
    /// The soonest checkpoint that was asked for, or else the shard's next turn.
    asked: Option<Instant>,
    pub sites: u32,
    pub bytes: usize,
    pub rows: usize,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.since.is_none()
    }

    pub fn is_large(&self) -> bool {
        self.sites > FEW_SITES || self.rows > FEW_ROWS || self.bytes > FEW_BYTES
    }

    pub fn due(&self, spec: &Spec) -> Option<Instant> {
        let wait = if self.bytes >= spec.checkpoint_bytes || self.rows >= MOST_ROWS {
            Duration::ZERO
        } else if self.sites == 0 {
            CHECKPOINT_WITHIN
        } else {
            spec.checkpoint_after + self.sites * WAIT_FOR_EACH_SITE
        };
        self.since.map(|since| since + wait).into_iter().chain(self.asked).min()
    }

    pub fn ask(&mut self, commit: Commit, turn: Turn) {
        let now = Instant::now();
        let due = now + if commit > Commit::InTurn { STORE_WITHIN / 2 } else { turn.remaining() };
        self.since.get_or_insert(now);
        self.asked = Some(self.asked.map_or(due, |asked| asked.min(due)));
    }
}

/// A shard's own moment in each minute. Together, the checkpoints would all load the database at once.
#[derive(Clone, Copy)]
pub(crate) struct Turn(i64);

impl Turn {
    const PERIOD: i64 = CHECKPOINT_WITHIN.as_micros() as i64;

    pub fn of(stage: &str, shard: u32, shards: u32) -> Self {
        Self(i64::from(crc32fast::hash(stage.as_bytes())) + Self::PERIOD * i64::from(shard) / i64::from(shards))
    }

    fn remaining(self) -> Duration {
        Duration::from_micros((self.0 - now()).rem_euclid(Self::PERIOD) as u64)
    }
}
