//! A rotor concentrator that obeys its setpoints, settles after a move and ages.

use std::{array::from_fn, f64::consts::TAU};

use domain::{
    site::Plant,
    time::{DAY, MINUTE, Micros},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// The plant file. Its variables are in the order of every array here.
pub const PLANT_FILE: &str = include_str!("rotor.toml");
/// Where the setpoints stand when the plant is run by hand.
pub const MANUAL: [f64; 2] = [3.0, 40.0];

const SETPOINT_RANGES: [(f64, f64); 2] = [(2.0, 4.4), (30.0, 55.0)];
const AMBIENT_RANGES: [(f64, f64); 3] = [(30.0, 120.0), (12.0, 32.0), (25.0, 75.0)];
/// The standard deviation of each outcome's meter.
const NOISE: [f64; 5] = [0.25, 0.3, 0.2, 1.5, 0.1];
/// The time constant with which outcomes follow a move.
const LAG: Micros = 3 * MINUTE;

pub fn plant() -> Plant {
    Plant::from_toml(PLANT_FILE).expect("the shipped plant file is valid")
}

/// The plant as a site file's `[[plant]]`. `keys` are further lines of that table, such as `gateway = "box"`.
pub fn site_tables(id: &str, keys: &str) -> String {
    format!("[[plant]]\nid = \"{id}\"\n{keys}\n{}", PLANT_FILE.replace("[[", "[[plant."))
}

/// The plant at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub setpoints: [f64; 2],
    pub ambients: [f64; 3],
    /// The outcomes as the meters show them.
    pub measured: [f64; 5],
    pub truth: [f64; 5],
}

impl State {
    /// Setpoints, ambients and measured outcomes, in the order of the plant file.
    pub fn values(&self) -> Vec<f64> {
        [&self.setpoints[..], &self.ambients, &self.measured].concat()
    }
}

#[derive(Clone, Debug)]
pub struct Rotor {
    /// How far the adsorbent has aged: at 0.1, a tenth more VOC slips through.
    pub wear: f64,
    /// What [`Self::step`] adds to `wear` in a day.
    pub wear_per_day: f64,
    /// No two plants are quite alike: factors near 1 on the terms of the physics.
    build: [f64; 6],
    phases: [f64; 6],
    setpoints: [f64; 2],
    last: Option<(Micros, [f64; 5])>,
    rng: ChaCha8Rng,
}

impl Rotor {
    /// A new plant at its manual setting, which does not age until `wear_per_day` is set.
    pub fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let build = from_fn(|_| rng.random_range(0.92..1.08));
        let phases = from_fn(|_| rng.random_range(0.0..TAU));
        Self { wear: 0.0, wear_per_day: 0.0, build, phases, setpoints: MANUAL, last: None, rng }
    }

    /// The true outcomes once the plant has settled, at its present wear.
    pub fn steady(&self, setpoints: [f64; 2], ambients: [f64; 3]) -> [f64; 5] {
        let (rotor, fan) = (setpoints[0] / MANUAL[0], setpoints[1] / MANUAL[1]);
        let (load, warmth, damp) = (ambients[0] / 75.0, (ambients[1] - 23.0) / 10.0, (ambients[2] - 50.0) / 25.0);
        let build = self.build;
        // A fast rotor leaves the hot zone before it is clean; a slow one saturates before it gets there.
        let unregenerated = 1.9 * build[0] * rotor * rotor / fan.powf(2.5) * (1.0 + 0.12 * damp);
        let saturated = 1.45 * build[1] * load * (1.0 + 0.1 * (warmth + damp)) / (rotor * rotor * fan).powf(0.75);
        let slip = ((1.3 + unregenerated + saturated) * (1.0 + self.wear)).min(100.0);
        // Burning VOC gives heat, which spares the heater and warms the preheat zone.
        let energy = 3.2 + 3.9 * build[2] * rotor + 9.0 * build[3] * fan * fan - 1.6 * (load - 1.0) - 0.2 * warmth;
        let preheat = 198.0 + 27.0 * build[4] * (load / fan - 1.0) + 3.4 * warmth - 8.0 * (rotor - 1.0);
        let difference = 2.9 * build[5] * rotor - 0.85 * (fan - 1.0) + 0.6 * (load - 1.0) + 0.3 * damp;
        [energy * (1.0 + 0.2 * self.wear), 100.0 - slip, ambients[0] * slip / 100.0, preheat, difference]
    }

    pub fn setpoints(&self) -> [f64; 2] {
        self.setpoints
    }

    /// Moves the setpoints, as far as the drives go.
    pub fn set(&mut self, setpoints: [f64; 2]) {
        self.setpoints = from_fn(|i| setpoints[i].clamp(SETPOINT_RANGES[i].0, SETPOINT_RANGES[i].1));
    }

    /// The load and the weather at a moment: a daily round on top of slower swings.
    pub fn ambients(&self, time: Micros) -> [f64; 3] {
        let wave = |days: f64, phase: usize| (TAU * time as f64 / (days * DAY as f64) + self.phases[phase]).sin();
        [
            58.0 + 13.0 * wave(1.0, 0) + 8.0 * wave(3.7, 1) + 4.0 * wave(0.23, 2),
            22.0 + 5.0 * wave(1.0, 3) + 3.5 * wave(8.3, 4),
            50.0 - 9.0 * wave(1.0, 3) + 12.0 * wave(5.1, 5),
        ]
    }

    /// Runs the plant up to `time` at its present setpoints. The first call finds it settled.
    pub fn step(&mut self, time: Micros) -> State {
        let elapsed = self.last.map_or(0, |(last, _)| (time - last).max(0)) as f64;
        self.wear += self.wear_per_day * elapsed / DAY as f64;
        let ambients = self.ambients(time);
        let steady = self.steady(self.setpoints, ambients);
        let left = (-elapsed / LAG as f64).exp();
        let truth = self.last.map_or(steady, |(_, before)| from_fn(|k| steady[k] + left * (before[k] - steady[k])));
        self.last = Some((time, truth));
        self.measure(self.setpoints, ambients, truth)
    }

    /// A settled record at a random setting under random ambients, as from a commissioning trial.
    pub fn trial(&mut self) -> State {
        let setpoints = SETPOINT_RANGES.map(|(low, high)| self.rng.random_range(low..high));
        let ambients = AMBIENT_RANGES.map(|(low, high)| self.rng.random_range(low..high));
        self.measure(setpoints, ambients, self.steady(setpoints, ambients))
    }

    /// That many trials, as CSV with a header.
    pub fn trials_csv(&mut self, count: usize) -> String {
        let line = |cells: Vec<String>| cells.join(",") + "\n";
        let rows = (0..count).map(|_| line(self.trial().values().iter().map(f64::to_string).collect()));
        line(plant().names().map(str::to_owned).collect()) + &rows.collect::<String>()
    }

    fn measure(&mut self, setpoints: [f64; 2], ambients: [f64; 3], truth: [f64; 5]) -> State {
        let measured = from_fn(|k| truth[k] + NOISE[k] * self.rng.sample::<f64, _>(StandardNormal));
        State { setpoints, ambients, measured, truth }
    }
}

#[cfg(test)]
mod tests {
    use domain::Site;

    use super::*;

    #[test]
    fn outcomes_follow_a_move_with_a_lag() {
        let mut rotor = Rotor::new(1);
        let before = rotor.step(0).truth[0];
        rotor.set([3.0, 50.0]);
        let (early, late) = (rotor.step(MINUTE).truth[0], rotor.step(30 * MINUTE));
        assert!(before < early && early < late.truth[0] - 2.0);
        assert!((late.truth[0] - rotor.steady([3.0, 50.0], late.ambients)[0]).abs() < 0.01);
    }

    #[test]
    fn an_aged_plant_removes_less() {
        let (mut new, mut old) = (Rotor::new(2), Rotor::new(2));
        old.wear_per_day = 0.01;
        old.step(0);
        assert!(old.step(20 * DAY).truth[1] < new.step(20 * DAY).truth[1] - 0.5);
    }

    #[test]
    fn the_plant_fits_into_a_site_file() {
        let site = Site::from_toml(&format!("id = 'a'\n{}", site_tables("rotor", "confidence = 0.9"))).unwrap();
        assert_eq!(site.plants[0].names().count(), Rotor::new(0).trial().values().len());
        assert_eq!(site.plants[0].setpoints, plant().setpoints);
    }
}
