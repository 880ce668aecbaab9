//! What waits for one subscriber.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use pipeline::{Entry, Kind};
use tokio::sync::Notify;
use tonic::Status;

/// A subscriber with more than this waiting is cut off.
pub const MOST_WAITING_BYTES: usize = 16 << 20;

/// Entries of one kind from one batch. All who get it share it, so many slow subscribers cost little more than one.
pub struct Delivery {
    pub entries: Vec<Entry>,
    bytes: usize,
}

impl Delivery {
    pub fn of(entries: &[Entry], kind: Kind) -> Arc<Self> {
        let entries: Vec<_> = entries.iter().filter(|entry| entry.is(kind)).map(Entry::detached).collect();
        let bytes = entries.iter().map(Entry::bytes).sum();
        Arc::new(Self { entries, bytes })
    }
}

pub struct Subscriber {
    pub kind: Kind,
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    deliveries: VecDeque<Arc<Delivery>>,
    bytes: usize,
    /// Nothing is delivered after this is set, so the subscriber never sees past a hole.
    end: Option<Status>,
}

impl Subscriber {
    pub fn new(kind: Kind) -> Arc<Self> {
        Arc::new(Self { kind, queue: Mutex::default(), changed: Notify::new() })
    }

    pub fn offer(&self, delivery: &Arc<Delivery>) {
        let mut queue = self.queue.lock().unwrap();
        if delivery.entries.is_empty() || queue.end.is_some() {
            return;
        }
        if queue.bytes > MOST_WAITING_BYTES {
            drop(queue);
            return self.cut(Status::resource_exhausted("the subscriber fell behind; resume from the last cursor"));
        }
        queue.bytes += delivery.bytes;
        queue.deliveries.push_back(delivery.clone());
        self.changed.notify_one();
    }

    /// Frees what waits at once, as the subscriber may never read again.
    pub fn cut(&self, why: Status) {
        let mut queue = self.queue.lock().unwrap();
        *queue = Queue { end: queue.end.take().or(Some(why)), ..Queue::default() };
        self.changed.notify_one();
    }

    pub fn listens(&self) -> bool {
        self.queue.lock().unwrap().end.is_none()
    }

    pub async fn next(&self) -> Result<Arc<Delivery>, Status> {
        loop {
            if let Some(next) = self.take()? {
                return Ok(next);
            }
            self.changed.notified().await;
        }
    }

    pub(super) fn take(&self) -> Result<Option<Arc<Delivery>>, Status> {
        let mut queue = self.queue.lock().unwrap();
        if let Some(why) = &queue.end {
            return Err(why.clone());
        }
        let next = queue.deliveries.pop_front();
        queue.bytes -= next.as_ref().map_or(0, |delivery| delivery.bytes);
        Ok(next)
    }
}
