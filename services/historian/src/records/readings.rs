//! Lists readings, of which a restatement may have replaced some.

use std::ops::ControlFlow;

use api::{
    micros,
    v1::{Reading, RecordQuery},
};
use pipeline::{
    Cursor, Entry, Kind, Topic, by_time,
    history::{self, Query, status_of},
};
use runtime::Context;
use tonic::Status;

use super::{damaged_token, query_of};

/// About 1 MiB.
const PAGE_READINGS: usize = 8192;
/// Begins the token of a page that goes by time. The others go by the order written.
const BY_TIME: char = 't';

/// A page's readings, and the next page's token.
pub async fn page(context: &Context, asked: &RecordQuery) -> Result<(Vec<Reading>, String), Status> {
    if let Some(start) = asked.page_token.strip_prefix(BY_TIME) {
        let mut query = query_of(&RecordQuery { page_token: String::new(), ..asked.clone() })?;
        query.times.start = query.times.start.max(start.parse().map_err(|_| damaged_token())?);
        return page_by_time(context, query).await;
    }
    let query = query_of(asked)?;
    // Read first, so that no restatement can come between the look for one and the page.
    let page = history::page::<Reading>(context, &query).await?;
    let restatements = restatements(context, &query, asked.all_revisions).await?;
    if !asked.all_revisions && !restatements.is_empty() {
        if asked.page_token.is_empty() {
            return page_by_time(context, query).await;
        }
        return Err(Status::aborted("the readings were restated while they were being listed; list them again"));
    }

    let mut readings = Vec::new();
    for (cursor, mut reading) in page.records {
        let time = micros(reading.time);
        let later = &restatements[restatements.partition_point(|entry| entry.cursor() < cursor)..];
        reading.superseded = later
            .iter()
            .any(|entry| (entry.first_time..=entry.last_time).contains(&time) && entry.subject_id == reading.point_id);
        readings.push(reading);
    }
    Ok((readings, page.next.map(|next| next.to_string()).unwrap_or_default()))
}

/// Those that touch the query's times and come after its cursor: all, or only the first.
async fn restatements(context: &Context, query: &Query, all: bool) -> Result<Vec<Entry>, Status> {
    let mut found = Vec::new();
    let take = |entry: &Entry| {
        found.push(entry.detached());
        if all { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    history::visit(context, Topic::Readings, &[Kind::Restatement], query, take).await.map_err(status_of)?;
    Ok(found)
}

async fn page_by_time(context: &Context, query: Query) -> Result<(Vec<Reading>, String), Status> {
    let mut query = Query { after: Cursor::default(), ..query };
    while !query.times.is_empty() {
        let window = by_time::readings(context, &query, PAGE_READINGS).await.map_err(status_of)?;
        query.times.start = window.end;
        if !window.records.is_empty() {
            let token = if query.times.is_empty() { String::new() } else { format!("{BY_TIME}{}", window.end) };
            return Ok((window.records, token));
        }
    }
    Ok((Vec::new(), String::new()))
}
