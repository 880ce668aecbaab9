//! The log of who changed what, from which every process also learns which sites and tokens to read again.

use domain::{Micros, time::now};
use store::{Transaction, params};

use crate::Context;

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
        if let Some(mark) = *seen {
            let sql = "SELECT {columns} FROM audit WHERE entry_id >= $1 ORDER BY entry_id";
            let entries: Vec<Entry> = self.db.fetch(sql, params![mark.entry_id]).await?;
            if let [first, later @ ..] = &entries[..]
                && first.mark() == mark
            {
                for entry in later {
                    self.sites.forget(Some(&entry.site_id));
                    self.tokens.forget(Some(&entry.token_id));
                    *seen = Some(entry.mark());
                }
                return Ok(());
            }
        }
        let newest = "SELECT {columns} FROM audit ORDER BY entry_id DESC LIMIT 1";
        *seen = self.db.fetch_optional(newest, params![]).await?;
        self.sites.forget(None);
        self.tokens.forget(None);
        Ok(())
    }
}
