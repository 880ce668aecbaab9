//! What truly happens at one site: booth, bed, sensors and plant.

use std::f64::consts::TAU;

use domain::{
    Micros,
    time::{DAY, HOUR},
};
use simulator::{
    array::{Air, Fault, Modules, SensorType},
    bed::Bed,
    booth::{Booth, Exhaust},
    frames::{BusValues, MODULES},
    rotor::Rotor,
};

use crate::story::{self, Plot, Script};

/// All sites have the same build of modules and of plant, so that one model of each serves them all.
pub const BUILD: u64 = 1;

pub struct Works {
    pub script: Script,
    pub time: Micros,
    /// The outlet's true concentration, in ppm.
    pub outlet: f64,
    pub bed: Bed,
    pub rotor: Rotor,
    plot_start: Micros,
    booth: Booth,
    modules: Modules,
}

impl Works {
    /// The site as it was where its history begins, for a demo that starts at `present`.
    pub fn new(script: Script, present: Micros) -> Self {
        let (shop, time) = (story::shop(), (present - script.history).div_euclid(HOUR) * HOUR);
        Self {
            booth: Booth::new(shop.booth, time, script.seed),
            bed: Bed::new(shop.bed, script.seed),
            modules: Modules::new(MODULES, BUILD),
            rotor: Rotor::new(BUILD),
            plot_start: present - script.plot.began(),
            outlet: 0.0,
            time,
            script,
        }
    }

    pub fn is_in(&self, plot: Plot) -> bool {
        self.script.plot == plot && self.time >= self.plot_start
    }

    /// Moves the booth and the bed on.
    pub fn work(&mut self, step: Micros) -> Exhaust {
        let mut exhaust = self.booth.step(step);
        if self.is_in(Plot::Exceeding) {
            exhaust.concentration = 2.4 * story::shop().booth.inlet + 0.15 * exhaust.concentration;
        }
        self.outlet = self.bed.step(exhaust, step);
        self.time += step;
        exhaust
    }

    /// Moves everything on, and gives what the CAN bus and the PLC then show.
    pub fn step(&mut self, step: Micros) -> (BusValues, Vec<f64>) {
        let running = self.work(step).running;
        if self.is_in(Plot::StuckSensor) {
            self.modules.set_fault(2, SensorType::Pid, Some(Fault::Stuck));
        }
        let samples = self.modules.sample(step, air(self.time, self.outlet));
        let bus = BusValues {
            modules: std::array::from_fn(|module| Some(samples[module])),
            fan_current: Some(if running { 11.5 } else { 0.0 }),
            diff_pressure: Some(if running { 420.0 } else { 0.0 }),
        };
        // The same plant everywhere, but each under the weather of another day.
        (bus, self.rotor.step(self.time + self.script.seed as Micros * 31 * HOUR).values())
    }
}

/// The duct's air, which is warmer and drier by day.
pub fn air(time: Micros, ppm: f64) -> Air {
    let wave = |days: f64| (TAU * time as f64 / (days * DAY as f64)).sin();
    Air { ppm, temperature: 22.0 + 4.0 * wave(1.0), humidity: 50.0 - 6.0 * wave(1.0) + 8.0 * wave(0.7) }
}
