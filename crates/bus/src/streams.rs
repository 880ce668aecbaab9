use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use opentelemetry::{global, metrics::Counter};
use redis::{AsyncConnectionConfig, Client, RedisResult, aio::MultiplexedConnection, streams::StreamReadReply};
use tokio::{sync::mpsc, time::sleep};

use crate::{DEPTH, Delivery};

const BLOCK: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
const FIELD: &str = "m";

pub struct Streams {
    server: Arc<Server>,
    outbox: mpsc::Sender<(String, Bytes)>,
}

struct Server {
    client: Client,
    down: AtomicBool,
    errors: Counter<u64>,
}

impl Streams {
    pub fn open(url: &str) -> RedisResult<Self> {
        let meter = global::meter("vocfleet");
        let errors = meter.u64_counter("vocfleet.bus.errors").with_description("Failed uses of Redis").build();
        errors.add(0, &[]);
        let server = Arc::new(Server { client: Client::open(url)?, down: AtomicBool::new(false), errors });
        let (outbox, mut queued) = mpsc::channel(1024);
        let writer = server.clone();
        tokio::spawn(async move {
            while let Err(error) = writer.write(&mut queued).await {
                writer.wait_after(error).await;
            }
        });
        Ok(Self { server, outbox })
    }

    pub fn publish(&self, stream: &str, message: Bytes) {
        // With the outbox full Redis is down or slow, and readers are on the database already.
        let _ = self.outbox.try_send((key(stream), message));
    }

    pub fn subscribe(&self, stream: &str, deliveries: mpsc::Sender<Delivery>) {
        let (server, key) = (self.server.clone(), key(stream));
        tokio::spawn(async move {
            while let Err(error) = server.read(&key, &deliveries).await {
                if deliveries.send(Delivery::Interruption).await.is_err() {
                    return;
                }
                server.wait_after(error).await;
            }
        });
    }
}

/// Every command names one key, so nothing here crosses slots.
fn key(stream: &str) -> String {
    format!("vocfleet:{stream}")
}

impl Server {
    /// A blocking read stalls all else on its connection and outlasts the default timeout, so each has its own.
    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(BLOCK)).set_response_timeout(Some(2 * BLOCK));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    async fn write(&self, queued: &mut mpsc::Receiver<(String, Bytes)>) -> RedisResult<()> {
        let mut connection = self.connect().await?;
        let mut messages = Vec::new();
        while queued.recv_many(&mut messages, 64).await > 0 {
            let mut pipeline = redis::pipe();
            for (key, message) in messages.drain(..) {
                pipeline.cmd("XADD").arg(key).arg("MAXLEN").arg(DEPTH).arg("*").arg(FIELD).arg(&message[..]).ignore();
            }
            pipeline.exec_async(&mut connection).await?;
            if self.down.swap(false, Ordering::Relaxed) {
                tracing::info!("Redis is back");
            }
        }
        Ok(())
    }

    /// Returns once the subscriber has gone.
    async fn read(&self, key: &str, deliveries: &mpsc::Sender<Delivery>) -> RedisResult<()> {
        let mut connection = self.connect().await?;
        let mut newest = redis::cmd("XREVRANGE");
        newest.arg(key).arg("+").arg("-").arg("COUNT").arg(1);
        let newest: redis::streams::StreamRangeReply = newest.query_async(&mut connection).await?;
        let mut after = newest.ids.into_iter().next().map_or_else(|| "0".to_owned(), |entry| entry.id);
        let _ = deliveries.send(Delivery::Interruption).await;
        while !deliveries.is_closed() {
            let mut read = redis::cmd("XREAD");
            read.arg("COUNT").arg(16).arg("BLOCK").arg(BLOCK.as_millis() as u64).arg("STREAMS").arg(key).arg(&after);
            let reply: Option<StreamReadReply> = read.query_async(&mut connection).await?;
            for mut entry in reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids) {
                if let Some(redis::Value::BulkString(message)) = entry.map.remove(FIELD) {
                    let _ = deliveries.send(Delivery::Message(message.into())).await;
                }
                after = entry.id;
            }
        }
        Ok(())
    }

    /// Logs an outage once, however many connections meet it.
    async fn wait_after(&self, error: redis::RedisError) {
        self.errors.add(1, &[]);
        if !self.down.swap(true, Ordering::Relaxed) {
            tracing::warn!(%error, "Redis does not answer; reading from the database until it does");
        }
        sleep(RETRY).await;
    }
}
