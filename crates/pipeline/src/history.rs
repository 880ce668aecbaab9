//! Reads one site's records: from the archive, and then from the journal where that is not yet filed.

use std::{ops::ControlFlow, time::Duration};

use domain::Micros;
use runtime::Context;
use store::params;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::{Cursor, Entry, Kind, Payload, Topic, archive, batch::unpack, journal, shard_of};

const PAGE_BYTES: usize = 1 << 20;
const STORED_WITHIN: Duration = Duration::from_secs(30);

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

    pub(crate) fn wants(&self, kinds: &[Kind], entry: &Entry) -> bool {
        kinds.iter().any(|kind| entry.is(*kind))
            && entry.site_id == self.site_id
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
}

/// About 1 MiB of records of one kind, in the order written.
pub async fn page<T: Payload>(context: &Context, query: &Query) -> Result<Page<T>, Status> {
    let mut page = Page { records: Vec::new(), next: None };
    let mut bytes = 0;
    let take = |entry: &Entry| {
        if bytes >= PAGE_BYTES {
            page.next = page.records.last().map(|(cursor, _)| *cursor);
            return ControlFlow::Break(());
        }
        bytes += entry.payload.len();
        page.records.extend(entry.get().map(|record| (entry.cursor(), record)));
        ControlFlow::Continue(())
    };
    visit(context, T::TOPIC, &[T::KIND], query, take).await.map_err(status_of)?;
    Ok(page)
}

/// What a caller is told when history cannot be read.
pub fn status_of(error: anyhow::Error) -> Status {
    match error.downcast::<store::Error>() {
        Ok(error) => error.into(),
        Err(error) => match error.downcast::<Status>() {
            Ok(status) => status,
            Err(damage) => Status::data_loss(format!("history cannot be read: {damage:#}")),
        },
    }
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

/// Hands `take` the entries of some kinds that a query matches, in order, until it has had enough.
pub async fn visit(
    context: &Context,
    topic: Topic,
    kinds: &[Kind],
    query: &Query,
    mut take: impl FnMut(&Entry) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let mut take_all =
        |entries: &[Entry]| entries.iter().filter(|entry| query.wants(kinds, entry)).try_for_each(&mut take);
    let filed = archive::filed_up_to(context, topic, &query.site_id).await?;
    let kind_bits = Kind::bits(kinds);
    let chunks = format!(
        "SELECT {{columns}} FROM {} WHERE site_id = $1 AND last_position > $2 AND last_position <= $3
         AND last_time >= $4 AND first_time < $5 AND kinds & $6 <> 0 ORDER BY last_position LIMIT 24",
        archive::table(topic)
    );
    // The cursor's own position is read again for the entries behind it, if there can be any.
    let mut at = query.after.position.saturating_sub(i64::from(query.after.index < u32::MAX)).max(0);
    while at < filed && query.up_to_position.is_none_or(|last| at < last) {
        let values = params![&query.site_id, at, filed, query.times.start, query.times.end, kind_bits];
        let rows: Vec<Filed> = context.db.fetch(&chunks, values).await?;
        at = rows.last().map_or(filed, |row| row.last_position);
        for row in rows {
            if take_all(&unpack(&row.records)?).is_break() {
                return Ok(());
            }
        }
    }
    visit_journal(context, topic, query, at, take_all).await
}

/// Hands `take_all` the entries of each of the shard's batches after position `at`, as far as the query reaches.
pub(crate) async fn visit_journal(
    context: &Context,
    topic: Topic,
    query: &Query,
    mut at: i64,
    mut take_all: impl FnMut(&[Entry]) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let shard = shard_of(context, &query.site_id);
    let last = match query.up_to_position {
        Some(last) => last,
        None => journal::head(&context.db, shard).await?.position,
    };
    let give_up = Instant::now() + STORED_WITHIN;
    let unavailable = |cause: String| Err(Status::unavailable(format!("history cannot be read: {cause}")).into());
    while at < last {
        let mut stored = journal::read(&context.db, topic, shard, at).await?;
        if stored.is_empty() {
            if query.up_to_position.is_none() {
                break;
            }
            if Instant::now() > give_up {
                return unavailable(format!("position {last} has not been stored"));
            }
            sleep(Duration::from_millis(100)).await;
        }
        while let Some(batch) = stored.next()? {
            if batch.position != at + 1 {
                return unavailable("the journal was trimmed meanwhile".to_owned());
            }
            at = batch.position;
            if take_all(&batch.entries).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}
