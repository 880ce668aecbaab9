//! Knows when a plant has settled, and averages it into records while it stays so.

use domain::{Micros, site::Plant, time::SECOND};
use serde::{Deserialize, Serialize};
use surrogate::Scale;

/// A stretch over which an ambient has a standard deviation above this share of its usual one is not steady.
const UNSTEADY: f64 = 0.35;

/// A settled plant's variables, averaged over a stretch of time.
pub(super) struct Steady {
    /// Whether the ambients held still too. If not, it shows whether limits were kept, and no more.
    pub calm: bool,
    /// NaN for an outcome that had no value.
    pub means: Vec<f64>,
    /// The standard error of each mean, where there were enough samples to tell.
    pub errors: Vec<Option<f64>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Settling {
    /// Where the setpoints stand. Empty until they are first seen.
    setting: Vec<f64>,
    /// When the stretch that is being averaged begins, which after a move is in the future.
    from: Micros,
    sums: Vec<Moments>,
    /// There has been a move, and no record since.
    pub unchecked: bool,
}

impl Settling {
    pub(super) fn expect_move(&mut self, plant: &Plant, time: Micros) {
        self.from = time.saturating_add(plant.settle_time());
        self.sums.clear();
        self.unchecked = true;
    }

    /// Drops the stretch so far.
    pub(super) fn interrupt(&mut self, time: Micros) {
        self.from = self.from.max(time);
        self.sums.clear();
    }

    /// Takes a sample that has every setpoint and ambient. `scales` are the model's, if there is one.
    pub(super) fn take(&mut self, plant: &Plant, scales: &[Scale], time: Micros, values: &[f64]) -> Option<Steady> {
        let setpoints = &values[..plant.setpoints.len()];
        if self.setting.is_empty() {
            (self.setting, self.from) = (setpoints.to_vec(), time);
        } else if plant.moved(&self.setting, setpoints) {
            self.setting = setpoints.to_vec();
            self.expect_move(plant, time);
        }
        if time < self.from {
            return None;
        }
        self.sums.resize(values.len(), Moments::default());
        for (sum, value) in self.sums.iter_mut().zip(values).filter(|(_, value)| !value.is_nan()) {
            let deviation = value - sum.mean;
            sum.count += 1.0;
            sum.mean += deviation / sum.count;
            sum.squares += deviation * (value - sum.mean);
        }
        // The first record after a move is shorter, as the next move waits for it.
        let length = if self.unchecked { plant.settle_time() / 3 } else { plant.settle_time() };
        if time - self.from < length.max(SECOND) {
            return None;
        }

        let sums = std::mem::take(&mut self.sums);
        (self.from, self.unchecked) = (time, false);
        let deviation = |sum: &Moments| (sum.squares / sum.count).sqrt();
        let mut ambients = sums.iter().zip(scales).take(plant.inputs()).skip(plant.setpoints.len());
        let calm = ambients.all(|(sum, scale)| deviation(sum) <= UNSTEADY * scale.deviation);
        let measured = sums[plant.inputs()..].iter().any(|sum| sum.count > 0.0);
        measured.then(|| Steady {
            calm,
            means: sums.iter().map(|sum| if sum.count > 0.0 { sum.mean } else { f64::NAN }).collect(),
            errors: sums.iter().map(|sum| (sum.count >= 5.0).then(|| deviation(sum) / sum.count.sqrt())).collect(),
        })
    }
}
