//! How far each stage has got with a backlog, by which the hub paces it. It travels on the bus alone, and may be lost.

use bus::{Delivery, Subscription};
use prost::Message;
use runtime::Context;

#[derive(Clone, PartialEq, Message)]
pub struct Progress {
    #[prost(string, tag = "1")]
    pub stage: String,
    #[prost(int64, tag = "2")]
    pub position: i64,
}

pub struct ProgressReports(Subscription);

fn stream(shard: u32) -> String {
    format!("progress:{shard}")
}

impl Progress {
    pub(crate) fn publish(&self, context: &Context, shard: u32) {
        context.bus.publish(&stream(shard), self.encode_to_vec().into());
    }
}

impl ProgressReports {
    pub fn subscribe(context: &Context, shard: u32) -> Self {
        Self(context.bus.subscribe(&stream(shard)))
    }

    pub async fn next(&mut self) -> Option<Progress> {
        loop {
            if let Delivery::Message(message) = self.0.recv().await?
                && let Ok(progress) = Progress::decode(message)
            {
                return Some(progress);
            }
        }
    }
}
