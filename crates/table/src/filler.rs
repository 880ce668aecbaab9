//! Numbers such as -200 or -9999, with which loggers fill their gaps.

/// How many values next to the lowest show how closely measurements lie together.
const NEIGHBOURS: usize = 20;

/// Whether `value` is 999, 9999.9 or the like, or the end of a 16-bit range.
fn is_all_nines(value: f64) -> bool {
    const MARKERS: [f64; 13] =
        [999.0, 999.9, 999.99, 9999.0, 9999.9, 9999.99, 99999.0, 999999.0, 7999.0, 6999.0, 32767.0, 32768.0, 65535.0];
    MARKERS.contains(&value.abs()) || value == -99.0 || value == -99.9 || value == -99.99 || value.abs() >= 1e30
}

/// The column's lowest or highest value, if it is such a number and stands well apart from the measurements.
pub fn find(column: &[f64]) -> Option<f64> {
    let present = || column.iter().copied().filter(|value| !value.is_nan());
    let (lowest, highest) = (present().reduce(f64::min)?, present().reduce(f64::max)?);
    let repeats = |marker: f64| present().filter(|&value| value == marker).count();
    if lowest < 0.0 && (is_all_nines(lowest) || lowest == -1.0 || lowest.rem_euclid(100.0) == 0.0) {
        let mut rest: Vec<f64> = present().filter(|&value| value != lowest).collect();
        rest.sort_unstable_by(f64::total_cmp);
        rest.dedup();
        let Some(&next) = rest.first() else { return (lowest != -1.0).then_some(lowest) };
        let near = (rest.len() - 1).min(NEIGHBOURS);
        let spacing = (rest[near] - next) / near.max(1) as f64;
        let apart = next - lowest > 10.0 * spacing;
        // A lone -1 is ordinary noise around zero.
        let telling = if lowest == -1.0 { next >= 0.0 && near >= NEIGHBOURS && repeats(lowest) >= 5 } else { true };
        if telling && (apart || (lowest != -1.0 && next > lowest / 2.0)) {
            return Some(lowest);
        }
    }
    let next = present().filter(|&value| value != highest).reduce(f64::max)?;
    (highest > 0.0 && is_all_nines(highest) && highest - next > (next - lowest) / 2.0).then_some(highest)
}

/// As much of a column as [`find`] needs, for one that is too long to keep.
#[derive(Clone, Debug, Default)]
pub struct Extremes {
    /// The lowest and the highest distinct values, ascending.
    values: Vec<f64>,
}

impl Extremes {
    const LOWEST: usize = NEIGHBOURS + 2;
    const HIGHEST: usize = 2;

    pub fn add(&mut self, value: f64) {
        let is_full = self.values.len() == Self::LOWEST + Self::HIGHEST;
        if value.is_nan() || (is_full && (self.values[Self::LOWEST - 1]..=self.values[Self::LOWEST]).contains(&value)) {
            return;
        }
        if let Err(place) = self.values.binary_search_by(|kept| kept.total_cmp(&value)) {
            self.values.insert(place, value);
            if is_full {
                self.values.remove(Self::LOWEST);
            }
        }
    }

    /// The lowest or highest value, if it looks like a filler and stands well apart from the measurements.
    pub fn filler(&self) -> Option<f64> {
        find(&self.values)
    }
}

/// The same judgement from the past alone: `lowest` is the column's lowest measurement so far.
pub fn is_sudden(value: f64, lowest: f64) -> bool {
    value <= -99.0 && lowest > value / 2.0 && (is_all_nines(value) || value == -200.0)
}
