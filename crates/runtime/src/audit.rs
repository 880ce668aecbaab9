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

/// Logs a change within the transaction that makes it, and gives the entry's ID. All who log take turns from here
/// until they commit.
pub async fn log(tx: &mut Transaction, change: Change<'_>) -> store::Result<i64> {
    let next = "UPDATE counters SET value = value + 1 WHERE name = 'audit' RETURNING value";
    let id: i64 = tx.fetch(next, params![]).await?[0].get(0)?;
    let entry = params![id, now(), change.who, change.site_id, change.token_id, change.summary];
    tx.execute("INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6)", entry).await?;
    Ok(id)
}

/// The last entry that this process has seen. Its time tells it from another of the same ID after a restore.
pub(crate) type Seen = Option<(i64, Micros)>;

impl Context {
    /// Forgets the sites and tokens that have changed. It runs twice a second; call it to see a change at once.
    pub async fn catch_up(&self) -> store::Result<()> {
        let mut seen = self.seen.lock().await;
        if let Some((id, time)) = *seen {
            let sql = "SELECT entry_id, time, site_id, token_id FROM audit WHERE entry_id >= $1 ORDER BY entry_id";
            let entries = self.db.fetch(sql, params![id]).await?;
            if let [first, later @ ..] = &entries[..]
                && (first.get(0)?, first.get(1)?) == (id, time)
            {
                for entry in later {
                    self.sites.forget(Some(&entry.get::<String>(2)?));
                    self.tokens.forget(Some(&entry.get::<String>(3)?));
                    *seen = Some((entry.get(0)?, entry.get(1)?));
                }
                return Ok(());
            }
        }
        let newest = "SELECT entry_id, time FROM audit ORDER BY entry_id DESC LIMIT 1";
        let newest = self.db.fetch_optional(newest, params![]).await?;
        self.sites.forget(None);
        self.tokens.forget(None);
        *seen = newest.map(|entry| store::Result::Ok((entry.get(0)?, entry.get(1)?))).transpose()?;
        Ok(())
    }
}
