use std::ops::RangeInclusive;

use super::bits::Bits;
use crate::Frame;

/// A signal's scaled value. Whole numbers stay exact beyond the 53 bits of a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i128),
    Float(f64),
}

impl Value {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Unsigned,
    Signed,
    Float32,
    Float64,
}

/// A multiplexed signal is present while its switch, another signal of the message, has one of these raw values.
#[derive(Clone, Debug)]
pub(super) struct Selector {
    pub switch: usize,
    pub values: Vec<RangeInclusive<u64>>,
}

#[derive(Clone, Debug)]
pub struct Signal {
    pub name: String,
    pub unit: String,
    /// Its place in [`Dbc::channels`](super::Dbc::channels). A multiplexer measures nothing and has none.
    pub channel: Option<usize>,
    pub(super) bits: Bits,
    pub(super) encoding: Encoding,
    pub(super) factor: f64,
    pub(super) offset: f64,
    /// The factor and the offset, if both are whole.
    pub(super) whole_scale: Option<(i64, i64)>,
    pub(super) range: Option<RangeInclusive<f64>>,
    /// Raw values that the DBC names and that lie outside the range, such as `65535 "not available"`.
    pub(super) markers: Vec<u64>,
    pub(super) selector: Option<Selector>,
    /// For a multiplexer, the raw values that the DBC knows.
    pub(super) pages: Vec<RangeInclusive<u64>>,
}

impl Signal {
    #[inline]
    pub fn value(&self, frame: &Frame) -> Value {
        self.scale(self.bits.read(&frame.bytes))
    }

    /// The value, unless the sender says that it has none.
    pub fn measurement(&self, frame: &Frame) -> Option<f64> {
        let raw = self.bits.read(&frame.bytes);
        Some(self.scale(raw).to_f64()).filter(|value| value.is_finite() && !self.markers.contains(&raw))
    }

    #[inline]
    pub(super) fn scale(&self, raw: u64) -> Value {
        let spare = 64 - self.bits.size;
        let signed = (raw << spare) as i64 >> spare;
        let whole = |raw: i128, (factor, offset)| Value::Integer(raw * i128::from(factor) + i128::from(offset));
        let unscaled = match (self.encoding, self.whole_scale) {
            (Encoding::Unsigned, Some(scale)) => return whole(raw.into(), scale),
            (Encoding::Signed, Some(scale)) => return whole(signed.into(), scale),
            (Encoding::Unsigned, None) => raw as f64,
            (Encoding::Signed, None) => signed as f64,
            (Encoding::Float32, _) => f32::from_bits(raw as u32).into(),
            (Encoding::Float64, _) => f64::from_bits(raw),
        };
        Value::Float(unscaled * self.factor + self.offset)
    }

    /// The raw value nearest to `value`, saturating as a converter does. NaN gives the marker for no value, if any.
    pub(super) fn unscale(&self, value: f64) -> u64 {
        if let (true, Some(marker)) = (value.is_nan(), self.markers.first()) {
            return *marker;
        }
        let value = self.range.as_ref().map_or(value, |range| value.clamp(*range.start(), *range.end()));
        let unscaled = (value - self.offset) / self.factor;
        let largest_signed = (self.bits.mask() >> 1) as i64;
        match self.encoding {
            Encoding::Unsigned => (unscaled.round() as u64).min(self.bits.mask()),
            Encoding::Signed => (unscaled.round() as i64).clamp(-largest_signed - 1, largest_signed) as u64,
            Encoding::Float32 => (unscaled as f32).to_bits().into(),
            Encoding::Float64 => unscaled.to_bits(),
        }
    }
}
