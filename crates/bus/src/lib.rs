//! The fast path between services: Redis Streams, or channels in one process.
//!
//! The bus promises speed and one publisher's order, and nothing more. It may drop messages: the database is the
//! record, and a reader that misses something finds it there.

mod channels;
mod primary;
mod streams;

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;

pub use redis::RedisError as Error;

/// How many messages a stream keeps for a slow reader.
const DEPTH: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub enum Delivery {
    Message(Bytes),
    /// Messages may have been missed. Always the first delivery, and repeated for as long as the bus is down.
    Interruption,
}

/// Receives what is published after its first delivery. Dropping it ends the subscription.
pub type Subscription = mpsc::Receiver<Delivery>;

#[derive(Clone)]
pub struct Bus(Arc<BackEnd>);

enum BackEnd {
    Channels(channels::Channels),
    Streams(streams::Streams),
}

impl Bus {
    pub fn in_process() -> Self {
        Self(Arc::new(BackEnd::Channels(channels::Channels::default())))
    }

    /// Takes a `redis://` or `rediss://` URL of a primary, or of any node of a cluster. The server need not be up yet.
    pub fn redis(url: &str) -> Result<Self, Error> {
        Ok(Self(Arc::new(BackEnd::Streams(streams::Streams::open(url)?))))
    }

    /// Fails if the server answers and can never carry the streams. One that is away passes.
    pub async fn check(&self) -> Result<(), Error> {
        match &*self.0 {
            BackEnd::Channels(_) => Ok(()),
            BackEnd::Streams(streams) => streams.check().await,
        }
    }

    /// Never waits.
    pub fn publish(&self, stream: &str, message: Bytes) {
        match &*self.0 {
            BackEnd::Channels(channels) => channels.publish(stream, message),
            BackEnd::Streams(streams) => streams.publish(stream, message),
        }
    }

    pub fn subscribe(&self, stream: &str) -> Subscription {
        let (deliveries, subscription) = mpsc::channel(4);
        match &*self.0 {
            BackEnd::Channels(channels) => channels.subscribe(stream, deliveries),
            BackEnd::Streams(streams) => streams.subscribe(stream, deliveries),
        }
        subscription
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn message(subscription: &mut Subscription) -> Bytes {
        loop {
            if let Delivery::Message(message) = subscription.recv().await.unwrap() {
                return message;
            }
        }
    }

    async fn keeps_the_contract(bus: Bus) {
        let mut readers = [bus.subscribe("a"), bus.subscribe("a"), bus.subscribe("b")];
        for reader in &mut readers {
            assert_eq!(reader.recv().await, Some(Delivery::Interruption));
        }
        let [first, second, other] = &mut readers;
        (0..20).for_each(|n| bus.publish("a", vec![n, 0, 255].into()));
        bus.publish("b", "own".into());
        for n in 0..20 {
            assert_eq!(message(first).await, vec![n, 0, 255]);
            assert_eq!(message(second).await, vec![n, 0, 255]);
        }
        assert_eq!(message(other).await, "own");

        // A reader that stalls holds nobody up, and still gets the newest.
        for n in 0..5 * DEPTH {
            bus.publish("a", n.to_string().into());
            assert_eq!(message(first).await, n.to_string());
        }
        let mut received = 1;
        while message(second).await != (5 * DEPTH - 1).to_string() {
            received += 1;
        }
        assert!(received < 3 * DEPTH, "{received} messages were kept");
    }

    #[tokio::test]
    async fn channels_keep_the_contract() {
        keeps_the_contract(Bus::in_process()).await;
    }

    #[tokio::test]
    #[ignore = "needs Redis at VOCFLEET_TEST_REDIS_URL"]
    async fn redis_streams_keep_the_contract() {
        keeps_the_contract(Bus::redis(&std::env::var("VOCFLEET_TEST_REDIS_URL").unwrap()).unwrap()).await;
    }
}
