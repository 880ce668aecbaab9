//! Notices that the database has been restored from a backup.
//!
//! There are two signs. The database is another than the one that its rows describe, or its audit log lacks an entry
//! that this process has seen. `up` keeps that entry's mark in a file beside the database, so it outlives the process.
//! The optimizer and the historian act on the row that is left in `restores`.

use std::{fs, path::PathBuf};

use domain::{Micros, time::now};
use store::{Db, TIMELINE, Trait, Transaction, params};

use crate::{
    Context, SYSTEM,
    audit::{self, Mark},
};

const WITNESS_FILE: &str = "last-change";
const KNOWN_IDENTITY: &str = "SELECT {columns} FROM database_identity";

store::row!(
    pub struct Restore {
        /// Its entry in the audit log. Those before it come from the backup.
        pub entry_id: i64,
        pub noticed: Micros,
        /// The time of the newest entry that the backup holds.
        pub last_change: Micros,
        pub loops_ended: Option<Micros>,
        pub alarmed: Option<Micros>,
    }
);

impl Restore {
    pub async fn latest(db: &Db) -> store::Result<Option<Self>> {
        db.fetch_optional("SELECT {columns} FROM restores ORDER BY entry_id DESC LIMIT 1", params![]).await
    }
}

impl Context {
    /// Records a restore that has not been recorded yet.
    pub async fn check_for_restore(&self) -> store::Result<()> {
        self.catch_up().await?;
        check_identity(&self.db, true).await
    }
}

/// `has_watched` says that this process has followed the audit log throughout, and so would know of a loss.
pub(crate) async fn check_identity(db: &Db, has_watched: bool) -> store::Result<()> {
    let known: Vec<Trait> = db.fetch(KNOWN_IDENTITY, params![]).await?;
    let present = db.identity().await?;
    if present.iter().all(|present| known.contains(present)) {
        return Ok(());
    }
    let mut tx = db.begin().await?;
    audit::lock(&mut tx).await?;
    let mut was_restored = false;
    for known in tx.fetch::<Trait>(KNOWN_IDENTITY, params![]).await? {
        let differs = present.iter().any(|present| present.name == known.name && present.value != known.value);
        // A failover also begins a timeline, and should leave closed loops running.
        let is_failover = has_watched && known.name == TIMELINE;
        was_restored |= differs && !is_failover;
    }
    if was_restored {
        record(&mut tx).await?;
    }
    tx.upsert("database_identity", &["name"], present).await?;
    tx.commit().await
}

/// Records a restore if the audit log has lost the entry at `seen`, unless another process has done so.
pub(crate) async fn check_for_loss(db: &Db, seen: Mark) -> store::Result<()> {
    let present = db.identity().await?;
    let mut tx = db.begin().await?;
    let last_id = audit::lock(&mut tx).await?;
    let other = "SELECT 1 FROM audit WHERE entry_id = $1 AND time <> $2";
    let is_lost = last_id < seen.entry_id || tx.exists(other, params![seen.entry_id, seen.time]).await?;
    if is_lost && !tx.exists("SELECT 1 FROM restores WHERE noticed > $1", params![seen.time]).await? {
        record(&mut tx).await?;
        tx.upsert("database_identity", &["name"], present).await?;
    }
    tx.commit().await
}

async fn record(tx: &mut Transaction) -> store::Result<()> {
    // A database without any entry is new, and holds nothing to review.
    let Some(newest) = tx.fetch_optional::<Mark>(audit::NEWEST, params![]).await? else { return Ok(()) };
    let summary = "found that the database was restored from a backup";
    tracing::warn!("{summary}");
    let entry_id = audit::log(tx, audit::Change { who: SYSTEM, summary, ..Default::default() }).await?;
    let restore = Restore { entry_id, noticed: now(), last_change: newest.time, loops_ended: None, alarmed: None };
    tx.insert("restores", vec![restore]).await
}

fn witness_file(db: &Db) -> Option<PathBuf> {
    Some(db.file()?.with_file_name(WITNESS_FILE))
}

/// The last entry that an earlier process saw. A file that a power cut has damaged says nothing.
pub(crate) fn read_witness(db: &Db) -> Option<Mark> {
    let text = fs::read_to_string(witness_file(db)?).ok()?;
    let (entry_id, time) = text.strip_suffix('\n')?.split_once(' ')?;
    Some(Mark { entry_id: entry_id.parse().ok()?, time: time.parse().ok()? })
}

pub(crate) fn write_witness(db: &Db, seen: Mark) {
    if let Some(file) = witness_file(db)
        && let Err(error) = fs::write(&file, format!("{} {}\n", seen.entry_id, seen.time))
    {
        tracing::warn!(%error, "cannot write {}", file.display());
    }
}
