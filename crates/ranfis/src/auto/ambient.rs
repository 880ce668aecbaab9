//! Temperature and humidity as inputs: scaled, held through gaps, and compared with what training saw.

use domain::{Micros, time::HOUR};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::pace::{Pace, TRENDS, Trends};
use crate::{Error, Recording, linalg::dot, stats};

/// An ambient's value and its trends.
pub const INPUTS_AN_AMBIENT: usize = 1 + TRENDS;
/// A visit in steady weather makes all other weather many deviations away, yet what weather can do is bounded.
const LARGEST_NOVELTY: f64 = 100.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ambient {
    centre: f64,
    /// One over the standard deviation; zero for an ambient that never changed.
    scale: f64,
    /// The range seen in training, as recorded.
    range: [f64; 2],
}

impl Ambient {
    fn scaled(&self, value: f64) -> f64 {
        (value - self.centre) * self.scale
    }

    /// Its effect is followed for one more range's width, and no further: a broken probe must not run away with it.
    fn input(&self, value: f64) -> f64 {
        let [low, high] = self.range;
        self.scaled(value.max(2.0 * low - high).min(2.0 * high - low))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ambients {
    ambients: Vec<Ambient>,
    /// The inverse of their correlation matrix.
    precision: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    last: Option<(Micros, f64)>,
    trends: Trends,
}

/// How the present air compares with that of training.
#[derive(Clone, Copy, Debug)]
pub struct Weather {
    /// The squared Mahalanobis distance from its centre, levelling off far away.
    pub novelty: f64,
    pub is_missing: bool,
}

impl Ambients {
    pub fn fit(recording: &Recording) -> Result<Self, Error> {
        let layout = recording.layout();
        let (mut ambients, mut columns) = (Vec::new(), Vec::new());
        for (index, name) in layout.ambients.iter().enumerate() {
            let recorded: Vec<_> = recording.column(layout.sensor_count() + index).collect();
            let column: Vec<_> = recording.targets.iter().map(|target| recorded[target.rows.start]).collect();
            let (centre, spread) = stats::centre_and_spread(&column);
            if centre.is_nan() {
                return Err(Error::Empty(format!("the ambient {name:?}")));
            }
            let range = stats::quantiles(column.iter().copied(), [0.002, 0.998]);
            ambients.push(Ambient { centre, scale: if spread > 0.0 { 1.0 / spread } else { 0.0 }, range });
            columns.push(column);
        }
        let entry = |i: usize, j: usize| if i == j { 1.0 } else { 0.9 * stats::correlation(&columns[i], &columns[j]) };
        let size = columns.len();
        let inverse = DMatrix::from_fn(size, size, entry).cholesky().map(|factor| factor.inverse());
        Ok(Self { ambients, precision: inverse.unwrap_or_else(|| DMatrix::identity(size, size)).data.into() })
    }

    pub fn count(&self) -> usize {
        self.ambients.len()
    }

    pub fn inputs(&self) -> usize {
        self.count() * INPUTS_AN_AMBIENT
    }

    pub fn is_whole(&self) -> bool {
        self.precision.len() == self.count().pow(2)
    }

    pub fn step(&self, held: &mut [Held], pace: &Pace, values: &[f64], inputs: &mut [f64]) -> Weather {
        let (mut distances, mut is_missing) = ([0.0; crate::layout::MAX_AMBIENTS], false);
        let outputs = inputs.chunks_exact_mut(INPUTS_AN_AMBIENT).zip(&mut distances);
        for (((ambient, held), value), (inputs, distance)) in self.ambients.iter().zip(held).zip(values).zip(outputs) {
            if value.is_finite() {
                // The first value is no step from the centre that stood in for it.
                held.trends = if held.last.is_some() { held.trends } else { Trends::default() };
                held.last = Some((pace.time, *value));
            }
            let patience = HOUR.max(pace.usual.saturating_mul(3));
            is_missing |= held.last.is_none_or(|(time, _)| pace.time.saturating_sub(time) > patience);
            let value = held.last.map_or(ambient.centre, |last| last.1);
            *distance = ambient.scaled(value).clamp(-1e3, 1e3);
            held.trends.write(pace, ambient.input(value), inputs);
        }
        let rows = self.precision.chunks_exact(self.count().max(1));
        let squared: f64 = rows.zip(distances).map(|(row, distance)| distance * dot(row, &distances)).sum();
        Weather { novelty: squared / (1.0 + squared / LARGEST_NOVELTY), is_missing }
    }

    /// The inputs for air that has long been as `values` say.
    pub fn write_steady(&self, values: &[f64], inputs: &mut [f64]) {
        for ((ambient, value), inputs) in self.ambients.iter().zip(values).zip(inputs.chunks_mut(INPUTS_AN_AMBIENT)) {
            inputs.fill(0.0);
            inputs[0] = if value.is_finite() { ambient.input(*value) } else { 0.0 };
        }
    }
}
