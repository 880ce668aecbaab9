//! Sorts a file's rows by source and time in bounded memory, through a temporary file.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, Write},
    mem,
    os::unix::fs::FileExt,
    slice,
};

use domain::Micros;

/// How much is sorted at a time.
const MEMORY_BYTES: usize = 32 << 20;
const PAGE_BYTES: usize = 64 << 10;
const FASTEST_COMPRESSION: i32 = 1;

const TIME_BYTES: usize = size_of::<Micros>();
const VALUES_START: usize = TIME_BYTES + size_of::<u16>();

/// One row, packed: its time, the channel of its first value, and its values.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [u8]);

impl Row<'_> {
    pub fn time(self) -> Micros {
        Micros::from_le_bytes(*self.0.first_chunk().expect("a row begins with its time"))
    }

    pub fn first_channel(self) -> usize {
        u16::from_le_bytes([self.0[TIME_BYTES], self.0[TIME_BYTES + 1]]).into()
    }

    pub fn values(self) -> impl Iterator<Item = f64> {
        self.0[VALUES_START..].as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes))
    }
}

/// Where some compressed rows lie in the file.
struct Page {
    offset: u64,
    length: usize,
}

#[derive(Default)]
struct SourceRows {
    unsorted: Vec<u8>,
    /// In the order written. Each is sorted by time.
    stretches: Vec<Vec<Page>>,
}

pub struct Spool {
    file: File,
    file_bytes: u64,
    row_bytes: usize,
    sources: Vec<SourceRows>,
    unsorted_bytes: usize,
    memory_bytes: usize,
}

fn no_room(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::new(cause.kind(), format!("cannot sort the rows in {}: {cause}; see TMPDIR", folder.display()))
}

impl Spool {
    pub fn new(values_in_a_row: usize) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().map_err(no_room)?,
            file_bytes: 0,
            row_bytes: VALUES_START + values_in_a_row * size_of::<f64>(),
            sources: Vec::new(),
            unsorted_bytes: 0,
            memory_bytes: MEMORY_BYTES,
        })
    }

    pub fn push(&mut self, source: usize, time: Micros, first_channel: usize, values: &[f64]) -> io::Result<()> {
        if source >= self.sources.len() {
            self.sources.resize_with(source + 1, SourceRows::default);
        }
        let unsorted = &mut self.sources[source].unsorted;
        unsorted.extend(time.to_le_bytes());
        unsorted.extend((first_channel as u16).to_le_bytes());
        for value in values {
            unsorted.extend(value.to_le_bytes());
        }
        self.unsorted_bytes += self.row_bytes;
        if self.unsorted_bytes >= self.memory_bytes {
            self.flush()?;
        }
        Ok(())
    }

    /// Makes all rows so far ready to be read.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut compressor = zstd::bulk::Compressor::new(FASTEST_COMPRESSION)?;
        for source in self.sources.iter_mut().filter(|source| !source.unsorted.is_empty()) {
            let unsorted = mem::take(&mut source.unsorted);
            let mut rows: Vec<_> = unsorted.chunks(self.row_bytes).collect();
            rows.sort_by_key(|row| Row(row).time());
            let mut pages = Vec::new();
            for page_rows in rows.chunks(PAGE_BYTES / self.row_bytes) {
                let page = compressor.compress(&page_rows.concat())?;
                self.file.write_all(&page).map_err(no_room)?;
                pages.push(Page { offset: self.file_bytes, length: page.len() });
                self.file_bytes += page.len() as u64;
            }
            source.stretches.push(pages);
        }
        self.unsorted_bytes = 0;
        Ok(())
    }

    /// A source's rows, oldest first. Those of one time are in the order pushed.
    pub fn sorted(&self, source: usize) -> io::Result<Sorted<'_>> {
        let mut sorted = Sorted { spool: self, readers: Vec::new(), next_times: BinaryHeap::new() };
        for (index, pages) in self.sources.get(source).iter().flat_map(|source| &source.stretches).enumerate() {
            let mut reader = Reader { pages: pages.iter(), page: Vec::new(), start: 0 };
            sorted.next_times.extend(reader.next_time(self)?.map(|time| Reverse((time, index))));
            sorted.readers.push(reader);
        }
        Ok(sorted)
    }
}

/// A place in one sorted stretch.
struct Reader<'a> {
    pages: slice::Iter<'a, Page>,
    page: Vec<u8>,
    start: usize,
}

impl Reader<'_> {
    fn next_time(&mut self, spool: &Spool) -> io::Result<Option<Micros>> {
        if self.start == self.page.len() {
            let Some(page) = self.pages.next() else { return Ok(None) };
            let mut compressed = vec![0; page.length];
            spool.file.read_exact_at(&mut compressed, page.offset)?;
            self.page = zstd::bulk::decompress(&compressed, PAGE_BYTES)?;
            self.start = 0;
        }
        Ok(Some(Row(&self.page[self.start..]).time()))
    }
}

pub struct Sorted<'a> {
    spool: &'a Spool,
    readers: Vec<Reader<'a>>,
    /// With the reader that each is in.
    next_times: BinaryHeap<Reverse<(Micros, usize)>>,
}

impl Sorted<'_> {
    pub fn peek(&self) -> Option<Row<'_>> {
        let Reverse((_, index)) = self.next_times.peek()?;
        let reader = &self.readers[*index];
        Some(Row(&reader.page[reader.start..][..self.spool.row_bytes]))
    }

    pub fn advance(&mut self) -> io::Result<()> {
        let Some(mut earliest) = self.next_times.peek_mut() else { return Ok(()) };
        let Reverse((_, index)) = *earliest;
        let reader = &mut self.readers[index];
        reader.start += self.spool.row_bytes;
        match reader.next_time(self.spool)? {
            Some(time) => *earliest = Reverse((time, index)),
            None => _ = PeekMut::pop(earliest),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_many_stretches_come_back_by_time_and_then_in_the_order_pushed() {
        let mut spool = Spool { memory_bytes: 3 * PAGE_BYTES, ..Spool::new(1).unwrap() };
        let mut expected = Vec::new();
        for line in 0..50_000 {
            let time = line * 7919 % 5003;
            spool.push(line as usize % 2, time, 3, &[line as f64]).unwrap();
            if line % 2 == 1 {
                expected.push((time, 3, line as f64));
            }
        }
        spool.flush().unwrap();
        expected.sort_by_key(|(time, ..)| *time);
        assert!(spool.sources[1].stretches.len() > 3);

        let mut sorted = spool.sorted(1).unwrap();
        let mut found = Vec::new();
        while let Some(row) = sorted.peek() {
            found.push((row.time(), row.first_channel(), row.values().next().unwrap()));
            sorted.advance().unwrap();
        }
        assert_eq!(found, expected);
    }
}
