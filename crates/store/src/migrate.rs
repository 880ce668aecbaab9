//! Brings the tables up to date.
//!
//! A released migration never changes, and a new one only adds, so replicas of the release before keep working
//! through a rolling upgrade or a rollback. A line that starts with `--postgres` or `--sqlite` runs only there.

use crate::{Db, Result, params};

const MIGRATIONS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/migrations.rs"));

pub(crate) async fn migrate(db: &Db) -> Result<()> {
    let own_lines = if db.is_postgres() { "\n--postgres " } else { "\n--sqlite " };
    let mut tx = db.patient().begin().await?;
    tx.lock_schema().await?;
    tx.script("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)").await?;
    for &(name, sql) in MIGRATIONS {
        if tx.execute("INSERT INTO migrations (name) VALUES ($1) ON CONFLICT DO NOTHING", params![name]).await? == 1 {
            tx.script(&format!("\n{sql}").replace(own_lines, "\n")).await?;
        }
    }
    tx.commit().await
}
