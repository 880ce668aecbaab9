//! A workbook's zip archive, cut down to the parts that have been measured.

use std::{
    cell::Cell,
    io::{self, Cursor, Read, Seek, SeekFrom},
};

use zip::{ZipArchive, ZipWriter};

use super::{damaged, part::Tally, too_large};
use crate::limits::{Limits, mebibytes};

/// Enough for over 10,000 parts. In memory, the list takes many times its size.
const MAX_DIRECTORY_BYTES: u64 = 1 << 20;

pub struct Measured {
    /// An archive without pictures, charts, themes and the like, so that nothing unmeasured can be opened.
    pub file: Vec<u8>,
    /// About the memory that calamine will hold for it.
    pub held_bytes: u64,
    pub largest_part_bytes: u64,
}

/// Unpacks each part that a table needs, as the sizes that an archive declares may be false.
pub fn measure(file: Vec<u8>, limits: Limits) -> Result<Measured, String> {
    let allowance = Cell::new(MAX_DIRECTORY_BYTES);
    let opened = ZipArchive::new(Metered { file: Cursor::new(&file), allowance: &allowance });
    let mut archive = opened.map_err(|cause| match allowance.get() {
        0 => damaged(format_args!("its list of parts is missing, or over {}", mebibytes(MAX_DIRECTORY_BYTES))),
        _ => damaged(cause),
    })?;
    allowance.set(u64::MAX);
    let mut kept = ZipWriter::new(Cursor::new(Vec::with_capacity(file.len())));
    let mut tally = Tally::new(limits);
    let mut packed_bytes = 0_u64;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        packed_bytes = packed_bytes.saturating_add(part.compressed_size());
        if packed_bytes > file.len() as u64 {
            return Err(damaged("its parts overlap"));
        }
        if tally.measure(part)? {
            kept.raw_copy_file(archive.by_index_raw(index).map_err(damaged)?).map_err(damaged)?;
        }
    }
    let held_bytes = tally.held_bytes();
    if held_bytes > limits.held_bytes {
        let most = mebibytes(limits.held_bytes);
        return Err(too_large(format_args!("its shared texts, styles and links take over {most} of memory")));
    }
    let file = kept.finish().map_err(damaged)?.into_inner();
    Ok(Measured { file, held_bytes, largest_part_bytes: tally.largest_part_bytes })
}

/// A file that fails once too much of it has been read.
struct Metered<'a> {
    file: Cursor<&'a [u8]>,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let count = self.file.read(buffer)?;
        self.allowance.set(self.allowance.get().saturating_sub(count as u64));
        Ok(count)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
