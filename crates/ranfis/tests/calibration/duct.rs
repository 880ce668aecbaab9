//! A simulated duct with eight modules, scanned every ten seconds.

use std::sync::LazyLock;

use domain::{
    Micros, Quality,
    time::{DAY, HOUR, MINUTE, SECOND},
};
use ranfis::{Array, Condition, Estimate, Layout, Method, Model, Recording, State, train};
use simulator::array::{Air, Fault, Modules, SensorType};

pub const PERIOD: Micros = 10 * SECOND;
pub const MODULES: usize = 8;

/// Bursts of up to 200 ppm, with clean air between them, in weather that follows the day.
pub fn air(time: Micros) -> Air {
    let wave = |period: Micros| (time as f64 / period as f64 * std::f64::consts::TAU).sin();
    let level = 0.3 + 0.35 * wave(47 * MINUTE) + 0.2 * wave(190 * MINUTE) + 0.15 * wave(1013 * SECOND);
    Air {
        ppm: 200.0 * level.max(0.0),
        temperature: 20.0 + 5.0 * wave(DAY) + wave(5 * HOUR),
        humidity: 50.0 - 10.0 * wave(DAY) + 8.0 * wave(7 * HOUR),
    }
}

#[derive(Clone)]
pub struct Duct {
    pub modules: Modules,
    pub time: Micros,
    kinds: Vec<SensorType>,
}

impl Duct {
    pub fn new(kinds: &[SensorType], seed: u64) -> Self {
        Self { modules: Modules::new(MODULES, seed), time: 0, kinds: kinds.to_vec() }
    }

    pub fn layout(&self) -> Layout {
        let array = |kind: &SensorType| Array {
            name: kind.name().to_owned(),
            channels: (0..MODULES).map(|module| format!("{}_{module}", kind.name())).collect(),
        };
        Layout { arrays: self.kinds.iter().map(array).collect(), ambients: vec!["temp".into(), "rh".into()] }
    }

    pub fn scan_in(&mut self, air: Air) -> Vec<f64> {
        self.time += PERIOD;
        let samples = self.modules.sample(PERIOD, air);
        let gas = self.kinds.iter().flat_map(|&kind| samples.iter().map(move |sample| sample.gas[kind as usize]));
        gas.chain([samples[0].temperature, samples[0].humidity]).collect()
    }

    /// The times, the scans and the true concentrations.
    pub fn log(&mut self, duration: Micros) -> (Vec<Micros>, Vec<f64>, Vec<f64>) {
        let (mut times, mut values, mut truth) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..duration / PERIOD {
            let air = air(self.time + PERIOD);
            values.extend(self.scan_in(air));
            times.push(self.time);
            truth.push(air.ppm);
        }
        (times, values, truth)
    }

    pub fn record(&mut self, duration: Micros) -> Recording {
        let (times, values, truth) = self.log(duration);
        Recording::new(self.layout(), &times, &values, &truth).unwrap()
    }
}

/// A duct with a model in service.
#[derive(Clone)]
pub struct Point {
    pub duct: Duct,
    pub model: Model,
    pub state: State,
}

pub static MQ135: LazyLock<Point> = LazyLock::new(|| Point::trained(&[SensorType::Mq135], Method::Auto));
pub static ALL_TYPES: LazyLock<Point> = LazyLock::new(|| Point::trained(&SensorType::ALL, Method::Auto));

impl Point {
    pub fn trained(kinds: &[SensorType], method: Method) -> Self {
        let mut duct = Duct::new(kinds, 1);
        let model = train(&duct.record(DAY), &method, &|_| ()).unwrap();
        Self { duct, state: model.start(), model }
    }

    pub fn run(&mut self, duration: Micros) -> Run {
        self.run_with(duration, |_| ())
    }

    /// `tamper` sees each scan before the model does.
    pub fn run_with(&mut self, duration: Micros, mut tamper: impl FnMut(&mut [f64])) -> Run {
        let (times, mut values, truth) = self.duct.log(duration);
        let step = |(scan, time): (&mut [f64], Micros)| {
            tamper(scan);
            self.model.step(&mut self.state, time, &scan[..self.model.layout.width()])
        };
        let width = values.len() / times.len();
        Run { estimates: values.chunks_exact_mut(width).zip(times).map(step).collect(), truth }
    }

    pub fn break_sensors(&mut self, modules: impl IntoIterator<Item = usize>, kind: SensorType, fault: Option<Fault>) {
        modules.into_iter().for_each(|module| self.duct.modules.set_fault(module, kind, fault));
    }

    pub fn conditions(&self) -> Vec<Condition> {
        self.state.health().map(|health| health.condition).collect()
    }
}

pub struct Run {
    pub estimates: Vec<Estimate>,
    pub truth: Vec<f64>,
}

impl Run {
    pub fn rmse(&self) -> f64 {
        let errors = self.estimates.iter().zip(&self.truth).map(|(estimate, truth)| (estimate.value - truth).powi(2));
        (errors.sum::<f64>() / self.truth.len() as f64).sqrt()
    }

    pub fn share(&self, holds: impl Fn(&Estimate, f64) -> bool) -> f64 {
        let rows = self.estimates.iter().zip(&self.truth).filter(|(estimate, truth)| holds(estimate, **truth));
        rows.count() as f64 / self.truth.len() as f64
    }

    pub fn good(&self) -> f64 {
        self.share(|estimate, _| estimate.quality == Quality::Good)
    }
}
