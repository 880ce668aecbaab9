//! Numbers as Modbus registers.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    U16,
    I16,
    U32,
    I32,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Endian {
    #[default]
    Big,
    Little,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub bytes: Endian,
    pub words: Endian,
}

impl Layout {
    /// Between this layout and the most significant byte first, either way.
    fn arrange(self, mut words: Vec<u16>) -> Vec<u16> {
        if self.words == Endian::Little {
            words.reverse();
        }
        if self.bytes == Endian::Little {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        words
    }
}

impl Kind {
    pub fn registers(self) -> u16 {
        match self {
            Self::U16 | Self::I16 => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::F64 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn decode(self, words: &[u16], layout: Layout) -> f64 {
        let bits = layout.arrange(words.to_vec()).into_iter().fold(0, |bits, word| bits << 16 | u64::from(word));
        match self {
            Self::U16 | Self::U32 => bits as f64,
            Self::I16 => (bits as i16).into(),
            Self::I32 => (bits as i32).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// The nearest value that the type has. `None` beyond its range: nothing wraps or saturates.
    pub fn encode(self, value: f64, layout: Layout) -> Option<Vec<u16>> {
        let whole = |min: f64, max: f64| (min..=max).contains(&value.round()).then_some(value.round() as i64 as u64);
        let bits = match self {
            Self::U16 => whole(0.0, u16::MAX.into()),
            Self::I16 => whole(i16::MIN.into(), i16::MAX.into()),
            Self::U32 => whole(0.0, u32::MAX.into()),
            Self::I32 => whole(i32::MIN.into(), i32::MAX.into()),
            Self::F32 => (!(value as f32).is_infinite()).then_some((value as f32).to_bits().into()),
            Self::F64 => Some(value.to_bits()),
        }?;
        Some(layout.arrange((0..self.registers()).rev().map(|word| (bits >> (16 * word)) as u16).collect()))
    }
}

#[cfg(test)]
mod tests {
    use Endian::{Big, Little};

    use super::*;

    #[test]
    fn a_float_has_four_layouts() {
        for (bytes, words, registers) in [
            (Big, Big, [0x4365, 0x028F]),
            (Big, Little, [0x028F, 0x4365]),
            (Little, Big, [0x6543, 0x8F02]),
            (Little, Little, [0x8F02, 0x6543]),
        ] {
            assert_eq!(Kind::F32.encode(229.01, Layout { bytes, words }).unwrap(), registers);
            assert_eq!(Kind::F32.decode(&registers, Layout { bytes, words }), f64::from(229.01f32));
        }
    }

    #[test]
    fn integers_keep_their_sign_and_never_wrap() {
        let layout = Layout::default();
        assert_eq!(Kind::I32.encode(-2.4, layout).unwrap(), [0xFFFF, 0xFFFE]);
        assert_eq!([Kind::I16, Kind::U16].map(|kind| kind.decode(&[0xFFFE], layout)), [-2.0, 65534.0]);
        for (kind, value) in [(Kind::U16, -1.0), (Kind::U16, 65535.6), (Kind::I16, 32768.0), (Kind::U32, f64::NAN)] {
            assert_eq!(kind.encode(value, layout), None);
        }
    }
}
