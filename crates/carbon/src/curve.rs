//! The breakthrough model: the share of the inlet that passes, against the load that the bed has taken.

use nalgebra::{Matrix5, Vector5};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Yoon-Nelson's logistic between a baseline and a plateau, on a Box-Cox scale of load.
///
/// A `skew` of 1 is Yoon-Nelson itself; lower ones give the long tail of slow pore diffusion. The curve is pinned to
/// the point that matters: it passes `share` at `load`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub share: f64,
    pub load: f64,
    /// The logit's slope there, against load over `load`.
    pub steepness: f64,
    pub baseline: f64,
    pub plateau: f64,
    pub skew: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct CurvePoint {
    pub load: f64,
    pub passed: f64,
    /// The standard error of `passed`.
    pub error: f64,
}

/// Midpoint and steepness as logarithms, baseline, plateau, skew.
type Parameters = Vector5<f64>;

impl Curve {
    pub fn passed(&self, load: f64) -> f64 {
        let log = (load / self.load).max(1e-9).ln();
        let scaled = if self.skew.abs() < 1e-9 { log } else { (self.skew * log).exp_m1() / self.skew };
        let odds_against =
            (self.plateau - self.share) / (self.share - self.baseline) * (-self.steepness * scaled).exp();
        self.baseline + (self.plateau - self.baseline) / (1.0 + odds_against)
    }

    /// The load at which `share` passes: zero if more passes from the start, infinite if that much never does.
    pub fn load_at(&self, share: f64) -> f64 {
        let logit = |share: f64| ((share - self.baseline).max(0.0) / (self.plateau - share).max(0.0)).ln();
        let scaled = (logit(share) - logit(self.share)) / self.steepness;
        let log = if self.skew.abs() < 1e-9 { scaled } else { (self.skew * scaled).max(-1.0).ln_1p() / self.skew };
        self.load * log.exp()
    }

    pub(crate) fn is_sound(&self) -> bool {
        let rising =
            0.0 <= self.baseline && self.baseline < self.share && self.share < self.plateau && self.plateau < 2.0;
        rising && (1e-15..1e18).contains(&self.load) && (1e-6..1e6).contains(&self.steepness) && self.skew.abs() <= 3.0
    }

    /// The same curve, pinned at another share.
    pub(crate) fn pinned_at(&self, share: f64) -> Option<Self> {
        let load = self.load_at(share);
        let steepness = self.steepness * (load / self.load).powf(self.skew);
        (load > 0.0 && load.is_finite() && steepness.is_normal()).then_some(Self { share, load, steepness, ..*self })
    }

    /// Least squares with all five parameters free. The result is pinned midway between baseline and plateau.
    pub fn fit(points: &[CurvePoint]) -> Result<Self, Error> {
        Self::fit_within(points, [(-10.0, 1.0), (0.0, 10.0), (-2.0, 3.0)], [1e3; 3])
    }

    /// For a bed in air, whose campaign stops well before the plateau: what it leaves open stays near Yoon-Nelson.
    pub(crate) fn fit_campaign(points: &[CurvePoint], share: f64) -> Result<Self, Error> {
        Self::fit_within(points, [(0.0, 0.6), ((share + 0.2).max(0.75), 1.3), (0.0, 2.0)], [0.05, 0.08, 0.3])
    }

    fn of(x: &Parameters) -> Self {
        let (baseline, plateau) = (x[2], x[3].max(x[2] + 1e-6));
        Self {
            share: (baseline + plateau) / 2.0,
            load: x[0].exp(),
            steepness: x[1].exp(),
            baseline,
            plateau,
            skew: x[4],
        }
    }

    /// `bounds` and `slack` are for baseline, plateau and skew; `slack` is how far each may stray from 0, 1 and 1.
    fn fit_within(points: &[CurvePoint], bounds: [(f64, f64); 3], slack: [f64; 3]) -> Result<Self, Error> {
        let last = points.iter().map(|point| point.load).fold(0.0, f64::max);
        if points.len() < 6 || last <= 0.0 {
            return Err(Error::NoCurve);
        }
        let residuals = |x: &Parameters| -> Vec<f64> {
            let curve = Self::of(x);
            let misses = points.iter().map(|point| (curve.passed(point.load) - point.passed) / point.error);
            misses.chain([x[2] / slack[0], (x[3] - 1.0) / slack[1], (x[4] - 1.0) / slack[2]]).collect()
        };
        let [baseline, plateau, skew] = bounds;
        let bounds = [(last.ln() - 7.0, last.ln() + 3.0), (-2.0, 4.5), baseline, plateau, skew];
        let starts = [(0.1, 1.0, 0.0), (0.5, 3.0, 1.0), (0.9, 10.0, 1.0)];
        let fits = starts.map(|(midpoint, steepness, skew): (f64, f64, f64)| {
            least_squares(&residuals, Parameters::new((midpoint * last).ln(), steepness.ln(), 0.01, 1.0, skew), &bounds)
        });
        let best = fits.into_iter().filter(|fit| fit.1.is_finite()).min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|fit| Self::of(&fit.0)).ok_or(Error::NoCurve)
    }
}

/// Levenberg-Marquardt within bounds. Returns the parameters and their sum of squares.
fn least_squares(
    residuals: &impl Fn(&Parameters) -> Vec<f64>,
    mut x: Parameters,
    bounds: &[(f64, f64); 5],
) -> (Parameters, f64) {
    const STEP: f64 = 1e-6;
    let squares = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
    let (mut now, mut damping) = (residuals(&x), 1e-2);
    for _ in 0..200 {
        let moved: [_; 5] = std::array::from_fn(|axis| residuals(&(x + Parameters::ith(axis, STEP))));
        let (mut normal, mut descent) = (Matrix5::zeros(), Parameters::zeros());
        for (row, residual) in now.iter().enumerate() {
            let slope = Parameters::from_fn(|axis, _| (moved[axis][row] - residual) / STEP);
            normal += slope * slope.transpose();
            descent -= slope * *residual;
        }
        for (axis, (low, high)) in bounds.iter().enumerate() {
            let pressed = if descent[axis] < 0.0 { x[axis] <= *low } else { x[axis] >= *high };
            normal[(axis, axis)] = normal[(axis, axis)] * (1.0 + damping) + if pressed { 1e30 } else { 1e-12 };
        }
        let Some(step) = normal.cholesky().map(|factor| factor.solve(&descent)) else { break };
        let trial = Parameters::from_fn(|axis, _| (x[axis] + step[axis]).clamp(bounds[axis].0, bounds[axis].1));
        let after = residuals(&trial);
        if squares(&after) < squares(&now) {
            (x, now, damping) = (trial, after, damping / 3.0);
        } else {
            damping *= 4.0;
        }
        if step.norm() < 1e-7 {
            break;
        }
    }
    (x, squares(&now))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CURVE: Curve = Curve { share: 0.3, load: 500.0, steepness: 4.0, baseline: 0.03, plateau: 0.9, skew: 0.4 };

    #[test]
    fn with_no_skew_it_is_yoon_nelson() {
        let curve = Curve { share: 0.5, baseline: 0.0, plateau: 1.0, skew: 1.0, ..CURVE };
        let (rate, midpoint) = (4.0 / 500.0, 500.0);
        for load in [10.0, 400.0, 900.0] {
            assert!((curve.passed(load) - 1.0 / (1.0 + f64::exp(rate * (midpoint - load)))).abs() < 1e-12);
        }
    }

    #[test]
    fn pinning_it_elsewhere_changes_nothing() {
        let other = CURVE.pinned_at(0.7).unwrap();
        assert!((other.passed(300.0) - CURVE.passed(300.0)).abs() < 1e-12);
        assert!((CURVE.load_at(CURVE.passed(300.0)) - 300.0).abs() < 1e-9);
        assert_eq!((CURVE.load_at(0.01), CURVE.load_at(0.95), CURVE.pinned_at(0.95)), (0.0, f64::INFINITY, None));
    }

    #[test]
    fn a_fit_recovers_all_five_parameters() {
        let point = |step| CurvePoint { load: 30.0 * step, passed: CURVE.passed(30.0 * step), error: 0.01 };
        let points: Vec<_> = (0..50).map(f64::from).map(point).collect();
        let fit = Curve::fit(&points).unwrap().pinned_at(0.3).unwrap();
        let misses =
            [fit.load / 500.0 - 1.0, fit.steepness - 4.0, fit.baseline - 0.03, fit.plateau - 0.9, fit.skew - 0.4];
        assert!(misses.iter().all(|miss| miss.abs() < 1e-3), "{fit:?}");
        assert!(Curve::fit(&points[..3]).is_err());
    }
}
