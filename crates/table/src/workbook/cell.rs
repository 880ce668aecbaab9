//! A cell's value as the text that a CSV file would have.

use calamine::{DataRef, ExcelDateTime};

use crate::number::Number;

pub fn text(value: &DataRef) -> String {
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
