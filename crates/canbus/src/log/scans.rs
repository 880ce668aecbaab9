//! The scans of a log: what `can decode --wide` prints and what `gateway replay` sends.

use std::{collections::HashSet, io::BufRead};

use domain::Micros;

use super::{LogError, LogReader};
use crate::{Id, Scan, Scanner, Tally};

pub struct LogScans<R> {
    reader: LogReader<R>,
    scanner: Scanner,
    /// The interface of each of the scanner's buses. Empty if its one bus takes every interface.
    interfaces: Vec<String>,
    /// Where every interface is taken: the one on which each message was first heard.
    heard_on: Vec<Option<Vec<u8>>>,
    clock: LogClock,
    ended: bool,
}

impl<R: BufRead> LogScans<R> {
    /// `start`, if given, is when the first frame was heard, whatever the log says.
    pub fn new(reader: LogReader<R>, scanner: Scanner, interfaces: Vec<String>, start: Option<Micros>) -> Self {
        let heard_on = vec![None; scanner.buses().first().map_or(0, |bus| bus.dbc.messages().len())];
        let clock = LogClock { start, period: scanner.period(), ..LogClock::default() };
        Self { reader, scanner, interfaces, heard_on, clock, ended: false }
    }

    /// A phrase for each kind of line or frame that is in no scan.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks: Vec<_> = self.reader.unreadable().iter().map(ToString::to_string).collect();
        remarks.extend(self.scanner.tallies().iter().flat_map(Tally::remarks));
        if let count @ 1.. = self.scanner.superseded() {
            remarks.push(format!("frames that gave way to a later one in their scan (see --period): {count}"));
        }
        remarks
    }

    pub fn scanner(&self) -> &Scanner {
        &self.scanner
    }

    /// False if the log has no times and no start was given: the scans' times then only count periods.
    pub fn has_times(&self) -> bool {
        self.clock.start.is_some() || self.clock.first.is_some()
    }

    pub fn next_scan(&mut self) -> Result<Option<Scan>, LogError> {
        loop {
            match self.scanner.next_scan() {
                None if !self.ended => self.read_frame()?,
                scan => return Ok(scan),
            }
        }
    }

    fn read_frame(&mut self) -> Result<(), LogError> {
        let Some(entry) = self.reader.next_entry()? else {
            self.ended = true;
            self.scanner.flush();
            return Ok(());
        };
        let named = self.interfaces.iter().position(|name| name.as_bytes() == entry.interface);
        let Some(bus) = named.or(self.interfaces.is_empty().then_some(0)) else { return Ok(()) };
        let Some(known) = self.scanner.identify(bus, &entry.frame) else { return Ok(()) };
        if self.interfaces.is_empty() {
            let first = self.heard_on[known.message].get_or_insert_with(|| entry.interface.to_vec());
            if first != entry.interface {
                return Err(LogError::TwoInterfaces {
                    message: self.scanner.buses()[0].dbc.messages()[known.message].name.clone(),
                    first: String::from_utf8_lossy(first).into_owned(),
                    second: String::from_utf8_lossy(entry.interface).into_owned(),
                });
            }
        }
        let time = self.clock.time_of(entry.time, (bus, entry.frame.id, known.page))?;
        self.scanner.add(time, known);
        Ok(())
    }
}

#[derive(Default)]
struct LogClock {
    start: Option<Micros>,
    period: Micros,
    first: Option<Micros>,
    /// As the log has it, or counted in periods if it has none.
    latest: Micros,
    /// In a log without times, a round ends where a message comes again.
    round: HashSet<(usize, Id, u64)>,
    steps: u64,
    steps_back: u64,
}

impl LogClock {
    fn time_of(&mut self, stated: Option<Micros>, source: (usize, Id, u64)) -> Result<Micros, LogError> {
        /// Differences between frames stay below this, and no real date does.
        const AN_INTERVAL: Micros = domain::time::HOUR;
        if let Some(time) = stated {
            self.first.get_or_insert(time);
            self.steps += 1;
            self.steps_back += u64::from(time < AN_INTERVAL && time < self.latest / 2);
            if self.steps_back >= 3 && self.steps_back * 100 > self.steps {
                return Err(LogError::Deltas);
            }
            self.latest = time;
        } else if !self.round.insert(source) {
            self.round = HashSet::from([source]);
            self.latest += self.period;
        }
        Ok(self.start.map_or(self.latest, |start| start + self.latest - self.first.unwrap_or(0)))
    }
}
