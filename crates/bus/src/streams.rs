use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use opentelemetry::{global, metrics::Counter};
use redis::{ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisError, RedisResult, streams::StreamReadReply};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    DEPTH, Delivery,
    primary::{self, Primary},
};

const BLOCK: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// A start waits no longer than this for a Redis that may be away.
const CHECK_WITHIN: Duration = Duration::from_secs(2);
const FIELD: &str = "m";

pub struct Streams {
    server: Arc<Server>,
    outbox: mpsc::Sender<(String, Bytes)>,
}

struct Server {
    url: ConnectionInfo,
    /// Empty while Redis works.
    outage_causes: Mutex<Vec<ErrorKind>>,
    errors: Counter<u64>,
}

impl Streams {
    pub fn open(url: &str) -> RedisResult<Self> {
        let meter = global::meter("vocfleet");
        let errors = meter.u64_counter("vocfleet.bus.errors").with_description("Failed uses of Redis").build();
        errors.add(0, &[]);
        let server = Arc::new(Server { url: url.into_connection_info()?, outage_causes: Mutex::default(), errors });
        let (outbox, mut queued) = mpsc::channel(1024);
        let writer = server.clone();
        tokio::spawn(async move {
            while let Err(error) = writer.write(&mut queued).await {
                writer.wait_after(error).await;
            }
        });
        Ok(Self { server, outbox })
    }

    pub async fn check(&self) -> RedisResult<()> {
        match timeout(CHECK_WITHIN, primary::lasting_fault(&self.server.url)).await {
            Ok(Some(fault)) => Err(fault),
            Ok(None) | Err(_) => Ok(()),
        }
    }

    pub fn publish(&self, stream: &str, message: Bytes) {
        // With the outbox full Redis is down or slow, and readers are on the database already.
        let _ = self.outbox.try_send((stream.to_owned(), message));
    }

    pub fn subscribe(&self, stream: &str, deliveries: mpsc::Sender<Delivery>) {
        let server = self.server.clone();
        let stream = stream.to_owned();
        tokio::spawn(async move {
            while let Err(error) = server.read(&stream, &deliveries).await {
                if deliveries.send(Delivery::Interruption).await.is_err() {
                    return;
                }
                server.wait_after(error).await;
            }
        });
    }
}

impl Server {
    async fn write(&self, queued: &mut mpsc::Receiver<(String, Bytes)>) -> RedisResult<()> {
        let mut primary = Primary::connect(&self.url).await?;
        let mut messages = Vec::new();
        while queued.recv_many(&mut messages, 64).await > 0 {
            let mut pipeline = redis::pipe();
            for (stream, message) in messages.drain(..) {
                let key = primary.key(&stream);
                pipeline.cmd("XADD").arg(key).arg("MAXLEN").arg(DEPTH).arg("*").arg(FIELD).arg(&message[..]).ignore();
            }
            pipeline.exec_async(&mut primary.connection).await?;
            self.end_outage();
        }
        Ok(())
    }

    /// Returns once the subscriber has gone. A blocking read stalls all else on its connection, so each has its own.
    async fn read(&self, stream: &str, deliveries: &mpsc::Sender<Delivery>) -> RedisResult<()> {
        let mut primary = Primary::connect(&self.url).await?;
        let key = &primary.key(stream);
        let mut newest = redis::cmd("XREVRANGE");
        newest.arg(key).arg("+").arg("-").arg("COUNT").arg(1);
        let newest: redis::streams::StreamRangeReply = newest.query_async(&mut primary.connection).await?;
        let mut after = newest.ids.into_iter().next().map_or_else(|| "0".to_owned(), |entry| entry.id);
        let _ = deliveries.send(Delivery::Interruption).await;
        while !deliveries.is_closed() {
            let mut read = redis::cmd("XREAD");
            read.arg("COUNT").arg(16).arg("BLOCK").arg(BLOCK.as_millis() as u64).arg("STREAMS").arg(key).arg(&after);
            let reply: Option<StreamReadReply> = read.query_async(&mut primary.connection).await?;
            for mut entry in reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids) {
                if let Some(redis::Value::BulkString(message)) = entry.map.remove(FIELD) {
                    let _ = deliveries.send(Delivery::Message(message.into())).await;
                }
                after = entry.id;
            }
        }
        Ok(())
    }

    /// Logs each cause of an outage once, however many connections meet it.
    async fn wait_after(&self, error: RedisError) {
        self.errors.add(1, &[]);
        if self.is_new_cause(error.kind()) {
            tracing::warn!(%error, "Redis cannot be used; reading from the database until it can");
        }
        sleep(RETRY).await;
    }

    fn is_new_cause(&self, cause: ErrorKind) -> bool {
        let mut causes = self.outage_causes.lock().unwrap();
        if causes.contains(&cause) {
            return false;
        }
        causes.push(cause);
        true
    }

    fn end_outage(&self) {
        let mut causes = self.outage_causes.lock().unwrap();
        if !causes.is_empty() {
            causes.clear();
            tracing::info!("Redis is back");
        }
    }
}
