//! The chosen columns of a table, a row at a time.

use domain::Micros;

use crate::{
    Decimal, Error, Table,
    clock::Clock,
    error::quoted,
    filler, layout, names,
    number::{self, Number},
    source::Record,
};

/// How far ahead a number that proves the decimal mark is sought.
const DECIMAL_SEARCH: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub time: Micros,
    /// In the order asked for. Missing is NaN.
    pub values: &'a [f64],
    pub line: u64,
}

pub struct Rows {
    pub(crate) table: Table,
    pub(crate) columns: Vec<usize>,
    conditions: Vec<(usize, String)>,
    pub(crate) clock: Option<Clock>,
    decimal: Option<Decimal>,
    missing: Vec<f64>,
    pub(crate) record: Record,
    values: Vec<f64>,
    count: u64,
    guard: Option<StreamGuard>,
}

/// What a stream checks as it goes, where whole columns are checked at the end.
struct StreamGuard {
    lowest: Vec<f64>,
    told: Vec<bool>,
    previous: Micros,
    steps_back: u32,
}

impl Rows {
    pub(crate) fn new(
        table: Table,
        columns: Vec<usize>,
        conditions: Vec<(usize, String)>,
        clock: Option<Clock>,
    ) -> Self {
        let markers = table.options.missing.iter().filter_map(|marker| Number::parse(marker.trim()));
        Self {
            missing: markers.map(Number::at_face_value).collect(),
            decimal: table.options.decimal,
            values: vec![f64::NAN; columns.len()],
            record: Record::default(),
            count: 0,
            guard: None,
            table,
            columns,
            conditions,
            clock,
        }
    }

    pub(crate) fn streaming(self) -> Self {
        let width = self.columns.len();
        let guard = StreamGuard {
            lowest: vec![f64::MAX; width],
            told: vec![false; width],
            previous: Micros::MIN,
            steps_back: 0,
        };
        Self { guard: Some(guard), ..self }
    }

    /// The next row, or `None` after the last. A table without rows is an error.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        if !self.advance()? {
            return Ok(None);
        }
        let time = match &mut self.clock {
            Some(clock) => clock.read(&self.record, &mut self.table.source)?,
            None => 0,
        };
        for index in 0..self.columns.len() {
            let column = self.columns[index];
            self.values[index] = self.value(column)?.ok_or_else(|| self.not_a_number(column))?;
        }
        self.guard_stream(time)?;
        Ok(Some(Row { time, values: &self.values, line: self.record.line }))
    }

    /// Moves to the next record that is a row of data. False after the last.
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        loop {
            if !self.table.source.advance(&mut self.record)? {
                let cause =
                    if self.conditions.is_empty() { "no rows below the header" } else { "no rows match --where" };
                return if self.count > 0 { Ok(false) } else { Err(Error::new(&self.table.source.file, cause)) };
            }
            let wanted =
                self.conditions.iter().all(|(column, text)| self.record.cell(*column).eq_ignore_ascii_case(text));
            if wanted && !self.is_remark() {
                break;
            }
        }
        self.check_shape()?;
        self.count += 1;
        Ok(true)
    }

    pub(crate) fn error(&self, cause: impl ToString) -> Error {
        Error::at(&self.table.source.file, self.record.line, cause)
    }

    /// Whether the record is a note, a row of units, a repeated header or a total.
    fn is_remark(&self) -> bool {
        let lead = self.record.cell(self.clock.as_ref().map_or(0, |clock| clock.column.first()));
        if lead.starts_with(|c: char| c.is_ascii_digit()) || layout::is_data(lead) {
            return false;
        }
        let first = self.record.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_total = ["total", "totals", "sum", "average", "mean"].contains(&names::plain(first).as_str());
        let cells = || self.columns.iter().map(|&column| self.record.cell(column));
        if is_total || (first.starts_with('#') && !cells().any(layout::is_data) && number::word(first).is_none()) {
            return true;
        }
        if self.record.iter().eq(self.table.headers.iter().map(String::as_str)) {
            return true;
        }
        let is_text = |cell: &str| number::word(cell).is_none() && !self.is_marker(cell);
        // Units, of which a dash means none.
        let is_unit = |cell: &str| matches!(cell, "-" | "–") || is_text(cell);
        if self.count == 0 && !self.record.iter().any(layout::is_data) && cells().any(is_unit) {
            return true;
        }
        let alone = self.record.cells.len() == 1 && self.table.headers.len() > 1;
        let stands_apart = self.clock.is_some() || alone;
        stands_apart
            && !cells().any(layout::is_data)
            && self.record.iter().any(|cell| is_text(cell) && !layout::is_data(cell))
    }

    fn check_shape(&self) -> Result<(), Error> {
        let (cells, named) = (self.record.cells.len(), self.table.headers.len());
        let is_row = |line: &str| {
            line.starts_with(|c: char| c.is_ascii_digit()) && line.split([',', ';', '\t', '|']).count() >= named
        };
        if self.record.cells.as_slice().contains('\n')
            && self.record.iter().any(|cell| cell.lines().skip(1).any(is_row))
        {
            return Err(self.error("a quote is left open, and takes in the rows below"));
        }
        if (named..cells).any(|column| !self.record.cell(column).is_empty()) {
            return Err(self.error(format!(
                "{cells} cells under a header of {named}; quote cells that hold the delimiter, or pass --delimiter or \
                 --header-line"
            )));
        }
        Ok(())
    }

    fn is_marker(&self, cell: &str) -> bool {
        self.table.options.missing.iter().any(|marker| marker.trim().eq_ignore_ascii_case(cell))
    }

    /// `None` for a cell that is no number in this file, of which [`Self::not_a_number`] says why.
    pub(crate) fn value(&mut self, column: usize) -> Result<Option<f64>, Error> {
        let cell = self.record.cell(column);
        if cell.is_empty() || self.is_marker(cell) {
            return Ok(Some(f64::NAN));
        }
        let Some(number) = Number::parse(cell) else {
            return Ok(number::word(cell));
        };
        let decimal = match (self.decimal, number) {
            (Some(decimal), _) => decimal,
            (None, Number::Whole(_)) => Decimal::Point,
            (None, Number::Marked(_, mark)) => *self.decimal.insert(mark),
            (None, Number::Either { mark, .. }) => {
                let decimal = self.settle_decimal(mark, column)?;
                *self.decimal.insert(decimal)
            }
        };
        Ok(number.with(decimal).map(|value| if self.missing.contains(&value) { f64::NAN } else { value }))
    }

    pub(crate) fn not_a_number(&self, column: usize) -> Error {
        let text = self.record.cell(column);
        let cell = quoted(text);
        let header = quoted(&self.table.headers[column]);
        if Number::parse(text).is_none() {
            return self
                .error(format!("{cell} in column {header} is not a number; if it marks a gap, pass --missing {cell}"));
        }
        let mark = if self.decimal == Some(Decimal::Comma) { "commas" } else { "points" };
        self.error(format!(
            "{cell} in column {header} does not fit the file's decimal {mark}; use one mark, or see --decimal"
        ))
    }

    /// The mark that other numbers prove, those in the chosen columns first; or else `mark` if it is the customary one.
    fn settle_decimal(&mut self, mark: Decimal, column: usize) -> Result<Decimal, Error> {
        let proof = |cell: &str| Number::parse(cell)?.proves();
        let purpose = "find the decimal mark; pass --decimal point or comma";
        let mut elsewhere = None;
        for distance in 0..=DECIMAL_SEARCH {
            let record =
                if distance == 0 { Some(&self.record) } else { self.table.source.peek(distance - 1, purpose)? };
            let Some(record) = record else { break };
            if let Some(proven) = self.columns.iter().find_map(|&column| proof(record.cell(column))) {
                return Ok(proven);
            }
            elsewhere = elsewhere.or_else(|| record.iter().find_map(proof));
        }
        let customary = (mark == self.table.source.customary_decimal).then_some(mark);
        // Another column may hold text such as "1,2", so it cannot turn a customary point into a separator.
        let disputed = customary == Some(Decimal::Point) && elsewhere == Some(Decimal::Comma);
        elsewhere.or(customary).filter(|_| !disputed).ok_or_else(|| {
            let cell = quoted(self.record.cell(column));
            self.error(format!(
                "{cell} could have a decimal mark or a thousands separator; pass --decimal point or comma"
            ))
        })
    }

    fn guard_stream(&mut self, time: Micros) -> Result<(), Error> {
        let Some(guard) = &mut self.guard else { return Ok(()) };
        let Table { options, headers, source, .. } = &self.table;
        for (index, value) in self.values.iter_mut().enumerate() {
            if !filler::is_sudden(*value, guard.lowest[index]) || options.not_missing.contains(value) {
                guard.lowest[index] = guard.lowest[index].min(*value);
                continue;
            }
            if !std::mem::replace(&mut guard.told[index], true) {
                let header = quoted(&headers[self.columns[index]]);
                let note =
                    format!("{value} in column {header} is taken for a gap; if it is real, pass --not-missing {value}");
                options.tell(&source.file, &note);
            }
            *value = f64::NAN;
        }
        // A clock may be set back once; three steps in a row is a file that runs backwards.
        guard.steps_back = if time > guard.previous { 0 } else { guard.steps_back + u32::from(time < guard.previous) };
        guard.previous = time;
        if guard.steps_back == 3 {
            Err(self.error("the times run backwards; sort the rows oldest first"))
        } else {
            Ok(())
        }
    }
}
