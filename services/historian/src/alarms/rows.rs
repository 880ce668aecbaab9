//! Alarms as rows, and the notices that each change leaves for its recipients.

use std::mem;

use api::{timestamp, v1};
use domain::{Micros, time::HOUR};
use emissions::alarm::{self, Change};
use runtime::{AppliedSite, Context};
use store::{Row, Transaction, Value, params};

use super::Desk;
use crate::chain::{Extension, ledger};

/// A site whose clock is slow never catches up, and is told all the same.
const LONGEST_HOLD: Micros = HOUR;

/// What [`describe`] reads, from `alarms AS a`.
pub const COLUMNS: &str =
    "a.site_id, a.alarm_id, a.subject_id, a.kind, a.critical, a.message, a.raised, a.cleared, a.past,
                           a.acknowledged_by, a.acknowledged, a.note";

pub fn describe(row: &Row) -> store::Result<v1::Alarm> {
    let kind: String = row.get(3)?;
    Ok(v1::Alarm {
        site_id: row.get(0)?,
        alarm_id: row.get(1)?,
        subject_id: row.get(2)?,
        title: alarm::title(&kind),
        kind,
        severity: if row.get(4)? { v1::Severity::Critical } else { v1::Severity::Warning }.into(),
        message: row.get(5)?,
        raise_time: timestamp(row.get(6)?),
        clear_time: row.get::<Option<Micros>>(7)?.and_then(timestamp),
        past: row.get(8)?,
        acknowledged_by: row.get(9)?,
        acknowledge_time: row.get::<Option<Micros>>(10)?.and_then(timestamp),
        note: row.get(11)?,
    })
}

#[derive(Clone, Copy)]
pub struct Recorder {
    /// How long after the last old data a backlog counts as drained.
    pub digest_after: Micros,
}

impl Recorder {
    pub async fn record(self, tx: &mut Transaction, desks: Vec<(&AppliedSite, &mut Desk)>) -> store::Result<()> {
        let changed = desks.iter().filter(|(_, desk)| !desk.changes.is_empty()).map(|(site, _)| site.id.as_str());
        let mut links = ledger::open(tx, &changed.collect::<Vec<_>>()).await?;
        let mut draining = Vec::new();
        for (site, desk) in desks {
            if mem::take(&mut desk.draining) || desk.changes.iter().any(|(_, past)| *past) {
                draining.push(Value::from(&site.id));
            }
            desk.urgent = false;
            for (change, past) in mem::take(&mut desk.changes) {
                self.write(tx, &mut links, &site.id, &site.group, &change, past).await?;
            }
        }
        let held = "SELECT site_id, MIN(created) FROM notices WHERE past AND site_id IN ({keys}) GROUP BY site_id";
        for digest in tx.fetch_by_keys(held, &draining).await? {
            let due = (links.written + self.digest_after).min(digest.get::<Micros>(1)? + LONGEST_HOLD);
            let hold = "UPDATE notices SET due = $1 WHERE site_id = $2 AND past";
            tx.execute(hold, params![due, digest.get::<String>(0)?]).await?;
        }
        links.finish(tx).await
    }

    pub async fn record_for_fleet(self, context: &Context, change: &Change) -> store::Result<()> {
        let mut tx = context.db.begin().await?;
        let mut links = ledger::open(&mut tx, &[""]).await?;
        self.write(&mut tx, &mut links, "", "", change, false).await?;
        links.finish(&mut tx).await?;
        tx.commit().await
    }

    async fn write(
        self,
        tx: &mut Transaction,
        links: &mut Extension,
        site_id: &str,
        group_id: &str,
        change: &Change,
        past: bool,
    ) -> store::Result<()> {
        let Change { kind, subject, message, raised, cleared, .. } = change;
        let (now, critical) = (links.written, alarm::is_critical(kind));
        let open = "SELECT alarm_id, message FROM alarms WHERE site_id = $1 AND kind = $2 AND subject_id = $3 AND cleared IS NULL";
        let id: i64 = match (tx.fetch_optional(open, params![site_id, kind, subject]).await?, cleared) {
            (Some(open), Some(cleared)) => {
                let clear = "UPDATE alarms SET written = $3, cleared = $4 WHERE site_id = $1 AND alarm_id = $2";
                tx.execute(clear, params![site_id, open.get::<i64>(0)?, now, *cleared]).await?;
                open.get(0)?
            }
            (Some(open), None) if open.get::<String>(1)? != *message => {
                let widen = "UPDATE alarms SET written = $3, message = $4, acknowledged_by = '', acknowledged = NULL
                             WHERE site_id = $1 AND alarm_id = $2";
                tx.execute(widen, params![site_id, open.get::<i64>(0)?, now, message]).await?;
                open.get(0)?
            }
            (None, None) => {
                let id = ledger::ALARM.next_id(tx, site_id).await?;
                let raise = "INSERT INTO alarms VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL, $9, '', NULL, '')";
                tx.execute(raise, params![site_id, id, now, subject, kind, critical, message, *raised, past]).await?;
                id
            }
            // Another replica was first.
            _ => return Ok(()),
        };
        ledger::ALARM.note(tx, links, site_id, id).await?;

        // While the centre hears nobody, everybody's site is unwatched, so an outage goes to all.
        let tell = "INSERT INTO notices SELECT MIN(recipient_id), $1, $2, 1, $3, $4, $5 FROM recipients
                    WHERE ($1 = '' OR site_id = $1 OR (site_id = '' AND group_id IN ('', $6)))
                    AND ($7 OR NOT critical_only) GROUP BY address
                    ON CONFLICT (recipient_id, site_id, alarm_id) DO UPDATE SET version = notices.version + 1";
        let due = if past { now + self.digest_after } else { now };
        tx.execute(tell, params![site_id, id, past, now, due, group_id, critical]).await.map(drop)
    }
}
