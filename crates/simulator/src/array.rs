//! Modules of cheap gas sensors in one duct, with lag, cross-sensitivity to humidity, drift and faults.

use domain::{
    Micros,
    time::{DAY, SECOND},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// The converter's full scale, in millivolts.
const FULL_SCALE: f64 = 5000.0;

/// The gas sensors on each module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SensorType {
    /// Metal oxide: slow, strongly curved, and swayed by humidity.
    Mq135,
    /// Metal oxide: a little faster and steadier.
    Mq138,
    /// Photoionisation: fast and nearly straight.
    Pid,
}

impl SensorType {
    pub const ALL: [Self; 3] = [Self::Mq135, Self::Mq138, Self::Pid];

    pub fn name(self) -> &'static str {
        ["mq135", "mq138", "pid"][self as usize]
    }

    fn response_seconds(self) -> f64 {
        [25.0, 15.0, 3.0][self as usize]
    }

    fn noise_millivolts(self) -> f64 {
        [9.0, 6.0, 1.5][self as usize]
    }

    /// What a nominal sensor puts out, in millivolts.
    fn millivolts(self, air: Air) -> f64 {
        let (warmer, damper) = (air.temperature - 20.0, air.humidity - 50.0);
        // A metal oxide's resistance falls as a power of the concentration, and is read through a divider.
        let divider = |resistance: f64| FULL_SCALE / (1.0 + resistance);
        match self {
            Self::Mq135 => divider(7.0 * (1.0 + air.ppm / 15.0).powf(-0.55) * (-0.006 * warmer - 0.003 * damper).exp()),
            Self::Mq138 => divider(9.0 * (1.0 + air.ppm / 25.0).powf(-0.7) * (-0.004 * warmer - 0.0015 * damper).exp()),
            Self::Pid => 60.0 + 4.0 * air.ppm / (1.0 + air.ppm / 6000.0) * (1.0 - 0.0015 * damper),
        }
    }
}

/// What is truly in the duct.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Air {
    pub ppm: f64,
    /// Degrees Celsius.
    pub temperature: f64,
    /// Percent.
    pub humidity: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Repeats its last output.
    Stuck,
    /// Reads zero.
    Dead,
    /// Sends nothing, which shows as NaN.
    Silent,
    /// Climbs by this many millivolts a day.
    Drift(f64),
    /// Keeps this share of its response to the gas, as a poisoned sensor does.
    Gain(f64),
    /// One sample in ten is far off.
    Spikes,
}

/// One module's outputs at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ModuleSample {
    /// Millivolts, in the order of [`SensorType::ALL`].
    pub gas: [f64; 3],
    pub temperature: f64,
    pub humidity: f64,
}

#[derive(Clone, Debug)]
struct Sensor {
    kind: SensorType,
    gain: f64,
    offset: f64,
    response_seconds: f64,
    drift_a_day: f64,
    /// The concentration that has reached the sensing surface.
    sensed: f64,
    output: f64,
    fault: Option<Fault>,
    fault_offset: f64,
}

impl Sensor {
    fn new(kind: SensorType, rng: &mut ChaCha8Rng) -> Self {
        Self {
            kind,
            gain: rng.random_range(0.85..1.15),
            offset: rng.random_range(0.0..8.0) * kind.noise_millivolts(),
            response_seconds: kind.response_seconds() * rng.random_range(0.85..1.15),
            drift_a_day: rng.random_range(-0.01..0.01) * kind.noise_millivolts(),
            sensed: f64::NAN,
            output: 0.0,
            fault: None,
            fault_offset: 0.0,
        }
    }

    fn sample(&mut self, elapsed: Micros, air: Air, rng: &mut ChaCha8Rng) -> f64 {
        let days = elapsed as f64 / DAY as f64;
        let kept = (-(elapsed as f64 / SECOND as f64) / self.response_seconds).exp();
        self.sensed = if self.sensed.is_nan() { air.ppm } else { air.ppm + kept * (self.sensed - air.ppm) };
        self.offset += self.drift_a_day * days;

        let clean_air = self.kind.millivolts(Air { ppm: 0.0, ..air });
        let mut response = self.kind.millivolts(Air { ppm: self.sensed, ..air }) - clean_air;
        // Drawn whatever the fault, so that breaking one sensor leaves the others' noise as it was.
        let (noise, luck): (f64, f64) = (rng.sample(StandardNormal), rng.random());
        let mut error = noise * self.kind.noise_millivolts();
        match self.fault {
            Some(Fault::Stuck) => return self.output,
            Some(Fault::Dead) => return 0.0,
            Some(Fault::Silent) => return f64::NAN,
            Some(Fault::Drift(rate)) => self.fault_offset += rate * days,
            Some(Fault::Gain(share)) => response *= share,
            Some(Fault::Spikes) if luck < 0.1 => error = noise * FULL_SCALE / 5.0,
            Some(Fault::Spikes) | None => {}
        }
        let millivolts = self.gain * (clean_air + response) + self.offset + self.fault_offset + error;
        self.output = (millivolts.clamp(0.0, FULL_SCALE) * 10.0).round() / 10.0;
        self.output
    }
}

/// The modules at one measuring point. The same seed gives the same sensors and the same noise.
#[derive(Clone, Debug)]
pub struct Modules {
    sensors: Vec<[Sensor; 3]>,
    samples: Vec<ModuleSample>,
    rng: ChaCha8Rng,
}

impl Modules {
    pub fn new(count: usize, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let sensors = (0..count).map(|_| SensorType::ALL.map(|kind| Sensor::new(kind, &mut rng))).collect();
        Self { sensors, samples: vec![ModuleSample::default(); count], rng }
    }

    /// Breaks a sensor from now on, or mends it with `None`. Modules count from zero.
    pub fn set_fault(&mut self, module: usize, kind: SensorType, fault: Option<Fault>) {
        let sensor = &mut self.sensors[module][kind as usize];
        (sensor.fault, sensor.fault_offset) = (fault, 0.0);
    }

    /// Fits a new module, whose sensors have gains and offsets of their own.
    pub fn replace(&mut self, module: usize) {
        self.sensors[module] = SensorType::ALL.map(|kind| Sensor::new(kind, &mut self.rng));
    }

    /// Each module's outputs after `elapsed` in `air`.
    pub fn sample(&mut self, elapsed: Micros, air: Air) -> &[ModuleSample] {
        let air = Air { ppm: air.ppm.max(0.0), ..air };
        let rng = &mut self.rng;
        for (sensors, sample) in self.sensors.iter_mut().zip(&mut self.samples) {
            // The duct is never perfectly mixed.
            let local = Air { ppm: air.ppm * rng.random_range(0.98..1.02), ..air };
            sample.gas = sensors.each_mut().map(|sensor| sensor.sample(elapsed, local, rng));
            sample.temperature = air.temperature + rng.random_range(-0.2..0.2);
            sample.humidity = (air.humidity + rng.random_range(-1.0..1.0)).clamp(0.0, 100.0);
        }
        &self.samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn air(ppm: f64) -> Air {
        Air { ppm, temperature: 20.0, humidity: 50.0 }
    }

    #[test]
    fn metal_oxides_lag_and_curve_while_the_pid_does_neither() {
        let mut modules = Modules::new(1, 1);
        let mut read = |seconds, ppm| modules.sample(seconds * SECOND, air(ppm))[0].gas;
        let (zero, early, half, full) = (read(0, 0.0), read(10, 100.0), read(600, 100.0), read(600, 200.0));
        let share = |of: [f64; 3], whole: [f64; 3], k: usize| (of[k] - zero[k]) / (whole[k] - zero[k]);
        assert!(share(early, half, 0) < 0.6 && share(early, half, 2) > 0.88);
        assert!(share(half, full, 0) > 0.6 && (share(half, full, 2) - 0.5).abs() < 0.04);
    }

    #[test]
    fn a_fault_touches_only_its_own_sensor() {
        let (mut sound, mut broken) = (Modules::new(2, 7), Modules::new(2, 7));
        broken.set_fault(1, SensorType::Pid, Some(Fault::Gain(0.5)));
        let (sound, broken) = (sound.sample(SECOND, air(300.0)), broken.sample(SECOND, air(300.0)));
        assert_eq!((sound[0], &sound[1].gas[..2]), (broken[0], &broken[1].gas[..2]));
        assert!((broken[1].gas[2] / sound[1].gas[2] - 0.53).abs() < 0.03);
    }
}
