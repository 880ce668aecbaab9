//! One subscription: first what it missed, from history, and then what is new.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use api::{
    request::{at_most, invalid},
    v1::Subscription,
};
use pipeline::{
    Cursor, Entry, Payload,
    history::{self, Query},
    shard_of,
};
use runtime::{Caller, Context};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::{
    Live,
    view::{MOST_DELIVERIES, Subscriber},
};

pub type Stream<R> = ReceiverStream<Result<R, Status>>;

/// Makes the response for a site's record and its cursor, or leaves the record out.
pub type Wrap<T, R> = fn(String, T, String) -> Option<R>;

struct Feed<T, R> {
    context: Context,
    caller: Arc<Caller>,
    subscriber: Arc<Subscriber>,
    deliveries: mpsc::Receiver<Vec<Entry>>,
    /// For each site that resumes: its cursor, and the position up to which history must fill in.
    resumed: HashMap<String, (Cursor, i64)>,
    wrap: Wrap<T, R>,
    responses: mpsc::Sender<Result<R, Status>>,
}

impl Live {
    pub(super) async fn subscribe<T: Payload + 'static, R: Send + 'static>(
        &self,
        caller: Arc<Caller>,
        asked: Option<Subscription>,
        wrap: Wrap<T, R>,
    ) -> Result<Response<Stream<R>>, Status> {
        let (context, asked) = (self.context.clone(), asked.unwrap_or_default());
        at_most("sites", asked.site_ids.len().max(asked.resume_after.len()), 100_000)?;
        let site_ids: BTreeSet<_> = asked.site_ids.iter().map(String::as_str).collect();
        for site_id in site_ids.iter().copied().chain(asked.resume_after.keys().map(String::as_str)) {
            context.site_for(&caller, site_id).await?;
        }

        let (sender, deliveries) = mpsc::channel(MOST_DELIVERIES);
        let subscriber = Arc::new(Subscriber { kind: T::KIND, deliveries: sender, cut_off: OnceLock::new() });
        let join = |shard, site_id| self.view.subscribe(T::TOPIC, shard, site_id, &subscriber);
        let by_shard: Vec<_> =
            (0..context.shards).filter(|_| site_ids.is_empty()).map(|shard| join(shard, "")).collect();
        let by_site: HashMap<_, _> = site_ids.iter().map(|&id| (id, join(shard_of(&context, id), id))).collect();
        let mut resumed = HashMap::new();
        for (site_id, cursor) in &asked.resume_after {
            let cursor =
                cursor.parse().map_err(|_| invalid(format_args!("the cursor of site {site_id:?} is damaged")))?;
            let joined_at = by_site.get(site_id.as_str()).or(by_shard.get(shard_of(&context, site_id) as usize));
            let joined_at =
                joined_at.ok_or_else(|| invalid(format_args!("site {site_id:?} has a cursor but is not listed")))?;
            resumed.insert(site_id.clone(), (cursor, *joined_at));
        }

        let (responses, stream) = mpsc::channel(256);
        let feed = Feed {
            context: context.clone(),
            caller,
            subscriber,
            deliveries,
            resumed,
            wrap,
            responses: responses.clone(),
        };
        tokio::spawn(async move {
            let end = tokio::select! {
                result = feed.run() => result,
                () = responses.closed() => Ok(()),
                () = context.shutdown.cancelled() => Err(Status::unavailable("the hub is stopping; resume from the last cursor")),
            };
            if let Err(why) = end {
                let _ = responses.send(Err(why)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

impl<T: Payload, R: Send> Feed<T, R> {
    async fn run(mut self) -> Result<(), Status> {
        for (site_id, &(after, joined_at)) in &self.resumed {
            let mut next = Some(after);
            while let Some(after) = next {
                let query = Query { after, up_to_position: Some(joined_at), ..Query::site(site_id) };
                let page = history::page(&self.context, &query).await?;
                self.context.confirm(&self.caller).await?;
                for (cursor, record) in page.records {
                    self.send(site_id.clone(), record, cursor).await;
                }
                next = page.next;
            }
        }
        while let Some(entries) = self.deliveries.recv().await {
            self.subscriber.cut_off.get().cloned().map_or(Ok(()), Err)?;
            self.context.confirm(&self.caller).await?;
            for entry in entries {
                let is_new = self.resumed.get(&entry.site_id).is_none_or(|(after, _)| entry.cursor() > *after);
                // Checked each time, as a site can move to another group.
                let scope = &self.caller.scope;
                let may_see = scope.is_everything()
                    || self.context.sites.current(&entry.site_id).await?.is_some_and(|site| scope.covers(&site));
                if let Some(record) = entry.get().filter(|_| is_new && may_see) {
                    let cursor = entry.cursor();
                    self.send(entry.site_id, record, cursor).await;
                }
            }
        }
        Ok(())
    }

    async fn send(&self, site_id: String, record: T, cursor: Cursor) {
        if let Some(response) = (self.wrap)(site_id, record, cursor.to_string()) {
            let _ = self.responses.send(Ok(response)).await;
        }
    }
}
