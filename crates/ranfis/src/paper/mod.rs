//! The papers' methods, kept as yardsticks: low-pass, min-max scaling, the two outlier layers and an ANFIS.

mod layers;
mod lowpass;
mod train;

use domain::Micros;
use serde::{Deserialize, Serialize};

use self::{
    layers::{Layers, Memory},
    lowpass::{Delays, LowPass},
};
pub use train::{PaperSettings, train};

use crate::{Condition, Conditions, Doubt, Estimate, Health, Layout, anfis::Anfis, stats};

/// What comes before the ANFIS.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Preparation {
    lowpass: Option<LowPass>,
    /// Each sensor's minimum and range in training.
    scales: Vec<[f64; 2]>,
    /// `None` for a plain ANFIS.
    layers: Option<Layers>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    delays: Vec<Delays>,
    memory: Memory,
    pub health: Vec<Health>,
    #[serde(skip)]
    inputs: Vec<f64>,
    #[serde(skip)]
    strengths: Vec<f64>,
}

impl Preparation {
    fn start(&self) -> State {
        let sensors = self.scales.len();
        let (delays, health) = (vec![None; sensors], vec![Health::default(); sensors]);
        State { delays, memory: Memory::new(sensors), health, inputs: Vec::new(), strengths: Vec::new() }
    }

    /// Leaves the ANFIS's inputs in the state, and returns how many sensors had a value.
    fn run(&self, state: &mut State, values: &[f64]) -> usize {
        state.inputs.clear();
        state.inputs.extend(self.scales.iter().zip(values).map(|([min, range], value)| (value - min) / range));
        let is_present = |input: &f64| input.abs() < 1e9;
        let present = state.inputs.iter().copied().filter(is_present).count();
        if present == 0 {
            return 0;
        }
        let filling = stats::mean(state.inputs.iter().copied().filter(is_present));
        for (input, delays) in state.inputs.iter_mut().zip(&mut state.delays) {
            let filled = if is_present(input) { *input } else { filling };
            *input = self.lowpass.as_ref().map_or(filled, |lowpass| lowpass.run(delays, filled));
        }
        if let Some(layers) = &self.layers {
            layers.run(&mut state.memory, &mut state.inputs);
        }
        present
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    preparation: Preparation,
    pub anfis: Anfis,
    /// Nine in ten held-out errors were within this.
    margin: f64,
}

impl Model {
    pub fn start(&self) -> State {
        self.preparation.start()
    }

    pub fn r(&self) -> Option<f64> {
        self.preparation.layers.map(|layers| layers.r)
    }

    pub fn fits(&self, layout: &Layout) -> bool {
        self.preparation.scales.len() == layout.sensor_count() && self.anfis.takes(layout.sensor_count())
    }

    pub fn step(&self, conditions: &Conditions, state: &mut State, time: Micros, values: &[f64]) -> Estimate {
        let present = self.preparation.run(state, values);
        for (sensor, health) in state.health.iter_mut().enumerate() {
            let condition = match self.preparation.layers {
                _ if !values[sensor].is_finite() => Condition::NoSignal,
                Some(layers) if layers.distrusts(&state.memory, sensor) => Condition::Erratic,
                _ => Condition::Sound,
            };
            health.update(condition, time);
        }
        if present == 0 {
            return Estimate::bad(Doubt::NoSensors);
        }
        let value = self.anfis.predict(&state.inputs, &mut state.strengths);
        let too_few = (2 * present < state.health.len(), Doubt::TooFewSensors);
        Estimate::new(value, self.margin, Doubt::first(conditions.range_doubts(value).into_iter().chain([too_few])))
    }
}
