//! A site's main chain.

use std::collections::BTreeMap;

use domain::{Micros, time::now};
use pipeline::archive;
use runtime::Context;
use serde::{Deserialize, Serialize};
use store::{FromRow, IntoValues, Row, Transaction, params};
use tonic::Status;

use super::{Chained, Extension, Head, StoredHead, digest};

pub(super) const SEAL: &str = "seal";
pub(super) const ANCHORS: &str = "anchors";

pub type Ledger = Extension<Link>;

store::row!(
    /// What a link of the ledger holds.
    pub struct Link {
        pub kind: String,
        pub record_id: i64,
        pub content: String,
    }
);

impl Link {
    pub fn new(kind: &str, record_id: i64, content: String) -> Self {
        Self { kind: kind.to_owned(), record_id, content }
    }
}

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
    columns: &'static [&'static str],
    pub(super) digest: fn(&Row) -> store::Result<String>,
}

// A digest covers these columns in this order. Released digests must still match, so none is ever added.
store::row!(
    struct NotedEvent {
        event_id: i64,
        recorded: Micros,
        subject_id: String,
        who: String,
        effective: Micros,
        summary: String,
        message: Vec<u8>,
    }
);

store::row!(
    struct NotedDescription {
        revision: i64,
        applied: Micros,
        description: String,
    }
);

store::row!(
    struct NotedAlarm {
        alarm_id: i64,
        written: Micros,
        subject_id: String,
        kind: String,
        critical: bool,
        message: String,
        raised: Micros,
        cleared: Option<Micros>,
        past: bool,
        acknowledged_by: String,
        acknowledged: Option<Micros>,
        note: String,
    }
);

store::row!(
    struct NotedAlarmRevision {
        revision_id: i64,
        written: Micros,
        alarm_id: i64,
        reason: String,
        withdrawn: bool,
        message: String,
        raised: Micros,
        cleared: Option<Micros>,
    }
);

store::row!(
    struct NotedReport {
        report_id: i64,
        written: Micros,
        month: String,
        revision: i64,
        issued_by: String,
        changes: i64,
        figures: Vec<u8>,
        html: Vec<u8>,
        csv: Vec<u8>,
    }
);

pub const EVENT: Noted = Noted::new::<NotedEvent>("event", "events");
pub const DESCRIPTION: Noted = Noted::new::<NotedDescription>("description", "site_revisions");
pub const ALARM: Noted = Noted::new::<NotedAlarm>("alarm", "alarms");
pub const ALARM_REVISION: Noted = Noted::new::<NotedAlarmRevision>("alarm revision", "alarm_revisions");
pub const REPORT: Noted = Noted::new::<NotedReport>("report", "reports");

fn digest_of<T: IntoValues>(row: &Row) -> store::Result<String> {
    Ok(hex::encode(digest(&[], &T::from_row(row)?.into_values())))
}

impl Noted {
    const fn new<T: IntoValues>(kind: &'static str, table: &'static str) -> Self {
        Self { kind, table, columns: <T as FromRow>::COLUMNS, digest: digest_of::<T> }
    }

    pub(super) fn id_column(&self) -> &'static str {
        self.columns[0]
    }

    pub(super) fn written_column(&self) -> &'static str {
        self.columns[1]
    }

    /// A query for the rows of the site `$1` whose IDs compare to `$2` as `comparison` says, by ID.
    pub(super) fn select(&self, comparison: &str) -> String {
        let names = self.columns.join(", ");
        let id = self.id_column();
        format!("SELECT {names} FROM {} WHERE site_id = $1 AND {id} {comparison} $2 ORDER BY {id}", self.table)
    }

    /// Adds a row, as it now stands, to the ledger.
    pub async fn note(&self, tx: &mut Transaction, ledger: &mut Ledger, site: &str, id: i64) -> store::Result<()> {
        let row = tx.fetch_rows(&self.select("="), params![site, id]).await?.pop();
        let content = row.as_ref().map(self.digest).transpose()?.unwrap_or_default();
        ledger.push(site, Link::new(self.kind, id, content));
        Ok(())
    }

    /// The ID for a site's next row. The caller holds the site's ledger.
    pub async fn next_id(&self, tx: &mut Transaction, site: &str) -> store::Result<i64> {
        let sql = format!("SELECT COALESCE(MAX({}), 0) + 1 FROM {} WHERE site_id = $1", self.id_column(), self.table);
        tx.fetch_one(&sql, params![site]).await
    }
}

pub async fn open(tx: &mut Transaction, sites: &[&str]) -> store::Result<Ledger> {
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
    let sql = format!("SELECT {{columns}} FROM chain_heads WHERE chained IN ({tables}) AND site_id = $1");
    let mut heads = Seal::new();
    for row in context.db.fetch::<StoredHead>(&sql, params![site]).await? {
        heads.insert(row.chained.clone(), row.head());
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
    if !tx.exists(same, params![site, ledger.head(site).sequence, &content]).await? {
        ledger.push(site, Link::new(SEAL, 0, content));
    }
    let head = ledger.head(site);
    ledger.finish(&mut tx).await?;
    tx.commit().await?;
    Ok(head)
}

pub(super) async fn anchors(context: &Context, site: &str) -> store::Result<Anchors> {
    let sql = "SELECT content FROM ledger WHERE site_id = $1 AND kind = $2 ORDER BY sequence DESC LIMIT 1";
    let row = context.db.fetch_rows(sql, params![site, ANCHORS]).await?.pop();
    // Damaged anchors count as none, and the check then reports both their link and what they stood for.
    Ok(row.and_then(|row| serde_json::from_str(&row.get::<String>("content").ok()?).ok()).unwrap_or_default())
}
