//! Follows every topic, to hold each site's latest entries and hand new ones to subscribers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Context as _;
use domain::{Micros, time::now};
use pipeline::{Batch, Entry, Place, Topic, archive};
use runtime::Context;
use tonic::Status;

use super::subscriber::{Delivery, Subscriber};

/// One shard of one topic.
#[derive(Default)]
struct Part {
    position: i64,
    latest: HashMap<String, Vec<Entry>>,
    /// By site. Under the empty ID are those who listen to every site.
    subscribers: HashMap<String, Vec<Arc<Subscriber>>>,
}

impl Part {
    fn remember(&mut self, entry: &Entry, now: Micros) {
        if archive::LATEST_KINDS.iter().any(|kind| entry.is(*kind)) {
            let latest = self.latest.entry(entry.site_id.clone()).or_default();
            match latest.iter_mut().find(|old| (old.kind, &old.subject_id) == (entry.kind, &entry.subject_id)) {
                Some(old) if archive::supersedes(entry, old, now) => *old = entry.detached(),
                Some(_) => {}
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
        let now = now();
        batch.entries.iter().for_each(|entry| self.remember(entry, now));
        let by_site = batch.entries.chunk_by(|a, b| a.site_id == b.site_id).map(|run| (run[0].site_id.as_str(), run));
        for (site_id, entries) in by_site.chain([("", &batch.entries[..])]) {
            if let Some(subscribers) = self.subscribers.get_mut(site_id) {
                subscribers.retain(|subscriber| subscriber.listens());
                // A topic has only one kind that can be subscribed to.
                if let Some(first) = subscribers.first() {
                    let delivery = Delivery::of(entries, first.kind);
                    subscribers.iter().for_each(|subscriber| subscriber.offer(&delivery));
                }
            }
        }
    }

    /// Begins again from the archive's checkpoint.
    fn reset(&mut self, place: Place, latest: &[Entry]) {
        // Whoever joined meanwhile counts on all that follows the old position, and on nothing before it.
        if self.position != place.position {
            self.cut_subscribers();
        }
        self.position = place.position;
        self.latest.clear();
        latest.iter().for_each(|entry| self.remember(entry, now()));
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
        self.part(topic, shard).reset(place, &latest);
        let mut batches = pipeline::follow(context, &[topic], shard, place);
        loop {
            let next = batches.recv().await.context("the journal's reader ended")??;
            self.part(topic, shard).take(&next[0]);
        }
    }

    fn part(&self, topic: Topic, shard: u32) -> MutexGuard<'_, Part> {
        self.0[shard as usize][topic as usize].lock().unwrap()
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
    use pipeline::Kind;
    use tonic::Code;

    use super::*;
    use crate::live::subscriber::MOST_WAITING_BYTES;

    fn part_with(subscribers: &[Arc<Subscriber>]) -> Part {
        Part { subscribers: HashMap::from([("a".to_owned(), subscribers.to_vec())]), ..Part::default() }
    }

    #[test]
    fn a_slow_subscriber_is_cut_off_and_the_others_go_on() {
        let slow = Subscriber::new(Kind::Reading);
        let quick = Subscriber::new(Kind::Reading);
        let mut part = part_with(&[slow.clone(), quick.clone()]);
        let mut entry = Entry::default();
        entry.site_id = "a".to_owned();
        entry.kind = Kind::Reading as u32;
        entry.payload = vec![0; MOST_WAITING_BYTES / 4].into();
        for _ in 0..6 {
            part.take(&Batch { entries: vec![entry.clone()], ..Default::default() });
            assert_eq!(quick.take().unwrap().unwrap().entries.len(), 1);
        }
        assert_eq!(slow.take().err().unwrap().code(), Code::ResourceExhausted);
        assert_eq!(part.subscribers["a"].len(), 1);
    }

    #[test]
    fn a_subscriber_that_joins_while_the_hub_finds_its_place_is_told_to_resume() {
        let early = Subscriber::new(Kind::Reading);
        let mut part = part_with(std::slice::from_ref(&early));
        part.reset(Place::default(), &[]);
        assert!(early.listens(), "nothing lies between the two places");
        part.reset(Place { position: 7, link: 1 }, &[]);
        assert_eq!(early.take().err().unwrap().code(), Code::Unavailable);
    }
}
