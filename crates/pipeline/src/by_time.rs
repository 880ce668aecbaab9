//! Reads a site's scans and readings in the order of their times, as they now stand: what was replaced is left out.

use std::{
    collections::{BTreeMap, HashMap, btree_map},
    ops::{ControlFlow, Range},
    sync::Arc,
};

use anyhow::Context as _;
use api::{
    Message, micros,
    v1::{Reading, Scan, ScanRun},
};
use domain::{
    Micros,
    time::{END_OF_TIME, HOUR},
};
use runtime::Context;
use store::{Value, params};

use crate::{
    Entry, Kind, Topic, archive,
    batch::unpack,
    history::{self, Query},
};

/// A chunk that spans more than this is in an index of its own, whose condition a query must repeat word for word.
const NARROW: Micros = HOUR;
const CHUNKS_IN_A_WINDOW: i64 = 512;
const CHUNKS_AT_ONCE: usize = 8;

/// All that a query matches from its start up to `end`.
pub struct Window<T> {
    /// Oldest first. It may be empty although later windows are not.
    pub records: Vec<T>,
    /// Where the next window starts. It is the query's own end after the last.
    pub end: Micros,
}

pub struct StoredScan {
    /// The run that it came in, without its scans.
    pub run: Arc<ScanRun>,
    pub scan: Scan,
    /// Where in the journal it came. A mere repeat does not count.
    pub position: i64,
    /// When the first scan of this time and gateway came, which this one may have replaced.
    pub first_arrival: Micros,
}

/// What a reader has found out about where its records are not, which saves unpacking the same for each window. It
/// serves one site, subject and topic, and windows that move forward.
#[derive(Clone, Default)]
pub struct Memo {
    /// The time of the last matching record in each chunk that other records take to a later time, by position.
    chunk_ends: HashMap<i64, Micros>,
    /// The journal that is not yet archived holds the whole shard's records. It has been read up to here.
    read_up_to: i64,
    /// No matching record in that part is earlier.
    earliest: Micros,
}

store::row!(
    struct Fetched {
        last_position: i64,
        first_time: Micros,
        last_time: Micros,
        records: Vec<u8>,
    }
);

store::row!(
    struct Listed {
        last_position: i64,
        first_time: Micros,
    }
);

impl StoredScan {
    pub fn time(&self) -> Micros {
        micros(self.scan.time)
    }

    fn is_repeated_by(&self, other: &Self) -> bool {
        let is_same = |(own, theirs): (&f64, &f64)| own == theirs || (own.is_nan() && theirs.is_nan());
        self.run.channels == other.run.channels && self.scan.values.iter().zip(&other.scan.values).all(is_same)
    }
}

/// About `most` scans, by time and then by gateway. Of a gateway's several at one time, the last to arrive stands.
/// `most` must be no less than the number of gateways.
pub async fn scans(context: &Context, query: &Query, most: usize) -> anyhow::Result<Window<StoredScan>> {
    next_scans(context, query, most, &mut Memo::default()).await
}

pub async fn next_scans(
    context: &Context,
    query: &Query,
    most: usize,
    memo: &mut Memo,
) -> anyhow::Result<Window<StoredScan>> {
    let mut names = Names::default();
    let mut found = BTreeMap::new();
    let take = |entry: &Entry, times: &mut Range<Micros>| {
        let mut run = ScanRun::decode(&*entry.payload).context("a stored run of scans is damaged")?;
        let scans = std::mem::take(&mut run.scans);
        let run = Arc::new(run);
        let gateway = names.share(&entry.subject_id);
        for scan in scans {
            let first_arrival = micros(run.arrival_time);
            let new = StoredScan { run: run.clone(), scan, position: entry.cursor().position, first_arrival };
            if !times.contains(&new.time()) {
                continue;
            }
            match found.entry((new.time(), gateway.clone())) {
                btree_map::Entry::Vacant(place) => _ = place.insert(new),
                btree_map::Entry::Occupied(old) if old.get().is_repeated_by(&new) => {}
                btree_map::Entry::Occupied(mut old) => {
                    let first_arrival = old.get().first_arrival;
                    old.insert(StoredScan { first_arrival, ..new });
                }
            }
            keep_earliest(&mut found, most, times);
        }
        Ok(())
    };
    let end = visit(context, Topic::Scans, &[Kind::ScanRun], query, memo, take).await?;
    Ok(Window { records: found.into_values().collect(), end })
}

/// About `most` readings, by time and then by point. `most` must be more than a site has points.
pub async fn readings(context: &Context, query: &Query, most: usize) -> anyhow::Result<Window<Reading>> {
    next_readings(context, query, most, &mut Memo::default()).await
}

pub async fn next_readings(
    context: &Context,
    query: &Query,
    most: usize,
    memo: &mut Memo,
) -> anyhow::Result<Window<Reading>> {
    let mut names = Names::default();
    let mut found: BTreeMap<Key, _> = BTreeMap::new();
    let take = |entry: &Entry, times: &mut Range<Micros>| {
        if entry.is(Kind::Restatement) {
            let replaced = (entry.first_time, None)..(entry.last_time + 1, None);
            found
                .extract_if(replaced, |(_, point_id), _| point_id.as_deref() == Some(&entry.subject_id))
                .for_each(drop);
            return Ok(());
        }
        found.insert((entry.first_time, names.share(&entry.subject_id)), entry.payload.clone());
        keep_earliest(&mut found, most, times);
        Ok(())
    };
    let end = visit(context, Topic::Readings, &[Kind::Reading, Kind::Restatement], query, memo, take).await?;
    let records: Result<_, _> = found.into_values().map(Reading::decode).collect();
    Ok(Window { records: records.context("a stored reading is damaged")?, end })
}

/// A time and a subject. `None` comes before every subject.
type Key = (Micros, Option<Arc<str>>);

/// Spares each record a copy of its subject's ID.
#[derive(Default)]
struct Names(Option<Arc<str>>);

impl Names {
    fn share(&mut self, subject_id: &str) -> Option<Arc<str>> {
        if self.0.as_deref() != Some(subject_id) {
            self.0 = Some(subject_id.into());
        }
        self.0.clone()
    }
}

/// Drops all of the latest time if there are too many, and ends the times there.
fn keep_earliest<T>(found: &mut BTreeMap<Key, T>, most: usize, times: &mut Range<Micros>) {
    if found.len() > most
        && let Some(((latest, _), _)) = found.pop_last()
    {
        times.end = latest;
        found.split_off(&(latest, None));
    }
}

/// The time from which retention has left all of a site's records of a topic, if it has removed any.
pub async fn whole_since(context: &Context, topic: Topic, site_id: &str) -> store::Result<Option<Micros>> {
    let sql = format!(
        "SELECT written FROM (SELECT written, sequence FROM {} WHERE site_id = $1 ORDER BY last_position LIMIT 1)
         AS oldest WHERE sequence > 1",
        archive::table(topic)
    );
    let oldest: Option<Micros> = context.db.fetch_optional(&sql, params![site_id]).await?;
    Ok(oldest.map(|written| written + archive::CLOCK_TOLERANCE))
}

/// Hands `take` the entries that touch the query's times, in the order written. It may bring the end of the times
/// forward once it has enough. Gives that end.
async fn visit(
    context: &Context,
    topic: Topic,
    kinds: &[Kind],
    query: &Query,
    memo: &mut Memo,
    mut take: impl FnMut(&Entry, &mut Range<Micros>) -> anyhow::Result<()>,
) -> anyhow::Result<Micros> {
    let table = archive::table(topic);
    let filed = archive::filed_up_to(context, topic, &query.site_id).await?;
    let mut query = query.clone();
    let from_start_on = Query { times: query.times.start..Micros::MAX, ..query.clone() };
    let mut chunks = list_chunks(context, &table, kinds, &mut query, filed).await?;
    chunks.retain(|chunk| memo.chunk_ends.get(&chunk.last_position).is_none_or(|end| *end >= query.times.start));
    let mut chunks = chunks.into_iter();
    let mut take_all = |entries: &[Entry], query: &mut Query| {
        for entry in entries {
            if query.wants(kinds, entry) {
                take(entry, &mut query.times)?;
            }
        }
        anyhow::Ok(())
    };

    let places: Vec<_> = (0..CHUNKS_AT_ONCE).map(|index| format!("${}", index + 2)).collect();
    let fetch = format!(
        "SELECT {{columns}} FROM {table} WHERE site_id = $1 AND last_position IN ({}) ORDER BY last_position",
        places.join(", ")
    );
    // Chunks may be large, and the first few all that is needed.
    let mut at_once = 1;
    loop {
        at_once = CHUNKS_AT_ONCE.min(at_once + 1);
        let needed = chunks.by_ref().filter(|chunk| chunk.first_time < query.times.end);
        let positions: Vec<_> = needed.take(at_once).map(|chunk| chunk.last_position).collect();
        if positions.is_empty() {
            break;
        }
        let mut values = params![&query.site_id];
        values.extend(positions.into_iter().cycle().take(CHUNKS_AT_ONCE).map(Value::from));
        for Fetched { last_position, first_time, last_time, records } in context.db.fetch(&fetch, values).await? {
            if first_time >= query.times.end {
                continue;
            }
            let entries: Vec<Entry> = unpack(&records)?;
            let matching = entries.iter().filter(|entry| from_start_on.wants(kinds, entry));
            let end = matching.map(|entry| entry.last_time).max().unwrap_or(Micros::MIN);
            // A backlog shares its chunks with events and statuses of the day on which it came.
            if end < last_time - NARROW && query.up_to_position.is_none_or(|last| last >= last_position) {
                memo.chunk_ends.insert(last_position, end);
            }
            take_all(&entries, &mut query)?;
        }
    }

    if memo.earliest < query.times.end {
        memo.read_up_to = filed;
        memo.earliest = Micros::MAX;
    }
    let read_up_to = filed.max(memo.read_up_to);
    let mut outcome = Ok(());
    let take_batch = |entries: &[Entry]| {
        for entry in entries {
            memo.read_up_to = entry.cursor().position;
            if from_start_on.wants(kinds, entry) {
                memo.earliest = memo.earliest.min(entry.first_time);
            }
        }
        outcome = take_all(entries, &mut query);
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    history::visit_journal(context, topic, &from_start_on, read_up_to, take_batch).await?;
    outcome.map(|()| query.times.end)
}

/// The chunks that touch the query's times, in the order written. The times are cut short so that they are few.
async fn list_chunks(
    context: &Context,
    table: &str,
    kinds: &[Kind],
    query: &mut Query,
    filed: i64,
) -> store::Result<Vec<Listed>> {
    let start = query.times.start;
    let cut = format!(
        "SELECT last_time FROM {table} WHERE site_id = $1 AND last_time >= $2
         ORDER BY last_time LIMIT 1 OFFSET {CHUNKS_IN_A_WINDOW}"
    );
    if let Some(last_time) = context.db.fetch_optional::<Micros>(&cut, params![&query.site_id, start]).await? {
        query.times.end = query.times.end.min(last_time + 1);
    }
    let touching = format!(
        "SELECT {{columns}} FROM {table} WHERE site_id = $1 AND last_time >= $2 AND first_time < $3 AND kinds & $4 <> 0"
    );
    let list = format!(
        "{touching} AND last_time - first_time <= {NARROW} AND last_time < $5
         UNION ALL {touching} AND last_time - first_time > {NARROW}"
    );
    let end = query.times.end.min(END_OF_TIME);
    let values = params![&query.site_id, start, end, Kind::bits(kinds), end + NARROW];
    let mut chunks: Vec<Listed> = context.db.fetch(&list, values).await?;
    chunks.retain(|chunk| chunk.last_position <= filed);
    chunks.sort_unstable_by_key(|chunk| chunk.last_position);
    Ok(chunks)
}
