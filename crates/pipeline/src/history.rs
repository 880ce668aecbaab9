//! Reads one site's records: from the archive, and then from the journal where that is not yet filed.

use std::time::Duration;

use anyhow::ensure;
use domain::Micros;
use runtime::Context;
use store::params;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::{Cursor, Entry, Payload, archive, batch::unpack, journal, shard_of};

const PAGE_BYTES: usize = 1 << 20;

store::row!(
    struct Filed {
        last_position: i64,
        records: Vec<u8>,
    }
);

#[derive(Clone, Debug)]
pub struct Query {
    pub site_id: String,
    /// Any, if empty.
    pub subject_id: String,
    /// Records that touch this span. A run of scans may reach beyond it.
    pub times: std::ops::Range<Micros>,
    pub after: Cursor,
    /// Reads up to and with this position, waiting for it to be stored. A stage that looks back sets it, so that a
    /// replay sees the same.
    pub up_to_position: Option<i64>,
}

impl Query {
    pub fn site(site_id: &str) -> Self {
        let times = Micros::MIN..Micros::MAX;
        Self {
            site_id: site_id.to_owned(),
            subject_id: String::new(),
            times,
            after: Cursor::default(),
            up_to_position: None,
        }
    }

    fn wants(&self, entry: &Entry) -> bool {
        entry.site_id == self.site_id
            && (self.subject_id.is_empty() || entry.subject_id == self.subject_id)
            && entry.last_time >= self.times.start
            && entry.first_time < self.times.end
            && entry.cursor() > self.after
            && self.up_to_position.is_none_or(|last| entry.cursor().position <= last)
    }
}

pub struct Page<T> {
    pub records: Vec<(Cursor, T)>,
    /// What to set `after` to for the next page; none on the last.
    pub next: Option<Cursor>,
    bytes: usize,
}

impl<T: Payload> Page<T> {
    fn fill(&mut self, query: &Query, entries: &[Entry]) {
        for entry in entries.iter().filter(|entry| entry.is(T::KIND) && query.wants(entry)) {
            if self.bytes >= PAGE_BYTES {
                return self.next = self.records.last().map(|last| last.0);
            }
            self.bytes += entry.payload.len();
            self.records.extend(entry.get().map(|record| (entry.cursor(), record)));
        }
    }
}

/// About 1 MiB of records of one kind, in the order written.
pub async fn page<T: Payload>(context: &Context, query: &Query) -> Result<Page<T>, Status> {
    read(context, query).await.map_err(|error| match error.downcast::<store::Error>() {
        Ok(error) => error.into(),
        Err(error) => Status::unavailable(format!("history cannot be read: {error:#}")),
    })
}

/// Hands every record that a query matches to `visit`, a page at a time.
pub async fn for_each<T: Payload>(context: &Context, mut query: Query, mut visit: impl FnMut(T)) -> Result<(), Status> {
    loop {
        let Page { records, next, .. } = page(context, &query).await?;
        records.into_iter().for_each(|(_, record)| visit(record));
        let Some(next) = next else { return Ok(()) };
        query.after = next;
    }
}

async fn read<T: Payload>(context: &Context, query: &Query) -> anyhow::Result<Page<T>> {
    let shard = shard_of(context, &query.site_id);
    let mut page = Page { records: Vec::new(), next: None, bytes: 0 };
    let filed = archive::filed_up_to(context, T::TOPIC, shard).await?;

    let chunks = format!(
        "SELECT {{columns}} FROM {} WHERE site_id = $1 AND last_position > $2 AND last_position <= $3
         AND last_time >= $4 AND first_time < $5 AND kinds & $6 <> 0 ORDER BY last_position LIMIT 24",
        archive::table(T::TOPIC)
    );
    let mut at = query.after.position.saturating_sub(1);
    while at < filed {
        let values = params![&query.site_id, at, filed, query.times.start, query.times.end, 1_i64 << T::KIND as u32];
        let rows: Vec<Filed> = context.db.fetch(&chunks, values).await?;
        at = rows.last().map_or(filed, |row| row.last_position);
        for row in rows {
            page.fill(query, &unpack(&row.records)?);
            if page.next.is_some() {
                return Ok(page);
            }
        }
    }

    let last = match query.up_to_position {
        Some(last) => last,
        None => journal::head(&context.db, shard).await?.position,
    };
    let give_up = Instant::now() + Duration::from_secs(30);
    while at < last && page.next.is_none() {
        let batches = journal::read(&context.db, T::TOPIC, shard, at).await?;
        if batches.is_empty() {
            if query.up_to_position.is_none() {
                break;
            }
            ensure!(Instant::now() < give_up, "position {last} has not been stored");
            sleep(Duration::from_millis(100)).await;
        }
        for batch in batches {
            ensure!(batch.position == at + 1, "the journal was trimmed meanwhile");
            at = batch.position;
            page.fill(query, &batch.entries);
        }
    }
    Ok(page)
}
