//! Follows every topic, to hold each site's latest entries and hand new ones to subscribers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use anyhow::Context as _;
use pipeline::{Batch, Entry, Kind, Topic, archive};
use runtime::Context;
use tokio::sync::mpsc;
use tonic::Status;

pub const MOST_DELIVERIES: usize = 4096;

pub struct Subscriber {
    pub kind: Kind,
    pub deliveries: mpsc::Sender<Vec<Entry>>,
    /// Set before anything is left out, so the subscriber never sees past a hole.
    pub cut_off: OnceLock<Status>,
}

impl Subscriber {
    /// Gives whether it still listens.
    fn offer(&self, entries: &[Entry]) -> bool {
        let wanted: Vec<_> = entries.iter().filter(|entry| entry.is(self.kind)).cloned().collect();
        if !wanted.is_empty() && self.deliveries.try_send(wanted).is_err() {
            self.cut(Status::resource_exhausted("the subscriber fell behind; resume from the last cursor"));
        }
        self.listens()
    }

    fn cut(&self, why: Status) {
        let _ = self.cut_off.set(why);
        // Wakes it, if it is waiting.
        let _ = self.deliveries.try_send(Vec::new());
    }

    fn listens(&self) -> bool {
        self.cut_off.get().is_none() && !self.deliveries.is_closed()
    }
}

/// One shard of one topic.
#[derive(Default)]
struct Part {
    position: i64,
    latest: HashMap<String, Vec<Entry>>,
    /// By site. Under the empty ID are those who listen to every site.
    subscribers: HashMap<String, Vec<Arc<Subscriber>>>,
}

impl Part {
    fn remember(&mut self, entry: &Entry) {
        if archive::LATEST_KINDS.iter().any(|kind| entry.is(*kind)) {
            let latest = self.latest.entry(entry.site_id.clone()).or_default();
            match latest.iter_mut().find(|old| (old.kind, &old.subject_id) == (entry.kind, &entry.subject_id)) {
                Some(old) => *old = entry.detached(),
                None => latest.push(entry.detached()),
            }
        }
    }

    fn cut_subscribers(&mut self) {
        let why = Status::unavailable("the hub lost its place; resume from the last cursor");
        self.subscribers.drain().flat_map(|(_, subscribers)| subscribers).for_each(|one| one.cut(why.clone()));
    }

    fn take(&mut self, batch: &Batch) {
        self.position = batch.position;
        batch.entries.iter().for_each(|entry| self.remember(entry));
        let by_site = batch.entries.chunk_by(|a, b| a.site_id == b.site_id).map(|run| (run[0].site_id.as_str(), run));
        for (site_id, entries) in by_site.chain([("", &batch.entries[..])]) {
            if let Some(subscribers) = self.subscribers.get_mut(site_id) {
                subscribers.retain(|subscriber| subscriber.offer(entries));
            }
        }
    }
}

pub struct View(Vec<[Mutex<Part>; Topic::ALL.len()]>);

impl View {
    pub fn start(context: &Context) -> Arc<Self> {
        let view = Arc::new(Self((0..context.shards).map(|_| Default::default()).collect()));
        for (shard, topic) in (0..context.shards).flat_map(|shard| Topic::ALL.map(|topic| (shard, topic))) {
            let view = view.clone();
            context.every("following the journal", Duration::from_millis(500), move |context| {
                let view = view.clone();
                async move {
                    // A subscriber would see again what it has seen. Nothing is logged, as the stages say the same.
                    if view.follow(&context, topic, shard).await.is_err() {
                        view.part(topic, shard).cut_subscribers();
                    }
                    Ok(())
                }
            });
        }
        view
    }

    async fn follow(&self, context: &Context, topic: Topic, shard: u32) -> anyhow::Result<()> {
        let (place, latest) = archive::latest(context, topic, shard).await?;
        {
            let mut part = self.part(topic, shard);
            // Whoever joined meanwhile counts on all that follows the old position, and on nothing before it.
            if std::mem::replace(&mut part.position, place.position) != place.position {
                part.cut_subscribers();
            }
            part.latest.clear();
            latest.iter().for_each(|entry| part.remember(entry));
        }
        let mut batches = pipeline::follow(context, &[topic], shard, place);
        loop {
            let next = batches.recv().await.context("the journal's reader ended")??;
            self.part(topic, shard).take(&next[0]);
        }
    }

    fn part(&self, topic: Topic, shard: u32) -> MutexGuard<'_, Part> {
        self.0[shard as usize][topic as usize].lock().unwrap()
    }

    pub fn position(&self, topic: Topic, shard: u32) -> i64 {
        self.part(topic, shard).position
    }

    pub fn visit_latest(&self, shard: u32, site_id: &str, mut visit: impl FnMut(&Entry)) {
        for topic in Topic::ALL {
            self.part(topic, shard).latest.get(site_id).into_iter().flatten().for_each(&mut visit);
        }
    }

    /// Gives the position after which the subscriber gets everything of the site, or of the shard if that is empty.
    pub fn subscribe(&self, topic: Topic, shard: u32, site_id: &str, subscriber: &Arc<Subscriber>) -> i64 {
        let mut part = self.part(topic, shard);
        let subscribers = part.subscribers.entry(site_id.to_owned()).or_default();
        subscribers.retain(|subscriber| subscriber.listens());
        subscribers.push(subscriber.clone());
        part.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_subscriber_is_cut_off_and_the_others_go_on() {
        let subscriber = |room| {
            let (deliveries, receiver) = mpsc::channel(room);
            (Arc::new(Subscriber { kind: Kind::Reading, deliveries, cut_off: OnceLock::new() }), receiver)
        };
        let ((slow, _unread), (quick, received)) = (subscriber(2), subscriber(8));
        let mut part = Part::default();
        part.subscribers.insert("a".to_owned(), vec![slow.clone(), quick.clone()]);
        let mut entry = Entry::default();
        (entry.site_id, entry.kind) = ("a".to_owned(), Kind::Reading as u32);
        (0..5).for_each(|_| part.take(&Batch { entries: vec![entry.clone()], ..Default::default() }));

        assert_eq!(slow.cut_off.get().unwrap().code(), tonic::Code::ResourceExhausted);
        assert_eq!((received.len(), part.subscribers["a"].len(), quick.listens()), (5, 1, true));
    }
}
