use std::ops::RangeInclusive;

use super::Signal;
use crate::{Frame, FrameKind, Id, frame::MAX_LENGTH};

#[derive(Clone, Debug)]
pub struct Message {
    pub id: Id,
    pub name: String,
    /// The node that sends it. Empty where the DBC names none.
    pub sender: String,
    pub signals: Vec<Signal>,
    /// In bytes. Every signal lies within it.
    pub(super) length: usize,
    pub(super) multiplexed: bool,
}

impl Message {
    /// The signals that `frame` holds, with their places in [`signals`](Self::signals).
    #[inline]
    pub fn present<'a>(&'a self, frame: &'a Frame) -> impl Iterator<Item = (usize, &'a Signal)> {
        self.signals.iter().enumerate().filter(|(_, signal)| self.holds(frame, signal))
    }

    /// The channels that `frame` holds, with NaN where the sender has no value.
    pub fn measurements<'a>(&'a self, frame: &'a Frame) -> impl Iterator<Item = (usize, f64)> {
        self.present(frame)
            .filter_map(|(_, signal)| Some((signal.channel?, signal.measurement(frame).unwrap_or(f64::NAN))))
    }

    /// A frame with the given value for each signal that its multiplexers select.
    pub fn encode(&self, value: impl Fn(&Signal) -> f64) -> Frame {
        let kind = if self.length > 8 { FrameKind::Fd } else { FrameKind::Classic };
        let mut frame = Frame { id: self.id, kind, length: self.length.min(MAX_LENGTH) as u8, bytes: [0; MAX_LENGTH] };
        self.encode_under(None, &value, &mut frame);
        frame
    }

    fn encode_under(&self, switch: Option<usize>, value: &impl Fn(&Signal) -> f64, frame: &mut Frame) {
        for (index, signal) in self.signals.iter().enumerate() {
            if signal.selector.as_ref().map(|selector| selector.switch) == switch && self.holds(frame, signal) {
                signal.bits.write(&mut frame.bytes, signal.unscale(value(signal)));
                if !signal.pages.is_empty() {
                    self.encode_under(Some(index), value, frame);
                }
            }
        }
    }

    /// Equal for the frames of this message that hold the same signals.
    pub(crate) fn page(&self, frame: &Frame) -> u64 {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        if !self.multiplexed {
            return 0;
        }
        self.present(frame).fold(0, |hash, (index, _)| (hash ^ (index as u64 + 1)).wrapping_mul(FNV_PRIME))
    }

    pub(super) fn knows_page(&self, frame: &Frame) -> bool {
        let known = |signal: &Signal| signal.pages.is_empty() || within(&signal.pages, signal.bits.read(&frame.bytes));
        !self.multiplexed || self.present(frame).all(|(_, signal)| known(signal))
    }

    #[inline]
    fn holds<'a>(&'a self, frame: &Frame, mut signal: &'a Signal) -> bool {
        while let Some(selector) = &signal.selector {
            signal = &self.signals[selector.switch];
            if !within(&selector.values, signal.bits.read(&frame.bytes)) {
                return false;
            }
        }
        true
    }
}

fn within(ranges: &[RangeInclusive<u64>], raw: u64) -> bool {
    ranges.iter().any(|range| range.contains(&raw))
}
