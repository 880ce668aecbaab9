//! What the last revision of each month's report was made from, and whether that still holds.
//!
//! A site's hour averages are numbered in the order written. A report holds until an hour that it rests on gets a
//! higher number than it has seen, or until a later event is about its month. Each issue moves the numbers of its
//! owner's other reports up, so a listing reads only the hours that have been written since the last issue.

use std::collections::{BTreeMap, HashSet};

use domain::Micros;
use emissions::{Month, Span};
use runtime::Context;
use store::{Db, Transaction, params};
use tonic::Status;

use super::{Listed, Logbook, Owner};

store::row!(
    /// One site's part in a report.
    #[derive(Clone)]
    pub struct Basis {
        pub owner: String,
        pub month: String,
        pub site_id: String,
        pub revision: u32,
        pub start_time: Micros,
        pub end_time: Micros,
        /// The report has taken in every hour of that time up to this number.
        pub sequence: i64,
        /// And every event up to this one.
        pub event_id: i64,
        pub outdated: bool,
    }
);

store::row!(
    struct Written {
        sequence: i64,
        start_time: Micros,
    }
);

store::row!(
    /// The hours of one point that were written for one reason.
    pub struct Cause {
        pub point_id: String,
        pub reason: String,
        pub hours: u32,
        pub start_time: Micros,
        pub end_time: Micros,
    }
);

impl Basis {
    pub fn span(&self) -> Span {
        Span { start: self.start_time, end: self.end_time }
    }

    /// Why hours that the report rests on have been written since, oldest first.
    pub async fn causes(&self, db: &Db) -> store::Result<Vec<Cause>> {
        let sql = "SELECT point_id, reason, COUNT(DISTINCT start_time) AS hours, MIN(start_time) AS start_time,
                          MAX(end_time) AS end_time
                   FROM hour_averages WHERE site_id = $1 AND sequence > $2 AND start_time >= $3 AND start_time < $4
                   GROUP BY point_id, reason ORDER BY MIN(sequence)";
        let mut causes: Vec<Cause> =
            db.fetch(sql, params![&self.site_id, self.sequence, self.start_time, self.end_time]).await?;
        for cause in causes.iter_mut().filter(|cause| cause.reason.is_empty()) {
            cause.reason = "readings for hours that had none".to_owned();
        }
        Ok(causes)
    }
}

/// The number of the last of a site's hours that had been written by `time`.
pub async fn last_sequence(db: &Db, site_id: &str, time: Micros) -> store::Result<i64> {
    let sql = "SELECT sequence FROM hour_averages WHERE site_id = $1 AND written <= $2 ORDER BY sequence DESC LIMIT 1";
    Ok(db.fetch_optional(sql, params![site_id, time]).await?.unwrap_or(0))
}

/// Those of `reports`, each of which is the last revision of its month.
pub(super) async fn read(context: &Context, owner: &Owner, reports: &[&Listed]) -> Result<Vec<Basis>, Status> {
    let mut bases = Vec::new();
    for report in reports {
        let sql = "SELECT {columns} FROM report_bases WHERE owner = $1 AND month = $2 AND revision = $3";
        let stored = context.db.fetch(sql, params![owner.key(), &report.month, report.revision]).await?;
        if stored.is_empty() {
            bases.extend(from_time_of_issue(context, owner, report).await?);
        }
        bases.extend(stored);
    }
    Ok(bases)
}

/// For a report that release 0.1.0 issued.
async fn from_time_of_issue(context: &Context, owner: &Owner, report: &Listed) -> Result<Vec<Basis>, Status> {
    let month: Month = report.month.parse().map_err(Status::data_loss)?;
    let mut bases = Vec::new();
    for site in owner.sites_in(context, month).await? {
        let span = month.span(&site.timezone);
        let sql = "SELECT MAX(event_id) FROM events WHERE site_id = $1 AND recorded <= $2";
        let event_id: Option<i64> = context.db.fetch_one(sql, params![&site.id, report.written]).await?;
        bases.push(Basis {
            owner: owner.key(),
            month: report.month.clone(),
            site_id: site.id.clone(),
            revision: report.revision,
            start_time: span.start,
            end_time: span.end,
            sequence: last_sequence(&context.db, &site.id, report.written).await?,
            event_id: event_id.unwrap_or(0),
            outdated: false,
        });
    }
    Ok(bases)
}

/// Marks those that no longer hold, and moves the others up to the hours written so far.
pub async fn check(context: &Context, bases: &mut [Basis]) -> Result<(), Status> {
    let db = &context.db;
    let mut by_site: BTreeMap<String, Vec<&mut Basis>> = BTreeMap::new();
    for basis in bases.iter_mut().filter(|basis| !basis.outdated) {
        by_site.entry(basis.site_id.clone()).or_default().push(basis);
    }
    for (site_id, bases) in by_site {
        let head = last_sequence(db, &site_id, Micros::MAX).await?;
        let seen = bases.iter().map(|basis| basis.sequence).min().unwrap_or(head);
        let end = bases.iter().map(|basis| basis.end_time).max().unwrap_or_default();
        let sql = "SELECT {columns} FROM hour_averages WHERE site_id = $1 AND sequence > $2 AND start_time < $3";
        let written: Vec<Written> = db.fetch(sql, params![&site_id, seen, end]).await?;
        let Some(site) = context.sites.current(&site_id).await? else { continue };
        let logbook = Logbook::read(db, &site).await?;
        for basis in bases {
            let month: Month = basis.month.parse().map_err(Status::data_loss)?;
            let month = Span { start: month.span(&site.timezone).start.max(basis.start_time), end: basis.end_time };
            let is_news = |hour: &Written| hour.sequence > basis.sequence && basis.span().contains(hour.start_time);
            if written.iter().any(is_news) || logbook.last_id_about(month) > basis.event_id {
                basis.outdated = true;
            } else {
                basis.sequence = head;
            }
        }
    }
    Ok(())
}

pub fn outdated_months(bases: &[Basis]) -> HashSet<&str> {
    bases.iter().filter(|basis| basis.outdated).map(|basis| basis.month.as_str()).collect()
}

/// Stores the bases of one month's report in place of those it had, and the checked ones of the owner's other months.
/// The caller holds the owner's ledger.
pub async fn store(tx: &mut Transaction, fresh: Vec<Basis>, mut checked: Vec<Basis>) -> store::Result<()> {
    let Some(Basis { owner, month, .. }) = fresh.first() else { return Ok(()) };
    checked.retain(|basis| basis.month != *month);
    // Another month may have been issued again since it was checked.
    let unless_newer = "ON CONFLICT (owner, month, site_id) DO UPDATE
        SET revision = excluded.revision, start_time = excluded.start_time, sequence = excluded.sequence,
            event_id = excluded.event_id, outdated = excluded.outdated
        WHERE report_bases.revision <= excluded.revision AND report_bases.sequence <= excluded.sequence
            AND report_bases.event_id <= excluded.event_id";
    tx.insert_with("report_bases", checked, unless_newer).await?;
    tx.execute("DELETE FROM report_bases WHERE owner = $1 AND month = $2", params![owner, month]).await?;
    tx.insert("report_bases", fresh).await
}
