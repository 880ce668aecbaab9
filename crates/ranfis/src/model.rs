use std::fmt;

use domain::{
    Measure, Micros,
    time::{DAY, MINUTE},
};
use modelfile::Format;
use serde::{Deserialize, Serialize};

use crate::{
    Check, CheckOutcome, Doubt, Error, Estimate, Health, Layout, PaperSettings, Progress, Recording, Scores, auto,
    paper,
    recording::{require_rows, usual_step},
    stats,
};

pub const FORMAT: Format = Format { kind: "calibration", version: 1 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// RANFIS with its failures mended, and nothing to tune.
    Auto,
    /// The same, held to a single rule: a straight line, to see what the rules are worth.
    OneRule,
    Ranfis(PaperSettings),
    Anfis(PaperSettings),
}

impl Method {
    /// Whether it can be trained on these inputs, which is known before any data is read.
    pub fn check(&self, layout: &Layout) -> Result<(), Error> {
        layout.check()?;
        match self {
            Self::Auto | Self::OneRule => Ok(()),
            Self::Ranfis(settings) | Self::Anfis(settings) => settings.check(layout),
        }
    }
}

/// What a model saw in training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
    pub from: Micros,
    pub to: Micros,
    /// The time within that which had a reference.
    pub covered: Micros,
    /// The usual time between scans.
    pub period: Micros,
    /// The lowest and the highest reference value.
    pub range: [f64; 2],
}

impl Conditions {
    fn of(recording: &Recording) -> Result<Self, Error> {
        require_rows(recording.pairs())?;
        let range = stats::quantiles(recording.targets.iter().map(|target| target.value), [0.0, 1.0]);
        if range[0] == range[1] {
            return Err(Error::Constant("the reference".to_owned()));
        }
        let times = recording.targets.iter().map(|target| recording.times[target.rows.start]);
        Ok(Self {
            from: times.clone().min().unwrap_or_default(),
            to: times.clone().max().unwrap_or_default(),
            covered: usual_step(times).saturating_mul(recording.pairs() as Micros),
            period: recording.period(),
            range,
        })
    }

    /// EN 14181's valid range: from zero to a tenth above the highest value seen.
    pub fn valid_range(&self) -> [f64; 2] {
        let [low, high] = self.range;
        let allowance = 0.1 * (high - low.min(0.0));
        [low.min(0.0) - allowance, high + allowance]
    }

    pub(crate) fn range_doubts(&self, value: f64) -> [(bool, Doubt); 2] {
        let [low, high] = self.valid_range();
        [(value > high, Doubt::AboveRange), (value < low, Doubt::BelowRange)]
    }
}

/// How a point is looked after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    /// How long a sensor needs after it has been without power.
    pub warm_up: Micros,
    /// How long values stay good after a reference visit or a span check.
    pub check_interval: Micros,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self { warm_up: 3 * MINUTE, check_interval: 90 * DAY }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Engine {
    Auto(Box<auto::Model>),
    Paper(Box<paper::Model>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Memory {
    Auto(auto::State),
    Paper(paper::State),
}

/// All that a model remembers of one point's scans. Its size never grows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub upkeep: Upkeep,
    memory: Memory,
}

impl State {
    /// Notes that a reference bore the readings out at `time`, which proves the sensors' gain as a span check does.
    pub fn confirm(&mut self, time: Micros) {
        if let Memory::Auto(state) = &mut self.memory {
            state.confirm(time);
        }
    }

    /// Each sensor's health, in the layout's order.
    pub fn health(&self) -> impl Iterator<Item = Health> {
        let (auto, paper) = match &self.memory {
            Memory::Auto(state) => (Some(state.health()), None),
            Memory::Paper(state) => (None, Some(state.health.iter().copied())),
        };
        auto.into_iter().flatten().chain(paper.into_iter().flatten())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub layout: Layout,
    pub conditions: Conditions,
    /// The error on time that was held out of the fit.
    pub held_out: Scores,
    /// Whether it is meant for other modules of the type that it was trained on.
    pub is_shared: bool,
    /// That of its reference. A model that states none has that of the point that it is first given to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    engine: Engine,
}

pub fn train(recording: &Recording, method: &Method, progress: Progress) -> Result<Model, Error> {
    let (mut layout, mut conditions) = (recording.layout().clone(), Conditions::of(recording)?);
    let (engine, held_out) = match method {
        Method::Auto | Method::OneRule => {
            let (model, scores) = auto::train(recording, &mut conditions, *method == Method::Auto, progress)?;
            (Engine::Auto(Box::new(model)), scores)
        }
        Method::Ranfis(settings) | Method::Anfis(settings) => {
            let (model, scores) = paper::train(recording, settings, matches!(method, Method::Ranfis(_)), progress)?;
            layout.ambients.clear();
            (Engine::Paper(Box::new(model)), scores)
        }
    };
    Ok(Model { layout, conditions, held_out, is_shared: false, measure: None, engine })
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (sensors, rules, scores) = (self.layout.sensor_count(), self.rules(), &self.held_out);
        let plural = |count| if count == 1 { "" } else { "s" };
        let [low, high, rmse] = [self.conditions.range[0], self.conditions.range[1], scores.rmse].map(chart::number);
        write!(out, "{} with {rules} rule{} on {sensors} sensor{}, ", self.method(), plural(rules), plural(sensors))?;
        out.write_str(if self.is_shared { "shared, " } else { "" })?;
        let unit = self.measure.map(|measure| format!(" {}", measure.label())).unwrap_or_default();
        write!(out, "calibrated from {low} to {high}{unit}; held-out RMSE {rmse} over {} rows", scores.rows)
    }
}

impl Model {
    pub fn to_file(&self) -> String {
        FORMAT.write(self)
    }

    pub fn from_file(file: &[u8]) -> Result<Self, modelfile::Error> {
        let model: Self = FORMAT.read(file)?;
        model.layout.check().map_err(|cause| FORMAT.damaged(cause))?;
        let fits = match &model.engine {
            Engine::Auto(engine) => engine.fits(&model.layout),
            Engine::Paper(engine) => engine.fits(&model.layout),
        };
        let is_timed = model.conditions.period > 0 && model.conditions.covered > 0;
        if fits && is_timed { Ok(model) } else { Err(FORMAT.damaged("its parts do not fit its inputs")) }
    }

    pub fn method(&self) -> &'static str {
        match &self.engine {
            Engine::Auto(_) => "auto",
            Engine::Paper(engine) if engine.r().is_some() => "ranfis",
            Engine::Paper(_) => "anfis",
        }
    }

    pub fn rules(&self) -> usize {
        match &self.engine {
            Engine::Auto(engine) => engine.rules(),
            Engine::Paper(engine) => engine.anfis.rules(),
        }
    }

    /// The papers' threshold R, for a model that has one.
    pub fn r(&self) -> Option<f64> {
        if let Engine::Paper(engine) = &self.engine { engine.r() } else { None }
    }

    /// The sensors that gave nothing to learn from, and are left out.
    pub fn unusable_sensors(&self) -> Vec<&str> {
        let Engine::Auto(engine) = &self.engine else { return Vec::new() };
        self.layout.sensors().zip(engine.usable()).filter(|(_, is_usable)| !is_usable).map(|(name, _)| name).collect()
    }

    /// The same model for other modules of this type. It begins with every sensor new and unproven.
    pub fn shared(self) -> Result<Self, Error> {
        let is_auto = matches!(self.engine, Engine::Auto(_));
        if is_auto { Ok(Self { is_shared: true, ..self }) } else { Err(Error::NeedsAuto("be shared")) }
    }

    /// The same model with its channels under other names.
    pub fn with_layout(&self, layout: Layout) -> Self {
        assert!(layout.spans().eq(self.layout.spans()) && layout.width() == self.layout.width(), "the same shape");
        Self { layout, ..self.clone() }
    }

    /// The state before the first scan.
    pub fn start(&self) -> State {
        let memory = match &self.engine {
            Engine::Auto(engine) => {
                let mut memory = engine.start();
                (0..self.layout.sensor_count())
                    .filter(|_| self.is_shared)
                    .for_each(|sensor| engine.replace(&mut memory, sensor));
                Memory::Auto(memory)
            }
            Engine::Paper(engine) => Memory::Paper(engine.start()),
        };
        State { upkeep: Upkeep::default(), memory }
    }

    /// Takes one scan, whose values are in the layout's order with NaN for a missing one.
    ///
    /// # Panics
    /// If the state was started by another model.
    pub fn step(&self, state: &mut State, time: Micros, values: &[f64]) -> Estimate {
        assert_eq!(values.len(), self.layout.width(), "a value for each channel");
        match (&self.engine, &mut state.memory) {
            (Engine::Auto(engine), Memory::Auto(memory)) => {
                engine.step(&self.conditions, state.upkeep, memory, time, values)
            }
            (Engine::Paper(engine), Memory::Paper(memory)) => engine.step(&self.conditions, memory, time, values),
            _ => panic!("the state belongs to another model"),
        }
    }

    /// Notes that another sensor now feeds this channel. It counts once aligned to its neighbours.
    pub fn replace(&self, state: &mut State, channel: &str) -> Result<(), Error> {
        let sensor = self.layout.sensors().position(|name| name == channel);
        let sensor = sensor.ok_or_else(|| Error::Layout(format!("the model has no sensor {channel:?}")))?;
        let (engine, memory) = self.auto(state, "align a new module")?;
        engine.replace(memory, sensor);
        Ok(())
    }

    /// Corrects every sensor by what it read of a known gas. A refused check changes nothing.
    pub fn check(&self, state: &mut State, check: &Check) -> Result<CheckOutcome, Error> {
        assert_eq!(check.values.len(), self.layout.width(), "a value for each channel");
        let (engine, memory) = self.auto(state, "take a zero or span check")?;
        engine.check(&self.conditions, memory, check)
    }

    fn auto<'a>(&self, state: &'a mut State, to: &'static str) -> Result<(&auto::Model, &'a mut auto::State), Error> {
        match (&self.engine, &mut state.memory) {
            (Engine::Auto(engine), Memory::Auto(memory)) => Ok((engine, memory)),
            _ => Err(Error::NeedsAuto(to)),
        }
    }
}
