//! Records that have been looked at and are still to be read.

use std::collections::VecDeque;

use crate::source::Record;

/// No UTF-8 text holds this byte.
const CELL_END: u8 = 0xff;
/// A record's place in the queue, which doubles as it grows, and the rounding of its allocation.
const RECORD_OVERHEAD_BYTES: u64 = 48;

/// A record in little more room than it has in the file. Unpacked, a short row takes ten times as much.
struct Packed {
    line: u64,
    cells: Box<[u8]>,
}

impl Packed {
    fn bytes(&self) -> u64 {
        self.cells.len() as u64 + RECORD_OVERHEAD_BYTES
    }

    fn unpack(&self, record: &mut Record) {
        record.line = self.line;
        record.cells.clear();
        for cell in self.cells.split_inclusive(|&byte| byte == CELL_END) {
            record.cells.push_field(str::from_utf8(&cell[..cell.len() - 1]).expect("cells are packed from text"));
        }
    }
}

#[derive(Default)]
pub struct Ahead {
    records: VecDeque<Packed>,
    bytes: u64,
}

impl Ahead {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// About the memory that the records take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn push(&mut self, record: &Record) {
        let mut cells = Vec::with_capacity(record.packed_bytes());
        for cell in &record.cells {
            cells.extend_from_slice(cell.as_bytes());
            cells.push(CELL_END);
        }
        let packed = Packed { line: record.line, cells: cells.into() };
        self.bytes += packed.bytes();
        self.records.push_back(packed);
    }

    /// Moves the first record into `record`. False if there is none.
    pub fn pop(&mut self, record: &mut Record) -> bool {
        let Some(packed) = self.records.pop_front() else { return false };
        packed.unpack(record);
        self.bytes -= packed.bytes();
        if self.records.is_empty() {
            self.records.shrink_to_fit();
        }
        true
    }

    /// Copies the record at `index` into `record`.
    pub fn copy(&self, index: usize, record: &mut Record) {
        self.records[index].unpack(record);
    }
}
