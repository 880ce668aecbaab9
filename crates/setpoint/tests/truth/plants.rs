//! Simulated plants whose true outcomes are known, and how advice does on them.

use std::fmt::Write;

use domain::site::Plant;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use setpoint::{Planner, Verdict};
use simulator::rotor::{self, Rotor};
use surrogate::{Method, Options, Records};

type Truth = Box<dyn Fn(&[f64]) -> Vec<f64>>;

pub struct Known {
    pub plant: Plant,
    pub ambient_ranges: Vec<(f64, f64)>,
    pub noise: Vec<f64>,
    pub truth: Truth,
    pub rng: ChaCha8Rng,
}

pub fn rotor(seed: u64) -> Known {
    let rotor = Rotor::new(seed);
    Known {
        plant: rotor::plant(),
        ambient_ranges: vec![(30.0, 120.0), (12.0, 32.0), (25.0, 75.0)],
        noise: vec![0.25, 0.3, 0.2, 1.5, 0.1],
        truth: Box::new(move |x| rotor.steady([x[0], x[1]], [x[2], x[3], x[4]]).to_vec()),
        rng: ChaCha8Rng::seed_from_u64(seed),
    }
}

/// A catalytic oxidiser, unlike the rotor in kind: three setpoints in very different units, a light-off curve, a heater
/// that cuts out with a kink, and a temperature with a limit on each side.
pub fn oxidiser(seed: u64) -> Known {
    let mut file = String::new();
    for (name, min, max, manual) in
        [("inlet_temp", 240., 360., 320.), ("flow", 4e3, 9e3, 7e3), ("bypass", 0., 0.4, 0.1)]
    {
        writeln!(file, "[[setpoint]]\nname = '{name}'\nmin = {min:?}\nmax = {max:?}\nmanual = {manual:?}").unwrap();
    }
    file += "[[ambient]]\nname = 'load'\n[[ambient]]\nname = 'air_temp'\n[[outcome]]\nname = 'power'\ncost = 1\n\
             [[outcome]]\nname = 'conversion'\nat_least = 96\n[[outcome]]\nname = 'bed_temp'\nat_least = 310\n\
             at_most = 400\npenalty = 0.1\n[[outcome]]\nname = 'capture'\nat_least = 90\n";
    let truth = |x: &[f64]| {
        let (temperature, flow, bypass, load, air) = (x[0], x[1] / 6000.0, x[2], x[3], x[4]);
        let rise = 14.0 * load / flow;
        let bed = temperature + rise * (1.0 - bypass);
        let heater = 0.5 * flow * ((temperature - air) * (0.3 + 0.5 * bypass) - 0.6 * rise - 30.0).max(0.0);
        let conversion = 100.0 - 22.0 / (1.0 + ((bed - 275.0) / 24.0).exp() / flow);
        vec![25.0 + 9.0 * flow.powi(3) + heater, conversion, bed, 100.0 - (16.0 + 2.5 * load) * (-flow).exp()]
    };
    Known {
        plant: Plant::from_toml(&file).unwrap(),
        ambient_ranges: vec![(1.0, 5.0), (-5.0, 30.0)],
        noise: vec![1.0, 0.3, 2.0, 0.25],
        truth: Box::new(truth),
        rng: ChaCha8Rng::seed_from_u64(seed),
    }
}

/// A packed scrubber: what passes falls exponentially with the liquor's flow and strength, until the column floods.
pub fn scrubber(seed: u64) -> Known {
    let file = "setpoint = [{ name = 'liquor', min = 20, max = 60, manual = 45 }, \
                            { name = 'dose', min = 0.5, max = 3, manual = 2 }]\n\
                ambient = [{ name = 'gas_flow' }, { name = 'load' }, { name = 'water_temp' }]\n\
                outcome = [{ name = 'running_cost', cost = 1 }, { name = 'outlet', at_most = 25 }, \
                           { name = 'pressure_drop', at_most = 900, penalty = 0.01 }]";
    let truth = |x: &[f64]| {
        let (liquor, dose, gas, load, warmth) = (x[0] / 40.0, x[1], x[2] / 5500.0, x[3], x[4] - 18.0);
        let stages = 2.5 * liquor.powf(0.6) / gas.sqrt() * (1.0 - (-1.2 * dose).exp()) * (-0.012 * warmth).exp();
        let drop = 380.0 * gas * gas * (0.35 * liquor * gas).exp();
        vec![6.0 + 3.0 * liquor.powi(2) + 1.5 * dose + 0.004 * drop * gas, load * (-stages).exp(), drop]
    };
    Known {
        plant: Plant::from_toml(file).unwrap(),
        ambient_ranges: vec![(4000.0, 7000.0), (80.0, 220.0), (8.0, 28.0)],
        noise: vec![0.2, 1.2, 12.0],
        truth: Box::new(truth),
        rng: ChaCha8Rng::seed_from_u64(seed),
    }
}

/// Sums over cases.
#[derive(Debug, Default)]
pub struct Tally {
    pub cases: f64,
    pub handed_over: f64,
    /// The cases in which some setting truly keeps every limit. The rest count only these.
    pub feasible: f64,
    pub broken: f64,
    pub excess_cost: f64,
}

impl Tally {
    pub fn broken_percent(&self) -> f64 {
        100.0 * self.broken / self.feasible
    }

    pub fn excess_percent(&self) -> f64 {
        100.0 * self.excess_cost / self.feasible
    }
}

impl Known {
    pub fn manual(&self) -> Vec<f64> {
        self.plant.setpoints.iter().map(|setpoint| setpoint.manual.unwrap()).collect()
    }

    pub fn ambients(&mut self) -> Vec<f64> {
        self.ambient_ranges.iter().map(|&(low, high)| self.rng.random_range(low..high)).collect()
    }

    /// Setpoints and ambients, with their measured outcomes after them.
    pub fn measure(&mut self, mut inputs: Vec<f64>) -> Vec<f64> {
        let outcomes = (self.truth)(&inputs).into_iter().zip(&self.noise);
        inputs.extend(outcomes.map(|(value, noise)| value + noise * self.rng.sample::<f64, _>(StandardNormal)));
        inputs
    }

    pub fn trial(&mut self) -> Vec<f64> {
        let setpoints: Vec<f64> = self.plant.setpoints.iter().map(|s| self.rng.random_range(s.min..s.max)).collect();
        let inputs = [setpoints, self.ambients()].concat();
        self.measure(inputs)
    }

    pub fn planner(&self, method: Method, rows: &[Vec<f64>]) -> Planner {
        let records = Records::new(&self.plant, rows.concat()).unwrap();
        let trained = surrogate::train(&self.plant, &records, &Options { method, ..Options::default() }).unwrap();
        Planner::new(&self.plant, &trained.model).unwrap()
    }

    pub fn keeps_limits(&self, outcomes: &[f64]) -> bool {
        self.plant.outcomes.iter().zip(outcomes).all(|(outcome, value)| outcome.allows(*value))
    }

    /// The true least cost within the limits, by a grid that is refined around its best point.
    pub fn least_cost(&self, ambients: &[f64]) -> Option<f64> {
        let setpoints = &self.plant.setpoints;
        let steps: usize = if setpoints.len() == 2 { 61 } else { 17 };
        let mut best: Option<(f64, Vec<f64>)> = None;
        let mut inputs = [&self.manual(), ambients].concat();
        for zoom in [1.0, 0.25, 0.06] {
            let centre = best.clone().map_or(setpoints.iter().map(|s| s.min.midpoint(s.max)).collect(), |best| best.1);
            for point in 0..steps.pow(setpoints.len() as u32) {
                for (i, setpoint) in setpoints.iter().enumerate() {
                    let offset = (point / steps.pow(i as u32) % steps) as f64 / (steps - 1) as f64 - 0.5;
                    inputs[i] = (centre[i] + zoom * offset * setpoint.span()).clamp(setpoint.min, setpoint.max);
                }
                let outcomes = (self.truth)(&inputs);
                let cost = self.plant.cost(&outcomes);
                if self.keeps_limits(&outcomes) && best.as_ref().is_none_or(|best| cost < best.0) {
                    best = Some((cost, inputs.clone()));
                }
            }
        }
        best.map(|best| best.0)
    }

    /// Scores a setting by the truth, whatever its verdict.
    pub fn score(&self, tally: &mut Tally, verdict: Verdict, setpoints: &[f64], ambients: &[f64], least: Option<f64>) {
        tally.cases += 1.0;
        tally.handed_over += f64::from(verdict == Verdict::AskOperator);
        if let Some(least) = least {
            let outcomes = (self.truth)(&[setpoints, ambients].concat());
            tally.feasible += 1.0;
            tally.broken += f64::from(!self.keeps_limits(&outcomes));
            tally.excess_cost += self.plant.cost(&outcomes) / least - 1.0;
        }
    }
}
