//! Everything before the rules: from a scan's raw values to their inputs.

use std::ops::Range;

use domain::Micros;
use serde::{Deserialize, Serialize};

use super::{
    ambient::{Ambients, Held, Weather},
    array::{self, Array, Outcome},
    pace::{Clock, Pace},
    sensor::Observing,
};
use crate::{Layout, layout::MAX_ARRAYS};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Front {
    pub period: Micros,
    /// How many independent trials the training data was worth.
    pub trials: f64,
    pub ambients: Ambients,
    pub arrays: Vec<Array>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    clock: Clock,
    ambients: Vec<Held>,
    pub arrays: Vec<array::State>,
}

/// What the front made of one scan, besides the inputs.
pub struct Summary {
    pub pace: Pace,
    pub weather: Weather,
    pub arrays: [Outcome; MAX_ARRAYS],
}

impl Front {
    /// The ambients' inputs come first, then each array's.
    pub fn inputs(&self) -> usize {
        self.ambients.inputs() + self.arrays.iter().map(Array::inputs).sum::<usize>()
    }

    pub fn inputs_of(&self, array: usize) -> Range<usize> {
        let start = self.ambients.inputs() + self.arrays[..array].iter().map(Array::inputs).sum::<usize>();
        start..start + self.arrays[array].inputs()
    }

    pub fn channels_of(&self, array: usize) -> Range<usize> {
        let start = self.arrays[..array].iter().map(|array| array.sensors.len()).sum();
        start..start + self.arrays[array].sensors.len()
    }

    pub fn fits(&self, layout: &Layout) -> bool {
        let sizes = layout.arrays.iter().map(|array| array.channels.len());
        let is_shaped = self.arrays.iter().map(|array| array.sensors.len()).eq(sizes);
        let has_limits = self.arrays.iter().all(|array| array.bias_limit > 0.0)
            && self.arrays.iter().flat_map(|array| array.sensors.iter().flatten()).all(|sensor| sensor.noise > 0.0);
        is_shaped && has_limits && self.ambients.count() == layout.ambients.len() && self.ambients.is_whole()
    }

    pub fn start(&self) -> State {
        let ambients = vec![Held::default(); self.ambients.count()];
        State { clock: Clock::default(), ambients, arrays: self.arrays.iter().map(Array::start).collect() }
    }

    /// An array without a working sensor leaves NaN among its inputs.
    pub fn step(
        &self,
        state: &mut State,
        warm_up: Micros,
        time: Micros,
        values: &[f64],
        inputs: &mut [f64],
    ) -> Summary {
        let pace = state.clock.tick(time, self.period);
        let (ambient, mut rest) = inputs.split_at_mut(self.ambients.inputs());
        let ambient_values = &values[values.len() - self.ambients.count()..];
        let weather = self.ambients.step(&mut state.ambients, &pace, ambient_values, ambient);

        let latitude = (1.0 + (2.0 + weather.novelty) / self.trials).sqrt().min(4.0);
        let mut outcomes = [Outcome::default(); MAX_ARRAYS];
        for (index, (array, state)) in self.arrays.iter().zip(&mut state.arrays).enumerate() {
            let own;
            (own, rest) = rest.split_at_mut(array.inputs());
            let observing = Observing { pace: &pace, ambient, repeats: &array.repeats, warm_up, latitude };
            outcomes[index] = array.step(state, &observing, &values[self.channels_of(index)], own);
        }
        Summary { pace, weather, arrays: outcomes }
    }
}
