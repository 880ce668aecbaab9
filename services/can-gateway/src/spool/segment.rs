//! One file of the spool: a header, then consecutive scans of one epoch in records of one size.
//!
//! ```text
//! header: "VOCSPOOL", version u32, length u32, the Header in postcard, CRC-32 of it
//! record: time i64, stamp u8, a value f64 for each channel, CRC-32 of the epoch, the sequence number and all that
//! ```
//! Numbers are little-endian. Records of one size let a scan be found without an index, and confine damage to the
//! records that it touches.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use domain::Micros;
use serde::{Deserialize, Serialize};

use super::Cursor;
use crate::{clock::Stamp, durable};

const MAGIC: &[u8; 8] = b"VOCSPOOL";
const VERSION: u32 = 1;
const PREAMBLE: usize = 16;
const CHECKSUM: usize = 4;
const MAX_HEADER: usize = 1 << 20;
/// A file takes whole blocks of the disk.
const BLOCK: u64 = 4096;
const EIO: i32 = 5;

#[derive(Clone, Debug)]
pub struct Record {
    pub time: Micros,
    pub stamp: Stamp,
    pub values: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub first: Cursor,
    /// Where the epochs before this one ended, oldest first, so that their scans can be counted once they are gone.
    pub earlier: Vec<Cursor>,
    pub channels: Vec<String>,
}

pub struct Segment {
    pub path: PathBuf,
    pub first: Cursor,
    pub count: u64,
    header_bytes: u64,
    record_bytes: u64,
}

impl Segment {
    pub fn create(path: PathBuf, header: &Header) -> io::Result<Self> {
        let body = postcard::to_stdvec(header).map_err(io::Error::other)?;
        let [version, length, checksum] = [VERSION, body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
        durable::write(&path, &[&MAGIC[..], &version, &length, &body, &checksum].concat())?;
        Ok(Self::empty(path, header, body.len()))
    }

    /// `None` if the header is damaged. What a power cut tore off the end is not counted.
    pub fn open(path: &Path) -> io::Result<Option<(Self, Header)>> {
        let file = File::open(path)?;
        let Some((header, length)) = unless_damaged(read_header(&file))? else { return Ok(None) };
        let mut segment = Self::empty(path.to_owned(), &header, length);
        segment.count = (file.metadata()?.len() - segment.header_bytes) / segment.record_bytes;
        while segment.count > 0 && segment.records(&file, segment.end() - 1, 1)?[0].is_none() {
            segment.count -= 1;
        }
        Ok(Some((segment, header)))
    }

    fn empty(path: PathBuf, header: &Header, length: usize) -> Self {
        let (header_bytes, record_bytes) = (PREAMBLE + length + CHECKSUM, 9 + 8 * header.channels.len() + CHECKSUM);
        Self {
            path,
            first: header.first,
            count: 0,
            header_bytes: header_bytes as u64,
            record_bytes: record_bytes as u64,
        }
    }

    /// The sequence number after its last.
    pub fn end(&self) -> u64 {
        self.first.sequence + self.count
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.offset(self.end()).next_multiple_of(BLOCK)
    }

    /// How many records fit in `bytes`; at least one.
    pub fn records_in(&self, bytes: u64) -> u64 {
        (bytes / self.record_bytes).max(1)
    }

    /// Counts the records only once they are on the disk. After a failure, the same place is written again.
    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(records.len() * self.record_bytes as usize);
        for (record, sequence) in records.iter().zip(self.end()..) {
            let start = bytes.len();
            bytes.extend(record.time.to_le_bytes());
            bytes.push(record.stamp as u8);
            record.values.iter().for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()));
            bytes.extend(self.checksum(sequence, &bytes[start..]));
        }
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(&bytes, self.offset(self.end()))?;
        file.sync_data()?;
        self.count += records.len() as u64;
        Ok(())
    }

    /// The channels, and `count` records from `sequence` on, with `None` for each that is damaged or gone.
    pub fn read(&self, sequence: u64, count: u64) -> io::Result<(Vec<String>, Vec<Option<Record>>)> {
        let opened = File::open(&self.path).and_then(|file| Ok((read_header(&file)?.0, file)));
        match unless_damaged(opened)? {
            Some((header, file)) => Ok((header.channels, self.records(&file, sequence, count)?)),
            None => Ok((Vec::new(), vec![None; count as usize])),
        }
    }

    fn records(&self, file: &File, sequence: u64, count: u64) -> io::Result<Vec<Option<Record>>> {
        let mut bytes = vec![0; (count * self.record_bytes) as usize];
        match unless_damaged(file.read_exact_at(&mut bytes, self.offset(sequence)))? {
            Some(()) => {
                let records = bytes.chunks_exact(self.record_bytes as usize).zip(sequence..);
                Ok(records.map(|(record, sequence)| self.decode(sequence, record)).collect())
            }
            None if count == 1 => Ok(vec![None]),
            // One bad sector must not take the whole batch with it.
            None => (sequence..sequence + count).map(|one| Ok(self.records(file, one, 1)?.remove(0))).collect(),
        }
    }

    fn decode(&self, sequence: u64, record: &[u8]) -> Option<Record> {
        let (body, checksum) = record.split_last_chunk()?;
        let (time, rest) = body.split_first_chunk()?;
        let (stamp, values) = rest.split_first()?;
        (self.checksum(sequence, body) == *checksum).then_some(Record {
            time: i64::from_le_bytes(*time),
            stamp: *[Stamp::Provisional, Stamp::Confirmed, Stamp::Estimated].get(usize::from(*stamp))?,
            values: values.as_chunks().0.iter().map(|value| f64::from_le_bytes(*value)).collect(),
        })
    }

    /// It covers the record's place, so that old blocks which a power cut leaves in the file do not pass for new.
    fn checksum(&self, sequence: u64, body: &[u8]) -> [u8; CHECKSUM] {
        let mut hasher = crc32fast::Hasher::new();
        [&self.first.epoch.to_le_bytes(), &sequence.to_le_bytes(), body].iter().for_each(|part| hasher.update(part));
        hasher.finalize().to_le_bytes()
    }

    fn offset(&self, sequence: u64) -> u64 {
        self.header_bytes + (sequence - self.first.sequence) * self.record_bytes
    }
}

fn read_header(mut file: &File) -> io::Result<(Header, usize)> {
    let damaged = || io::Error::from(io::ErrorKind::InvalidData);
    let mut preamble = [[0; 4]; PREAMBLE / 4];
    file.read_exact(preamble.as_flattened_mut())?;
    let (version, length) = (u32::from_le_bytes(preamble[2]), u32::from_le_bytes(preamble[3]) as usize);
    if !preamble.as_flattened().starts_with(MAGIC) || length > MAX_HEADER {
        return Err(damaged());
    }
    if version != VERSION {
        return Err(io::Error::other(format!("it has format {version}, and this program reads format {VERSION}")));
    }
    let (mut body, mut checksum) = (vec![0; length], [0; CHECKSUM]);
    file.read_exact(&mut body)?;
    file.read_exact(&mut checksum)?;
    if crc32fast::hash(&body).to_le_bytes() != checksum {
        return Err(damaged());
    }
    Ok((postcard::from_bytes(&body).map_err(|_| damaged())?, length))
}

/// Tells data that is gone for good from a failure that may pass.
fn unless_damaged<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    match outcome {
        Err(error) if matches!(error.kind(), InvalidData | NotFound | UnexpectedEof) => Ok(None),
        Err(error) if error.raw_os_error() == Some(EIO) => Ok(None),
        other => other.map(Some),
    }
}
