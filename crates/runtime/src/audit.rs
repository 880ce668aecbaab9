//! The log of who changed what, from which every process also learns which sites and tokens to read again.

use domain::{Micros, time::now};
use store::{Transaction, params};

use crate::{Context, restore};

pub(crate) const NEWEST: &str = "SELECT {columns} FROM audit ORDER BY entry_id DESC LIMIT 1";

#[derive(Default)]
pub struct Change<'a> {
    pub who: &'a str,
    pub site_id: &'a str,
    pub token_id: &'a str,
    pub summary: &'a str,
}

store::row!(
    pub struct Entry {
        pub entry_id: i64,
        pub time: Micros,
        pub who: String,
        pub site_id: String,
        pub token_id: String,
        pub summary: String,
    }
);

/// Keeps others from logging until the transaction ends, and gives the last entry's ID.
pub(crate) async fn lock(tx: &mut Transaction) -> store::Result<i64> {
    tx.fetch_one(&format!("SELECT value FROM counters WHERE name = 'audit' {}", tx.for_update()), params![]).await
}

/// Logs a change within the transaction that makes it, and gives the entry's ID. All who log take turns from here
/// until they commit.
pub async fn log(tx: &mut Transaction, change: Change<'_>) -> store::Result<i64> {
    let next = "UPDATE counters SET value = value + 1 WHERE name = 'audit' RETURNING value";
    let entry_id = tx.fetch_one(next, params![]).await?;
    let entry = Entry {
        entry_id,
        time: now(),
        who: change.who.to_owned(),
        site_id: change.site_id.to_owned(),
        token_id: change.token_id.to_owned(),
        summary: change.summary.to_owned(),
    };
    tx.insert("audit", vec![entry]).await?;
    Ok(entry_id)
}

store::row!(
    /// A place in the log. Its time tells it from another entry of the same ID after a restore.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mark {
        pub entry_id: i64,
        pub time: Micros,
    }
);

impl Entry {
    fn mark(&self) -> Mark {
        Mark { entry_id: self.entry_id, time: self.time }
    }
}

impl Context {
    /// Forgets the sites and tokens that have changed. It runs twice a second; call it to see a change at once.
    pub async fn catch_up(&self) -> store::Result<()> {
        let mut seen = self.seen.lock().await;
        let newest = self.forget_changes_after(*seen).await?;
        if let Some(newest) = newest.filter(|newest| *seen != Some(*newest)) {
            restore::write_witness(&self.db, newest);
        }
        *seen = newest;
        Ok(())
    }

    /// Gives the log's newest entry.
    async fn forget_changes_after(&self, seen: Option<Mark>) -> store::Result<Option<Mark>> {
        if let Some(seen) = seen {
            let sql = "SELECT {columns} FROM audit WHERE entry_id >= $1 ORDER BY entry_id";
            let entries: Vec<Entry> = self.db.fetch(sql, params![seen.entry_id]).await?;
            if entries.first().is_some_and(|first| first.mark() == seen) {
                for entry in &entries[1..] {
                    self.sites.forget(Some(&entry.site_id));
                    self.tokens.forget(Some(&entry.token_id));
                }
                return Ok(entries.last().map(Entry::mark));
            }
            restore::check_for_loss(&self.db, seen).await?;
        }
        let newest = self.db.fetch_optional(NEWEST, params![]).await?;
        self.sites.forget(None);
        self.tokens.forget(None);
        Ok(newest)
    }
}
