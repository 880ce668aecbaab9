//! The width of the 90% interval.
//!
//! Held-out errors give its size within the time and the weather of training. They say too little of other days, so it
//! grows with whatever training could not show: time gone by, new weather, higher gas and missing sensors.

use domain::{
    Micros,
    time::{DAY, HOUR},
};
use serde::{Deserialize, Serialize};

use super::{array::Outcome, folds::Folds};
use crate::{
    Conditions,
    stats::{self, Pairs},
};

/// Errors stay alike for hours, so a recording holds about one independent trial in this time.
const ONE_TRIAL: Micros = 8 * HOUR;
/// The share of a reading by which unchecked sensors may drift in a month.
const DRIFT_A_MONTH: f64 = 0.03;
/// The share by which it may be off at best.
const LEAST_SHARE: f64 = 0.01;
/// The share of the way beyond the calibrated range by which a value may be off.
const EXTRAPOLATION: f64 = 0.25;

/// The share of a reading by which a calibration from a single trial may be off on another day, however well it fitted.
const UNTRIED: f64 = 0.25;
/// The same for sensors that neither a reference nor a span gas has vouched for.
const UNPROVEN: f64 = 0.8;

pub fn trials(conditions: &Conditions) -> f64 {
    (conditions.covered as f64 / ONE_TRIAL as f64).max(0.5)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    /// The margin at the bottom of the range, and its growth with the value and with the level's movement.
    base: f64,
    with_value: f64,
    with_movement: f64,
    /// The variance added, as a share, when half the sensors are missing.
    with_loss: f64,
    usual_value: f64,
    /// `UNTRIED`, and more for a fit that left much of the reference unexplained.
    untried: f64,
}

/// One value's circumstances.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub novelty: f64,
    /// The time from the nearest moment of training, and from the last proof of the sensors' gain.
    pub age: Micros,
    pub unchecked: Micros,
}

/// A value, how fast its array's level was moving, and its held-out error.
pub type Trial = [f64; 3];

impl Interval {
    /// `fragility` is the factor by which the error grew with three sensors in ten missing.
    pub fn fit(conditions: &Conditions, trials: &[Trial], fragility: f64) -> Self {
        let height = |value: f64| (value - conditions.range[0]).max(0.0);
        let span = conditions.range[1] - conditions.range[0];
        let typical = stats::mean(trials.iter().map(|trial| trial[2].abs())).max(1e-6 * span);
        let folds = Folds::new(trials.len(), 3, |row, out| {
            let [value, movement, error] = trials[row];
            out.copy_from_slice(&[1.0, height(value) / span, movement.abs(), error.abs() / typical]);
        });
        // The first of these fits in which no part narrows the interval.
        let (free, out) = (0.0, f64::INFINITY);
        let fits = [[free, free, free], [free, free, out], [free, out, free]].into_iter();
        let fit = fits.filter_map(|penalties| folds.solve(&penalties, None)).find(|fit| fit[1] >= 0.0 && fit[2] >= 0.0);
        let fit = fit.unwrap_or_else(|| vec![1.0, 0.0, 0.0]);
        let with_loss = ((fragility.powi(2) - 1.0) * 7.0 / 3.0).clamp(0.1, 2.0);
        let usual_value = stats::mean(trials.iter().map(|trial| trial[0].abs()));
        let reference: Pairs = trials.iter().map(|&[value, _, error]| (value - error, value)).collect();
        let unexplained = (stats::rms(trials.iter().map(|trial| trial[2])) / reference.spread_x()).powi(2);
        let untried = UNTRIED * (1.0 + 2.0 * unexplained.min(1.0));
        let shape = Self {
            base: fit[0].max(0.25),
            with_value: fit[1] / span,
            with_movement: fit[2],
            with_loss,
            usual_value,
            untried,
        };

        let scores =
            trials.iter().map(|&[value, movement, error]| error.abs() / shape.held_out(conditions, value, movement));
        let scale = stats::quantile(scores, 0.9).max(1e-6 * span);
        Self {
            base: scale * shape.base,
            with_value: scale * shape.with_value,
            with_movement: scale * shape.with_movement,
            ..shape
        }
    }

    /// The margin that held for nine in ten held-out values.
    pub fn held_out(&self, conditions: &Conditions, value: f64, movement: f64) -> f64 {
        self.base + self.with_value * (value - conditions.range[0]).max(0.0) + self.with_movement * movement.abs()
    }

    pub fn margin(
        &self,
        conditions: &Conditions,
        now: Circumstances,
        value: f64,
        movement: f64,
        array: Outcome,
    ) -> f64 {
        let trials = trials(conditions);
        let (unseen, since) = (trials.powf(-1.5), now.age.min(30 * DAY) as f64 / ONE_TRIAL as f64);
        let elsewhen = 3.0 * since.sqrt() * unseen;
        let untried = (self.untried * (value.abs() + self.usual_value) / 2.0).powi(2) * unseen * since / (1.0 + since);
        let seen = self.held_out(conditions, value, movement);
        // On another day a low reading may itself be the error, so it earns no narrower margin than the usual one.
        let carried = seen.max(self.held_out(conditions, self.usual_value, 0.0));
        let variance = (seen.powi(2) + carried.powi(2) * (elsewhen + now.novelty / trials))
            * (1.0 + self.with_loss * (1.0 / array.share - 1.0));

        let unproven =
            if array.is_unproven { (UNPROVEN * (value.abs() + self.usual_value) / 2.0).powi(2) } else { 0.0 };

        let [low, high] = conditions.range;
        let beyond = (value - high).max(low - value).max(0.0);
        // The signal's own excess says where the gas would be if it went on as in training; the rules may say less.
        let shortfall = (array.excess * (high - low) - beyond).max(0.0);
        let beyond = EXTRAPOLATION * (1.0 + unseen) * beyond + shortfall;
        // A check restores the gain, but not the shape of the curve.
        let months = (now.unchecked as f64 + now.age as f64 / 4.0) / (30 * DAY) as f64;
        let drift = (DRIFT_A_MONTH * months).hypot(LEAST_SHARE) * (value.abs() + 0.1 * (high - low));
        (variance + beyond.powi(2) + drift.powi(2) + untried + unproven).sqrt()
    }
}
