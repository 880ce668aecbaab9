//! One subscription: first what it missed, from history, and then what is new.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use api::{
    request::{at_most, invalid},
    v1::Subscription,
};
use pipeline::{
    Cursor, Payload,
    history::{self, Query},
    shard_of,
};
use runtime::{Caller, Context};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::{Live, subscriber::Subscriber};

/// Responses that are ready for the connection. The rest wait with the [`Subscriber`], which counts their bytes.
const READY_RESPONSES: usize = 64;

pub type Stream<R> = ReceiverStream<Result<R, Status>>;

/// Makes the response for a site's record and its cursor, or leaves the record out.
pub type Wrap<T, R> = fn(String, T, String) -> Option<R>;

struct Feed<T, R> {
    context: Context,
    caller: Arc<Caller>,
    subscriber: Arc<Subscriber>,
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

        let (responses, stream) = mpsc::channel(READY_RESPONSES);
        let mut feed = Feed {
            context: context.clone(),
            caller,
            subscriber: Subscriber::new(T::KIND),
            resumed: HashMap::new(),
            wrap,
            responses: responses.clone(),
        };
        let join = |shard, site_id| self.view.subscribe(T::TOPIC, shard, site_id, &feed.subscriber);
        let by_shard: Vec<_> =
            (0..context.shards).filter(|_| site_ids.is_empty()).map(|shard| join(shard, "")).collect();
        let by_site: HashMap<_, _> = site_ids.iter().map(|&id| (id, join(shard_of(&context, id), id))).collect();
        for (site_id, cursor) in &asked.resume_after {
            let cursor =
                cursor.parse().map_err(|_| invalid(format_args!("the cursor of site {site_id:?} is damaged")))?;
            let joined_at = by_site.get(site_id.as_str()).or(by_shard.get(shard_of(&context, site_id) as usize));
            let joined_at =
                joined_at.ok_or_else(|| invalid(format_args!("site {site_id:?} has a cursor but is not listed")))?;
            feed.resumed.insert(site_id.clone(), (cursor, *joined_at));
        }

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

impl<T, R> Drop for Feed<T, R> {
    fn drop(&mut self) {
        self.subscriber.cut(Status::cancelled("the subscription has ended"));
    }
}

impl<T: Payload, R: Send> Feed<T, R> {
    async fn run(self) -> Result<(), Status> {
        for (site_id, &(after, joined_at)) in &self.resumed {
            let mut next = Some(after);
            while let Some(after) = next {
                let query = Query { after, up_to_position: Some(joined_at), ..Query::site(site_id) };
                let page = history::page(&self.context, &query).await?;
                self.context.site_for(&*self.context.confirm(&self.caller).await?, site_id).await?;
                for (cursor, record) in page.records {
                    self.send(site_id.clone(), record, cursor).await;
                }
                next = page.next;
            }
        }
        loop {
            let delivery = self.subscriber.next().await?;
            // Checked each time, as a site can move to another group, or out of the token.
            let scope = &self.context.confirm(&self.caller).await?.scope;
            for entry in &delivery.entries {
                let is_new = self.resumed.get(&entry.site_id).is_none_or(|(after, _)| entry.cursor() > *after);
                let may_see = scope.is_everything()
                    || self.context.sites.current(&entry.site_id).await?.is_some_and(|site| scope.covers(&site));
                if let Some(record) = entry.get().filter(|_| is_new && may_see) {
                    self.send(entry.site_id.clone(), record, entry.cursor()).await;
                }
            }
        }
    }

    async fn send(&self, site_id: String, record: T, cursor: Cursor) {
        if let Some(response) = (self.wrap)(site_id, record, cursor.to_string()) {
            let _ = self.responses.send(Ok(response)).await;
        }
    }
}
