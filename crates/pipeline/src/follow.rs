//! Reads a shard's batches in order, each once: from the bus when it has the next, and from the database otherwise.

use std::{collections::BTreeMap, time::Duration};

use anyhow::ensure;
use bus::{Delivery, Subscription};
use runtime::Context;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::{Batch, Place, Topic, batch::unpack, journal};

/// A batch that the bus lost, with none behind it to show the gap, is found after this long.
const WHEN_QUIET: Duration = Duration::from_secs(5);
/// The first wait for a batch that is known to exist, but which its stage has yet to store.
const WHEN_BEHIND: Duration = Duration::from_millis(100);
const MOST_WAITING: usize = 128;

/// Delivers the batches after `from`, for each position one from every topic. It ends after an error, from which the
/// reader recovers by going back to its checkpoint.
pub fn follow(
    context: &Context,
    topics: &[Topic],
    shard: u32,
    from: Place,
) -> mpsc::Receiver<anyhow::Result<Vec<Batch>>> {
    let mut followers: Vec<_> = topics.iter().map(|&topic| Follower::new(context, topic, shard, from)).collect();
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let deliver = async {
            loop {
                let batches = next_of_each(&mut followers).await;
                let failed = batches.is_err();
                if sender.send(batches).await.is_err() || failed {
                    return;
                }
            }
        };
        tokio::select! {
            () = deliver => {}
            () = sender.closed() => {}
        }
    });
    receiver
}

async fn next_of_each(followers: &mut [Follower]) -> anyhow::Result<Vec<Batch>> {
    let mut batches = Vec::with_capacity(followers.len());
    for follower in followers {
        batches.push(follower.next().await?);
    }
    Ok(batches)
}

struct Follower {
    context: Context,
    topic: Topic,
    shard: u32,
    at: Place,
    subscription: Subscription,
    waiting: BTreeMap<i64, Batch>,
    next_look: Instant,
    patience: Duration,
}

impl Follower {
    fn new(context: &Context, topic: Topic, shard: u32, at: Place) -> Self {
        let subscription = context.bus.subscribe(&journal::stream(topic, shard));
        let (waiting, next_look) = (BTreeMap::new(), Instant::now());
        Self { context: context.clone(), topic, shard, at, subscription, waiting, next_look, patience: WHEN_BEHIND }
    }

    async fn next(&mut self) -> anyhow::Result<Batch> {
        loop {
            let next = self.waiting.remove(&(self.at.position + 1));
            if let Some(batch) = next.filter(|batch| batch.previous_link == self.at.link) {
                (self.at, self.patience) = (batch.place(), WHEN_BEHIND);
                return Ok(batch);
            }
            if self.next_look <= Instant::now() {
                self.look_in_database().await?;
            } else if let Ok(delivery) = timeout_at(self.next_look, self.subscription.recv()).await {
                self.take(delivery.unwrap_or(Delivery::Interruption));
            }
        }
    }

    fn take(&mut self, delivery: Delivery) {
        let batch = match delivery {
            Delivery::Message(message) => unpack::<Batch>(&message).ok().and_then(|mut batches| batches.pop()),
            Delivery::Interruption => None,
        };
        let now = Instant::now();
        let Some(batch) = batch else { return self.next_look = now };
        if batch.position <= self.at.position {
            return;
        }
        let is_next = (batch.position, batch.previous_link) == (self.at.position + 1, self.at.link);
        let in_step = is_next && self.waiting.is_empty();
        self.next_look = if in_step { now + WHEN_QUIET } else { self.next_look.min(now + self.patience) };
        self.waiting.insert(batch.position, batch);
        if !is_next && self.waiting.len() > MOST_WAITING {
            self.waiting.pop_first();
        }
    }

    async fn look_in_database(&mut self) -> anyhow::Result<()> {
        let Place { position, link } = self.at;
        let head = journal::head(&self.context.db, self.shard).await?;
        ensure!(head.position > position || head == self.at, "the journal went back, as after a restored backup");
        let stored = if head == self.at {
            // What waits is newer than this look, or belongs to a history that a restore has undone.
            self.waiting.retain(|waiting, _| *waiting <= position + 1);
            Vec::new()
        } else {
            journal::read(&self.context.db, self.topic, self.shard, position).await?
        };
        let wait = match stored.first() {
            Some(first) => {
                let continues = (first.position, first.previous_link) == (position + 1, link);
                ensure!(continues, "the journal does not go on from position {position}, as after a restored backup");
                Duration::ZERO
            }
            None if head == self.at => WHEN_QUIET,
            None => {
                self.patience = (self.patience * 2).min(Duration::from_secs(1));
                self.patience
            }
        };
        self.next_look = Instant::now() + wait;
        self.waiting.extend(stored.into_iter().map(|batch| (batch.position, batch)));
        Ok(())
    }
}
