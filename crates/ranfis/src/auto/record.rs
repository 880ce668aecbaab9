//! The second layer: a sensor's record against its neighbours over time.
//!
//! The papers count the gradients that oppose the rest and never forget one. That flatters a stuck sensor and misses
//! drift and lost gain. Here three fading averages follow the offset, the gain and the share of outliers.

use domain::time::{HOUR, MINUTE};
use serde::{Deserialize, Serialize};

use super::pace::Pace;
use crate::{Condition, stats::biweight};

/// A single value this many tolerances from the level is an outlier.
pub const OUTLIER: f64 = 5.0;
const ERRATIC_SHARE: f64 = 0.04;
const LOST_GAIN: f64 = 0.35;

/// One scan's comparison of a sensor with its array.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The sensor's level less the array's.
    pub error: f64,
    pub tolerance: f64,
    /// The factor by which the whole array scatters more than usual in this scan.
    pub scatter: f64,
    /// The array's level less its average over the time that `Record::recent_error` covers.
    pub swing: f64,
    /// The offset, in tolerances, that a sound sensor stays within.
    pub bias_limit: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Its average error, in tolerances.
    pub bias: f64,
    outlier_share: f64,
    is_erratic: bool,
    recent_error: Option<f64>,
    /// The share of the array's swings that it fails to follow.
    shortfall: f64,
    /// While it is left out: how far along it is, from 0 to 1, in earning its place back.
    probation: Option<f64>,
}

/// The rate of the averages from which swings are measured.
pub fn swing_rate(pace: &Pace) -> f64 {
    pace.rate(120.0, HOUR)
}

impl Record {
    pub fn is_suspect(&self) -> bool {
        self.probation.is_some()
    }

    /// Fades as the offset nears its limit, so that sensors which drift together cannot take the level with them.
    pub fn trust(&self, bias_limit: f64) -> f64 {
        biweight(self.bias / (1.2 * bias_limit))
    }

    pub fn condition(&self) -> Condition {
        match () {
            () if self.is_suspect() && self.shortfall > LOST_GAIN => Condition::LostGain,
            () if self.is_suspect() => Condition::Drifted,
            () if self.is_erratic => Condition::Erratic,
            () => Condition::Sound,
        }
    }

    pub fn update(&mut self, pace: &Pace, comparison: Comparison) {
        let Comparison { error, tolerance, scatter, swing, bias_limit } = comparison;
        let distance = error / tolerance;
        self.bias += pace.rate(30.0, 10 * MINUTE) * (distance.clamp(-2.5 * bias_limit, 2.5 * bias_limit) - self.bias);

        let is_outlier = (distance - self.bias).abs() > OUTLIER * scatter;
        self.outlier_share += pace.rate(200.0, 20 * MINUTE) * (f64::from(u8::from(is_outlier)) - self.outlier_share);
        self.is_erratic = self.outlier_share > if self.is_erratic { ERRATIC_SHARE / 2.0 } else { ERRATIC_SHARE };

        // Gain shows only while the gas moves, so on a flat baseline what is known of it stays as it is.
        let recent_error = self.recent_error.get_or_insert(0.0);
        if swing.abs() > 4.0 * tolerance * scatter {
            let shortfall = ((*recent_error - error) / swing).clamp(-1.0, 1.0);
            self.shortfall += pace.rate(60.0, 10 * MINUTE) * (shortfall - self.shortfall);
        }
        *recent_error += swing_rate(pace) * (error - *recent_error).clamp(-4.0, 4.0);

        let doubt = (self.bias.abs() / bias_limit).max(self.shortfall / LOST_GAIN);
        self.probation = match self.probation {
            None if doubt <= 1.0 => None,
            Some(done) if doubt < 0.6 => Some(done + pace.rate(240.0, 2 * HOUR)).filter(|&done| done < 1.0),
            _ => Some(0.0),
        };
    }
}
