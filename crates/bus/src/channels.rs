use std::{collections::HashMap, sync::Mutex};

use bytes::Bytes;
use tokio::sync::{
    broadcast::{self, error::RecvError},
    mpsc,
};

use crate::{DEPTH, Delivery};

#[derive(Default)]
pub struct Channels(Mutex<HashMap<String, broadcast::Sender<Bytes>>>);

impl Channels {
    pub fn publish(&self, stream: &str, message: Bytes) {
        if let Some(channel) = self.0.lock().unwrap().get(stream) {
            // It fails only when nobody listens.
            let _ = channel.send(message);
        }
    }

    pub fn subscribe(&self, stream: &str, deliveries: mpsc::Sender<Delivery>) {
        let mut channels = self.0.lock().unwrap();
        let mut messages = channels.entry(stream.to_owned()).or_insert_with(|| broadcast::channel(DEPTH).0).subscribe();
        tokio::spawn(async move {
            let mut delivery = Delivery::Interruption;
            while deliveries.send(delivery).await.is_ok() {
                delivery = match messages.recv().await {
                    Ok(message) => Delivery::Message(message),
                    Err(RecvError::Lagged(_)) => Delivery::Interruption,
                    Err(RecvError::Closed) => return,
                };
            }
        });
    }
}
