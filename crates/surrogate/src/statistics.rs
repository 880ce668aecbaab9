//! Summaries of a column. Missing values are NaN, and are passed over.

pub(crate) use domain::stats::{mean, quantile, rms};
use serde::{Deserialize, Serialize};

pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Up to `count` of the points, each the farthest from those before it: a small set that leaves no corner out.
pub(crate) fn spread_out(points: &[&[f64]], count: usize) -> Vec<usize> {
    let mut distances = vec![f64::INFINITY; points.len()];
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let farthest = (0..points.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        let Some(next) = farthest.filter(|&next| distances[next] > 0.0) else { break };
        for (distance, point) in distances.iter_mut().zip(points) {
            *distance = distance.min(squared_distance(point, points[next]));
        }
        chosen.push(next);
    }
    chosen
}

/// How a variable is standardised for the networks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub mean: f64,
    pub deviation: f64,
}

impl Scale {
    /// `least` keeps the jitter of something that hardly varied from being magnified.
    pub(crate) fn of(values: impl Iterator<Item = f64> + Clone, least: f64) -> Self {
        let mean = mean(values.clone());
        let deviation = rms(values.map(|value| value - mean)).max(least);
        let constant = deviation <= 1e-9 * mean.abs();
        Self { mean, deviation: if constant { (0.01 * mean.abs()).max(1e-6) } else { deviation } }
    }

    pub(crate) fn standardise(self, value: f64) -> f64 {
        (value - self.mean) / self.deviation
    }

    pub(crate) fn restore(self, standardised: f64) -> f64 {
        self.mean + self.deviation * standardised
    }
}

/// How well predictions of one outcome match what was measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub rmse: f64,
    pub r2: f64,
}

impl Score {
    /// From pairs of actual and predicted.
    pub(crate) fn of(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let rmse = rms(pairs.clone().map(|(actual, predicted)| actual - predicted));
        let deviation = Scale::of(pairs.map(|pair| pair.0), 0.0).deviation;
        Self { rmse, r2: 1.0 - (rmse / deviation).powi(2) }
    }
}
