//! A site's main chain.

use std::collections::BTreeMap;

use domain::{Micros, time::now};
use pipeline::archive;
use runtime::Context;
use serde::{Deserialize, Serialize};
use store::{Row, Transaction, params};
use tonic::Status;

use super::{Chained, Columns, Extension, Head, digest};

pub(super) const SEAL: &str = "seal";
pub(super) const ANCHORS: &str = "anchors";

/// The heads of a site's other chains, by table.
pub(super) type Seal = BTreeMap<String, Head>;

/// By table. Each link of this kind repeats those before it, so only the last matters.
pub(super) type Anchors = BTreeMap<String, Anchor>;

/// The last link that retention removed, having been `written` before `before`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchor {
    pub last: Head,
    pub before: Micros,
    pub made: Micros,
}

/// A table whose rows the ledger holds digests of. A row that changes is noted again.
pub struct Noted {
    pub(super) kind: &'static str,
    pub(super) table: &'static str,
    /// The first two are its ID within the site, and when it was last written.
    columns: Columns,
}

pub const EVENT: Noted = Noted {
    kind: "event",
    table: "events",
    columns: Columns("event_id:i recorded:i subject_id:t who:t effective:i summary:t message:b"),
};
pub const DESCRIPTION: Noted =
    Noted { kind: "description", table: "site_revisions", columns: Columns("revision:i applied:i description:t") };
pub const ALARM: Noted = Noted {
    kind: "alarm",
    table: "alarms",
    columns: Columns(
        "alarm_id:i written:i subject_id:t kind:t critical:f message:t raised:i cleared:i past:f acknowledged_by:t
         acknowledged:i note:t",
    ),
};
pub const REPORT: Noted = Noted {
    kind: "report",
    table: "reports",
    columns: Columns("report_id:i written:i month:t revision:i issued_by:t changes:i figures:b html:b csv:b"),
};

impl Noted {
    /// A query for the rows of the site `$1` whose IDs compare to `$2` as `comparison` says, by ID.
    pub(super) fn select(&self, comparison: &str) -> String {
        let (names, id) = (self.columns.names(), self.columns.each().next().unwrap_or_default().0);
        format!("SELECT {names} FROM {} WHERE site_id = $1 AND {id} {comparison} $2 ORDER BY {id}", self.table)
    }

    pub(super) fn digest(&self, row: &Row) -> store::Result<String> {
        Ok(hex::encode(digest(&[], &self.columns.read(row, 0)?)))
    }

    /// Adds a row, as it now stands, to the ledger.
    pub async fn note(&self, tx: &mut Transaction, ledger: &mut Extension, site: &str, id: i64) -> store::Result<()> {
        let row = tx.fetch_optional(&self.select("="), params![site, id]).await?;
        ledger.push(site, params![self.kind, id, row.map_or(Ok(String::new()), |row| self.digest(&row))?]);
        Ok(())
    }

    /// The ID for a site's next row. The caller holds the site's ledger.
    pub async fn next_id(&self, tx: &mut Transaction, site: &str) -> store::Result<i64> {
        let id = self.columns.each().next().unwrap_or_default().0;
        let sql = format!("SELECT COALESCE(MAX({id}), 0) + 1 FROM {} WHERE site_id = $1", self.table);
        tx.fetch(&sql, params![site]).await?[0].get(0)
    }
}

pub async fn open(tx: &mut Transaction, sites: &[&str]) -> store::Result<Extension> {
    Extension::begin(tx, Chained::Ledger, sites, now()).await
}

/// What stands for a group where a site's ID would.
pub fn of_group(group: &str) -> String {
    format!("group:{group}")
}

/// Where each of a site's chains ends according to its writer, whatever rows there are.
pub(super) async fn heads(context: &Context, site: &str) -> Result<Seal, Status> {
    let tables = [Chained::Ledger].into_iter().chain(Chained::sealed()).map(|chained| format!("'{}'", chained.table()));
    let tables = tables.collect::<Vec<_>>().join(", ");
    let sql = format!("SELECT sequence, chain, chained FROM chain_heads WHERE chained IN ({tables}) AND site_id = $1");
    let mut heads = Seal::new();
    for row in context.db.fetch(&sql, params![site]).await? {
        heads.insert(row.get(2)?, Head::from_row(&row)?);
    }
    for topic in pipeline::Topic::ALL {
        let (sequence, hash) = archive::chain_end(context, topic, site).await?;
        heads.insert(archive::table(topic), Head { sequence, hash });
    }
    Ok(heads)
}

/// A head that vouches for all of a site's records so far.
pub async fn seal(context: &Context, site: &str) -> Result<Head, Status> {
    let mut heads = heads(context, site).await?;
    heads.remove(&Chained::Ledger.table());
    let content = serde_json::to_string(&heads).expect("heads are text");
    let mut tx = context.db.begin().await?;
    let mut ledger = open(&mut tx, &[site]).await?;
    let same = "SELECT 1 FROM ledger WHERE site_id = $1 AND sequence = $2 AND content = $3";
    if tx.fetch(same, params![site, ledger.head(site).sequence, &content]).await?.is_empty() {
        ledger.push(site, params![SEAL, 0, content]);
    }
    let head = ledger.head(site);
    ledger.finish(&mut tx).await?;
    tx.commit().await?;
    Ok(head)
}

pub(super) async fn anchors(context: &Context, site: &str) -> store::Result<Anchors> {
    let sql = "SELECT content FROM ledger WHERE site_id = $1 AND kind = $2 ORDER BY sequence DESC LIMIT 1";
    let row = context.db.fetch_optional(sql, params![site, ANCHORS]).await?;
    // Damaged anchors count as none, and the check then reports both their link and what they stood for.
    Ok(row.and_then(|row| serde_json::from_str(&row.get::<String>(0).ok()?).ok()).unwrap_or_default())
}
