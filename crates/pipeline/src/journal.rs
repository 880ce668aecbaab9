//! The journal's tables.

use std::collections::VecDeque;

use domain::{
    Micros,
    time::{MINUTE, SECOND, now},
};
use opentelemetry::KeyValue;
use runtime::{Context, telemetry};
use store::{Db, params};

use crate::{Batch, Place, Topic, batch::unpack};

const ROWS_TRIMMED_AT_ONCE: u64 = 256;

store::row!(
    pub(crate) struct JournalRow {
        pub topic: String,
        pub shard: u32,
        pub last_position: i64,
        pub last_link: i64,
        pub written: Micros,
        pub batches: Vec<u8>,
    }
);

store::row!(
    /// How far back a shard's journal is still needed.
    struct Needed {
        shard: u32,
        position: i64,
    }
);

store::row!(
    struct Lag {
        stage: String,
        written: Option<Micros>,
    }
);

/// Part of the stored format: it never changes for a database.
pub fn shard_of(context: &Context, site_id: &str) -> u32 {
    crc32fast::hash(site_id.as_bytes()) % context.shards
}

pub(crate) fn stream(topic: Topic, shard: u32) -> String {
    format!("{}:{shard}", topic.name())
}

/// A row of packed batches that end at `last`.
pub(crate) fn row(topic: Topic, shard: u32, last: Place, batches: Vec<u8>) -> JournalRow {
    let topic = topic.name().to_owned();
    JournalRow { topic, shard, last_position: last.position, last_link: last.link, written: now(), batches }
}

pub(crate) async fn head(db: &Db, shard: u32) -> store::Result<Place> {
    let head = db.fetch_optional("SELECT {columns} FROM journal_heads WHERE shard = $1", params![shard]).await?;
    Ok(head.unwrap_or_default())
}

/// Rows of the journal. They are unpacked one at a time, as that may make them fifty times as large.
#[derive(Default)]
pub(crate) struct Stored {
    packed: VecDeque<Vec<u8>>,
    unpacked: VecDeque<Batch>,
    after: i64,
}

impl Stored {
    pub fn is_empty(&self) -> bool {
        self.packed.is_empty() && self.unpacked.is_empty()
    }

    pub fn next(&mut self) -> anyhow::Result<Option<Batch>> {
        while self.unpacked.is_empty()
            && let Some(packed) = self.packed.pop_front()
        {
            self.unpacked = unpack::<Batch>(&packed)?.into_iter().filter(|batch| batch.position > self.after).collect();
        }
        Ok(self.unpacked.pop_front())
    }
}

/// Some of the stored batches after a position, in order; none if there are no more.
pub(crate) async fn read(db: &Db, topic: Topic, shard: u32, after: i64) -> store::Result<Stored> {
    // A row may be a few bytes or a few megabytes, so they are taken by size.
    let sql = "SELECT batches FROM (
                   SELECT batches, last_position, SUM(LENGTH(batches)) OVER (ORDER BY last_position) - LENGTH(batches) AS earlier
                   FROM (SELECT batches, last_position FROM journal WHERE topic = $1 AND shard = $2 AND last_position > $3
                         ORDER BY last_position LIMIT 128) AS candidates
               ) AS sized WHERE earlier < 1000000 ORDER BY last_position";
    let packed: Vec<Vec<u8>> = db.fetch(sql, params![topic.name(), shard, after]).await?;
    Ok(Stored { packed: packed.into(), unpacked: VecDeque::new(), after })
}

/// Deletes what lies behind every stage's checkpoint, but for the last two minutes, which others may be reading, and
/// for what the archive has set aside and so has yet to file.
pub(crate) async fn trim(db: &Db) -> store::Result<()> {
    let slowest = "SELECT shard, MIN(position) AS position FROM (
                       SELECT shard, position FROM stage_shards
                       UNION ALL SELECT shard, next_position - 1 FROM set_aside WHERE stage LIKE 'archive-%'
                   ) AS needs GROUP BY shard";
    // A few rows at a time, so that no statement is long however much has gathered.
    let delete = format!(
        "DELETE FROM journal WHERE topic = $1 AND shard = $2 AND last_position IN (
             SELECT last_position FROM journal WHERE topic = $1 AND shard = $2 AND last_position < $3 AND written < $4
             ORDER BY last_position LIMIT {ROWS_TRIMMED_AT_ONCE}
         )"
    );
    for needed in db.fetch::<Needed>(slowest, params![]).await? {
        for topic in Topic::ALL {
            let values = params![topic.name(), needed.shard, needed.position, now() - 2 * MINUTE];
            while db.execute(&delete, values.clone()).await? == ROWS_TRIMMED_AT_ONCE {}
        }
    }
    Ok(())
}

/// Publishes, for each stage, the age of the oldest batch that its checkpoints do not cover.
pub(crate) async fn measure_lag(db: &Db) -> store::Result<()> {
    let lag =
        telemetry::gauge("vocfleet.stage.checkpoint_lag_seconds", "Age of the oldest batch after a stage's checkpoint");
    let sql = "SELECT stage, MIN(written) AS written FROM stage_shards LEFT JOIN journal
               ON topic = 'scans' AND journal.shard = stage_shards.shard AND last_position = position + 1 GROUP BY stage";
    for Lag { stage, written } in db.fetch(sql, params![]).await? {
        let age = written.map_or(0, |written| now() - written);
        lag.record(age as f64 / SECOND as f64, &[KeyValue::new("stage", stage)]);
    }
    Ok(())
}
