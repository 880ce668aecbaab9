//! Logs as candump writes them, to a file or to the screen.

mod line;
mod scans;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Read};

use domain::{Micros, time::SECOND};
use jiff::tz::TimeZone;
pub use line::{Entry, Flaw, parse_frame};
pub use scans::LogScans;

use crate::Frame;

/// The longest frame in the screen form takes about 300 bytes.
const MAX_LINE: u64 = 1 << 20;
/// A file with no frame in this many lines is something else.
const PATIENCE: u64 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it holds no frames")]
    Empty,
    #[error("it is not a candump log: {0}")]
    NotALog(Unreadable),
    #[error("line {0} is longer than 1 MiB, so this is not a candump log")]
    LineTooLong(u64),
    #[error(
        "message {message} arrives on both {first} and {second}; \
         choose one with --interface {first}, or keep them apart with --interface {first}=a_ --interface {second}=b_"
    )]
    TwoInterfaces { message: String, first: String, second: String },
    #[error("its times keep going back, as those of candump -td do; record it with candump -l, -L or -ta")]
    Deltas,
}

/// The lines that were passed over, such as one torn by a power cut.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unreadable lines: {count}; the first is line {first}, as {flaw}")]
pub struct Unreadable {
    pub count: u64,
    pub first: u64,
    pub flaw: Flaw,
}

/// Reads a log a frame at a time. A damaged line is counted and passed over; a file of mostly such lines is refused.
pub struct LogReader<R> {
    input: R,
    zone: TimeZone,
    line: Vec<u8>,
    interface: Vec<u8>,
    lines: u64,
    frames: u64,
    unreadable: Option<Unreadable>,
}

impl<R: BufRead> LogReader<R> {
    /// `zone` is that of the dates which `candump -tA` writes.
    pub fn new(input: R, zone: TimeZone) -> Self {
        Self { input, zone, line: Vec::new(), interface: Vec::new(), lines: 0, frames: 0, unreadable: None }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, LogError> {
        loop {
            self.line.clear();
            self.lines += 1;
            match (&mut self.input).take(MAX_LINE).read_until(b'\n', &mut self.line)? as u64 {
                0 => return self.judge().map(|()| None),
                MAX_LINE => return Err(LogError::LineTooLong(self.lines)),
                _ if line::is_remark(&self.line) => continue,
                _ => {}
            }
            match line::parse(&self.line, &self.zone) {
                Ok(Entry { time, interface, frame }) => {
                    self.frames += 1;
                    interface.clone_into(&mut self.interface);
                    return Ok(Some(Entry { time, interface: &self.interface, frame }));
                }
                Err(flaw) => {
                    let unreadable = self.unreadable.get_or_insert(Unreadable { count: 0, first: self.lines, flaw });
                    unreadable.count += 1;
                    if unreadable.count == PATIENCE && self.frames == 0 {
                        self.judge()?;
                    }
                }
            }
        }
    }

    pub fn unreadable(&self) -> Option<&Unreadable> {
        self.unreadable.as_ref()
    }

    fn judge(&self) -> Result<(), LogError> {
        match &self.unreadable {
            Some(unreadable) if unreadable.count > 10 * self.frames => Err(LogError::NotALog(unreadable.clone())),
            _ if self.frames == 0 => Err(LogError::Empty),
            _ => Ok(()),
        }
    }
}

impl<R> LogReader<BufReader<R>> {
    /// Whether all that has come is read, so that the next line may have to be waited for.
    pub fn has_caught_up(&self) -> bool {
        self.input.buffer().is_empty()
    }
}

/// A line as `candump -L` writes it, without the line's end.
pub fn format_line(time: Micros, interface: &str, frame: &Frame) -> String {
    format!("({:010}.{:06}) {interface} {frame}", time / SECOND, time % SECOND)
}
