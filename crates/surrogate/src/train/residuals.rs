//! What the members got wrong of the rows that they did not see.

use super::{Folds, Member};
use crate::{
    Records,
    model::Ensemble,
    statistics::{mean, rms},
};

/// One outcome's held-out errors, actual less predicted, standardised: one for each row, NaN where it has no value.
pub(super) struct Residuals {
    pub errors: Vec<f64>,
    /// The correlation of each logged row's error with the one before it.
    pub persistence: f64,
    /// The root mean square error on the rows that the members did see.
    fitted: f64,
}

impl Residuals {
    pub(super) fn held_out(rows: &Records, logged: &[bool], folds: &Folds, members: &[Member]) -> Vec<Self> {
        let shape = members[0].shape;
        let mut errors = vec![vec![f64::NAN; rows.len()]; shape.outputs];
        let mut fitted = vec![Vec::new(); shape.outputs];
        for fold in 0..folds.count {
            let unseen = members.iter().skip(fold).step_by(folds.count).map(|member| member.weights.as_slice());
            let ensemble = Ensemble::new(shape, &members[0].bends, &unseen.collect::<Vec<_>>());
            let mut pass = ensemble.pass(&[]);
            for row in (0..rows.len()).filter(|&row| (folds.of_row[row] + folds.count - fold) % folds.count < 2) {
                let (inputs, actual) = rows.row(row).split_at(shape.inputs);
                pass.forward(inputs);
                for (output, (actual, mean)) in actual.iter().zip(&pass.mean).enumerate() {
                    if folds.of_row[row] == fold {
                        errors[output][row] = actual - mean;
                    } else {
                        fitted[output].push(actual - mean);
                    }
                }
            }
        }
        let outcomes = errors.into_iter().zip(fitted);
        outcomes
            .map(|(errors, fitted)| Self { persistence: persistence(&errors, logged), errors, fitted: rms(fitted) })
            .collect()
    }

    /// The noise in one row. A fit shrinks its own rows' errors by about the factor by which it swells the others'.
    pub(super) fn noise(&self) -> f64 {
        (self.rms() * self.fitted).sqrt().clamp(0.5 * self.rms(), self.rms())
    }

    pub(super) fn rms(&self) -> f64 {
        rms(self.errors.iter().copied())
    }

    /// How many consecutive rows are worth one independent row. At least 30 such are taken to remain.
    pub(super) fn run_length(&self) -> f64 {
        ((1.0 + self.persistence) / (1.0 - self.persistence)).min(self.errors.len() as f64 / 30.0).max(1.0)
    }
}

fn persistence(errors: &[f64], logged: &[bool]) -> f64 {
    let products = (1..errors.len()).map(|row| errors[row] * errors[row - 1] * f64::from(u8::from(logged[row])));
    let correlation = mean(products) / rms(errors.iter().copied()).powi(2);
    if correlation > 0.0 { correlation.min(0.999) } else { 0.0 }
}
