//! Statistics that skip missing values.

pub use domain::stats::{mean, quantile, quantiles, rms};
use serde::{Deserialize, Serialize};

/// The median of values that hold no NaN, which it reorders. NaN if there are none.
pub fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let (middle, odd) = (values.len() / 2, values.len() % 2 == 1);
    let (below, &mut upper, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if odd { upper } else { 0.5 * (upper + below.iter().copied().fold(f64::MIN, f64::max)) }
}

/// The mean and standard deviation, with the outermost values pulled in so that spikes do not count.
pub fn centre_and_spread(values: &[f64]) -> (f64, f64) {
    let [min, low, high, max] = quantiles(values.iter().copied(), [0.0, 0.02, 0.98, 1.0]);
    if min.is_nan() {
        return (f64::NAN, f64::NAN);
    }
    let (low, high) = if low < high { (low, high) } else { (min, max) };
    let pulled_in = || values.iter().map(|value| value.clamp(low, high));
    let centre = mean(pulled_in());
    (centre, if low < high { rms(pulled_in().map(|value| value - centre)) } else { 0.0 })
}

/// Tukey's weight: 1 at zero, falling smoothly to 0 at ±1.
pub fn biweight(x: f64) -> f64 {
    (1.0 - x * x).max(0.0).powi(2)
}

/// Running means and co-moments of pairs, for a correlation or a straight line.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pairs {
    pub count: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Pairs {
    pub fn add(&mut self, x: f64, y: f64) {
        if !(x.is_finite() && y.is_finite()) {
            return;
        }
        self.count += 1.0;
        let (dx, dy) = (x - self.mean_x, y - self.mean_y);
        self.mean_x += dx / self.count;
        self.mean_y += dy / self.count;
        self.xx += dx * (x - self.mean_x);
        self.xy += dx * (y - self.mean_y);
        self.yy += dy * (y - self.mean_y);
    }

    /// Zero where either side is constant.
    pub fn correlation(&self) -> f64 {
        if self.xx > 0.0 && self.yy > 0.0 { self.xy / (self.xx * self.yy).sqrt() } else { 0.0 }
    }

    pub fn slope(&self) -> f64 {
        if self.xx > 0.0 { self.xy / self.xx } else { 0.0 }
    }

    pub fn intercept(&self) -> f64 {
        self.mean_y - self.slope() * self.mean_x
    }

    pub fn spread_x(&self) -> f64 {
        (self.xx / self.count).sqrt()
    }
}

impl FromIterator<(f64, f64)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(pairs: I) -> Self {
        let mut sums = Self::default();
        pairs.into_iter().for_each(|(x, y)| sums.add(x, y));
        sums
    }
}

pub fn correlation(x: &[f64], y: &[f64]) -> f64 {
    x.iter().copied().zip(y.iter().copied()).collect::<Pairs>().correlation()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_values_and_spikes_do_not_count() {
        assert_eq!(median(&mut [4.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!(quantiles([3.0, f64::NAN, 1.0, 2.0], [0.0, 0.5, 1.0]), [1.0, 2.0, 3.0]);
        let mut values: Vec<_> = (0..200).map(|row| f64::from(row % 2)).collect();
        (values[0], values[1]) = (f64::NAN, 1e9);
        let (centre, spread) = centre_and_spread(&values);
        assert!((centre - 0.5).abs() < 0.01 && (spread - 0.5).abs() < 0.01);
        let line: Pairs = [(0.0, 1.0), (1.0, 3.0), (f64::NAN, 9.0), (2.0, 5.0)].into_iter().collect();
        assert_eq!((line.slope(), line.intercept(), line.correlation()), (2.0, 1.0, 1.0));
    }
}
