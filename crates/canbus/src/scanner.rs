//! From the frames of one gateway's buses to its scans.

use std::collections::HashSet;

use domain::{Micros, time::SECOND};

use crate::{Dbc, Frame, Tally, assembler::Assembler};

/// How often the reference modules send.
pub const DEFAULT_PERIOD: Micros = 2 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub name: String,
    pub unit: String,
}

/// One gateway's values at one moment.
#[derive(Clone, Debug)]
pub struct Scan {
    /// When its earliest frame was heard.
    pub time: Micros,
    /// One for each of [`Scanner::channels`]. NaN where none was heard: nothing is carried over.
    pub values: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Bus {
    pub dbc: Dbc,
    /// Put before its channels' names, to tell two buses of the same modules apart.
    pub prefix: String,
}

#[derive(Debug, thiserror::Error)]
#[error("two channels are called {0:?}; give each interface a prefix, and each PLC variable a name of its own")]
pub struct DuplicateChannel(String);

/// A frame that its bus's DBC decodes.
pub struct Known {
    bus: usize,
    /// Its place among the DBC's messages.
    pub message: usize,
    pub(crate) page: u64,
    frame: Frame,
}

enum Heard {
    Frame(Known),
    Polled(Vec<f64>),
}

pub struct Scanner {
    buses: Vec<Bus>,
    tallies: Vec<Tally>,
    channels: Vec<Channel>,
    /// Where each bus's channels begin, and last those that are polled.
    offsets: Vec<usize>,
    period: Micros,
    assembler: Assembler<Heard>,
}

impl Scanner {
    /// `polled` are channels from elsewhere than CAN. With a `period`, faster buses are sampled at it. Without, the
    /// period is [`DEFAULT_PERIOD`], and bursts that come faster are each a scan.
    pub fn new(buses: Vec<Bus>, polled: Vec<Channel>, period: Option<Micros>) -> Result<Self, DuplicateChannel> {
        let (mut channels, mut offsets) = (Vec::new(), vec![0]);
        for Bus { dbc, prefix } in &buses {
            let prefixed = |channel: &Channel| Channel { name: format!("{prefix}{}", channel.name), ..channel.clone() };
            channels.extend(dbc.channels().iter().map(prefixed));
            offsets.push(channels.len());
        }
        channels.extend(polled);
        let mut names = HashSet::new();
        if let Some(twice) = channels.iter().find(|channel| !names.insert(&channel.name)) {
            return Err(DuplicateChannel(twice.name.clone()));
        }
        let (period, follow_bursts) = (period.unwrap_or(DEFAULT_PERIOD), period.is_none());
        let tallies = vec![Tally::default(); buses.len()];
        Ok(Self { buses, tallies, channels, offsets, period, assembler: Assembler::new(period, follow_bursts) })
    }

    pub fn buses(&self) -> &[Bus] {
        &self.buses
    }

    pub fn channels(&self) -> &[Channel] {
        &self.channels
    }

    pub fn period(&self) -> Micros {
        self.period
    }

    /// One for each bus.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// How many frames gave way to a later one of their message in the same scan.
    pub fn superseded(&self) -> u64 {
        self.assembler.superseded
    }

    /// Counts a frame, and returns it for [`add`](Self::add) if it holds values.
    pub fn identify(&mut self, bus: usize, frame: &Frame) -> Option<Known> {
        let dbc = &self.buses[bus].dbc;
        let message = dbc.identify(frame, &mut self.tallies[bus])?;
        let described = &dbc.messages()[message];
        described.present(frame).find_map(|(_, signal)| signal.channel)?;
        Some(Known { bus, message, page: described.page(frame), frame: *frame })
    }

    pub fn add(&mut self, time: Micros, known: Known) {
        let source = (known.message * self.buses.len() + known.bus, known.page);
        self.assembler.add(time, source, Heard::Frame(known));
    }

    /// Takes a value for each polled channel.
    pub fn add_polled(&mut self, time: Micros, values: Vec<f64>) {
        self.assembler.add(time, (usize::MAX, 0), Heard::Polled(values));
    }

    /// Completes the scans whose period is over, on a bus that has gone quiet.
    pub fn advance(&mut self, now: Micros) {
        self.assembler.advance(now);
    }

    /// Completes every scan, as at the end of a log.
    pub fn flush(&mut self) {
        self.assembler.flush();
    }

    pub fn next_scan(&mut self) -> Option<Scan> {
        let round = self.assembler.next_round()?;
        let mut values = vec![f64::NAN; self.channels.len()];
        for heard in round.frames {
            match heard {
                Heard::Frame(Known { bus, message, frame, .. }) => {
                    for (channel, value) in self.buses[bus].dbc.messages()[message].measurements(&frame) {
                        values[self.offsets[bus] + channel] = value;
                    }
                }
                Heard::Polled(polled) => {
                    let places = values[self.offsets[self.buses.len()]..].iter_mut();
                    places.zip(polled).for_each(|(place, value)| *place = value);
                }
            }
        }
        Some(Scan { time: round.time, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::parse_frame;

    #[test]
    fn pages_buses_and_polled_values_share_a_scan_and_nothing_is_carried_over() {
        let text = "BO_ 1 M: 2 N\n SG_ position M : 0|8@1+ (1,0) [0|0] \"\" N\n\
                    SG_ a m0 : 8|8@1+ (1,0) [0|0] \"\" N\n SG_ b m1 : 8|8@1+ (1,0) [0|0] \"\" N";
        let bus = |prefix: &str| Bus { dbc: Dbc::parse(text.as_bytes()).unwrap(), prefix: prefix.to_owned() };
        assert!(Scanner::new(vec![bus(""), bus("")], Vec::new(), None).is_err());
        let speed = Channel { name: "speed".to_owned(), unit: String::new() };
        let mut scanner = Scanner::new(vec![bus("in_"), bus("out_")], vec![speed], None).unwrap();
        assert!(scanner.channels().iter().map(|channel| &channel.name).eq(["in_a", "in_b", "out_a", "out_b", "speed"]));

        scanner.add_polled(0, vec![9.0]);
        for (time, bus, frame) in
            [(1, 0, "001#0001"), (2, 0, "001#0102"), (3, 1, "001#0003"), (2 * SECOND, 1, "001#0104")]
        {
            let known = scanner.identify(bus, &parse_frame(frame.as_bytes()).unwrap()).unwrap();
            scanner.add(time, known);
        }
        scanner.flush();
        let scans: Vec<_> =
            std::iter::from_fn(|| scanner.next_scan()).map(|scan| format!("{:?}", scan.values)).collect();
        assert_eq!(scans, ["[1.0, 2.0, 3.0, NaN, 9.0]", "[NaN, NaN, NaN, 4.0, NaN]"]);
    }
}
