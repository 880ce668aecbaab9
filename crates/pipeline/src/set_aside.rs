//! Sites that a stage has failed on, as rows.

use std::fmt;

use domain::Micros;
use store::{Db, Transaction, params};
use tonic::Status;

const LONGEST_CAUSE: usize = 400;

store::row!(
    /// A site that one stage goes on without.
    #[derive(Clone, Debug)]
    pub struct SetAside {
        pub stage: String,
        pub shard: u32,
        pub site_id: String,
        pub since: Micros,
        pub cause: String,
        /// The site's stored state lacks its entries from this position on, but for the first `entries_done` there.
        pub(crate) next_position: i64,
        pub(crate) entries_done: u32,
        /// Outputs up to this position were published before the failure, and must not be made twice.
        pub(crate) published: i64,
        pub(crate) may_discard: bool,
    }
);

impl SetAside {
    /// By site and stage.
    pub async fn all(db: &Db) -> store::Result<Vec<Self>> {
        db.fetch("SELECT {columns} FROM set_aside ORDER BY site_id, stage", params![]).await
    }

    pub(crate) async fn of_shard(db: &Db, stage: &str, shard: u32) -> store::Result<Vec<Self>> {
        db.fetch("SELECT {columns} FROM set_aside WHERE stage = $1 AND shard = $2", params![stage, shard]).await
    }

    /// The first of `stages` that has set the site aside.
    pub async fn by_any(db: &Db, stages: &[&str], site_id: &str) -> store::Result<Option<Self>> {
        let sql = "SELECT {columns} FROM set_aside WHERE site_id = $1 ORDER BY stage";
        let rows: Vec<Self> = db.fetch(sql, params![site_id]).await?;
        Ok(rows.into_iter().find(|row| stages.contains(&row.stage.as_str())))
    }

    /// Lets the stages give up what they cannot use of a site. Says whether any has set it aside.
    pub async fn allow_discarding(tx: &mut Transaction, site_id: &str) -> store::Result<bool> {
        Ok(tx.execute("UPDATE set_aside SET may_discard = TRUE WHERE site_id = $1", params![site_id]).await? > 0)
    }

    /// Leaves `may_discard` of a stored row alone, as an admin may just have set it.
    pub(crate) async fn save(tx: &mut Transaction, rows: Vec<Self>) -> store::Result<()> {
        let update = "ON CONFLICT (stage, shard, site_id) DO UPDATE SET cause = excluded.cause,
                      next_position = excluded.next_position, entries_done = excluded.entries_done";
        tx.insert_with("set_aside", rows, update).await.map(drop)
    }

    pub(crate) async fn delete(&self, tx: &mut Transaction) -> store::Result<()> {
        let delete = "DELETE FROM set_aside WHERE stage = $1 AND shard = $2 AND site_id = $3";
        tx.execute(delete, params![&self.stage, self.shard, &self.site_id]).await.map(drop)
    }
}

impl fmt::Display for SetAside {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "site {:?} is set aside by {}: {}", self.site_id, self.stage, self.cause)
    }
}

/// One short line, which either database will store.
pub fn cause_of(error: &anyhow::Error) -> String {
    let describe = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<Status>() {
        Some(status) => status.message().to_owned(),
        None => cause.to_string(),
    };
    let causes: Vec<_> = error.chain().map(describe).collect();
    causes.join(": ").replace(char::is_control, " ").chars().take(LONGEST_CAUSE).collect()
}
