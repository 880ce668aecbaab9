//! Batches and their entries, and how they are written on the bus, in the journal and in the archive.

use std::{cell::RefCell, fmt, str::FromStr};

use anyhow::{Context, ensure};
use bytes::Bytes;
use domain::Micros;
use prost::Message;
use zstd::bulk::{Compressor, Decompressor};

use crate::{Kind, Payload, Record};

/// The first byte of everything packed.
const FORMAT_VERSION: u8 = 1;
const MOST_UNPACKED_BYTES: u64 = 1 << 30;

/// One record, still encoded, so that a reader pays only for those that it wants.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub site_id: String,
    #[prost(uint32, tag = "2")]
    pub kind: u32,
    #[prost(string, tag = "3")]
    pub subject_id: String,
    #[prost(int64, tag = "4")]
    pub first_time: Micros,
    #[prost(int64, tag = "5")]
    pub last_time: Micros,
    #[prost(int64, tag = "6")]
    position: i64,
    #[prost(uint32, tag = "7")]
    index: u32,
    #[prost(bytes = "bytes", tag = "8")]
    pub payload: Bytes,
}

impl Entry {
    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u32
    }

    pub fn record(&self) -> anyhow::Result<Record> {
        Record::decode(self.kind, &self.payload)
    }

    /// The message, if the entry holds one of this type.
    pub fn get<T: Payload>(&self) -> Option<T> {
        self.is(T::KIND).then(|| T::decode(&*self.payload).ok())?
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { position: self.position, index: self.index }
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.site_id.len() + self.subject_id.len() + self.payload.len()
    }

    /// A copy that does not keep its whole batch in memory.
    pub fn detached(&self) -> Self {
        Self { payload: Bytes::copy_from_slice(&self.payload), ..self.clone() }
    }
}

/// An entry's place among those of its shard and topic. The default lies before them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub position: i64,
    pub index: u32,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.position, self.index)
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (position, index) = text.split_once('.').unwrap_or((text, "0"));
        Ok(Self { position: position.parse()?, index: index.parse()? })
    }
}

store::row!(
    /// A batch's position, and the link that tells it from another at that position after a restored backup.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Place {
        pub position: i64,
        pub link: i64,
    }
);

#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    #[prost(int64, tag = "1")]
    pub position: i64,
    #[prost(sfixed64, tag = "2")]
    pub link: i64,
    #[prost(sfixed64, tag = "3")]
    pub previous_link: i64,
    /// When the hub took it in.
    #[prost(int64, tag = "4")]
    pub arrived: Micros,
    #[prost(string, tag = "5")]
    pub trace_parent: String,
    #[prost(message, repeated, tag = "6")]
    pub entries: Vec<Entry>,
    /// It holds a piece of a backlog, so the hub waits to hear that the stages are done with it.
    #[prost(bool, tag = "7")]
    pub is_backlog: bool,
}

impl Batch {
    pub fn place(&self) -> Place {
        Place { position: self.position, link: self.link }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.entries.iter().map(Entry::bytes).sum::<usize>()
    }

    pub(crate) fn remove_site(&mut self, site_id: &str) {
        self.entries.retain(|entry| entry.site_id != site_id);
        for (index, entry) in self.entries.iter_mut().enumerate() {
            entry.index = index as u32;
        }
    }

    pub(crate) fn push<T: Payload>(&mut self, site_id: &str, record: &T) {
        let (first_time, last_time) = record.span();
        self.entries.push(Entry {
            site_id: site_id.to_owned(),
            kind: T::KIND as u32,
            subject_id: record.subject().to_owned(),
            first_time,
            last_time,
            position: self.position,
            index: self.entries.len() as u32,
            payload: record.encode_to_vec().into(),
        });
    }
}

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("level 1 is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A version byte, then one zstd frame of length-delimited messages.
pub(crate) fn pack<'a, T: Message + 'a>(messages: impl IntoIterator<Item = &'a T>) -> Vec<u8> {
    let mut plain = Vec::new();
    for message in messages {
        message.encode_length_delimited(&mut plain).expect("a vector grows");
    }
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&plain)).expect("any bytes compress");
    [&[FORMAT_VERSION], &frame[..]].concat()
}

pub(crate) fn unpack<T: Message + Default>(packed: &[u8]) -> anyhow::Result<Vec<T>> {
    let (&version, frame) = packed.split_first().context("packed records are empty")?;
    ensure!(version == FORMAT_VERSION, "packed records have format version {version}, from a later release");
    let size =
        zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= MOST_UNPACKED_BYTES);
    let size = size.context("packed records are damaged")? as usize;
    delimited(DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, size))?.into())
}

pub(crate) fn delimited<T: Message + Default>(mut plain: Bytes) -> anyhow::Result<Vec<T>> {
    let mut messages = Vec::new();
    while !plain.is_empty() {
        messages.push(T::decode_length_delimited(&mut plain)?);
    }
    Ok(messages)
}
