//! The rules that hold for every text of a description, whatever its key.

use toml::{Table, Value};

use super::{DescriptionError, Problems};
use crate::text::{is_control, stray_controls};

pub const MAX_TEXT_CHARACTERS: usize = 200;

/// Walks the document, not its types, so that a key added later is covered too.
pub(super) fn check(document: &str, problems: &mut Problems) -> Result<(), DescriptionError> {
    check_table(&document.parse()?, "", problems);
    // Comments are stored and shown too.
    if let Some((position, character)) = stray_controls(document).next() {
        let line = document[..position].matches('\n').count() + 1;
        problems.add(format_args!("line {line} holds the control character U+{:04X}", u32::from(character)));
    }
    Ok(())
}

fn check_table(table: &Table, prefix: &str, problems: &mut Problems) {
    for (key, value) in table {
        if let Some(fault) = fault(key) {
            problems.add(format_args!("the key {prefix}{key:?} {fault}"));
            continue;
        }
        check_value(value, &format!("{prefix}{key}"), problems);
    }
}

fn check_value(value: &Value, path: &str, problems: &mut Problems) {
    match value {
        Value::String(text) => {
            if let Some(fault) = fault(text) {
                problems.add(format_args!("{path} = {text:?} {fault}"));
            }
        }
        Value::Array(values) => {
            for value in values {
                check_value(value, path, problems);
            }
        }
        Value::Table(table) => check_table(table, &format!("{path}."), problems),
        _ => {}
    }
}

fn fault(text: &str) -> Option<String> {
    if text.chars().count() > MAX_TEXT_CHARACTERS {
        return Some(format!("is longer than {MAX_TEXT_CHARACTERS} characters"));
    }
    let control = text.chars().find(|&character| is_control(character))?;
    Some(format!("holds the control character U+{:04X}", u32::from(control)))
}
