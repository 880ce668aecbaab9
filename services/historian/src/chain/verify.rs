//! Checks a site's stored records against its chains.

use std::collections::{BTreeMap, HashMap};

use api::v1::VerifyRecordsResponse;
use domain::{
    Micros, Site,
    time::{DAY, MINUTE, now, timestamp},
};
use runtime::Context;
use store::{FromRow, Row, params};
use tonic::Status;

use super::{
    Chained, Head,
    ledger::{self, Anchor, Link, Noted, Seal},
    retention::Retention,
    settings,
};

const MOST_PROBLEMS: usize = 100;
/// An event reaches the ledger a moment after its table.
const UNNOTED_FOR: Micros = 10 * MINUTE;

pub async fn verify(
    context: &Context,
    retention: &Retention,
    site: &Site,
    head: Option<Head>,
) -> Result<VerifyRecordsResponse, Status> {
    let mut found = VerifyRecordsResponse::default();
    let earlier_settings = &settings::earlier(&context.db).await?;
    let group = ledger::of_group(&site.group);
    for (owner, head) in [(site.id.as_str(), head), (group.as_str(), None)] {
        Check { context, retention, earlier_settings, site: owner, found: &mut found }.all(head).await?;
    }
    let mut of_settings = VerifyRecordsResponse::default();
    Check { context, retention, earlier_settings, site: settings::OWNER, found: &mut of_settings }.all(None).await?;
    found.problems.extend(of_settings.problems.iter().map(|problem| format!("the retention settings' {problem}")));
    if found.problems.is_empty() {
        found.head = ledger::seal(context, &site.id).await?.to_string();
    }
    Ok(found)
}

/// Links that a chain must have, each with who says so.
type Promised = BTreeMap<i64, Vec<(Head, &'static str)>>;

fn promise(promised: &mut Promised, head: Head, by: &'static str) {
    promised.entry(head.sequence).or_default().push((head, by));
}

struct Check<'a> {
    context: &'a Context,
    retention: &'a Retention,
    earlier_settings: &'a [settings::Period],
    site: &'a str,
    found: &'a mut VerifyRecordsResponse,
}

impl Check<'_> {
    async fn all(&mut self, given: Option<Head>) -> Result<(), Status> {
        let anchors = ledger::anchors(self.context, self.site).await?;
        let anchor = |chained: Chained| anchors.get(&chained.table()).copied().unwrap_or_default();
        let mut promised: HashMap<String, Promised> = HashMap::new();
        for (table, head) in ledger::heads(self.context, self.site).await? {
            promise(promised.entry(table).or_default(), head, "its recorded end");
        }

        let mut of_ledger = promised.remove(&Chained::Ledger.table()).unwrap_or_default();
        if let Some(head) = given {
            if head.sequence < anchor(Chained::Ledger).last.sequence.max(1) {
                self.problem("the given head lies before what is left of the chain, so it proves nothing".to_owned());
            }
            promise(&mut of_ledger, head, "the given head");
        }
        let mut noted: HashMap<String, BTreeMap<i64, String>> = HashMap::new();
        let read_link = |row: &Row| {
            let Link { kind, record_id, content } = Link::from_row(row)?;
            if kind == ledger::SEAL {
                for (table, head) in serde_json::from_str::<Seal>(&content).unwrap_or_default() {
                    promise(promised.entry(table).or_default(), head, "a seal");
                }
            } else {
                noted.entry(kind).or_default().insert(record_id, content);
            }
            Ok(())
        };
        let end = self.walk(Chained::Ledger, anchor(Chained::Ledger), &of_ledger, read_link).await?;

        for table in [ledger::EVENT, ledger::DESCRIPTION, ledger::ALARM, ledger::ALARM_REVISION, ledger::REPORT] {
            let digests = noted.remove(table.kind).unwrap_or_default();
            self.compare(&table, digests, anchor(Chained::Ledger).before, end).await?;
        }
        for chained in Chained::sealed() {
            let promised = promised.remove(&chained.table()).unwrap_or_default();
            self.walk(chained, anchor(chained), &promised, |_| Ok(())).await?;
        }
        Ok(())
    }

    /// Follows one chain from its anchor, and gives the number of its last link.
    async fn walk(
        &mut self,
        chained: Chained,
        anchor: Anchor,
        promised: &Promised,
        mut visit: impl FnMut(&Row) -> store::Result<()>,
    ) -> store::Result<i64> {
        let (table, order, columns) = (chained.table(), chained.order(), chained.column_list());
        let page = if matches!(chained, Chained::Chunks(_)) { 100 } else { 2000 };
        let sql =
            format!("SELECT {columns} FROM {table} WHERE site_id = $1 AND {order} > $2 ORDER BY {order} LIMIT {page}");
        let count_at = format!("SELECT COUNT(*) FROM {table} WHERE site_id = $1 AND {order} = $2");
        let (mut previous, mut after, mut seen) = (anchor.last, i64::MIN, 0);
        let mut oldest = None;
        self.keeps_promises(&table, previous, promised);
        self.allows_anchor(chained, anchor, promised);
        loop {
            let rows = self.context.db.fetch_rows(&sql, params![self.site, after]).await?;
            let Some(last) = rows.last() else { break };
            after = last.get(order)?;
            seen += rows.len();
            // Paging would step over a row that shares its place with the last of a page.
            if self.context.db.fetch_one::<i64>(&count_at, params![self.site, after]).await? > 1 {
                self.problem(format!("{table}: a record was added"));
            }
            for row in rows {
                let (stored, written): (_, Micros) = (Head::from_row(&row).unwrap_or_default(), row.get("written")?);
                let name = || format!("{table}: record {}, written {},", stored.sequence, timestamp(written));
                if stored.sequence <= previous.sequence {
                    let behind_anchor =
                        (1..=anchor.last.sequence).contains(&stored.sequence) && written < anchor.before;
                    let expiring = behind_anchor && (0..DAY).contains(&(now() - anchor.made + MINUTE));
                    if !expiring {
                        self.problem(format!("{} was added or moved", name()));
                    }
                    continue;
                }
                if stored.sequence > previous.sequence + 1 {
                    self.removed(&table, previous.sequence + 1, stored.sequence - 1);
                } else if chained.link(&previous.hash, &row).ok() != Some(stored.hash) {
                    self.problem(format!("{} was changed", name()));
                }
                // A row that cannot be read has just been reported as changed.
                visit(&row).ok();
                self.keeps_promises(&table, stored, promised);
                (previous, oldest) = (stored, oldest.or(Some(written)));
            }
        }
        if let Some(last) = promised.keys().next_back().filter(|last| **last > previous.sequence) {
            self.removed(&table, previous.sequence + 1, *last);
        }
        if anchor.last.sequence > 0 {
            // Unlike the anchor's own time, that of a link which is left is vouched for by the head.
            let left =
                oldest.map_or("none is left".to_owned(), |time| format!("the rest date from {}", timestamp(time)));
            self.found
                .anchors
                .push(format!("{table}: retention removed the first {}, and {left}", anchor.last.sequence));
        }
        self.found.records += seen as u64;
        Ok(previous.sequence)
    }

    /// Anybody can write an anchor, so what it removed must be as old as retention demands, or demanded then.
    fn allows_anchor(&mut self, chained: Chained, anchor: Anchor, promised: &Promised) {
        let removed = promised.range(..=anchor.last.sequence).flat_map(|(_, heads)| heads).map(|(head, _)| *head);
        let latest = removed.chain([anchor.last]).map(Head::written).fold(anchor.before, Micros::max);
        let kept = self.retention.kept(chained);
        if anchor == Anchor::default() || latest <= now() - kept {
            return;
        }
        let table = chained.table();
        let allowed_by = self.earlier_settings.iter().rev().find_map(|period| {
            let days = *period.days.get(&table).filter(|days| **days >= 1)?;
            (latest <= period.until.saturating_sub(days.saturating_mul(DAY))).then_some((days, period.until))
        });
        let removed = format!("{table}: records up to {} were removed", timestamp(latest));
        match allowed_by {
            Some((days, until)) => self
                .found
                .anchors
                .push(format!("{removed} under a setting of {days} days, which held until {}", timestamp(until))),
            None => self.problem(format!("{removed}, though {} days are to be kept", kept / DAY)),
        }
    }

    fn keeps_promises(&mut self, table: &str, link: Head, promised: &Promised) {
        if let Some((_, by)) = promised.get(&link.sequence).into_iter().flatten().find(|(head, _)| *head != link) {
            self.problem(format!("{table}: the chain up to record {} does not match {by}", link.sequence));
        }
    }

    /// Compares a table's rows with the ledger's digests of them, which were read up to the link `end`.
    async fn compare(
        &mut self,
        table: &Noted,
        mut digests: BTreeMap<i64, String>,
        anchored: Micros,
        end: i64,
    ) -> store::Result<()> {
        let (sql, mut after, mut suspects) = (table.select(">") + " LIMIT 50", i64::MIN, Vec::new());
        let newest = digests.keys().next_back().copied().unwrap_or(0);
        loop {
            let rows = self.context.db.fetch_rows(&sql, params![self.site, after]).await?;
            let Some(last) = rows.last() else { break };
            after = last.get(table.id_column())?;
            for row in rows {
                let id: i64 = row.get(table.id_column())?;
                let written: Micros = row.get(table.written_column())?;
                self.found.records += 1;
                let on_its_way = id > newest && (now() - written).abs() < UNNOTED_FOR;
                match digests.remove(&id) {
                    Some(digest) if (table.digest)(&row).ok().as_ref() != Some(&digest) => {
                        suspects.push((id, "changed"))
                    }
                    None if !on_its_way && (anchored == 0 || written >= anchored) => suspects.push((id, "added")),
                    _ => {}
                }
            }
        }
        suspects.extend(digests.into_keys().map(|id| (id, "removed")));
        // The site goes on working during the check.
        let since = "SELECT 1 FROM ledger WHERE site_id = $1 AND sequence > $2 AND kind = $3 AND record_id = $4";
        for (id, what) in suspects.into_iter().take(MOST_PROBLEMS) {
            if !self.context.db.exists(since, params![self.site, end, table.kind, id]).await? {
                self.problem(format!("{}: {} {id} of {} was {what}", table.table, table.kind, self.site));
            }
        }
        Ok(())
    }

    fn removed(&mut self, table: &str, first: i64, last: i64) {
        let which =
            if first == last { format!("record {first} was") } else { format!("records {first} to {last} were") };
        self.problem(format!("{table}: {which} removed"));
    }

    fn problem(&mut self, problem: String) {
        if self.found.problems.len() < MOST_PROBLEMS {
            self.found.problems.push(problem);
        }
    }
}
