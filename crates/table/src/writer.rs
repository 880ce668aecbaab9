//! CSV that reads back exactly, and that neither a spreadsheet nor a terminal will run.

use std::io::{self, Write};

use domain::{Micros, text::printable, time::timestamp};
use jiff::fmt::temporal::DateTimePrinter;

use crate::Output;

const BUFFER_BYTES: usize = 64 << 10;

/// Add a row's cells, then call [`CsvWriter::end_row`]. Only whole rows reach the sink.
pub struct CsvWriter<W = Output> {
    sink: W,
    /// Each cell is followed by a comma, and `end_row` turns the last into a newline.
    buffer: Vec<u8>,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(sink: W, headers: &[impl AsRef<str>]) -> Self {
        let mut writer = Self { sink, buffer: Vec::with_capacity(2 * BUFFER_BYTES) };
        for header in headers {
            writer.text(header.as_ref());
        }
        writer.break_line();
        writer
    }

    /// RFC 3339 in UTC.
    pub fn time(&mut self, time: Micros) -> &mut Self {
        DateTimePrinter::new().print_timestamp(&timestamp(time), &mut self.buffer).expect("memory takes any write");
        self.verbatim("")
    }

    /// The shortest digits that read back as the same float. NaN and infinity are empty.
    pub fn number(&mut self, value: f64) -> &mut Self {
        if value.is_finite() { self.verbatim(ryu::Buffer::new().format_finite(value)) } else { self.verbatim("") }
    }

    pub fn integer(&mut self, value: i64) -> &mut Self {
        write!(self.buffer, "{value},").expect("memory takes any write");
        self
    }

    /// Text that a spreadsheet would take for a formula gets an apostrophe before it. Control characters other than
    /// tabs and line ends are spelled out.
    pub fn text(&mut self, text: &str) -> &mut Self {
        if text.bytes().all(is_plain) && !text.starts_with('-') {
            return self.verbatim(text);
        }
        let text = &*printable(text);
        let formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
        if !formula && !text.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | b'\t' | b'\n' | b'\r')) {
            return self.verbatim(text);
        }
        self.verbatim(&format!("\"{}{}\"", if formula { "'" } else { "" }, text.replace('"', "\"\"")))
    }

    /// A cell that the program has formatted itself, and that needs no quotes.
    pub fn verbatim(&mut self, cell: &str) -> &mut Self {
        self.buffer.extend_from_slice(cell.as_bytes());
        self.buffer.push(b',');
        self
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        self.break_line();
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Passes on the rows so far, for a reader that is waiting for them.
    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.buffer)?;
        self.buffer.clear();
        self.sink.flush()
    }

    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush()?;
        Ok(self.sink)
    }

    fn break_line(&mut self) {
        self.buffer.pop_if(|last| *last == b',');
        self.buffer.push(b'\n');
    }
}

/// What IDs and most names are made of. Such cells are the bulk of an export, and need no closer look.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-')
}

impl CsvWriter {
    /// Writes what is left and puts the file in place.
    pub fn finish(self) -> io::Result<()> {
        self.into_inner()?.finish()
    }
}
