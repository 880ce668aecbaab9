//! A sheet's rows, one at a time.

use std::io::Cursor;

use calamine::{Cell, DataRef, XlsxCellReader};
use self_cell::{MutBorrow, self_cell};

use super::{Workbook, cell, damaged, too_large};
use crate::{
    limits::{Limits, MAX_COLUMNS, MAX_ROW_BYTES, mebibytes},
    source::Record,
};

/// Counts the text that cells stand for. One long shared text can fill every cell at a few bytes each.
pub struct TextAllowance {
    used_bytes: u64,
    most_bytes: u64,
}

impl TextAllowance {
    pub fn new(limits: Limits) -> Self {
        Self { used_bytes: 0, most_bytes: limits.unpacked_bytes }
    }

    fn take(&mut self, bytes: usize) -> Result<(), String> {
        self.used_bytes += bytes as u64;
        if self.used_bytes > self.most_bytes {
            return Err(too_large(format_args!("its cells hold over {} of text", mebibytes(self.most_bytes))));
        }
        Ok(())
    }
}

/// Reads cell by cell, because a whole range would be as large as the farthest stray cell makes it.
pub struct SheetRows<'a> {
    /// `None` after the last cell.
    cells: Option<XlsxCellReader<'a, Cursor<Vec<u8>>>>,
    /// The first cell of the next row, which showed that the last one had ended.
    waiting: Option<Cell<DataRef<'a>>>,
}

impl<'a> SheetRows<'a> {
    pub fn new(workbook: &'a mut Workbook, name: &str) -> Result<Self, String> {
        Ok(Self { cells: Some(workbook.worksheet_cells_reader(name).map_err(damaged)?), waiting: None })
    }

    /// Moves the next row that is not empty into `record`. False at the end.
    pub fn read(&mut self, record: &mut Record, allowance: &mut TextAllowance) -> Result<bool, String> {
        record.cells.clear();
        while let Some(cell) = self.next_cell()? {
            let (row, column) = cell.get_position();
            let line = u64::from(row) + 1;
            if !record.cells.is_empty() && line != record.line {
                self.waiting = Some(cell);
                break;
            }
            let text = cell::text(cell.get_value());
            allowance.take(text.len())?;
            if text.trim().is_empty() {
                continue;
            }
            let skipped = (column as usize).saturating_sub(record.cells.len());
            if record.cells.len() + skipped >= MAX_COLUMNS {
                return Err(format!("row {line} has over {MAX_COLUMNS} cells"));
            }
            allowance.take(skipped)?;
            record.line = line;
            record.cells.extend(std::iter::repeat_n("", skipped));
            record.cells.push_field(&text);
            if record.packed_bytes() as u64 > MAX_ROW_BYTES {
                return Err(format!("row {line} holds over {} of text", mebibytes(MAX_ROW_BYTES)));
            }
        }
        Ok(!record.cells.is_empty())
    }

    fn next_cell(&mut self) -> Result<Option<Cell<DataRef<'a>>>, String> {
        if let Some(cell) = self.waiting.take() {
            return Ok(Some(cell));
        }
        let Some(cells) = &mut self.cells else { return Ok(None) };
        let cell = cells.next_cell().map_err(damaged)?;
        if cell.is_none() {
            self.cells = None;
        }
        Ok(cell)
    }
}

self_cell!(
    /// calamine's reader borrows its workbook, and a table has to own both.
    struct OwnedRows {
        owner: MutBorrow<Workbook>,
        #[not_covariant]
        dependent: SheetRows,
    }
);

/// The chosen sheet, with its workbook.
pub struct Sheet {
    /// About the memory that the workbook's shared texts, styles and links take.
    pub held_bytes: u64,
    rows: OwnedRows,
    allowance: TextAllowance,
}

impl Sheet {
    pub(super) fn open(
        workbook: Workbook,
        name: &str,
        held_bytes: u64,
        allowance: TextAllowance,
    ) -> Result<Self, String> {
        let rows =
            OwnedRows::try_new(MutBorrow::new(workbook), |workbook| SheetRows::new(workbook.borrow_mut(), name))?;
        Ok(Self { held_bytes, rows, allowance })
    }

    /// Moves the next row that is not empty into `record`. False at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, String> {
        self.rows.with_dependent_mut(|_, rows| rows.read(record, &mut self.allowance))
    }
}
