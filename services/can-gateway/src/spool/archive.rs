//! What a spool's folder holds, for reading.

use std::{
    collections::{HashMap, VecDeque},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use api::v1::{Scan, ScanRun};
use domain::Micros;

use super::{Cursor, Record, segment::Segment};
use crate::durable::DRAFT_PREFIX;

const SEGMENT: &str = "scans";
const CORRECTION: &str = "clock";

/// Consecutive scans, and what a centre must know to place them.
#[derive(Debug)]
pub struct Batch {
    pub run: ScanRun,
    pub previous_epoch_end: Option<Cursor>,
    /// How many scans between the place asked for and the run are no longer held.
    pub lost: u64,
}

impl Batch {
    pub fn end(&self) -> Cursor {
        Cursor { epoch: self.run.epoch, sequence: self.run.first_sequence + self.run.scans.len() as u64 }
    }
}

pub struct Archive {
    folder: PathBuf,
    pub(super) segments: VecDeque<Segment>,
    /// Where each epoch ends, oldest first, whether or not its scans are still held.
    pub(super) ends: Vec<Cursor>,
    /// Files that are empty, or whose header is damaged. They count towards nothing and are the first to go.
    damaged: Vec<PathBuf>,
    next_number: u64,
}

impl Archive {
    /// Changes nothing in the folder, so it is safe beside a running gateway.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let number = |path: &Path| path.file_stem()?.to_str()?.parse::<u64>().ok();
        let mut files: Vec<_> =
            list(folder, SEGMENT)?.into_iter().filter_map(|path| Some((number(&path)?, path))).collect();
        files.sort();
        let next_number = files.last().map_or(0, |(number, _)| number + 1);
        let (mut segments, mut ends, mut damaged) = (VecDeque::new(), Vec::<Cursor>::new(), Vec::new());
        let mut places = HashMap::new();
        for (_, path) in files {
            let Some((segment, header)) = Segment::open(&path).with_context(|| path.display().to_string())? else {
                tracing::warn!("{} is damaged; its scans will be reported as lost", path.display());
                damaged.push(path);
                continue;
            };
            // An epoch without scans must not become a link in the chain: a centre would not look past it.
            if segment.count == 0 {
                damaged.push(path);
                continue;
            }
            for end in header.earlier.into_iter().chain([Cursor { sequence: segment.end(), ..segment.first }]) {
                let place = *places.entry(end.epoch).or_insert_with(|| {
                    ends.push(end);
                    ends.len() - 1
                });
                ends[place].sequence = ends[place].sequence.max(end.sequence);
            }
            segments.push_back(segment);
        }
        Ok(Self { folder: folder.to_owned(), segments, ends, damaged, next_number })
    }

    /// The place of the oldest scan held.
    pub fn oldest(&self) -> Option<Cursor> {
        self.segments.front().map(|segment| segment.first)
    }

    pub fn scans(&self) -> u64 {
        self.segments.iter().map(|segment| segment.count).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(Segment::bytes_on_disk).sum()
    }

    /// How many scans follow `from`, held or not.
    pub fn after(&self, from: Cursor) -> u64 {
        let mut ends = self.ends.iter().skip_while(|end| end.epoch != from.epoch);
        let own = ends.next().map_or(0, |end| end.sequence.saturating_sub(from.sequence));
        own + ends.map(|end| end.sequence).sum::<u64>()
    }

    /// The first scans held from `from` on, in about `max_bytes`. A batch without any says where its epoch stands.
    pub fn read(&self, from: Cursor, max_bytes: u64) -> io::Result<Batch> {
        let unknown = || io::Error::other(format!("epoch {:016x} is not one of this spool's", from.epoch));
        let mut place = self.ends.iter().rposition(|end| end.epoch == from.epoch).ok_or_else(unknown)?;
        let mut wanted = from.sequence.min(self.ends[place].sequence);
        while wanted == self.ends[place].sequence && place + 1 < self.ends.len() {
            (place, wanted) = (place + 1, 0);
        }
        let Cursor { epoch, sequence: end } = self.ends[place];
        let mut run = ScanRun { epoch, first_sequence: end, ..ScanRun::default() };
        'search: for segment in self.segments.iter().filter(|segment| segment.first.epoch == epoch) {
            let mut start = wanted.max(segment.first.sequence);
            while start < segment.end() {
                let count =
                    segment.records_in(max_bytes).min(segment.end() - start).min(api::v1::ScanRun::MAX_SCANS as u64);
                let (channels, records) = segment.read(start, count)?;
                if let Some(intact) = records.iter().position(Option::is_some) {
                    let correction = self.correction(epoch)?;
                    let scans = records.into_iter().skip(intact).map_while(|record| Some(scan(record?, correction)));
                    run = ScanRun { first_sequence: start + intact as u64, channels, scans: scans.collect(), ..run };
                    break 'search;
                }
                start += count;
            }
        }
        let previous_epoch_end = place.checked_sub(1).map(|previous| self.ends[previous]);
        Ok(Batch { lost: run.first_sequence - wanted, run, previous_epoch_end })
    }

    fn correction(&self, epoch: u64) -> io::Result<Micros> {
        match fs::read(self.correction_path(epoch)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            bytes => Ok(String::from_utf8_lossy(&bytes?).parse().unwrap_or(0)),
        }
    }

    pub(super) fn correction_path(&self, epoch: u64) -> PathBuf {
        self.folder.join(format!("{epoch:016x}.{CORRECTION}"))
    }

    pub(super) fn next_path(&mut self) -> PathBuf {
        self.next_number += 1;
        self.folder.join(format!("{:012}.{SEGMENT}", self.next_number - 1))
    }

    /// Clears away what earlier starts left, and makes sure that all which can now be sent is on the disk itself.
    pub(super) fn tidy(&self) -> io::Result<()> {
        let in_use: Vec<_> = self.segments.iter().map(|segment| self.correction_path(segment.first.epoch)).collect();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let (path, draft) = (entry.path(), entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX));
            if draft || path.extension().is_some_and(|kind| kind == CORRECTION) && !in_use.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        self.segments.back().map_or(Ok(()), |last| File::open(&last.path)?.sync_all())?;
        File::open(&self.folder)?.sync_all()
    }

    /// False if only the segment being written is left.
    pub(super) fn drop_oldest(&mut self) -> io::Result<bool> {
        let oldest = (self.segments.len() > 1).then(|| self.segments.pop_front()).flatten();
        let doomed: Vec<_> = self.damaged.drain(..).chain(oldest.map(|segment| segment.path)).collect();
        for path in &doomed {
            fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(!doomed.is_empty())
    }
}

fn list(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let paths: Vec<_> = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|kind| kind == extension)).collect())
}

fn scan(record: Record, correction: Micros) -> Scan {
    let (time, clock) = record.stamp.resolve(record.time, correction);
    Scan { time: api::timestamp(time), clock: clock.into(), values: record.values }
}
