//! Reads tables as people save them, and writes results.
//!
//! A [`Table`] is CSV, TSV or xlsx whose header has been found. It gives [`Rows`] one at a time, or whole
//! [`Columns`], or [`Cells`] for a file of many series. Where a file could mean two things, reading stops with a
//! message that names the flag that settles it.

mod ahead;
mod cells;
mod clock;
mod columns;
mod error;
mod filler;
mod layout;
mod limits;
pub mod names;
mod number;
mod options;
mod output;
mod row_order;
mod rows;
mod source;
mod stamp;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod time_column;
mod workbook;
mod writer;

pub use cells::Cells;
pub use clock::Moment;
pub use columns::{Columns, Series};
pub use error::{Error, quoted};
pub use filler::Extremes;
pub use layout::is_data;
pub use options::{DateOrder, Decimal, Options, TimeUnit, parse_timezone};
pub use output::{Output, write_atomic};
pub use row_order::RowOrder;
pub use rows::{Row, Rows};
pub use table::Table;
pub use terminal::{write_stderr, write_stdout};
pub use writer::CsvWriter;
