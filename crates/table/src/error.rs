use std::fmt;

pub(crate) const EMPTY_FILE: &str = "the file is empty: it has no header and no rows";

/// Why a table cannot be read: the file, the line if one is at fault, and the cause with its remedy.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub(crate) file: String,
    pub(crate) line: Option<u64>,
    pub(crate) cause: String,
}

impl Error {
    pub(crate) fn new(file: &str, cause: impl ToString) -> Self {
        Self { file: file.to_owned(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn at(file: &str, line: u64, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(file, cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

/// A cell as a message shows it: quoted, escaped and short.
pub fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
