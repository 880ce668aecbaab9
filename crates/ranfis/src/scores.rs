use serde::{Deserialize, Serialize};

use crate::stats::{Pairs, mean, rms};

/// Relative accuracy is stated over nine runs, with Student's t for their eight degrees of freedom.
const RUNS: usize = 9;
const STUDENT_T: f64 = 2.306;

/// How estimates compare with a reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub rows: usize,
    pub rmse: f64,
    /// Percent, over the rows whose reference is at least a hundredth of its mean size.
    pub mape: Option<f64>,
    /// The share of the reference's variance that the estimates explain as they stand.
    pub r2: Option<f64>,
    /// Of the estimates against the reference.
    pub slope: f64,
    pub intercept: f64,
    /// Percent of the mean reference, over nine equal runs.
    pub relative_accuracy: Option<f64>,
}

impl Scores {
    /// From pairs of reference and estimate, in time order. `None` if no pair is complete.
    pub fn of(pairs: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let pairs: Vec<_> = pairs.into_iter().filter(|pair| pair.0.is_finite() && pair.1.is_finite()).collect();
        let error = |pair: &(f64, f64)| pair.1 - pair.0;
        let finite = |value: f64| value.is_finite().then_some(value);
        let rmse = finite(rms(pairs.iter().map(error)))?;
        let line: Pairs = pairs.iter().copied().collect();

        let floor = 0.01 * mean(pairs.iter().map(|pair| pair.0.abs()));
        let relative = pairs.iter().filter(|pair| pair.0.abs() >= floor).map(|pair| (error(pair) / pair.0).abs());

        let run = |run: usize| &pairs[run * pairs.len() / RUNS..(run + 1) * pairs.len() / RUNS];
        let differences: [f64; RUNS] = std::array::from_fn(|index| mean(run(index).iter().map(error)));
        let bias = differences.iter().sum::<f64>() / RUNS as f64;
        let variance = differences.iter().map(|run| (run - bias).powi(2)).sum::<f64>() / (RUNS - 1) as f64;
        let confidence = STUDENT_T * (variance / RUNS as f64).sqrt();

        Some(Self {
            rows: pairs.len(),
            rmse,
            mape: finite(100.0 * mean(relative)),
            r2: finite(1.0 - (rmse / line.spread_x()).powi(2)),
            slope: line.slope(),
            intercept: line.intercept(),
            relative_accuracy: finite(100.0 * (bias.abs() + confidence) / line.mean_x.abs()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_a_tenth_too_high() {
        let scores = Scores::of((1..=9).map(f64::from).map(|reference| (reference, 1.1 * reference))).unwrap();
        let close = |value: f64, expected: f64| assert!((value - expected).abs() < 1e-3, "{value} for {expected}");
        close(scores.rmse, 0.1 * (285.0_f64 / 9.0).sqrt());
        close(scores.mape.unwrap(), 10.0);
        close(scores.r2.unwrap(), 1.0 - 2.85 / 60.0);
        close(scores.slope, 1.1);
        close(scores.intercept, 0.0);
        close(scores.relative_accuracy.unwrap(), 100.0 * (0.5 + 2.306 * 0.273_861 / 3.0) / 5.0);
        assert_eq!(Scores::of([(1.0, f64::NAN)]), None);
    }
}
