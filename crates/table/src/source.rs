//! A file's records, with a view of those still to come.

use std::io::{self, Cursor, Read};

use csv::{ReaderBuilder, StringRecord, Terminator};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{
    Decimal, Error, Options,
    ahead::Ahead,
    layout,
    limits::{Limits, MAX_COLUMNS, MAX_ROW_BYTES, mebibytes},
    workbook::{self, Sheet},
};

/// How much of a text is used to find its delimiter.
const SAMPLE_BYTES: u64 = 256 << 10;
/// A sample of very long rows ends early, once it has this much text.
const MAX_SAMPLE_BYTES: usize = 8 << 20;

pub type Bytes = Box<dyn Read + Send>;

#[derive(Clone, Default)]
pub struct Record {
    pub line: u64,
    pub cells: StringRecord,
}

impl Record {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().all(str::is_empty)
    }

    /// The text of the cells, and a byte to end each.
    pub fn packed_bytes(&self) -> usize {
        self.cells.as_slice().len() + self.cells.len()
    }
}

enum Reader {
    Text { csv: Box<csv::Reader<io::Take<Bytes>>>, line: u64 },
    Sheet(Sheet),
}

pub struct Source {
    pub file: String,
    /// The decimal mark that goes with the delimiter, for a file whose numbers prove neither.
    pub customary_decimal: Decimal,
    pub limits: Limits,
    reader: Reader,
    ahead: Ahead,
    /// The record that was last looked ahead at.
    peeked: Record,
}

impl Source {
    pub fn new(file: &str, mut bytes: Bytes, options: &Options, limits: Limits) -> Result<Self, Error> {
        let failed = |cause: io::Error| Error::new(file, cause);
        let mut start = Vec::new();
        bytes.by_ref().take(4).read_to_end(&mut start).map_err(failed)?;
        match &start[..] {
            b"PK\x03\x04" => {
                bytes.read_to_end(&mut start).map_err(failed)?;
                // An upload's own copy goes before the workbook is opened.
                drop(bytes);
                let sheet = workbook::open(start, options, limits).map_err(|cause| Error::new(file, cause))?;
                Ok(Self::of(file, Reader::Sheet(sheet), Decimal::Point, limits))
            }
            b"\xd0\xcf\x11\xe0" => Err(Error::new(file, "an old or encrypted Excel workbook; save it as xlsx or CSV")),
            [0x1f, 0x8b, ..] => Err(Error::new(file, "compressed with gzip; unpack it first")),
            _ => Self::from_text(file, Box::new(Cursor::new(start).chain(bytes)), options, limits),
        }
    }

    fn of(file: &str, reader: Reader, customary_decimal: Decimal, limits: Limits) -> Self {
        Self {
            file: file.to_owned(),
            customary_decimal,
            limits,
            reader,
            ahead: Ahead::default(),
            peeked: Record::default(),
        }
    }

    fn from_text(file: &str, bytes: Bytes, options: &Options, limits: Limits) -> Result<Self, Error> {
        let encoding = match &options.encoding {
            None => UTF_8,
            Some(label) => Encoding::for_label(label.as_bytes())
                .ok_or_else(|| Error::new(file, format!("unknown encoding {label:?}; try windows-1252 or euc-kr")))?,
        };
        let mut text = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(bytes);
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(|cause| Error::new(file, cause))?;
        if sample.iter().take(64).any(|&byte| byte == 0) {
            return Err(Error::new(file, "not CSV, TSV or xlsx; for UTF-16 text, pass --encoding utf-16le"));
        }
        let delimiter = options.delimiter.unwrap_or_else(|| layout::delimiter(&sample));
        let line_end = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
        let whole: Bytes = Box::new(Cursor::new(sample).chain(text));
        let csv = dialect(delimiter).terminator(Terminator::Any(line_end)).from_reader(whole.take(MAX_ROW_BYTES));
        let customary_decimal = if delimiter == b';' { Decimal::Comma } else { Decimal::Point };
        Ok(Self::of(file, Reader::Text { csv: Box::new(csv), line: 0 }, customary_decimal, limits))
    }

    /// Moves the next record that is not empty into `record`. False at the end.
    pub fn advance(&mut self, record: &mut Record) -> Result<bool, Error> {
        if self.ahead.pop(record) {
            return Ok(true);
        }
        self.reader.read(&self.file, record)
    }

    /// The record `distance` after the next one, which stays unread. `purpose` ends the message for looking too far.
    pub fn peek(&mut self, distance: usize, purpose: &str) -> Result<Option<&Record>, Error> {
        while self.ahead.len() <= distance {
            if !self.reader.read(&self.file, &mut self.peeked)? {
                return Ok(None);
            }
            self.ahead.push(&self.peeked);
            if self.ahead.bytes() + self.reader.held_bytes() > self.limits.held_bytes {
                let cause = format!("it takes over {} of memory to {purpose}", mebibytes(self.limits.held_bytes));
                return Err(Error::new(&self.file, cause));
            }
        }
        self.ahead.copy(distance, &mut self.peeked);
        Ok(Some(&self.peeked))
    }

    /// The next `count` records or fewer, which stay unread.
    pub fn sample(&mut self, count: usize) -> Result<Vec<Record>, Error> {
        let mut sample = Vec::new();
        let mut bytes = 0;
        while sample.len() < count && bytes < MAX_SAMPLE_BYTES {
            let Some(record) = self.peek(sample.len(), "read the first rows; save the sheet as CSV")? else { break };
            bytes += record.packed_bytes();
            // A clone would be as large as the longest record that its buffer has held.
            sample.push(Record { line: record.line, cells: record.cells.iter().collect() });
        }
        Ok(sample)
    }
}

impl Reader {
    fn held_bytes(&self) -> u64 {
        match self {
            Self::Text { .. } => 0,
            Self::Sheet(sheet) => sheet.held_bytes,
        }
    }

    fn read(&mut self, file: &str, record: &mut Record) -> Result<bool, Error> {
        let (csv, line) = match self {
            Self::Text { csv, line } => (csv, line),
            Self::Sheet(sheet) => return sheet.read(record).map_err(|cause| Error::new(file, cause)),
        };
        loop {
            csv.get_mut().set_limit(MAX_ROW_BYTES);
            if !csv.read_record(&mut record.cells).map_err(|cause| Error::new(file, cause))? {
                return Ok(false);
            }
            // The record's own position lies before any blank lines, so count back from its end.
            let breaks = record.cells.as_slice().matches('\n').count() as u64;
            *line = (*line + 1).max(csv.position().line().saturating_sub(breaks + 1));
            record.line = *line;
            if csv.get_ref().limit() == 0 {
                let cause = format!("a row of over {}; is a quote left open?", mebibytes(MAX_ROW_BYTES));
                return Err(Error::at(file, record.line, cause));
            }
            if record.cells.len() > MAX_COLUMNS {
                return Err(Error::at(file, record.line, format!("a row of over {MAX_COLUMNS} cells")));
            }
            if !record.is_empty() {
                return Ok(true);
            }
        }
    }
}

pub fn dialect(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}
