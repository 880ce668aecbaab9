//! Whole columns, to learn from.

use domain::Micros;

use crate::{Error, Rows, error::quoted, filler};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns {
    /// Ascending. All 0 for a table without time.
    pub time: Vec<Micros>,
    /// One for each name asked for. Missing is NaN.
    pub values: Vec<Vec<f64>>,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.time.len()
    }

    pub fn is_empty(&self) -> bool {
        self.time.is_empty()
    }

    pub(crate) fn collect(mut rows: Rows) -> Result<Self, Error> {
        let mut all = Self { time: Vec::new(), values: vec![Vec::new(); rows.columns.len()] };
        let most = rows.table.source.limits.rows;
        while let Some(row) = rows.next_row()? {
            if all.len() == most {
                return Err(Error::new(&rows.table.source.file, format!("over {most} rows; send a shorter span")));
            }
            all.time.push(row.time);
            all.values.iter_mut().zip(row.values).for_each(|(column, &value)| column.push(value));
        }
        all.refuse_fillers(rows)?;
        Ok(all.sorted())
    }

    /// Takes `rows`, so that the file's memory is free before the columns are sorted.
    fn refuse_fillers(&self, rows: Rows) -> Result<(), Error> {
        let table = &rows.table;
        for (values, &column) in self.values.iter().zip(&rows.columns) {
            if let Some(marker) = filler::find(values).filter(|marker| !table.options.not_missing.contains(marker)) {
                let count = values.iter().filter(|&&value| value == marker).count();
                let cause = format!(
                    "column {} holds {marker} in {count} of {} rows, far from its other values; if that marks a gap, \
                     pass --missing {marker}, and if it is real, --not-missing {marker}",
                    quoted(&table.headers[column]),
                    values.len()
                );
                return Err(Error::new(&table.source.file, cause));
            }
        }
        Ok(())
    }

    fn sorted(self) -> Self {
        if self.time.is_sorted() {
            return self;
        }
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by_key(|&row| self.time[row]);
        Self {
            time: order.iter().map(|&row| self.time[row]).collect(),
            values: self.values.iter().map(|column| order.iter().map(|&row| column[row]).collect()).collect(),
        }
    }
}

/// One quantity against ascending time. Missing is NaN.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub time: Vec<Micros>,
    pub values: Vec<f64>,
}

impl Series {
    pub(crate) fn new(Columns { time, mut values }: Columns) -> Result<Self, &'static str> {
        let values = values.remove(0);
        let differ = |row: usize| (values[row] - values[row - 1]).abs() > 0.0;
        let clashes = (1..time.len()).filter(|&row| time[row] == time[row - 1] && differ(row)).count();
        if 4 * clashes > time.len() {
            return Err("it has several values for each time, as a file of several quantities does; choose one \
                        quantity's rows with --reference-where COLUMN=TEXT, or --where if it is the only file");
        }
        Ok(Self { time, values })
    }
}
