//! Where a signal's bits lie in a frame.

use crate::frame::MAX_LENGTH;

/// Any 64 bits at any offset fit in sixteen bytes, so one load and one shift extract a signal.
const WINDOW: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bits {
    window: usize,
    shift: u32,
    big_endian: bool,
    pub size: u32,
    /// How long a frame must be to hold the bits.
    pub bytes_needed: usize,
}

impl Bits {
    /// `start` is as a DBC states it: the least significant bit if little-endian, else the most significant.
    /// `None` for bits that no frame or no 64-bit number holds.
    pub fn new(start: u64, size: u64, big_endian: bool) -> Option<Self> {
        let first = if big_endian { start ^ 7 } else { start };
        if !(1..=64).contains(&size) || first > 8 * MAX_LENGTH as u64 - size {
            return None;
        }
        let (first, size) = (first as usize, size as usize);
        let window = (first / 8).min(MAX_LENGTH - WINDOW);
        let offset = first - 8 * window;
        let shift = if big_endian { 8 * WINDOW - offset - size } else { offset };
        let bytes_needed = (first + size).div_ceil(8);
        Some(Self { window, shift: shift as u32, big_endian, size: size as u32, bytes_needed })
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.size)
    }

    #[inline]
    pub fn read(self, bytes: &[u8; MAX_LENGTH]) -> u64 {
        (self.load(bytes) >> self.shift) as u64 & self.mask()
    }

    pub fn write(self, bytes: &mut [u8; MAX_LENGTH], raw: u64) {
        let others = self.load(bytes) & !(u128::from(self.mask()) << self.shift);
        let word = others | u128::from(raw & self.mask()) << self.shift;
        let word = if self.big_endian { word.to_be_bytes() } else { word.to_le_bytes() };
        bytes[self.window..][..WINDOW].copy_from_slice(&word);
    }

    #[inline]
    fn load(self, bytes: &[u8; MAX_LENGTH]) -> u128 {
        let mut word = [0; WINDOW];
        word.copy_from_slice(&bytes[self.window..][..WINDOW]);
        if self.big_endian { u128::from_be_bytes(word) } else { u128::from_le_bytes(word) }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// A signal's bit numbers, most significant first, found one at a time as the format describes it.
    fn walk(start: usize, size: usize, big_endian: bool) -> Vec<usize> {
        if big_endian {
            let next = |&bit: &usize| Some(if bit % 8 == 0 { bit + 15 } else { bit - 1 });
            std::iter::successors(Some(start), next).take(size).collect()
        } else {
            (start..start + size).rev().collect()
        }
    }

    #[test]
    fn every_start_size_and_order_agrees_with_a_walk_over_the_bits() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (start, size) in (0..520).flat_map(|start| (1..=64).map(move |size| (start, size))) {
            for big_endian in [false, true] {
                let positions = walk(start, size, big_endian);
                let needed = positions.iter().max().unwrap() / 8 + 1;
                let Some(bits) = Bits::new(start as u64, size as u64, big_endian) else {
                    assert!(needed > MAX_LENGTH);
                    continue;
                };
                let bytes: [u8; MAX_LENGTH] = rng.random();
                let expected =
                    positions.iter().fold(0, |raw, bit| raw << 1 | u64::from(bytes[bit / 8] >> (bit % 8) & 1));
                assert_eq!((bits.read(&bytes), bits.bytes_needed), (expected, needed), "{start}|{size} {big_endian}");

                let (mut written, mut flipped) = (bytes, bytes);
                bits.write(&mut written, !expected);
                positions.iter().for_each(|bit| flipped[bit / 8] ^= 1 << (bit % 8));
                assert_eq!(written, flipped);
            }
        }
    }
}
