//! Jang's hybrid learning: least squares for the consequents, then a gradient step for the bells.

use rayon::prelude::*;

use super::{Anfis, MAX_BELLS, MAX_STEEPNESS, Premise, extend_products, least_squares, normalised};
use crate::{Error, Progress};

const FIRST_STEP: f64 = 0.01;
const ROWS_A_TASK: usize = 1024;

/// Rows of `width` inputs, with a target each.
#[derive(Clone, Copy, Debug)]
pub struct Samples<'a> {
    pub inputs: &'a [f64],
    pub targets: &'a [f64],
    pub width: usize,
}

impl<'a> Samples<'a> {
    pub fn rows(self) -> impl Iterator<Item = (&'a [f64], f64)> {
        self.inputs.chunks_exact(self.width).zip(self.targets.iter().copied())
    }

    pub(crate) fn chunks(self, rows: usize) -> impl Iterator<Item = Self> {
        let chunks = self.inputs.chunks(rows * self.width).zip(self.targets.chunks(rows));
        chunks.map(move |(inputs, targets)| Self { inputs, targets, ..self })
    }
}

impl Anfis {
    /// Keeps the premises as they are and fits the consequents.
    pub fn fit(premises: Vec<Premise>, samples: Samples, ridge: f64) -> Result<Self, Error> {
        let consequents = least_squares::consequents(&premises, samples, ridge).ok_or(Error::Singular)?;
        Ok(Self { premises, consequents })
    }

    /// Returns the epoch that had the least training error.
    pub fn train(
        premises: Vec<Premise>,
        samples: Samples,
        epochs: usize,
        ridge: f64,
        progress: Progress,
    ) -> Result<Self, Error> {
        let mut anfis = Self::fit(premises, samples, ridge)?;
        let mut best = (f64::INFINITY, anfis.clone());
        let (mut step, mut errors) = (FIRST_STEP, Vec::new());
        for epoch in 1..=epochs {
            let (error, gradient) = anfis.error_and_gradient(samples);
            if error < best.0 {
                best = (error, anfis.clone());
            }
            progress(epoch as f64 / epochs as f64);
            let length = gradient.as_flattened().iter().map(|slope| slope * slope).sum::<f64>().sqrt();
            if epoch == epochs || !length.is_normal() {
                break;
            }
            errors.push(error);
            step *= step_factor(&mut errors);
            let bells = anfis.premises.iter_mut().flat_map(|premise| &mut premise.bells);
            for (bell, [a, b, c]) in bells.zip(gradient) {
                bell.a = (bell.a - step * a / length).max(1e-6);
                bell.b = (bell.b - step * b / length).clamp(0.5, MAX_STEEPNESS);
                bell.c -= step * c / length;
            }
            anfis = Self::fit(anfis.premises, samples, ridge)?;
        }
        Ok(best.1)
    }

    pub fn rmse(&self, samples: Samples) -> f64 {
        let mut strengths = Vec::new();
        crate::stats::rms(samples.rows().map(|(row, target)| self.predict(row, &mut strengths) - target))
    }

    /// The sum of squared errors, and its slope along each bell's `a`, `b` and `c`.
    fn error_and_gradient(&self, samples: Samples) -> (f64, Vec<[f64; 3]>) {
        let chunks: Vec<_> = samples.chunks(ROWS_A_TASK).collect();
        let parts: Vec<_> = chunks.into_par_iter().map(|chunk| self.backpropagate(chunk)).collect();
        let add = |mut sum: (f64, Vec<[f64; 3]>), part: (f64, Vec<[f64; 3]>)| {
            sum.1.as_flattened_mut().iter_mut().zip(part.1.as_flattened()).for_each(|(sum, part)| *sum += part);
            (sum.0 + part.0, sum.1)
        };
        parts.into_iter().reduce(add).unwrap_or_default()
    }

    fn backpropagate(&self, samples: Samples) -> (f64, Vec<[f64; 3]>) {
        let mut gradient = vec![[0.0; 3]; self.premises.iter().map(|premise| premise.bells.len()).sum()];
        let (mut squared_error, mut memberships, mut weighted) = (0.0, Vec::new(), Vec::new());
        for (inputs, target) in samples.rows() {
            memberships.clear();
            memberships.extend(self.premises.iter().map(|premise| premise.memberships(inputs)));
            weighted.clear();
            weighted.push(1.0);
            for (premise, &memberships) in self.premises.iter().zip(&memberships) {
                extend_products(&mut weighted, &normalised(memberships)[..premise.bells.len()]);
            }
            weighted.iter_mut().zip(self.rule_outputs(inputs)).for_each(|(strength, output)| *strength *= output);
            let output: f64 = weighted.iter().sum();
            squared_error += (output - target).powi(2);

            let mut end = gradient.len();
            for (premise, &memberships) in self.premises.iter().zip(&memberships).rev() {
                let (count, x, shares) = (premise.bells.len(), inputs[premise.input], normalised(memberships));
                let through_bell = sum_out_last_axis(&mut weighted, count);
                end -= count;
                for (index, bell) in premise.bells.iter().enumerate().filter(|(_, bell)| x != bell.c) {
                    // The error's slope along the logarithm of this membership, times the part all three share.
                    let along_log = 2.0 * (output - target) * (through_bell[index] - shares[index] * output);
                    let common = along_log * 2.0 * (1.0 - memberships[index]);
                    let slopes = &mut gradient[end + index];
                    slopes[0] += common * bell.b / bell.a;
                    slopes[1] -= common * bell.distance(x).ln();
                    slopes[2] += common * bell.b / (x - bell.c);
                }
            }
        }
        (squared_error, gradient)
    }
}

/// Collapses a grid's fastest axis, and returns the total at each position along it.
fn sum_out_last_axis(grid: &mut Vec<f64>, length: usize) -> [f64; MAX_BELLS] {
    let mut totals = [0.0; MAX_BELLS];
    let remaining = grid.len() / length;
    for index in 0..remaining {
        let line = &grid[index * length..][..length];
        totals.iter_mut().zip(line).for_each(|(total, value)| *total += value);
        grid[index] = line.iter().sum();
    }
    grid.truncate(remaining);
    totals
}

/// Jang's rule: a tenth longer after four falls in a row, a tenth shorter after two swings.
fn step_factor(errors: &mut Vec<f64>) -> f64 {
    let Some(&[a, b, c, d, e]) = errors.last_chunk() else { return 1.0 };
    let factor = match [b < a, c < b, d < c, e < d] {
        [true, true, true, true] => 1.1,
        [false, true, false, true] => 0.9,
        _ => return 1.0,
    };
    *errors = vec![e];
    factor
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;
    use crate::anfis::firing_strengths;

    fn surface() -> (Vec<f64>, Vec<f64>, Vec<Premise>) {
        let inputs: Vec<_> = (0..2100).map(|index| (f64::from(index).powi(2) * 0.618).fract()).collect();
        let targets = inputs.chunks(3).map(|x| (4.0 * x[0]).sin() * x[1] + x[2] * x[2]).collect();
        (inputs, targets, vec![Premise::even(2, 2, 0.0, 1.0), Premise::even(0, 3, 0.0, 1.0)])
    }

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        let (inputs, targets, premises) = surface();
        let samples = Samples { inputs: &inputs, targets: &targets, width: 3 };
        let anfis = Anfis::train(premises, samples, 3, 1e-6, &|_| ()).unwrap();
        for (index, slope) in anfis.error_and_gradient(samples).1.as_flattened().iter().enumerate() {
            let error_at = |shift: f64| {
                let mut moved = anfis.clone();
                let bell = moved.premises.iter_mut().flat_map(|premise| &mut premise.bells).nth(index / 3).unwrap();
                *[&mut bell.a, &mut bell.b, &mut bell.c][index % 3] += shift;
                moved.rmse(samples).powi(2) * targets.len() as f64
            };
            let expected = (error_at(1e-6) - error_at(-1e-6)) / 2e-6;
            assert!((slope - expected).abs() < 1e-6 * (1.0 + expected.abs()), "{index}: {slope} for {expected}");
        }
    }

    #[test]
    fn the_short_cut_solves_the_full_normal_equations() {
        let (inputs, targets, premises) = surface();
        let (mut design, mut row) = (Vec::<f64>::new(), Vec::new());
        for x in inputs.chunks(3) {
            firing_strengths(&premises, x, &mut row);
            extend_products(&mut row, &[x[0], x[1], x[2], 1.0]);
            design.extend(&row);
        }
        let design = DMatrix::from_vec(24, 700, design);
        let gram = &design * design.transpose() + DMatrix::identity(24, 24) * 700e-6;
        let expected = gram.cholesky().unwrap().solve(&(design * DVector::from_column_slice(&targets)));
        let anfis = Anfis::fit(premises, Samples { inputs: &inputs, targets: &targets, width: 3 }, 1e-6).unwrap();
        assert!((DVector::from_vec(anfis.consequents) - expected).amax() < 1e-8);
    }
}
