//! Removes what has been kept long enough, and leaves an anchor from which each chain can still be checked.

use domain::{Micros, time::DAY};
use runtime::{Context, USUAL_KEPT_DAYS, kept_for};
use store::{Db, params};

use super::{
    Chained, Extension, Head,
    ledger::{self, Anchor, Link},
    settings,
};

#[derive(Clone)]
pub struct Retention(pub(super) Vec<(Chained, Micros)>);

impl Retention {
    pub fn from_env() -> anyhow::Result<Self> {
        let mut kept = Vec::new();
        for chained in Chained::sealed().chain([Chained::Ledger]) {
            let name = match chained {
                Chained::Chunks(topic) => topic.name().to_owned(),
                Chained::Averages(_) => chained.table(),
                Chained::Ledger => "records".to_owned(),
            };
            kept.push((chained, kept_for(&name, USUAL_KEPT_DAYS)?));
        }
        Ok(Self(kept))
    }

    pub(super) fn kept(&self, chained: Chained) -> Micros {
        self.0.iter().find(|(own, _)| *own == chained).map_or(0, |(_, kept)| *kept)
    }

    /// Puts the settings on record, so that what they remove is still accounted for once they have changed.
    pub async fn note_settings(&self, context: &Context) -> store::Result<()> {
        settings::note(context, &self.0.iter().map(|(chained, kept)| (chained.table(), kept / DAY)).collect()).await
    }

    pub async fn apply(&self, context: &Context, now: Micros) -> anyhow::Result<()> {
        // Again, as a backup may have been restored, or another replica may have other settings.
        self.note_settings(context).await?;
        for &(chained, kept) in &self.0 {
            let (table, before) = (chained.table(), Db::expiry_boundary(now - kept));
            let done = "SELECT 1 FROM counters WHERE name = $1 AND value >= $2";
            let progress = params![format!("expired: {table}"), before];
            if context.db.exists(done, progress.clone()).await? {
                continue;
            }
            let owners = "SELECT site_id FROM sites UNION SELECT site_id FROM chain_heads WHERE chained = 'ledger' AND site_id <> $1";
            for owner in context.db.fetch::<String>(owners, params![settings::OWNER]).await? {
                leave_anchor(context, chained, &owner, before, now).await?;
            }
            if chained != Chained::Ledger {
                context.db.expire(&table, "written", before).await?;
            }
            let note = "INSERT INTO counters (name, value) VALUES ($1, $2)
                        ON CONFLICT (name) DO UPDATE SET value = excluded.value";
            context.db.execute(note, progress).await?;
        }
        Ok(())
    }
}

/// When the last of a site's rows that retention has removed from a table was written.
pub async fn removed_up_to(context: &Context, site_id: &str, chained: Chained) -> store::Result<Option<Micros>> {
    Ok(ledger::anchors(context, site_id).await?.get(&chained.table()).map(|anchor| anchor.last.written()))
}

async fn leave_anchor(
    context: &Context,
    chained: Chained,
    site: &str,
    before: Micros,
    now: Micros,
) -> store::Result<()> {
    let (table, order) = (chained.table(), chained.order());
    // Found from the old end, so that what stays is not read.
    let last = format!(
        "SELECT sequence, chain FROM {table} WHERE site_id = $1 AND written < $2 AND {order} < COALESCE(
             (SELECT {order} FROM {table} WHERE site_id = $1 AND written >= $2 ORDER BY {order} LIMIT 1), $3)
         ORDER BY {order} DESC LIMIT 1"
    );
    let Some(last) = context.db.fetch_optional::<Head>(&last, params![site, before, i64::MAX]).await? else {
        return Ok(());
    };
    let mut tx = context.db.begin().await?;
    let mut links = Extension::begin(&mut tx, Chained::Ledger, &[site], now).await?;
    let mut anchors = ledger::anchors(context, site).await?;
    anchors.insert(table, Anchor { last, before, made: now });
    links.push(site, Link::new(ledger::ANCHORS, 0, serde_json::to_string(&anchors).expect("anchors are plain data")));
    links.finish(&mut tx).await?;
    if chained == Chained::Ledger {
        for expired in
            ["ledger WHERE", "reports WHERE", "alarm_revisions WHERE", "alarms WHERE cleared IS NOT NULL AND"]
        {
            tx.execute(&format!("DELETE FROM {expired} site_id = $1 AND written < $2"), params![site, before]).await?;
        }
    }
    tx.commit().await
}
