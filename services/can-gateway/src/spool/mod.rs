//! The scans on disk, oldest first, up to a cap.
//!
//! The spool knows nothing of centres. Each says where it stands and is sent what follows, so there is no cursor
//! here to lose, to clone or to restore.

mod archive;
mod segment;
#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use anyhow::Context;
pub use archive::{Archive, Batch};
use domain::Micros;
pub use segment::Record;
use segment::{Header, Segment};
use serde::{Deserialize, Serialize};

use crate::durable;

const MAX_SEGMENT_BYTES: u64 = 4 << 20;
/// So many starts can be dropped whole and their scans still be counted.
const EPOCHS_REMEMBERED: usize = 250;

/// A place in the order of scans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub epoch: u64,
    pub sequence: u64,
}

pub struct Spool {
    archive: Archive,
    channels: Vec<String>,
    max_bytes: u64,
    dated: bool,
    _lock: File,
}

impl Spool {
    /// Begins `epoch`. It leaves no trace on the disk until it has a scan.
    pub fn open(folder: &Path, max_bytes: u64, epoch: u64, channels: Vec<String>) -> anyhow::Result<Self> {
        let open = || {
            fs::create_dir_all(folder)?;
            let lock = File::create(folder.join("lock"))?;
            lock.try_lock().context("another gateway is using it")?;
            let mut archive = Archive::open(folder)?;
            archive.tidy()?;
            archive.ends.push(Cursor { epoch, sequence: 0 });
            anyhow::Ok(Self { archive, channels, max_bytes, dated: false, _lock: lock })
        };
        open().with_context(|| format!("cannot open the spool {}", folder.display()))
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// The place after the last scan.
    pub fn head(&self) -> Cursor {
        self.archive.ends[self.archive.ends.len() - 1]
    }

    /// Moves `records` to the disk, dropping the oldest scans for room. What could not be written stays in it.
    pub fn append(&mut self, records: &mut Vec<Record>) -> io::Result<()> {
        while !records.is_empty() {
            match self.append_some(records) {
                Ok(written) => drop(records.drain(..written)),
                // The disk may fill before the cap does.
                Err(error) if error.kind() == io::ErrorKind::StorageFull && self.archive.drop_oldest()? => {}
                Err(error) => return Err(error),
            }
            while self.archive.bytes() > self.max_bytes && self.archive.drop_oldest()? {}
        }
        Ok(())
    }

    /// Gives sequence numbers to scans that could not be kept, so that centres learn of them as a gap.
    pub fn skip(&mut self, count: u64) {
        let last = self.archive.ends.len() - 1;
        self.archive.ends[last].sequence += count;
    }

    /// Fixes what is added to the provisional times of this epoch. Only the first call counts.
    pub fn date(&mut self, correction: Micros) -> io::Result<()> {
        if !self.dated && correction != 0 {
            durable::write(&self.archive.correction_path(self.head().epoch), correction.to_string().as_bytes())?;
        }
        self.dated = true;
        Ok(())
    }

    fn append_some(&mut self, records: &[Record]) -> io::Result<usize> {
        let (head, segment_bytes) = (self.head(), (self.max_bytes / 16).min(MAX_SEGMENT_BYTES));
        let room = |segment: &Segment| segment.records_in(segment_bytes).saturating_sub(segment.count) as usize;
        let continues = |last: &Segment| {
            (last.first.epoch, last.end()) == (head.epoch, head.sequence) && room(last) > 0 && last.path.exists()
        };
        if !self.archive.segments.back().is_some_and(continues) {
            let earlier = &self.archive.ends[..self.archive.ends.len() - 1];
            let earlier = earlier[earlier.len().saturating_sub(EPOCHS_REMEMBERED)..].to_vec();
            let header = Header { first: head, earlier, channels: self.channels.clone() };
            let segment = Segment::create(self.archive.next_path(), &header)?;
            self.archive.segments.push_back(segment);
        }
        let segment = self.archive.segments.back_mut().expect("a segment was just made");
        let count = records.len().min(room(segment));
        segment.append(&records[..count])?;
        self.skip(count as u64);
        Ok(count)
    }
}
