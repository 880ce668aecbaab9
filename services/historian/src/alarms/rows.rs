//! Alarms as rows, and the notices that each change leaves for its recipients.

use std::mem;

use api::{timestamp, v1};
use domain::{Micros, time::HOUR};
use emissions::alarm::{self, Change, Turn};
use runtime::AppliedSite;
use store::{Db, Transaction, Value, params};

use super::Desk;
use crate::chain::ledger::{self, Ledger};

/// A site whose clock is slow never catches up, and is told all the same.
const LONGEST_HOLD: Micros = HOUR;

store::row!(
    pub struct StoredAlarm {
        pub site_id: String,
        pub alarm_id: i64,
        pub written: Micros,
        pub subject_id: String,
        pub kind: String,
        pub critical: bool,
        pub message: String,
        pub raised: Micros,
        pub cleared: Option<Micros>,
        pub past: bool,
        pub acknowledged_by: String,
        pub acknowledged: Option<Micros>,
        pub note: String,
    }
);

store::row!(
    struct OpenAlarm {
        alarm_id: i64,
        message: String,
    }
);

store::row!(
    struct HeldDigest {
        site_id: String,
        created: Micros,
    }
);

impl StoredAlarm {
    pub fn describe(self) -> v1::Alarm {
        v1::Alarm {
            site_id: self.site_id,
            alarm_id: self.alarm_id,
            subject_id: self.subject_id,
            title: alarm::title(&self.kind),
            kind: self.kind,
            severity: if self.critical { v1::Severity::Critical } else { v1::Severity::Warning }.into(),
            message: self.message,
            raise_time: timestamp(self.raised),
            clear_time: self.cleared.and_then(timestamp),
            past: self.past,
            acknowledged_by: self.acknowledged_by,
            acknowledge_time: self.acknowledged.and_then(timestamp),
            note: self.note,
            ..Default::default()
        }
    }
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
        let held = "SELECT site_id, MIN(created) AS created FROM notices
                    WHERE past AND site_id IN ({keys}) GROUP BY site_id";
        for digest in tx.fetch_by_keys::<HeldDigest>(held, &draining).await? {
            let due = (links.written + self.digest_after).min(digest.created + LONGEST_HOLD);
            let hold = "UPDATE notices SET due = $1 WHERE site_id = $2 AND past";
            tx.execute(hold, params![due, digest.site_id]).await?;
        }
        links.finish(tx).await
    }

    /// For a change that no stage makes. An empty `site_id` stands for the whole fleet.
    pub async fn record_alone(self, db: &Db, site_id: &str, group_id: &str, change: &Change) -> store::Result<()> {
        let mut tx = db.begin().await?;
        let mut links = ledger::open(&mut tx, &[site_id]).await?;
        self.write(&mut tx, &mut links, site_id, group_id, change, false).await?;
        links.finish(&mut tx).await?;
        tx.commit().await
    }

    async fn write(
        self,
        tx: &mut Transaction,
        links: &mut Ledger,
        site_id: &str,
        group_id: &str,
        change: &Change,
        past: bool,
    ) -> store::Result<()> {
        let Change { kind, subject, message, cleared, turn, .. } = change;
        let now = links.written;
        let open =
            "SELECT {columns} FROM alarms WHERE site_id = $1 AND kind = $2 AND subject_id = $3 AND cleared IS NULL";
        let open = tx.fetch_optional::<OpenAlarm>(open, params![site_id, kind, subject]).await?;
        let id: i64 = match (open, cleared) {
            _ if *turn == Turn::Found => Self::insert(tx, site_id, change, past, now).await?,
            (Some(open), Some(cleared)) => {
                let clear = "UPDATE alarms SET written = $3, cleared = $4 WHERE site_id = $1 AND alarm_id = $2";
                tx.execute(clear, params![site_id, open.alarm_id, now, *cleared]).await?;
                open.alarm_id
            }
            (Some(open), None) if *turn == Turn::Reworded => {
                let reword = "UPDATE alarms SET written = $3, message = $4 WHERE site_id = $1 AND alarm_id = $2";
                tx.execute(reword, params![site_id, open.alarm_id, now, message]).await?;
                return ledger::ALARM.note(tx, links, site_id, open.alarm_id).await;
            }
            (Some(open), None) if open.message != *message => {
                let widen = "UPDATE alarms SET written = $3, message = $4, acknowledged_by = '', acknowledged = NULL
                             WHERE site_id = $1 AND alarm_id = $2";
                tx.execute(widen, params![site_id, open.alarm_id, now, message]).await?;
                open.alarm_id
            }
            (None, None) => Self::insert(tx, site_id, change, past, now).await?,
            // Another replica was first.
            _ => return Ok(()),
        };
        ledger::ALARM.note(tx, links, site_id, id).await?;
        let due = if past { now + self.digest_after } else { now };
        Notice { site_id, group_id, alarm_id: id, kind, past, due }.leave(tx, now).await
    }

    async fn insert(
        tx: &mut Transaction,
        site_id: &str,
        change: &Change,
        past: bool,
        now: Micros,
    ) -> store::Result<i64> {
        let alarm_id = ledger::ALARM.next_id(tx, site_id).await?;
        let alarm = StoredAlarm {
            site_id: site_id.to_owned(),
            alarm_id,
            written: now,
            subject_id: change.subject.clone(),
            kind: change.kind.clone(),
            critical: alarm::is_critical(&change.kind),
            message: change.message.clone(),
            raised: change.raised,
            cleared: change.cleared,
            past,
            acknowledged_by: String::new(),
            acknowledged: None,
            note: String::new(),
        };
        tx.insert("alarms", vec![alarm]).await?;
        Ok(alarm_id)
    }
}

/// Word to an alarm's recipients that it has changed.
pub(super) struct Notice<'a> {
    pub site_id: &'a str,
    pub group_id: &'a str,
    pub alarm_id: i64,
    pub kind: &'a str,
    pub past: bool,
    pub due: Micros,
}

impl Notice<'_> {
    pub async fn leave(self, tx: &mut Transaction, now: Micros) -> store::Result<()> {
        let Self { site_id, group_id, alarm_id, kind, past, due } = self;
        // While the centre hears nobody, everybody's site is unwatched, so an outage goes to all.
        let tell = "INSERT INTO notices (recipient_id, site_id, alarm_id, version, past, created, due)
                    SELECT MIN(recipient_id), $1, $2, 1, $3, $4, $5 FROM recipients
                    WHERE ($8 OR (site_id = $1 AND group_id = '') OR (site_id = '' AND group_id IN ('', $6)))
                    AND ($7 OR NOT critical_only) GROUP BY address
                    ON CONFLICT (recipient_id, site_id, alarm_id) DO UPDATE SET version = notices.version + 1";
        let is_outage = kind == alarm::CENTRAL_OUTAGE;
        let values = params![site_id, alarm_id, past, now, due, group_id, alarm::is_critical(kind), is_outage];
        tx.execute(tell, values).await.map(drop)
    }
}
