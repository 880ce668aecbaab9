//! Where a table's header is, and what separates its cells.

use crate::{
    names,
    number::{self, Number},
    source::{self, Record},
    stamp::{Stamp, TimeOfDay},
};

/// How many records are searched for the header.
pub const SAMPLE_RECORDS: usize = 200;

/// Whether a cell is a number or a time.
pub fn is_data(cell: &str) -> bool {
    Number::parse(cell).is_some() || Stamp::parse(cell).is_some() || TimeOfDay::parse(cell).is_some()
}

fn is_label(cell: &str) -> bool {
    !is_data(cell) && number::word(cell).is_none()
}

/// The delimiter under which the text has a header of several cells, and the largest share of numbers and times.
pub fn delimiter(text: &[u8]) -> u8 {
    let merit = |delimiter: &u8| {
        let records = source::dialect(*delimiter).from_reader(text).into_records().map_while(Result::ok);
        let records = records.map(|cells| Record { line: 0, cells }).filter(|record| !record.is_empty());
        let records: Vec<_> = records.take(SAMPLE_RECORDS).collect();
        let header = header(&records);
        let cells = || records[header.map_or(0, |header| header + 1)..].iter().flat_map(Record::iter);
        let share = 1000 * cells().filter(|cell| !is_label(cell)).count() / cells().count().max(1);
        (records.get(header.unwrap_or(0)).is_some_and(|record| record.cells.len() > 1), share)
    };
    // The last of equals wins: commas are the likeliest to be there for another reason.
    let best = [b',', b'|', b';', b'\t'].into_iter().map(|delimiter| (merit(&delimiter), delimiter));
    best.max_by_key(|&(merit, _)| merit).filter(|((split, _), _)| *split).map_or(b',', |(_, delimiter)| delimiter)
}

/// The record that names the most of the columns that hold data, among those before the data begins.
pub fn header(records: &[Record]) -> Option<usize> {
    let data_columns = data_columns(records);
    let begins_data = |record: &Record| {
        let filled = data_columns.iter().filter(|&&column| is_data(record.cell(column))).count();
        filled >= data_columns.len().clamp(1, 2) && data_columns.iter().all(|&column| !is_label(record.cell(column)))
    };
    let titles = &records[..records.iter().position(begins_data).unwrap_or(records.len())];
    let named = |record: &Record| match &data_columns[..] {
        [] => record.iter().filter(|cell| is_label(cell)).count(),
        columns => columns.iter().filter(|&&column| is_label(record.cell(column))).count(),
    };
    let most = titles.iter().map(named).max().filter(|&most| most > 0)?;
    let timed = titles.iter().rposition(|record| named(record) == most && record.iter().any(names::names_time));
    timed.or_else(|| {
        // A row of units may follow the names.
        let last = titles.iter().rposition(|record| named(record) == most)?;
        let above = last.checked_sub(1).map(|above| &titles[above]);
        let has_units =
            above.is_some_and(|above| named(above) == most && above.cells.len() == titles[last].cells.len());
        Some(last - usize::from(has_units))
    })
}

/// The columns that hold numbers or times in the later records, which are past any title.
fn data_columns(records: &[Record]) -> Vec<usize> {
    let with_data: Vec<_> = records.iter().filter(|record| record.iter().any(is_data)).collect();
    let later = &with_data[with_data.len() / 2..];
    let width = later.iter().map(|record| record.cells.len()).max().unwrap_or(0);
    (0..width).filter(|&column| later.iter().any(|record| is_data(record.cell(column)))).collect()
}
