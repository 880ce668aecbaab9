//! Compares a plant's settled records with what its model predicts.

use domain::site::Plant;
use serde::{Deserialize, Serialize};

use super::steady::Steady;
use crate::Planner;

/// The weight of the newest record in the slow and the fast average of the errors.
const SLOW: f64 = 1.0 / 32.0;
const FAST: f64 = 0.25;
/// In standard deviations of one record's error: the slow average at which the plant has drifted, and the fast average
/// and the single error at which it has parted from its model.
const DRIFTED: f64 = 0.5;
const PARTED: f64 = 2.5;
const PARTED_AT_ONCE: f64 = 5.0;
/// In standard deviations of the meter: the summed and the single excess over a limit that noise does not explain.
const BROKEN: f64 = 6.0;
const BROKEN_AT_ONCE: f64 = 3.5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Errors {
    /// In the outcome's unit.
    slow: f64,
    /// In standard deviations.
    fast: f64,
    drifted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Watch {
    outcomes: Vec<Errors>,
    /// For each limit, the cumulative sum of measured excess.
    excesses: Vec<f64>,
    /// The last record was outside what the model supports.
    unsupported: bool,
}

impl Watch {
    /// Takes a record, and says why the plant cannot stay in closed loop, if it cannot. `cornered` is whether the
    /// latest advice saw no way to keep the limits.
    pub(super) fn check(&mut self, planner: &Planner, record: &Steady, cornered: bool) -> Option<String> {
        let Planner { plant, model, limits, .. } = planner;
        let (inputs, measured) = record.means.split_at(plant.inputs());
        let mut surface = model.surface(&inputs[plant.setpoints.len()..]);
        surface.visit(&inputs[..plant.setpoints.len()]);
        let (predicted, held_out) = (surface.mean(), &model.card().errors);
        self.outcomes.resize(measured.len(), Errors::default());
        self.excesses.resize(limits.len(), 0.0);
        self.unsupported = !model.supports(inputs);

        let mut trouble = None;
        for (k, errors) in self.outcomes.iter_mut().enumerate().filter(|(k, _)| record.calm && !measured[*k].is_nan()) {
            let deviation = surface.doubt()[k].hypot(held_out[k].scatter);
            let error = (measured[k] - predicted[k]) / deviation;
            errors.fast += FAST * (error.clamp(-2.0 * PARTED_AT_ONCE, 2.0 * PARTED_AT_ONCE) - errors.fast);
            errors.slow += SLOW * (error.clamp(-PARTED_AT_ONCE, PARTED_AT_ONCE) * deviation - errors.slow);
            errors.drifted = errors.slow.abs() > DRIFTED * deviation * if errors.drifted { 0.5 } else { 1.0 };
            if !self.unsupported && (error.abs() > PARTED_AT_ONCE || errors.fast.abs() > PARTED) {
                let name = &plant.outcomes[k].name;
                trouble =
                    Some(format!("{name} settled at {:.3}, where {:.3} was predicted", measured[k], predicted[k]));
            }
        }
        for (limit, sum) in limits.iter().zip(&mut self.excesses) {
            let (k, excess) = (limit.outcome, limit.excess(measured));
            // An excess that the model sees too comes of changed ambients, and the next move mends it.
            let foreseen = limit.excess(predicted) > 0.0 && !cornered && !self.unsupported;
            if !excess.is_nan() && !foreseen {
                // Samples close in time are not independent, so their own scatter is only half believed.
                let (scatter, of_mean) = (held_out[k].scatter.max(1e-12), record.errors[plant.inputs() + k]);
                let excess = excess / of_mean.map_or(scatter, |error| (2.0 * error).clamp(scatter / 3.0, scatter));
                *sum = (*sum + excess - 0.25).clamp(0.0, 2.0 * BROKEN);
                if excess > BROKEN_AT_ONCE || (excess > 0.0 && *sum > BROKEN) {
                    trouble = Some(format!("the limit {} was broken, at {:.3}", limit.words, measured[k]));
                }
            }
        }
        trouble
    }

    /// Forgets the evidence that ends a closed loop, and keeps that of drift.
    pub(super) fn forgive(&mut self) {
        self.excesses.clear();
        self.outcomes.iter_mut().for_each(|errors| errors.fast = 0.0);
    }

    pub(super) fn is_drifting(&self) -> bool {
        self.unsupported || self.outcomes.iter().any(|errors| errors.drifted)
    }

    pub(super) fn biases(&self) -> impl Iterator<Item = f64> {
        self.outcomes.iter().map(|errors| errors.slow)
    }

    /// The biases that advice allows for until a new model has learnt them: only those that take away margin.
    pub(super) fn offsets(&self, plant: &Plant) -> Vec<f64> {
        let towards_a_limit = plant.outcomes.iter().zip(self.biases()).map(|(outcome, bias)| {
            let limited = if bias > 0.0 { outcome.at_most } else { outcome.at_least };
            if limited.is_some() { bias } else { 0.0 }
        });
        towards_a_limit.collect()
    }
}
