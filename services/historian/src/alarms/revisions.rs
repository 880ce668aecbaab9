//! Alarms that a restatement changes or withdraws. What they said before is kept.

use api::{timestamp, v1};
use domain::{Micros, time::now};
use emissions::alarm::Change;
use runtime::AppliedSite;
use store::{Transaction, params};

use super::{StoredAlarm, rows::Notice};
use crate::chain::ledger::{self, Ledger};

/// For a query that calls the table of alarms `a`.
pub(super) const IS_WITHDRAWN: &str = "EXISTS (SELECT 1 FROM alarm_revisions AS r
    WHERE r.site_id = a.site_id AND r.alarm_id = a.alarm_id AND r.withdrawn)";

store::row!(
    pub(super) struct StoredRevision {
        pub site_id: String,
        revision_id: i64,
        written: Micros,
        pub alarm_id: i64,
        reason: String,
        pub withdrawn: bool,
        message: String,
        raised: Micros,
        cleared: Option<Micros>,
    }
);

impl StoredRevision {
    pub(super) fn describe(self) -> v1::AlarmRevision {
        v1::AlarmRevision {
            message: self.message,
            raise_time: timestamp(self.raised),
            clear_time: self.cleared.and_then(timestamp),
            replace_time: timestamp(self.written),
            reason: self.reason,
        }
    }
}

/// Revises one subject's alarms for one reason.
pub struct Revisions<'a> {
    site: &'a AppliedSite,
    subject_id: &'a str,
    reason: &'a str,
    links: Option<Ledger>,
}

impl<'a> Revisions<'a> {
    pub fn new(site: &'a AppliedSite, subject_id: &'a str, reason: &'a str) -> Self {
        Self { site, subject_id, reason, links: None }
    }

    /// The alarms that stand and had not cleared before `time`, oldest first.
    pub async fn recorded(&self, tx: &mut Transaction, kind: &str, time: Micros) -> store::Result<Vec<StoredAlarm>> {
        let sql = format!(
            "SELECT {{columns}} FROM alarms AS a WHERE site_id = $1 AND subject_id = $2 AND kind = $3
             AND (cleared IS NULL OR cleared > $4) AND NOT {IS_WITHDRAWN} ORDER BY cleared IS NULL, raised, alarm_id"
        );
        tx.fetch(&sql, params![&self.site.id, self.subject_id, kind, time]).await
    }

    pub async fn withdraw(&mut self, tx: &mut Transaction, alarm: StoredAlarm) -> store::Result<()> {
        let withdrawn = Change {
            message: format!("withdrawn ({}): {}", self.reason, alarm.message),
            raised: alarm.raised,
            cleared: alarm.cleared.or(Some(now().max(alarm.raised))),
            ..Change::default()
        };
        self.replace(tx, alarm, &withdrawn, true).await
    }

    /// Gives an alarm the words and times of `found`, if they differ.
    pub async fn revise(&mut self, tx: &mut Transaction, alarm: StoredAlarm, found: &Change) -> store::Result<()> {
        if (&alarm.message, alarm.raised, alarm.cleared) == (&found.message, found.raised, found.cleared) {
            return Ok(());
        }
        self.replace(tx, alarm, found, false).await
    }

    pub async fn finish(self, tx: &mut Transaction) -> store::Result<()> {
        match self.links {
            Some(links) => links.finish(tx).await,
            None => Ok(()),
        }
    }

    async fn replace(
        &mut self,
        tx: &mut Transaction,
        old: StoredAlarm,
        new: &Change,
        withdrawn: bool,
    ) -> store::Result<()> {
        let site_id = self.site.id.as_str();
        let links = match &mut self.links {
            Some(links) => links,
            empty => empty.insert(ledger::open(tx, &[site_id]).await?),
        };
        let StoredAlarm { alarm_id, kind, message, raised, cleared, .. } = old;
        let written = links.written;
        let revision_id = ledger::ALARM_REVISION.next_id(tx, site_id).await?;
        let revision = StoredRevision {
            site_id: site_id.to_owned(),
            revision_id,
            written,
            alarm_id,
            reason: self.reason.to_owned(),
            withdrawn,
            message,
            raised,
            cleared,
        };
        tx.insert("alarm_revisions", vec![revision]).await?;
        ledger::ALARM_REVISION.note(tx, links, site_id, revision_id).await?;

        let update = "UPDATE alarms SET written = $3, message = $4, raised = $5, cleared = $6
                      WHERE site_id = $1 AND alarm_id = $2";
        tx.execute(update, params![site_id, alarm_id, written, &new.message, new.raised, new.cleared]).await?;
        let is_reopened = cleared.is_some() && new.cleared.is_none();
        if is_reopened {
            let renew =
                "UPDATE alarms SET acknowledged_by = '', acknowledged = NULL WHERE site_id = $1 AND alarm_id = $2";
            tx.execute(renew, params![site_id, alarm_id]).await?;
        }
        ledger::ALARM.note(tx, links, site_id, alarm_id).await?;

        // People are told only when it begins or ceases to be open.
        if cleared.is_none() == new.cleared.is_none() {
            return Ok(());
        }
        let notice = Notice { site_id, group_id: &self.site.group, alarm_id, kind: &kind, past: false, due: written };
        notice.leave(tx, written).await
    }
}
