//! DBC files: which signals each frame holds.

mod bits;
mod load;
mod message;
mod signal;
mod statements;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use message::Message;
pub use signal::{Signal, Value};

use crate::{Channel, Frame, FrameKind, Id, Tally};

/// The DBC file of the reference sensor module.
pub const REFERENCE: &str = include_str!("../../reference.dbc");
const MAX_FILE_MIB: u64 = 32;

#[derive(Debug, thiserror::Error)]
pub enum DbcError {
    #[error("cannot load the DBC file {}", path.display())]
    File { path: PathBuf, source: Box<DbcError> },
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is larger than {MAX_FILE_MIB} MiB")]
    TooLarge,
    #[error("{0}")]
    Syntax(String),
    #[error("it is not a DBC file: no line begins with VERSION, BO_ or another of the format's keywords")]
    NotDbc,
    #[error("message {name}: {cause}")]
    Message { name: String, cause: String },
}

#[derive(Clone, Debug)]
pub struct Dbc {
    messages: Vec<Message>,
    /// Sorted, with each message's place.
    ids: Vec<(Id, usize)>,
    channels: Vec<Channel>,
    left_out: Vec<String>,
}

impl Dbc {
    pub fn reference() -> Self {
        Self::parse(REFERENCE.as_bytes()).expect("the reference DBC loads")
    }

    pub fn open(path: &Path) -> Result<Self, DbcError> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > MAX_FILE_MIB << 20 { Err(DbcError::TooLarge) } else { Self::parse(&bytes) }
        };
        read().map_err(|source| DbcError::File { path: path.to_owned(), source: source.into() })
    }

    /// DBC files are Windows-1252 by convention.
    pub fn parse(bytes: &[u8]) -> Result<Self, DbcError> {
        let text = encoding_rs::WINDOWS_1252.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let text = statements::relevant(&text).ok_or(DbcError::NotDbc)?;
        let file = can_dbc::Dbc::try_from(text.as_str()).map_err(|error| DbcError::Syntax(error.to_string()))?;
        let (mut messages, left_out) = load::messages(&file)?;
        // Of two messages with one identifier the later counts.
        let places: HashMap<_, _> = messages.iter().enumerate().map(|(place, message)| (message.id, place)).collect();
        let mut ids: Vec<_> = places.into_iter().collect();
        ids.sort_unstable();
        let channels = name_channels(&mut messages);
        Ok(Self { messages, ids, channels, left_out })
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Every signal but the multiplexers, by its own name where that is unique and as `MESSAGE.SIGNAL` otherwise.
    pub fn channels(&self) -> &[Channel] {
        &self.channels
    }

    /// Signals that are never decoded, being longer than 64 bits or beyond the 64th byte.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// The place in [`messages`](Self::messages) of the one that decodes `frame`. Counts the frame either way.
    #[inline]
    pub fn identify(&self, frame: &Frame, tally: &mut Tally) -> Option<usize> {
        let passed_over = match (frame.kind, self.ids.binary_search_by_key(&frame.id, |(id, _)| *id)) {
            (FrameKind::Error, _) => &mut tally.error,
            (FrameKind::Remote, _) => &mut tally.remote,
            (_, Err(_)) => {
                tally.count_unknown(frame.id);
                return None;
            }
            (_, Ok(found)) => {
                let place = self.ids[found].1;
                let message = &self.messages[place];
                if frame.data().len() < message.length {
                    &mut tally.too_short
                } else if !message.knows_page(frame) {
                    &mut tally.unknown_multiplexer
                } else {
                    tally.decoded += 1;
                    return Some(place);
                }
            }
        };
        *passed_over += 1;
        None
    }
}

fn name_channels(messages: &mut [Message]) -> Vec<Channel> {
    // A table of scans has a column called "time" already.
    let mut uses = HashMap::from([("time".to_owned(), 1)]);
    for signal in messages.iter().flat_map(|message| &message.signals) {
        *uses.entry(signal.name.clone()).or_default() += 1;
    }
    let mut channels = Vec::new();
    for message in messages {
        for signal in message.signals.iter_mut().filter(|signal| signal.channel.is_some()) {
            let mut name = signal.name.clone();
            if uses[&name] > 1 {
                name = format!("{}.{name}", message.name);
                let namesakes = uses.entry(name.clone()).or_default();
                *namesakes += 1;
                if *namesakes > 1 {
                    name = format!("{name}.{namesakes}");
                }
            }
            signal.channel = Some(channels.len());
            channels.push(Channel { name, unit: signal.unit.clone() });
        }
    }
    channels
}
