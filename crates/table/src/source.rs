//! A file's records, with a view of those still to come.

use std::{
    collections::VecDeque,
    io::{self, Cursor, Read},
};

use csv::{ReaderBuilder, StringRecord, Terminator};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Decimal, Error, Options, layout, workbook};

/// How much of a text is used to find its delimiter.
const SAMPLE_BYTES: u64 = 256 << 10;
/// A longer row is a quote left open, or no table.
const MAX_ROW_BYTES: u64 = 4 << 20;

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
}

pub struct Source {
    pub file: String,
    /// The decimal mark that goes with the delimiter, for a file whose numbers prove neither.
    pub customary_decimal: Decimal,
    ahead: VecDeque<Record>,
    text: Option<csv::Reader<io::Take<Bytes>>>,
    line: u64,
}

impl Source {
    pub fn new(file: &str, mut bytes: Bytes, options: &Options) -> Result<Self, Error> {
        let failed = |cause: io::Error| Error::new(file, cause);
        let mut start = Vec::new();
        bytes.by_ref().take(4).read_to_end(&mut start).map_err(failed)?;
        match &start[..] {
            b"PK\x03\x04" => {
                bytes.read_to_end(&mut start).map_err(failed)?;
                let ahead = workbook::records(start, options).map_err(|cause| Error::new(file, cause))?.into();
                Ok(Self { file: file.to_owned(), customary_decimal: Decimal::Point, ahead, text: None, line: 0 })
            }
            b"\xd0\xcf\x11\xe0" => Err(Error::new(file, "an old or encrypted Excel workbook; save it as xlsx or CSV")),
            [0x1f, 0x8b, ..] => Err(Error::new(file, "compressed with gzip; unpack it first")),
            _ => Self::from_text(file, Box::new(Cursor::new(start).chain(bytes)), options),
        }
    }

    fn from_text(file: &str, bytes: Bytes, options: &Options) -> Result<Self, Error> {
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
        Ok(Self {
            file: file.to_owned(),
            customary_decimal: if delimiter == b';' { Decimal::Comma } else { Decimal::Point },
            ahead: VecDeque::new(),
            text: Some(dialect(delimiter).terminator(Terminator::Any(line_end)).from_reader(whole.take(MAX_ROW_BYTES))),
            line: 0,
        })
    }

    /// Moves the next record that is not empty into `record`. False at the end.
    pub fn advance(&mut self, record: &mut Record) -> Result<bool, Error> {
        match self.ahead.pop_front() {
            Some(next) => *record = next,
            None => return self.read(record),
        }
        Ok(true)
    }

    /// The record `distance` after the next one, which stays unread.
    pub fn peek(&mut self, distance: usize) -> Result<Option<&Record>, Error> {
        Ok(self.fill(distance + 1)?.get(distance))
    }

    /// The next `count` records or fewer, which stay unread.
    pub fn sample(&mut self, count: usize) -> Result<&[Record], Error> {
        let records = self.fill(count)?.make_contiguous();
        Ok(&records[..count.min(records.len())])
    }

    fn fill(&mut self, count: usize) -> Result<&mut VecDeque<Record>, Error> {
        let mut record = Record::default();
        while self.ahead.len() < count && self.read(&mut record)? {
            self.ahead.push_back(record.clone());
        }
        Ok(&mut self.ahead)
    }

    fn read(&mut self, record: &mut Record) -> Result<bool, Error> {
        let Some(text) = &mut self.text else { return Ok(false) };
        loop {
            text.get_mut().set_limit(MAX_ROW_BYTES);
            if !text.read_record(&mut record.cells).map_err(|cause| Error::new(&self.file, cause))? {
                return Ok(false);
            }
            // The record's own position lies before any blank lines, so count back from its end.
            let breaks = record.cells.as_slice().matches('\n').count() as u64;
            self.line = (self.line + 1).max(text.position().line().saturating_sub(breaks + 1));
            record.line = self.line;
            if text.get_ref().limit() == 0 {
                return Err(Error::at(&self.file, record.line, "a row of over 4 MiB; is a quote left open?"));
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
