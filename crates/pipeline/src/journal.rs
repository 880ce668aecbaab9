//! The journal's tables.

use domain::time::{MINUTE, SECOND, now};
use opentelemetry::KeyValue;
use runtime::{Context, telemetry};
use store::{Db, Value, params};

use crate::{Batch, Place, Topic, batch::unpack, checkpoint};

pub(crate) const INSERT: &str = "INSERT INTO journal VALUES {rows}";

/// Part of the stored format: it never changes for a database.
pub fn shard_of(context: &Context, site_id: &str) -> u32 {
    crc32fast::hash(site_id.as_bytes()) % context.shards
}

pub(crate) fn stream(topic: Topic, shard: u32) -> String {
    format!("{}:{shard}", topic.name())
}

/// A row for [`INSERT`], of packed batches that end at `last`.
pub(crate) fn row(topic: Topic, shard: u32, last: Place, packed: Vec<u8>) -> Vec<Value> {
    params![topic.name(), shard, last.position, last.link, now(), packed]
}

pub(crate) async fn head(db: &Db, shard: u32) -> store::Result<Place> {
    let rows = db.fetch("SELECT position, link FROM journal_heads WHERE shard = $1", params![shard]).await?;
    rows.first().map_or(Ok(Place::default()), checkpoint::place)
}

/// Some of the stored batches after a position, in order; none if there are no more.
pub(crate) async fn read(db: &Db, topic: Topic, shard: u32, after: i64) -> anyhow::Result<Vec<Batch>> {
    // A row may be a few bytes or a few megabytes, so they are taken by size.
    let sql = "SELECT batches FROM (
                   SELECT batches, last_position, SUM(LENGTH(batches)) OVER (ORDER BY last_position) - LENGTH(batches) AS earlier
                   FROM (SELECT batches, last_position FROM journal WHERE topic = $1 AND shard = $2 AND last_position > $3
                         ORDER BY last_position LIMIT 128) AS candidates
               ) AS sized WHERE earlier < 1000000 ORDER BY last_position";
    let mut batches = Vec::new();
    for row in db.fetch(sql, params![topic.name(), shard, after]).await? {
        batches.extend(unpack::<Batch>(&row.get::<Vec<u8>>(0)?)?.into_iter().filter(|batch| batch.position > after));
    }
    Ok(batches)
}

/// Deletes what lies behind every stage's checkpoint, but for the last two minutes, which others may be reading.
pub(crate) async fn trim(db: &Db) -> store::Result<()> {
    let sql = "DELETE FROM journal WHERE topic = $1 AND shard = $2 AND last_position < $3 AND written < $4";
    for slowest in db.fetch("SELECT shard, MIN(position) FROM stage_shards GROUP BY shard", params![]).await? {
        for topic in Topic::ALL {
            db.execute(sql, params![topic.name(), slowest.get::<i64>(0)?, slowest.get::<i64>(1)?, now() - 2 * MINUTE])
                .await?;
        }
    }
    Ok(())
}

/// Publishes, for each stage, the age of the oldest batch that its checkpoints do not cover.
pub(crate) async fn measure_lag(db: &Db) -> store::Result<()> {
    let lag =
        telemetry::gauge("vocfleet.stage.checkpoint_lag_seconds", "Age of the oldest batch after a stage's checkpoint");
    let sql = "SELECT stage, MIN(written) FROM stage_shards LEFT JOIN journal
               ON topic = 'scans' AND journal.shard = stage_shards.shard AND last_position = position + 1 GROUP BY stage";
    for row in db.fetch(sql, params![]).await? {
        let age = row.get::<Option<i64>>(1)?.map_or(0, |written| now() - written);
        lag.record(age as f64 / SECOND as f64, &[KeyValue::new("stage", row.get::<String>(0)?)]);
    }
    Ok(())
}
