//! Removes old rows. PostgreSQL partitions the large tables by time, so that their rows go by dropping a partition.

use domain::{Micros, time::DAY};

use crate::{Db, Result, params};

const SPAN: Micros = 30 * DAY;
const ROWS_FOUND_AT_ONCE: usize = 100_000;
const ROWS_DELETED_AT_ONCE: usize = 1000;

impl Db {
    /// Makes sure that `table` can take rows from `from` until a month after `to`.
    pub async fn prepare_partitions(&self, table: &str, from: Micros, to: Micros) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        let existing = self.partitions(table).await?;
        for number in (from / SPAN..=to / SPAN + 1).filter(|number| !existing.contains(number)) {
            let range = format!("FROM ({}) TO ({})", number * SPAN, (number + 1) * SPAN);
            self.alter(format!("CREATE TABLE IF NOT EXISTS {table}_{number} PARTITION OF {table} FOR VALUES {range}"))
                .await?;
        }
        Ok(())
    }

    /// Removes the rows of a partitioned table whose `column` lies before [`Db::expiry_boundary`] of `before`.
    pub async fn expire(&self, table: &str, column: &str, before: Micros) -> Result<()> {
        let boundary = Self::expiry_boundary(before);
        if !self.is_postgres() {
            return self.delete_before(table, column, boundary).await;
        }
        for number in self.partitions(table).await?.into_iter().filter(|number| number * SPAN < boundary) {
            self.alter(format!("DROP TABLE IF EXISTS {table}_{number}")).await?;
        }
        Ok(())
    }

    /// Removes the rows of a table without partitions whose `column` lies before `time`.
    pub async fn delete_before(&self, table: &str, column: &str, time: Micros) -> Result<()> {
        let db = self.patient();
        if self.is_postgres() {
            return db.execute(&format!("DELETE FROM {table} WHERE {column} < $1"), params![time]).await.map(drop);
        }
        // SQLite has one writer, so a reader finds the rows, and calls get their turn between the deletions.
        let find = format!("SELECT rowid FROM {table} WHERE {column} < $1 LIMIT {ROWS_FOUND_AT_ONCE}");
        loop {
            let found: Vec<i64> = db.fetch(&find, params![time]).await?;
            if found.is_empty() {
                return Ok(());
            }
            let delete =
                format!("DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each($1)) AND {column} < $2");
            for row_ids in found.chunks(ROWS_DELETED_AT_ONCE) {
                db.execute(&delete, params![format!("{row_ids:?}"), time]).await?;
            }
        }
    }

    /// Rows expire a partition at a time, in both databases: this is where the one that holds `time` begins.
    pub fn expiry_boundary(time: Micros) -> Micros {
        time / SPAN * SPAN
    }

    async fn partitions(&self, table: &str) -> Result<Vec<i64>> {
        let sql = "SELECT substring(inhrelid::regclass::text FROM '[0-9]+$')::bigint FROM pg_inherits
                   WHERE inhparent = $1::regclass AND inhrelid::regclass::text ~ '[0-9]$'";
        self.fetch(sql, params![table]).await
    }

    /// Gives up rather than queue behind a backup, where it would block every writer behind it.
    async fn alter(&self, sql: String) -> Result<()> {
        let mut tx = self.patient().begin().await?;
        tx.lock_schema().await?;
        tx.script(&format!("SET LOCAL lock_timeout = '2s'; {sql}")).await?;
        tx.commit().await
    }
}
