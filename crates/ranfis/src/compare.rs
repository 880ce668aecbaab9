//! Models against each other, on time that none of them was trained on.

use domain::Micros;

use crate::{Array, Error, Layout, Method, Model, PaperSettings, Progress, Recording, Scores, State, stats, train};

/// The share of a recording that trains; the rest is held out.
pub const TRAINING_SHARE: f64 = 0.7;
/// How many choices of modules are tried for each number of them.
const CHOICES: usize = 3;

/// An estimate beside the reference.
#[derive(Clone, Copy, Debug)]
pub struct Paired {
    pub time: Micros,
    pub reference: f64,
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// One model's estimates over held-out time.
#[derive(Clone, Debug)]
pub struct Trial {
    pub pairs: Vec<Paired>,
}

impl Trial {
    /// The model runs through `before`, as it would have in service, and is then scored on `held_out`.
    pub fn run(model: &Model, mut state: State, before: &Recording, held_out: &Recording) -> Self {
        for (time, values) in before.narrowed(model.layout.clone()).scans() {
            model.step(&mut state, time, values);
        }
        let examples = held_out.narrowed(model.layout.clone()).examples(usize::MAX, 3, |_, time, values, out| {
            let estimate = model.step(&mut state, time, values);
            out.copy_from_slice(&[estimate.value, estimate.low, estimate.high]);
        });
        let rows = examples.times.iter().zip(&examples.targets).zip(examples.inputs.as_chunks().0);
        let pair =
            |((&time, &reference), &[value, low, high]): (_, &[f64; 3])| Paired { time, reference, value, low, high };
        Self { pairs: rows.map(pair).collect() }
    }

    /// With the estimates in a unit that is `factor` times smaller.
    pub fn scaled(mut self, factor: f64) -> Self {
        for pair in &mut self.pairs {
            pair.value *= factor;
            pair.low *= factor;
            pair.high *= factor;
        }
        self
    }

    /// Trains on `early` and scores on `late`.
    pub fn of(method: &Method, early: &Recording, late: &Recording) -> Result<Self, Error> {
        let model = train(early, method, &|_| ())?;
        Ok(Self::run(&model, model.start(), early, late))
    }

    pub fn scores(&self) -> Option<Scores> {
        Scores::of(self.pairs.iter().map(|pair| (pair.reference, pair.value)))
    }

    /// The share of the reference values that lie within their interval.
    pub fn coverage(&self) -> f64 {
        stats::mean(self.pairs.iter().map(|pair| f64::from(u8::from((pair.low..=pair.high).contains(&pair.reference)))))
    }
}

/// What a training report shows.
pub struct Comparison {
    pub auto: Trial,
    /// Plain ANFIS and the papers' RANFIS on each array, by name, or why one could not be trained.
    pub yardsticks: Vec<(String, Result<Trial, Error>)>,
    /// The number of modules, and the mean RMSE over several choices of that many.
    pub by_modules: Vec<(usize, f64)>,
}

impl Comparison {
    pub fn new(recording: &Recording, settings: &PaperSettings, progress: Progress) -> Result<Self, Error> {
        let (layout, (early, late)) = (recording.layout(), recording.split(TRAINING_SHARE));
        let auto = Trial::of(&Method::Auto, &early, &late)?;
        let narrowed = |method, layout: Layout| Trial::of(&method, &early.narrowed(layout), &late);

        let mut yardsticks = Vec::new();
        for array in &layout.arrays {
            for (name, method) in [("ranfis", Method::Ranfis(*settings)), ("anfis", Method::Anfis(*settings))] {
                let alone = Layout { arrays: vec![array.clone()], ambients: Vec::new() };
                yardsticks.push((format!("{name} on {}", array.name), narrowed(method, alone)));
                progress(0.5 * yardsticks.len() as f64 / (2 * layout.arrays.len()) as f64);
            }
        }

        let modules = layout.arrays.iter().map(|array| array.channels.len()).max().unwrap_or(0);
        let mut by_modules = Vec::new();
        for count in [1, 2, 3, 4, 6, 8, 16, 32].into_iter().filter(|&count| count < modules) {
            let choices = CHOICES.min(modules);
            let layouts = (0..choices).map(|choice| with_modules(layout, choice * modules / choices, count));
            let errors = layouts.filter_map(|layout| narrowed(Method::Auto, layout).ok()?.scores());
            by_modules.push((count, stats::mean(errors.map(|scores| scores.rmse))));
            progress(0.5 + 0.5 * count as f64 / modules as f64);
        }
        by_modules.extend(auto.scores().map(|scores| (modules, scores.rmse)));
        Ok(Self { auto, yardsticks, by_modules })
    }
}

/// `count` sensors of each array, from the place `first` on and round the end.
fn with_modules(layout: &Layout, first: usize, count: usize) -> Layout {
    let fewer = |Array { name, channels }: &Array| Array {
        name: name.clone(),
        channels: channels.iter().cycle().skip(first).take(count.min(channels.len())).cloned().collect(),
    };
    Layout { arrays: layout.arrays.iter().map(fewer).collect(), ambients: layout.ambients.clone() }
}
