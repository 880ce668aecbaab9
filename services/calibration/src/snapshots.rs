//! A point's engine before its first scan of each day in UTC. They are only a cache: any may be missing.

use std::collections::BTreeMap;

use domain::{Micros, time::DAY};
use readings::Engine;
use store::{Db, params};

use crate::events::Subject;

/// Those of another version are passed over.
const VERSION: i64 = 1;

store::row!(
    pub struct StoredSnapshot {
        site_id: String,
        point_id: String,
        day: Micros,
        version: i64,
        state: Vec<u8>,
    }
);

/// Those that are not yet in the database, by day.
#[derive(Default)]
pub struct Snapshots(BTreeMap<Micros, Vec<u8>>);

fn day_of(time: Micros) -> Micros {
    time - time.rem_euclid(DAY)
}

impl Snapshots {
    /// Whether one is due before a scan at `time`.
    pub fn is_due(engine: &Engine, time: Micros) -> bool {
        engine.watch.last.is_none_or(|last| day_of(last) < day_of(time))
    }

    pub fn take(&mut self, engine: &Engine, time: Micros) {
        self.0.insert(day_of(time), encode(engine));
    }

    /// Whether the day of `time` has one, and that is another state than the engine's.
    pub async fn differs(&self, subject: Subject<'_>, engine: &Engine, time: Micros) -> store::Result<bool> {
        let latest = self.latest(subject, time).await?;
        Ok(latest.is_some_and(|(day, state)| day == day_of(time) && state != encode(engine)))
    }

    /// The latest from which the scans at `time` can be worked out: its day, and the engine.
    pub async fn before(&self, subject: Subject<'_>, time: Micros) -> store::Result<Option<(Micros, Engine)>> {
        let latest = self.latest(subject, time).await?;
        Ok(latest.and_then(|(day, state)| Some((day, postcard::from_bytes(&state).ok()?))))
    }

    async fn latest(&self, subject: Subject<'_>, time: Micros) -> store::Result<Option<(Micros, Vec<u8>)>> {
        let sql = "SELECT {columns} FROM point_snapshots WHERE site_id = $1 AND point_id = $2 AND day <= $3
                   AND version = $4 ORDER BY day DESC LIMIT 1";
        let values = params![subject.site_id, subject.point_id, time, VERSION];
        let stored: Option<StoredSnapshot> = subject.context.db.fetch_optional(sql, values).await?;
        let unsaved = self.0.range(..=time).next_back().map(|(day, state)| (*day, state.clone()));
        // Of two of one day, the later in this list counts.
        Ok(stored.map(|row| (row.day, row.state)).into_iter().chain(unsaved).max_by_key(|(day, _)| *day))
    }

    pub fn unsaved(&self) -> usize {
        self.0.len()
    }

    pub fn take_rows(&mut self, site_id: &str, point_id: &str) -> impl Iterator<Item = StoredSnapshot> {
        std::mem::take(&mut self.0).into_iter().map(|(day, state)| StoredSnapshot {
            site_id: site_id.to_owned(),
            point_id: point_id.to_owned(),
            day,
            version: VERSION,
            state,
        })
    }
}

fn encode(engine: &Engine) -> Vec<u8> {
    postcard::to_stdvec(engine).expect("an engine is plain data")
}

/// A site at a time, so that each statement uses the key and is short.
pub async fn expire(db: &Db, before: Micros) -> store::Result<()> {
    for site_id in db.fetch::<String>("SELECT site_id FROM sites", params![]).await? {
        db.execute("DELETE FROM point_snapshots WHERE site_id = $1 AND day < $2", params![site_id, before]).await?;
    }
    Ok(())
}
