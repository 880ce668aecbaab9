//! Files every record of every topic by site, in compressed chunks, and keeps each site's latest values.

use std::{collections::BTreeMap, mem, time::Duration};

use domain::{
    Micros,
    time::{MINUTE, now},
};
use prost::Message;
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use store::{Transaction, params};

use crate::{
    Entry, Kind, Output, Place, SiteState, Spec, Stage, Topic,
    batch::{delimited, pack, unpack},
    checkpoint, journal, shard_of,
};

/// A chunk ends with the first batch that takes it past this size, before compression.
const CHUNK_BYTES: usize = 256 << 10;

/// The kinds of which the latest, for each subject, is a site's status.
pub const LATEST_KINDS: [Kind; 6] =
    [Kind::Reading, Kind::PointHealth, Kind::FilterStatus, Kind::Advice, Kind::GatewayStatus, Kind::PlantState];

/// A gateway's clock may be this far ahead of the centre's.
pub const CLOCK_TOLERANCE: Micros = 5 * MINUTE;

/// Whether an entry takes the place of `latest`, which has the same kind and subject and came before it. Readings go
/// by their own time, so that neither a backlog nor a stray date hides the present.
pub fn supersedes(entry: &Entry, latest: &Entry, now: Micros) -> bool {
    let rank = |entry: &Entry| Some(entry.last_time).filter(|time| *time <= now + CLOCK_TOLERANCE);
    !entry.is(Kind::Reading) || rank(entry) >= rank(latest)
}

/// Starts the archive, and the trimming of the journal behind it.
pub async fn start(context: &Context) -> store::Result<()> {
    prepare_partitions(context).await?;
    for topic in Topic::ALL {
        crate::run(context, Archive(topic));
    }
    context.every("preparing partitions", Duration::from_secs(600), |context| async move {
        Ok(prepare_partitions(&context).await?)
    });
    const TRIM: Duration = Duration::from_secs(15);
    context.every("trimming the journal", TRIM, |context| async move {
        if context.has_turn("trim", TRIM).await? {
            journal::trim(&context.db).await?;
        }
        Ok(journal::measure_lag(&context.db).await?)
    });
    Ok(())
}

async fn prepare_partitions(context: &Context) -> store::Result<()> {
    for topic in Topic::ALL {
        context.db.prepare_partitions(&table(topic), now(), now()).await?;
    }
    Ok(())
}

pub fn table(topic: Topic) -> String {
    format!("{}_chunks", topic.name())
}

fn stage_name(topic: Topic) -> &'static str {
    ["archive-scans", "archive-readings", "archive-verdicts", "archive-advice"][topic as usize]
}

store::row!(
    /// A row of a topic's table.
    pub struct Chunk {
        pub site_id: String,
        pub last_position: i64,
        pub written: Micros,
        /// Counts a site's chunks of one topic, from 1.
        pub sequence: i64,
        pub first_time: Micros,
        pub last_time: Micros,
        /// A bit for each [`Kind`] in it.
        pub kinds: i64,
        pub chain: Vec<u8>,
        pub records: Vec<u8>,
    }
);

store::row!(
    struct Checkpointed {
        position: i64,
        link: i64,
        version: Option<i64>,
        state: Option<Vec<u8>>,
    }
);

impl Chunk {
    /// The chunk's `chain` column, given that of the chunk before it, or zeros for the first.
    pub fn chain_after(&self, previous: &[u8]) -> [u8; 32] {
        let mut hash = Sha256::new_with_prefix(previous);
        for number in [self.last_position, self.written, self.sequence, self.first_time, self.last_time, self.kinds] {
            hash.update(number.to_be_bytes());
        }
        dated(hash.chain_update(&self.records).finalize().into(), self.written)
    }

    pub fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        unpack(&self.records)
    }
}

/// A link begins with the time of its row, so that the next link vouches for how old a removed row was.
pub fn dated(mut hash: [u8; 32], written: Micros) -> [u8; 32] {
    hash[..8].copy_from_slice(&written.to_be_bytes());
    hash
}

struct Archive(Topic);

#[derive(Default, Serialize, Deserialize)]
struct Shelf {
    sequence: i64,
    chain: [u8; 32],
    /// Encoded entries, by kind and subject.
    latest: BTreeMap<(u32, String), Vec<u8>>,
    /// Encoded one after another, which takes a third of the room.
    #[serde(skip)]
    unfiled: Vec<u8>,
}

impl Shelf {
    fn remember_latest(&mut self, entries: &[Entry]) {
        let now = now();
        let mut newest: BTreeMap<(u32, &str), &Entry> = BTreeMap::new();
        for entry in entries.iter().filter(|entry| LATEST_KINDS.iter().any(|kind| entry.is(*kind))) {
            let latest = newest.entry((entry.kind, &entry.subject_id)).or_insert(entry);
            if supersedes(entry, latest, now) {
                *latest = entry;
            }
        }
        for entry in newest.into_values() {
            let key = (entry.kind, entry.subject_id.clone());
            let latest = self.latest.get(&key).and_then(|encoded| Entry::decode(&encoded[..]).ok());
            if latest.is_none_or(|latest| supersedes(entry, &latest, now)) {
                self.latest.insert(key, entry.encode_to_vec());
            }
        }
    }

    fn file(&mut self, site_id: &str, entries: &[Entry]) -> Chunk {
        self.remember_latest(entries);
        self.sequence += 1;
        let mut chunk = Chunk {
            site_id: site_id.to_owned(),
            last_position: entries[entries.len() - 1].cursor().position,
            written: now(),
            sequence: self.sequence,
            first_time: entries.iter().fold(Micros::MAX, |first, entry| first.min(entry.first_time)),
            last_time: entries.iter().fold(Micros::MIN, |last, entry| last.max(entry.last_time)),
            kinds: entries.iter().fold(0, |kinds, entry| kinds | 1 << entry.kind),
            chain: Vec::new(),
            records: pack(entries),
        };
        self.chain = chunk.chain_after(&self.chain);
        chunk.chain = self.chain.to_vec();
        chunk
    }
}

impl Stage for Archive {
    type State = Shelf;

    fn spec(&self) -> Spec {
        let topics: &'static [Topic] = &Topic::ALL;
        let own = std::slice::from_ref(&topics[self.0 as usize]);
        let (checkpoint_after, checkpoint_bytes) = (Duration::from_secs(60), 8 << 20);
        Spec { checkpoint_after, checkpoint_bytes, ..Spec::new(stage_name(self.0), own, Kind::ALL) }
    }

    async fn apply(&self, _: &AppliedSite, shelf: &mut Shelf, entry: &Entry, _: &mut Output<'_>) -> anyhow::Result<()> {
        Ok(entry.encode_length_delimited(&mut shelf.unfiled)?)
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Shelf>]) -> anyhow::Result<()> {
        let mut rows = Vec::new();
        for SiteState { site, state: shelf, .. } in sites {
            let unfiled: Vec<Entry> = delimited(mem::take(&mut shelf.unfiled).into())?;
            let mut bytes = 0;
            let same_chunk = |entry: &Entry, next: &Entry| {
                bytes += entry.payload.len();
                let goes_on = bytes < CHUNK_BYTES || entry.cursor().position == next.cursor().position;
                bytes *= usize::from(goes_on);
                goes_on
            };
            rows.extend(unfiled.chunk_by(same_chunk).map(|entries| shelf.file(&site.id, entries)));
        }
        Ok(tx.insert(&table(self.0), rows).await?)
    }

    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<Shelf> {
        let sql =
            format!("SELECT {{columns}} FROM {} WHERE site_id = $1 ORDER BY last_position DESC LIMIT 1", table(self.0));
        let Some(last) = context.db.fetch_optional::<Chunk>(&sql, params![&site.id]).await? else {
            return Ok(Shelf::default());
        };
        Ok(Shelf { sequence: last.sequence, chain: last.chain[..].try_into()?, ..Shelf::default() })
    }
}

/// The `sequence` and `chain` of the last chunk that was written for a site.
pub async fn chain_end(context: &Context, topic: Topic, site_id: &str) -> Result<(i64, [u8; 32]), tonic::Status> {
    let shelf = crate::checkpointed_state::<Archive>(context, stage_name(topic), site_id).await?;
    Ok((shelf.sequence, shelf.chain))
}

/// A subject's latest entry of one kind, as of the archive's checkpoint.
pub async fn latest_of(
    context: &Context,
    topic: Topic,
    site_id: &str,
    kind: Kind,
    subject_id: &str,
) -> Result<Option<Entry>, tonic::Status> {
    let shelf = crate::checkpointed_state::<Archive>(context, stage_name(topic), site_id).await?;
    Ok(shelf.latest.get(&(kind as u32, subject_id.to_owned())).and_then(|encoded| Entry::decode(&encoded[..]).ok()))
}

/// The position up to which a site's records of a topic are in chunks.
pub(crate) async fn filed_up_to(context: &Context, topic: Topic, site_id: &str) -> store::Result<i64> {
    let sql = "SELECT COALESCE(
                   (SELECT next_position - 1 FROM set_aside WHERE stage = $1 AND shard = $2 AND site_id = $3),
                   (SELECT position FROM stage_shards WHERE stage = $1 AND shard = $2), 0)";
    context.db.fetch_one(sql, params![stage_name(topic), shard_of(context, site_id), site_id]).await
}

/// The latest entries of a shard's sites, and the place from which to follow the topic to keep them so.
pub async fn latest(context: &Context, topic: Topic, shard: u32) -> anyhow::Result<(Place, Vec<Entry>)> {
    let sql = "SELECT {columns} FROM stage_shards LEFT JOIN stage_states USING (stage, shard)
               WHERE stage = $1 AND shard = $2";
    let (mut place, mut entries) = (Place::default(), Vec::new());
    for row in context.db.fetch::<Checkpointed>(sql, params![stage_name(topic), shard]).await? {
        place = Place { position: row.position, link: row.link };
        // The stage reports a state that cannot be read. Its site has no latest values until new ones come.
        let stored = row.version.zip(row.state);
        if let Some(shelf) = stored.and_then(|(version, state)| checkpoint::decode::<Archive>(version, &state).ok()) {
            entries.extend(shelf.latest.values().filter_map(|encoded| Entry::decode(&encoded[..]).ok()));
        }
    }
    Ok((place, entries))
}
