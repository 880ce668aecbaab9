//! An xlsx sheet as records of text.

use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::{Options, layout, names, number::Number, source::Record};

const MAX_CELLS: usize = 50_000_000;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// The sheet that `options` names, or the only one that holds a table.
pub fn records(file: Vec<u8>, options: &Options) -> Result<Vec<Record>, String> {
    let mut workbook = Workbook::new(Cursor::new(file)).map_err(damaged)?;
    if let Some(wanted) = &options.sheet {
        let sheets = workbook.sheet_names();
        return match names::matches(&sheets, wanted)[..] {
            [index] => sheet(&mut workbook, &sheets[index]),
            _ => Err(format!("no sheet {wanted:?}; the sheets are {}", names::listed(&sheets))),
        };
    }
    let shown = workbook.sheets_metadata().iter();
    let shown = shown.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let (mut tables, mut found) = (Vec::new(), Vec::new());
    for name in shown.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let records = sheet(&mut workbook, &name)?;
        if records.iter().any(|record| record.iter().filter(|cell| layout::is_data(cell)).nth(1).is_some()) {
            tables.push(name);
            found = records;
        } else if found.is_empty() {
            found = records;
        }
    }
    if tables.len() > 1 {
        return Err(format!("several sheets hold tables: {}; choose one with --sheet", names::listed(&tables)));
    }
    Ok(found)
}

fn damaged(cause: XlsxError) -> String {
    format!("not an xlsx workbook, or a damaged one: {cause}")
}

/// Cell by cell, because a whole range would be as large as the farthest stray cell makes it.
fn sheet(workbook: &mut Workbook, name: &str) -> Result<Vec<Record>, String> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let mut records: Vec<Record> = Vec::new();
    let mut count = 0;
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let text = text(cell.get_value());
        if text.trim().is_empty() {
            continue;
        }
        let (row, column) = cell.get_position();
        let line = u64::from(row) + 1;
        if records.last().is_none_or(|record| record.line != line) {
            records.push(Record { line, ..Record::default() });
        }
        let record = &mut records.last_mut().expect("one was just pushed").cells;
        let skipped = (column as usize).saturating_sub(record.len());
        count += skipped + 1;
        if count > MAX_CELLS {
            return Err(format!("sheet {name:?} has over {MAX_CELLS} cells; save it as CSV"));
        }
        record.extend(std::iter::repeat_n("", skipped));
        record.push_field(&text);
    }
    Ok(records)
}

fn text(value: &DataRef) -> String {
    match value {
        DataRef::Int(value) => value.to_string(),
        DataRef::Float(value) => {
            let text = value.to_string();
            // A fourth decimal shows that the point in 1.234 is no thousands separator.
            if matches!(Number::parse(&text), Some(Number::Either { .. })) { text + "0" } else { text }
        }
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(moment) => moment_text(moment),
        DataRef::Error(_) => "#N/A".to_owned(),
        DataRef::Empty => String::new(),
    }
}

fn moment_text(moment: &ExcelDateTime) -> String {
    if !(0.0..400_000.0).contains(&moment.as_f64()) {
        return moment.as_f64().to_string();
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let time = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
    match moment.as_f64() {
        ..1.0 => time,
        1.0 => "24:00:00".to_owned(),
        _ => format!("{year:04}-{month:02}-{day:02} {time}"),
    }
}
