//! The outcomes over a grid of two inputs.

use super::Model;

/// An input, and the lowest and highest value to show of it.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub range: (f64, f64),
}

/// Cells run along x, a row for each y from the lowest. The grid includes both ends of each axis.
#[derive(Clone, Debug)]
pub struct ResponseMap {
    /// For each cell, the predicted outcomes.
    pub mean: Vec<Vec<f64>>,
    /// For each cell, their standard deviations.
    pub doubt: Vec<Vec<f64>>,
    pub supported: Vec<bool>,
}

impl Model {
    /// A map of `size` by `size` cells, with the other setpoints and ambients as in `inputs`.
    pub fn response_map(&self, inputs: &[f64], x: Axis, y: Axis, size: usize) -> ResponseMap {
        let mut map = ResponseMap { mean: Vec::new(), doubt: Vec::new(), supported: Vec::new() };
        let mut inputs = inputs.to_vec();
        for cell in 0..size * size {
            for (Axis { input, range: (low, high) }, step) in [(y, cell / size), (x, cell % size)] {
                inputs[input] = low + (high - low) * step as f64 / (size - 1) as f64;
            }
            let (setpoints, ambients) = inputs.split_at(self.card.setpoints);
            let mut surface = self.surface(ambients);
            surface.visit(setpoints);
            map.mean.push(surface.mean().to_vec());
            map.doubt.push(surface.doubt().to_vec());
            map.supported.push(self.supports(&inputs));
        }
        map
    }
}
