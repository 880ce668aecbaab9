//! The two layers that RANFIS puts before an ANFIS, as the papers' equations give them.

use serde::{Deserialize, Serialize};

use crate::{layout::MAX_SENSORS, stats};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layers {
    /// Layer 1 replaces what lies more than this many standard deviations from the array's mean.
    pub tau: f64,
    /// The share of gradient outliers (QS) from which a sensor takes the best sensor's data.
    pub r: f64,
    /// The scans that pass before QS is acted on.
    pub settling: u64,
}

/// What layer 2 remembers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    previous: Vec<f64>,
    outliers: Vec<u64>,
    scans: u64,
}

impl Memory {
    pub fn new(sensors: usize) -> Self {
        Self { previous: vec![0.0; sensors], outliers: vec![0; sensors], scans: 0 }
    }
}

fn nearest(to: f64, candidates: impl Iterator<Item = f64>) -> Option<f64> {
    candidates.min_by(|a, b| (a - to).abs().total_cmp(&(b - to).abs()))
}

impl Layers {
    pub fn run(&self, memory: &mut Memory, values: &mut [f64]) {
        self.replace_outliers(values);
        self.mend_gradients(memory, values);
    }

    /// Whether the sensor's QS has reached R.
    pub fn distrusts(&self, memory: &Memory, sensor: usize) -> bool {
        memory.scans > self.settling && memory.outliers[sensor] as f64 / memory.scans as f64 >= self.r
    }

    fn replace_outliers(&self, values: &mut [f64]) {
        let mean = stats::mean(values.iter().copied());
        let reach = self.tau * stats::rms(values.iter().map(|value| value - mean));
        let is_normal = |value: &f64| (value - mean).abs() <= reach;
        for sensor in 0..values.len() {
            if !is_normal(&values[sensor]) {
                let value = values[sensor];
                values[sensor] = nearest(value, values.iter().copied().filter(is_normal)).unwrap_or(value);
            }
        }
    }

    fn mend_gradients(&self, memory: &mut Memory, values: &mut [f64]) {
        let mut gradients = [0.0; MAX_SENSORS];
        let gradients = &mut gradients[..values.len()];
        if memory.scans > 0 {
            (0..values.len()).for_each(|sensor| gradients[sensor] = values[sensor] - memory.previous[sensor]);
        }
        memory.previous.copy_from_slice(values);
        memory.scans += 1;

        let sum: f64 = gradients.iter().sum();
        let opposes = |gradient: &f64| gradient * sum < 0.0;
        memory.outliers.iter_mut().zip(&*gradients).for_each(|(count, slope)| *count += u64::from(opposes(slope)));
        let donor = (0..values.len()).min_by_key(|&sensor| memory.outliers[sensor]).unwrap_or(0);
        for (sensor, &gradient) in gradients.iter().enumerate().filter(|(_, gradient)| opposes(gradient)) {
            if self.distrusts(memory, sensor) {
                values[sensor] = memory.previous[donor];
            } else if let Some(normal) = nearest(gradient, gradients.iter().copied().filter(|other| !opposes(other))) {
                values[sensor] += normal - gradient;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYERS: Layers = Layers { tau: 1.5, r: 0.5, settling: 2 };

    #[test]
    fn layer_one_takes_the_nearest_normal_value() {
        // The mean is 4 and the deviation is the root of 10, so the normal values are within 4 ± 4.74.
        let mut values = [1.0, 2.0, 10.0, 3.0, 4.0];
        LAYERS.replace_outliers(&mut values);
        assert_eq!(values, [1.0, 2.0, 4.0, 3.0, 4.0]);
    }

    #[test]
    fn layer_two_mends_a_gradient_and_then_swaps_the_sensor() {
        let mut memory = Memory::new(3);
        let mut run = |mut values: [f64; 3]| {
            LAYERS.mend_gradients(&mut memory, &mut values);
            values
        };
        assert_eq!(run([10.0, 20.0, 30.0]), [10.0, 20.0, 30.0]);
        // Gradients 3, 2 and -1: the third opposes their sum and takes the nearest, 2. QS is not yet acted on.
        assert_eq!(run([13.0, 22.0, 29.0]), [13.0, 22.0, 32.0]);
        // It opposes again. Its QS is 2/3, so it takes the data of the first sensor, whose QS is 0.
        assert_eq!(run([15.0, 25.0, 28.0]), [15.0, 25.0, 15.0]);
        // Its QS is still at R, but without a gradient outlier its own value stands.
        assert_eq!(run([16.0, 26.0, 29.0]), [16.0, 26.0, 29.0]);
    }
}
