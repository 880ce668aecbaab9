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
/// Of batches from the bus that have come before their turn. The database has those that are dropped.
const MOST_WAITING_BYTES: usize = 2 << 20;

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
    stored: journal::Stored,
    waiting: BTreeMap<i64, Batch>,
    next_look: Instant,
    patience: Duration,
}

impl Follower {
    fn new(context: &Context, topic: Topic, shard: u32, at: Place) -> Self {
        Self {
            context: context.clone(),
            topic,
            shard,
            at,
            subscription: context.bus.subscribe(&journal::stream(topic, shard)),
            stored: journal::Stored::default(),
            waiting: BTreeMap::new(),
            next_look: Instant::now(),
            patience: WHEN_BEHIND,
        }
    }

    async fn next(&mut self) -> anyhow::Result<Batch> {
        loop {
            let Place { position, link } = self.at;
            let from_bus = self.waiting.remove(&(position + 1)).filter(|batch| batch.previous_link == link);
            if let Some(batch) = self.stored.next()?.or(from_bus) {
                let continues = batch.position == position + 1 && batch.previous_link == link;
                ensure!(continues, "the journal does not go on from position {position}, as after a restored backup");
                self.at = batch.place();
                self.patience = WHEN_BEHIND;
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
        while !is_next && self.waiting.values().map(Batch::bytes).sum::<usize>() > MOST_WAITING_BYTES {
            self.waiting.pop_first();
        }
    }

    async fn look_in_database(&mut self) -> anyhow::Result<()> {
        let position = self.at.position;
        let head = journal::head(&self.context.db, self.shard).await?;
        ensure!(head.position > position || head == self.at, "the journal went back, as after a restored backup");
        if head == self.at {
            // What waits is newer than this look, or belongs to a history that a restore has undone.
            self.waiting.retain(|waiting, _| *waiting <= position + 1);
            self.next_look = Instant::now() + WHEN_QUIET;
            return Ok(());
        }
        self.stored = journal::read(&self.context.db, self.topic, self.shard, position).await?;
        self.next_look = Instant::now();
        if self.stored.is_empty() {
            self.patience = (self.patience * 2).min(Duration::from_secs(1));
            self.next_look += self.patience;
        }
        Ok(())
    }
}
