//! A table a row at a time, with each cell read only when it is asked for.

use jiff::tz::TimeZone;

use crate::{Error, Moment, Rows};

/// For a file of several series in any order, where a row's text decides how its time is read.
pub struct Cells(Rows);

impl Cells {
    pub(crate) fn new(rows: Rows) -> Self {
        Self(rows)
    }

    /// Moves to the next row. False after the last. A table without rows is an error.
    pub fn advance(&mut self) -> Result<bool, Error> {
        self.0.advance()
    }

    pub fn line(&self) -> u64 {
        self.0.record.line
    }

    pub fn text(&self, column: usize) -> &str {
        self.0.record.cell(column)
    }

    /// `usual_zone` holds where neither the file nor the user states one.
    pub fn moment(&mut self, usual_zone: &TimeZone) -> Result<Moment, Error> {
        let clock = self.0.clock.as_mut().expect("cells are only made with a clock");
        clock.moment(&self.0.record, &mut self.0.table.source, usual_zone)
    }

    /// Whether some time so far has been read in a `usual_zone` other than UTC.
    pub fn has_used_usual_zone(&self) -> bool {
        self.0.clock.as_ref().is_some_and(|clock| clock.has_used_usual_zone)
    }

    /// NaN for a missing value, and `None` for a cell that is no number.
    pub fn number(&mut self, column: usize) -> Result<Option<f64>, Error> {
        self.0.value(column)
    }

    /// Why [`Self::number`] gave `None`.
    pub fn not_a_number(&self, column: usize) -> Error {
        self.0.not_a_number(column)
    }

    /// An error at this row.
    pub fn error(&self, cause: impl ToString) -> Error {
        self.0.error(cause)
    }
}
