//! An xlsx sheet as records of text.
//!
//! A workbook is a zip archive of XML, so a small file can stand for any amount of memory and work. [`archive`] and
//! [`part`] measure it before calamine opens it, and [`sheet`] then reads a row at a time.

mod archive;
mod cell;
mod part;
mod sheet;
#[cfg(test)]
mod tests;

use std::{fmt::Display, io::Cursor};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};
use domain::text::shortened;
pub use sheet::Sheet;
use sheet::{SheetRows, TextAllowance};

use crate::{Options, error::EMPTY_FILE, layout, limits::Limits, names, source::Record};

const MAX_SEARCHED_SHEETS: u64 = 1000;
/// Any number of sheets can name the same part, so a search may read this many times the limit on unpacked bytes.
const SEARCH_FACTOR: u64 = 8;
const MAX_CAUSE_BYTES: usize = 200;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// The sheet that `options` names, or the only one that holds a table.
pub fn open(file: Vec<u8>, options: &Options, limits: Limits) -> Result<Sheet, String> {
    let measured = archive::measure(file, limits)?;
    let mut workbook = Workbook::new(Cursor::new(measured.file)).map_err(damaged)?;
    let name = match &options.sheet {
        Some(wanted) => named(&workbook, wanted)?,
        None => search(&mut workbook, measured.largest_part_bytes, limits)?,
    };
    Sheet::open(workbook, &name, measured.held_bytes, TextAllowance::new(limits))
}

fn named(workbook: &Workbook, wanted: &str) -> Result<String, String> {
    let mut sheets = workbook.sheet_names();
    match names::matches(&sheets, wanted)[..] {
        [index] => Ok(sheets.swap_remove(index)),
        _ => Err(format!("no sheet {wanted:?}; the sheets are {}", names::listed(&sheets))),
    }
}

/// The one visible sheet that holds a table, or else the first that holds anything.
fn search(workbook: &mut Workbook, largest_part_bytes: u64, limits: Limits) -> Result<String, String> {
    let shown = workbook.sheets_metadata().iter();
    let shown = shown.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let shown: Vec<_> = shown.map(|sheet| sheet.name.clone()).collect();
    let count = shown.len() as u64;
    if count > MAX_SEARCHED_SHEETS || count * largest_part_bytes > SEARCH_FACTOR * limits.unpacked_bytes {
        return Err(format!("{count} sheets are too many to search for a table; choose one with --sheet"));
    }
    let mut tables = Vec::new();
    let mut first_filled = None;
    let mut allowance = TextAllowance::new(limits);
    let mut record = Record::default();
    for name in shown {
        let mut rows = SheetRows::new(workbook, &name)?;
        while rows.read(&mut record, &mut allowance)? {
            first_filled.get_or_insert_with(|| name.clone());
            if record.iter().filter(|cell| layout::is_data(cell)).nth(1).is_some() {
                tables.push(name);
                break;
            }
        }
    }
    if tables.len() > 1 {
        return Err(format!("several sheets hold tables: {}; choose one with --sheet", names::listed(&tables)));
    }
    tables.pop().or(first_filled).ok_or_else(|| EMPTY_FILE.to_owned())
}

fn damaged(cause: impl Display) -> String {
    format!("not an xlsx workbook, or a damaged one: {}", shortened(&cause.to_string(), MAX_CAUSE_BYTES))
}

fn too_large(cause: impl Display) -> String {
    format!("{cause}; save the sheet as CSV")
}
