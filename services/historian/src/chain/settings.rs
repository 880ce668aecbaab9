//! The retention settings over time, in a ledger of their own that retention leaves alone.

use std::collections::BTreeMap;

use domain::{Micros, time::now};
use runtime::{Context, SYSTEM, audit};
use store::{Db, params};

use super::ledger::{self, Link};

/// What stands for the settings where a site's ID would. No site or group can have it.
pub(super) const OWNER: &str = "centre:retention";
const KIND: &str = "retention";

/// How many days each table's rows are kept.
pub(super) type Days = BTreeMap<String, i64>;

store::row!(
    struct Noted {
        written: Micros,
        content: String,
    }
);

/// Settings, and when they ceased to hold.
pub(super) struct Period {
    pub days: Days,
    pub until: Micros,
}

/// Adds the settings to their ledger, unless they are its last.
pub(super) async fn note(context: &Context, days: &Days) -> store::Result<()> {
    let content = serde_json::to_string(days).expect("settings are plain data");
    let mut tx = context.db.begin().await?;
    let mut links = ledger::open(&mut tx, &[OWNER]).await?;
    let last = "SELECT content FROM ledger WHERE site_id = $1 ORDER BY sequence DESC LIMIT 1";
    let last: Option<String> = tx.fetch_optional(last, params![OWNER]).await?;
    if last.as_ref() == Some(&content) {
        return Ok(());
    }
    if last.is_some() {
        let summary = format!("changed the days that records are kept to {content}");
        audit::log(&mut tx, audit::Change { who: SYSTEM, summary: &summary, ..Default::default() }).await?;
    }
    links.push(OWNER, Link::new(KIND, 0, content));
    links.finish(&mut tx).await?;
    tx.commit().await
}

/// Those that have been replaced. The last in the ledger is left out: what holds now, the historian knows by itself.
pub(super) async fn earlier(db: &Db) -> store::Result<Vec<Period>> {
    let sql = "SELECT {columns} FROM ledger WHERE site_id = $1 ORDER BY sequence";
    let noted: Vec<Noted> = db.fetch(sql, params![OWNER]).await?;
    let period = |pair: &[Noted]| Period {
        days: serde_json::from_str(&pair[0].content).unwrap_or_default(),
        until: pair[1].written.min(now()),
    };
    Ok(noted.windows(2).map(period).collect())
}
