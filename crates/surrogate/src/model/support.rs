//! The region that the training data supports: within each input's range, and near some record.
//!
//! Ranges alone would allow any combination, also of two setpoints that only ever rose together. So distances are
//! measured after whitening, under which a step across such a correlation is a long one.

use domain::site::Plant;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::{
    Records, Scale,
    statistics::{mean, quantile, spread_out, squared_distance},
};

const LANDMARKS: usize = 192;
/// How far past its recorded range an input may go, as a share of that range.
const AMBIENT_REACH: f64 = 0.15;
const SETPOINT_REACH: f64 = 0.05;
/// A setpoint whose records cover less of its allowed range than this has not varied.
const LEAST_VARIATION: f64 = 0.03;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Support {
    /// The lowest and highest recorded value of each input.
    pub ranges: Vec<(f64, f64)>,
    /// For each setpoint, whether the records show what it does.
    pub varied: Vec<bool>,
    /// From standardised inputs to coordinates. The first rows, one for each ambient, do not depend on the setpoints.
    whitening: Vec<Vec<f64>>,
    /// Records that stand for all of them, in those coordinates.
    landmarks: Vec<Vec<f64>>,
    squared_radius: f64,
}

/// Why the model cannot speak for some ambients.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unsupported {
    #[error("{name} is {value}, and the model has only seen it from {low} to {high}")]
    Range { name: String, value: f64, low: f64, high: f64 },
    #[error("the model has not seen this combination of ambients")]
    Combination,
}

impl Support {
    pub(crate) fn of(plant: &Plant, records: &Records, standardised: &Records) -> Self {
        let (setpoints, inputs) = (plant.setpoints.len(), plant.inputs());
        let range = |column| (quantile(records.column(column), 0.0), quantile(records.column(column), 1.0));
        // A stray record or two are no variation.
        let stray = (2.0 / records.len() as f64).min(0.02);
        let covered = |column| quantile(records.column(column), 1.0 - stray) - quantile(records.column(column), stray);
        let varied = (plant.setpoints.iter().enumerate())
            .map(|(column, setpoint)| covered(column) > LEAST_VARIATION * setpoint.span())
            .collect();

        let sample: Vec<&[f64]> = standardised.rows().step_by(records.len().div_ceil(20_000)).collect();
        let ambients_first = |index: usize| (index + setpoints) % inputs;
        // A month at one setting must not outweigh the trials before it, so the shape is that of rows which differ.
        let shaping: Vec<&[f64]> = sample.iter().map(|row| &row[..inputs]).collect();
        let shaping: Vec<&[f64]> = spread_out(&shaping, LANDMARKS).into_iter().map(|row| shaping[row]).collect();
        let centre: Vec<f64> = (0..inputs).map(|input| mean(shaping.iter().map(|row| row[input]))).collect();
        let covariance = DMatrix::from_fn(inputs, inputs, |a, b| {
            let (a, b) = (ambients_first(a), ambients_first(b));
            let products = shaping.iter().map(|row| (row[a] - centre[a]) * (row[b] - centre[b]));
            mean(products) + if a == b { 0.01 } else { 0.0 }
        });
        let inverse = covariance.cholesky().and_then(|factor| factor.l().try_inverse());
        let inverse = inverse.expect("the covariance has a ridge, so it is positive definite");
        let whitening: Vec<Vec<f64>> = (0..inputs)
            .map(|row| (0..inputs).map(|input| inverse[(row, (input + inputs - setpoints) % inputs)]).collect())
            .collect();

        let points: Vec<Vec<f64>> =
            sample.iter().map(|row| whitening.iter().map(|axis| dot(axis, row)).collect()).collect();
        let chosen = spread_out(&points.iter().map(Vec::as_slice).collect::<Vec<_>>(), LANDMARKS);
        let landmarks: Vec<Vec<f64>> = chosen.iter().map(|&index| points[index].clone()).collect();
        let gaps = landmarks.iter().map(|from| {
            let distances = landmarks.iter().map(|to| squared_distance(from, to));
            distances.filter(|distance| *distance > 0.0).reduce(f64::min).unwrap_or(0.0)
        });
        // Twice the wider gaps between records reaches the corners of a box that they fill evenly.
        let squared_radius = (4.0 * quantile(gaps, 0.9)).max(1.0);
        Self { ranges: (0..inputs).map(range).collect(), varied, whitening, landmarks, squared_radius }
    }

    /// The supported values of one input, taken alone.
    pub fn bounds(&self, input: usize, scale: Scale) -> (f64, f64) {
        let (low, high) = self.ranges[input];
        let reach = if input < self.varied.len() { SETPOINT_REACH } else { AMBIENT_REACH };
        let reach = reach * (high - low).max(scale.deviation);
        (low - reach, high + reach)
    }

    /// The supported setpoints under these ambients.
    pub(crate) fn region(&self, names: &[String], scales: &[Scale], ambients: &[f64]) -> Result<Region, Unsupported> {
        let setpoints = self.varied.len();
        for (input, &value) in (setpoints..).zip(ambients) {
            let ((least, most), (low, high)) = (self.bounds(input, scales[input]), self.ranges[input]);
            if !(least..=most).contains(&value) {
                return Err(Unsupported::Range { name: names[input].clone(), value, low, high });
            }
        }
        // Coordinates are affine in the raw setpoints. These are the ones at which all of those are zero.
        let inputs = std::iter::repeat_n(&0.0, setpoints).chain(ambients);
        let inputs: Vec<f64> = inputs.zip(scales).map(|(value, scale)| scale.standardise(*value)).collect();
        let origin: Vec<f64> = self.whitening.iter().map(|axis| dot(axis, &inputs)).collect();
        let (fixed, free) = origin.split_at(ambients.len());
        let mut near = Vec::with_capacity(self.landmarks.len() * (1 + setpoints));
        for landmark in &self.landmarks {
            let distance = squared_distance(fixed, landmark);
            if distance < self.squared_radius {
                near.push(distance);
                near.extend(landmark[fixed.len()..].iter().zip(free).map(|(landmark, origin)| landmark - origin));
            }
        }
        let axes = (self.whitening[fixed.len()..].iter())
            .flat_map(|axis| axis[..setpoints].iter().zip(scales).map(|(weight, scale)| weight / scale.deviation));
        let region = Region { axes: axes.collect(), near, squared_radius: self.squared_radius };
        if region.near.is_empty() { Err(Unsupported::Combination) } else { Ok(region) }
    }

    /// The same region with the inputs in another order.
    pub(crate) fn reordered(&self, order: &[usize]) -> Self {
        Self {
            ranges: order.iter().map(|&input| self.ranges[input]).collect(),
            varied: order[..self.varied.len()].iter().map(|&input| self.varied[input]).collect(),
            whitening: self.whitening.iter().map(|axis| order.iter().map(|&input| axis[input]).collect()).collect(),
            ..self.clone()
        }
    }

    pub(crate) fn has_size(&self, setpoints: usize, inputs: usize) -> bool {
        [self.ranges.len(), self.whitening.len()] == [inputs; 2]
            && self.varied.len() == setpoints
            && self.whitening.iter().chain(&self.landmarks).all(|row| row.len() == inputs)
    }
}

/// The setpoints that are near some record, under given ambients.
#[derive(Clone, Debug)]
pub struct Region {
    /// From raw setpoints to coordinates, row by row.
    axes: Vec<f64>,
    /// For each landmark in reach: its squared distance in the ambients, then its coordinates.
    near: Vec<f64>,
    squared_radius: f64,
}

impl Region {
    /// How far outside the region these setpoints are: 0 on its edge, down to −1 on a record. Gives the gradient too.
    pub fn excess(&self, setpoints: &[f64], gradient: &mut [f64]) -> f64 {
        let count = setpoints.len();
        let mut point = [0.0; domain::site::MAX_SETPOINTS];
        point.iter_mut().zip(self.axes.chunks_exact(count)).for_each(|(value, axis)| *value = dot(axis, setpoints));
        let (mut least, mut nearest) = (f64::INFINITY, &self.near[1..=count]);
        for landmark in self.near.chunks_exact(1 + count) {
            if landmark[0] < least {
                let distance = landmark[0] + squared_distance(&landmark[1..], &point);
                if distance < least {
                    (least, nearest) = (distance, &landmark[1..]);
                }
            }
        }
        for (input, slope) in gradient.iter_mut().enumerate() {
            let along = (0..count).map(|axis| (point[axis] - nearest[axis]) * self.axes[axis * count + input]);
            *slope = 2.0 * along.sum::<f64>() / self.squared_radius;
        }
        least / self.squared_radius - 1.0
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
