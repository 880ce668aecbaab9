//! From records to a model.

mod auto;
mod folds;
mod paper;
mod residuals;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use domain::site::Plant;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::folds::Folds;
use self::residuals::Residuals;
use crate::{
    Bend, Card, Error, HeldOut, Model, Records, Scale, Score, Support, Trainer,
    fit::Fit,
    model::Ensemble,
    network::Shape,
    statistics::{quantile, rms},
};

/// Training needs this many usable records, each outcome in as many.
pub const MIN_RECORDS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    #[default]
    Auto,
    /// The rotor paper's, kept as a yardstick.
    Paper,
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub method: Method,
    pub trainer: Trainer,
    pub seed: u64,
    /// Learn how the plant changed over the records' times, and describe it as it was at the last of them.
    pub follow_ageing: bool,
    /// Is told the share of the work done, often and from any thread. Returning false cancels the training.
    pub watch: Option<&'a (dyn Fn(f64) -> bool + Sync)>,
}

pub struct Trained {
    pub model: Model,
    /// The records that were usable.
    pub records: Records,
    /// For each outcome and record, what the members that did not see the record predict.
    pub held_out: Vec<Vec<f64>>,
    pub(crate) folds: Folds,
}

/// One trained network. The nth member has not seen fold n, counting round.
struct Member {
    shape: Shape,
    bends: Vec<Bend>,
    weights: Vec<f32>,
}

struct Session<'a> {
    options: &'a Options<'a>,
    /// Standardised.
    rows: Records,
    logged: Vec<bool>,
    inputs: usize,
    outputs: usize,
    millionths_done: AtomicU64,
}

impl Session<'_> {
    /// Trains `count` members side by side, which is `share` of all the work.
    fn fit_all(
        &self,
        rows: &Records,
        folds: &Folds,
        count: usize,
        share: f64,
        plan: impl Fn(&[&[f64]], &mut ChaCha8Rng) -> Fit + Sync,
    ) -> Result<Vec<Member>, Error> {
        let go_on = || self.options.watch.is_none_or(|watch| watch(self.millionths_done.load(Relaxed) as f64 / 1e6));
        let fit_one = |member: usize| {
            let seen: Vec<&[f64]> = folds.split(member % folds.count).0.iter().map(|&row| rows.row(row)).collect();
            let mut rng = ChaCha8Rng::seed_from_u64(self.options.seed);
            rng.set_stream(1 + member as u64);
            let fit = plan(&seen, &mut rng);
            let weights = fit.run(self.options.trainer, &go_on)?;
            self.millionths_done.fetch_add((1e6 * share / count as f64) as u64, Relaxed);
            Ok(Member { shape: fit.shape, bends: fit.bends, weights })
        };
        (0..count).into_par_iter().map(fit_one).collect()
    }
}

/// Trains on rayon's current pool. The same records and options give the same model.
pub fn train(plant: &Plant, records: &Records, options: &Options) -> Result<Trained, Error> {
    let given = records.len();
    let records = records.usable(plant);
    require_enough(plant, &records)?;
    let scales = records.scales(plant);
    let (inputs, outputs) = (plant.inputs(), plant.outcomes.len());
    let mut rows = records.standardised(&scales);
    let support = Support::of(plant, &records, &rows);
    let varying = (plant.setpoints.len()..inputs).any(|ambient| rms(rows.column(ambient)) > 0.5);
    let logged = folds::logged(&rows, if varying { plant.setpoints.len()..inputs } else { 0..inputs + outputs });

    // Ageing is learnt as the effect of one more input, the time, which the finished model holds at its last value.
    let times = records.times().iter().map(|time| *time as f64);
    let clock = Scale::of(times.clone(), domain::time::DAY as f64);
    let present = times.clone().next_back().filter(|_| options.follow_ageing).map(|time| clock.standardise(time));
    if present.is_some() {
        rows = rows.with_column(inputs, times.map(|time| clock.standardise(time)));
    }
    let inputs = inputs + usize::from(present.is_some());
    let session = Session { options, rows, logged, inputs, outputs, millionths_done: AtomicU64::new(0) };

    let fold_count = if options.method == Method::Paper { paper::FOLDS } else { auto::FOLDS };
    let folds = Folds::new(fold_count, &session.logged, options.seed);
    let (members, flexibility) = match options.method {
        Method::Paper => (paper::train(&session, &folds)?, None),
        Method::Auto => {
            let bend = |input| Bend::of(scales[input], session.rows.column(input));
            let bends = (0..plant.inputs()).map(bend).chain(present.map(|_| Bend::None)).collect();
            auto::train(&session, &folds, bends).map(|(members, flexibility)| (members, Some(flexibility)))?
        }
    };
    let residuals = Residuals::held_out(&session.rows, &session.logged, &folds, &members);
    let spreads = typical_spreads(&session.rows, &members);

    let (mut errors, mut held_out) = (Vec::new(), Vec::new());
    for (column, (residuals, spread)) in (plant.inputs()..).zip(residuals.iter().zip(spreads)) {
        let (deviation, actual) = (scales[column].deviation, records.column(column));
        let predicted: Vec<f64> =
            actual.clone().zip(&residuals.errors).map(|(a, error)| a - deviation * error).collect();
        let score = Score::of(actual.zip(predicted.iter().copied()));
        errors.push(calibrate(options.method, score, residuals, deviation, spread));
        held_out.push(predicted);
    }

    let weights = members.iter().map(|Member { shape, weights, .. }| match present {
        Some(present) => shape.without_last_input(weights, present as f32),
        None => weights.clone(),
    });
    let card = Card {
        method: options.method,
        trainer: options.trainer,
        names: plant.names().map(str::to_owned).collect(),
        setpoints: plant.setpoints.len(),
        records: records.len(),
        left_out: given - records.len(),
        blocked: 2 * session.logged.iter().filter(|logged| **logged).count() > records.len(),
        shape: Shape { inputs: plant.inputs(), ..members[0].shape },
        flexibility,
        scales,
        bends: members[0].bends[..plant.inputs()].to_vec(),
        errors,
        support,
    };
    let memory = records.thinned(plant, 100, 300);
    Ok(Trained { model: Model::new(card, weights.collect(), memory), records, held_out, folds })
}

fn require_enough(plant: &Plant, records: &Records) -> Result<(), Error> {
    if records.len() < MIN_RECORDS {
        return Err(Error::TooFewRecords { needed: MIN_RECORDS, found: records.len() });
    }
    for (column, outcome) in (plant.inputs()..).zip(&plant.outcomes) {
        let found = records.column(column).filter(|value| !value.is_nan()).count();
        if found < MIN_RECORDS {
            return Err(Error::TooFewValues { name: outcome.name.clone(), needed: MIN_RECORDS, found });
        }
    }
    Ok(())
}

/// How far the members part on the training rows, for each outcome.
fn typical_spreads(rows: &Records, members: &[Member]) -> Vec<f64> {
    let shape = members[0].shape;
    let ensemble = Ensemble::new(
        shape,
        &members[0].bends,
        &members.iter().map(|member| member.weights.as_slice()).collect::<Vec<_>>(),
    );
    let mut pass = ensemble.pass(&[]);
    let spreads: Vec<Vec<f64>> = (rows.rows().step_by(rows.len().div_ceil(500)))
        .map(|row| {
            pass.forward(&row[..shape.inputs]);
            pass.variance.iter().map(|variance| variance.sqrt()).collect()
        })
        .collect();
    (0..shape.outputs).map(|output| rms(spreads.iter().map(|row| row[output]))).collect()
}

/// Splits an outcome's held-out error into what the spread accounts for, what lasts, and the meter's scatter.
fn calibrate(method: Method, score: Score, residuals: &Residuals, deviation: f64, spread: f64) -> HeldOut {
    let total = residuals.rms().max(1e-6);
    let unexplained = (total * total - spread * spread).max(0.25 * total * total).sqrt();
    // The paper's members share most of their rows, so their spread cannot tell their error from noise.
    let lasting = if method == Method::Paper { 1.0 } else { residuals.persistence };
    let ninety = quantile(residuals.errors.iter().map(|error| error.abs()), 0.9);
    // Of few rows the quantile is itself uncertain, so it leans on that of a normal distribution.
    let trust = residuals.errors.len() as f64 / (residuals.errors.len() as f64 + 200.0);
    HeldOut {
        score,
        lasting: deviation * unexplained * lasting.sqrt(),
        scatter: deviation * unexplained * (1.0 - lasting).sqrt(),
        interval: trust * ninety / total + (1.0 - trust) * 1.645,
    }
}
