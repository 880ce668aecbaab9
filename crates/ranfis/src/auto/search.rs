//! Chooses the rules' number and how freely each kind of input may be used, by time-blocked validation.
//!
//! Every rule is one shared straight line plus a penalised difference of its own, so a rule that has little data
//! falls back on that line. Every fit is made on the scans as they were and on the same scans with sensors missing.

use rayon::prelude::*;

use super::folds::{Folds, block_rows};
use crate::{
    anfis::{Anfis, Premise, firing_strengths, rule_count},
    linalg::dot,
    recording::Examples,
    stats,
};

/// Penalties from the tightest to the loosest, relative to an input's mean square.
const LADDER: [f64; 8] = [f64::INFINITY, 1.0, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6];
/// More freedom must cut the held-out error to this share.
const WORTH_A_STEP: f64 = 0.99;

/// Leaning on single sensors may make the loss of some cost this much, and no more.
const FRAGILITY: f64 = 1.1;

/// The kinds of input, each with a penalty of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Level,
    Ambient,
    QuickTrend,
    AmbientTrend,
    SlowTrend,
    Contrast,
    /// A rule's difference from the shared line.
    Local,
    /// Slower than the recording can show.
    Unused,
}

type Rungs = [usize; 8];

pub struct Problem<'a> {
    pub whole: &'a Examples,
    pub depleted: &'a Examples,
    pub kinds: &'a [Kind],
    /// The inputs whose coefficients may differ from rule to rule.
    pub local: &'a [usize],
    /// How many independent trials the rows are worth.
    pub trials: f64,
    /// An error too small to mean anything. To win below it, a fit would learn the very course of the gas.
    pub least_error: f64,
}

/// One placement of the bells, with its moments summed.
struct Design<'a> {
    problem: &'a Problem<'a>,
    premises: Vec<Premise>,
    whole: Folds,
    depleted: Folds,
    both: Folds,
}

/// Held-out errors with every sensor, and with some missing.
#[derive(Clone, Copy, Debug)]
pub struct Errors {
    pub whole: f64,
    pub depleted: f64,
}

impl Errors {
    fn mean(self) -> f64 {
        (self.whole + self.depleted) / 2.0
    }

    pub fn fragility(self) -> f64 {
        self.depleted / self.whole.max(f64::MIN_POSITIVE)
    }
}

pub struct Choice {
    pub anfis: Anfis,
    pub errors: Errors,
    /// Each row's estimate from the fit that did not see its block.
    pub held_out: Vec<f64>,
}

impl<'a> Design<'a> {
    /// The terms are the inputs, a constant, and then each rule's strength times the local inputs and times one.
    fn new(problem: &'a Problem<'a>, premises: Vec<Premise>) -> Self {
        let (width, rules) = (problem.kinds.len(), rule_count(&premises));
        let terms = width + 1 + if rules > 1 { rules * (problem.local.len() + 1) } else { 0 };
        let folds = |examples: &Examples| {
            let mut strengths = Vec::new();
            Folds::new(examples.targets.len(), terms, |row, out| {
                let inputs = examples.row(row);
                out[..width].copy_from_slice(inputs);
                (out[width], out[terms]) = (1.0, examples.targets[row]);
                firing_strengths(&premises, inputs, &mut strengths);
                for (own, strength) in out[width + 1..terms].chunks_exact_mut(problem.local.len() + 1).zip(&strengths) {
                    own.iter_mut().zip(problem.local).for_each(|(term, &input)| *term = strength * inputs[input]);
                    own[problem.local.len()] = *strength;
                }
            })
        };
        let (whole, depleted) = (folds(problem.whole), folds(problem.depleted));
        Self { problem, premises, both: whole.blend(&depleted), whole, depleted }
    }

    fn penalties(&self, rungs: Rungs) -> Vec<f64> {
        let Problem { kinds, local, .. } = *self.problem;
        let penalty = |kind: Kind, input| LADDER[rungs[kind as usize]] * self.both.mean_square(input).max(1e-9);
        let mut penalties: Vec<_> = kinds.iter().enumerate().map(|(input, &kind)| penalty(kind, input)).collect();
        penalties.push(0.0);
        let own = local.iter().map(|&input| penalty(Kind::Local, input).max(penalties[input]));
        let own: Vec<_> = own.chain([penalty(Kind::Local, kinds.len())]).collect();
        let rules = rule_count(&self.premises);
        penalties.extend(own.repeat(if rules > 1 { rules } else { 0 }));
        penalties
    }

    fn errors(&self, rungs: Rungs) -> Errors {
        let fits = self.both.held_out_fits(&self.penalties(rungs));
        let error = |folds: &Folds| {
            fits.as_ref().map_or(f64::INFINITY, |fits| folds.error(fits).hypot(self.problem.least_error))
        };
        Errors { whole: error(&self.whole), depleted: error(&self.depleted) }
    }

    /// The tightest penalty for one kind whose error is about as low as any.
    fn tune(&self, rungs: &mut Rungs, kind: Kind) -> Errors {
        let at = |rung| {
            let mut tried = *rungs;
            tried[kind as usize] = rung;
            self.errors(tried)
        };
        let mut errors: Vec<_> = (0..LADDER.len()).into_par_iter().map(at).collect();
        if kind == Kind::Contrast {
            let allowed = FRAGILITY.max(errors[0].fragility() + 0.02);
            errors.truncate(errors.iter().take_while(|errors| errors.fragility() <= allowed).count().max(1));
        }
        let least = errors.iter().map(|errors| errors.mean()).fold(f64::INFINITY, f64::min);
        rungs[kind as usize] = errors.iter().position(|errors| WORTH_A_STEP * errors.mean() <= least).unwrap_or(0);
        errors[rungs[kind as usize]]
    }

    fn tune_inputs(&self, rungs: &mut Rungs) -> Errors {
        for kind in [Kind::Ambient, Kind::QuickTrend, Kind::AmbientTrend, Kind::SlowTrend, Kind::Contrast] {
            if self.problem.kinds.contains(&kind) {
                self.tune(rungs, kind);
            }
        }
        self.errors(*rungs)
    }

    /// Folds the shared line and each rule's difference into ordinary consequents.
    fn anfis(&self, coefficients: &[f64]) -> Anfis {
        let Problem { kinds, local, .. } = *self.problem;
        let (shared, differences) = coefficients.split_at(kinds.len() + 1);
        let mut consequents = shared.repeat(rule_count(&self.premises));
        for (rule, own) in consequents.chunks_exact_mut(shared.len()).zip(differences.chunks_exact(local.len() + 1)) {
            local.iter().chain([&kinds.len()]).zip(own).for_each(|(&input, difference)| rule[input] += difference);
        }
        Anfis { premises: self.premises.clone(), consequents }
    }

    fn choice(&self, rungs: Rungs) -> Option<Choice> {
        let (penalties, examples) = (self.penalties(rungs), self.problem.whole);
        let (fits, mut held_out, mut strengths) = (self.both.held_out_fits(&penalties)?, Vec::new(), Vec::new());
        for (block, fit) in fits.iter().enumerate() {
            let (anfis, rows) = (self.anfis(fit), block_rows(block, examples.targets.len()));
            held_out.extend(rows.map(|row| anfis.predict(examples.row(row), &mut strengths)));
        }
        Some(Choice { anfis: self.anfis(&self.both.solve(&penalties, None)?), errors: self.errors(rungs), held_out })
    }
}

impl Problem<'_> {
    /// Bells along one input, halfway between even spacing and equal shares of the data.
    fn premise(&self, input: usize, count: usize) -> Premise {
        let values = self.whole.column(input);
        let [low, high] = stats::quantiles(values.iter().copied(), [0.002, 0.998]);
        let centre = |index| {
            let share = index as f64 / (count - 1) as f64;
            (low + share * (high - low) + stats::quantile(values.iter().copied(), share).clamp(low, high)) / 2.0
        };
        Premise { limits: [low, high], ..Premise::around(input, &(0..count).map(centre).collect::<Vec<_>>()) }
    }

    /// `level` and `ambients` are the inputs that bells may be laid over; without a level there is one rule.
    pub fn solve(&self, level: Option<usize>, ambients: &[usize]) -> Option<Choice> {
        let mut rungs = [0; 8];
        // Where a trend could stand in for the level, it is the level that holds for other courses of the gas.
        rungs[Kind::Level as usize] = LADDER.len() - 1;
        let mut design = Design::new(self, Vec::new());
        design.tune_inputs(&mut rungs);
        let mut errors = design.tune_inputs(&mut rungs);
        let Some(level) = level else { return design.choice(rungs) };

        // Within one short visit, rules can win by learning that day's weather, so they must win by more.
        let worth_more_rules = 0.97 - 0.25 / self.trials.max(1.0);
        // First along the gas, and then across one ambient. What a straight line could not use may serve the rules.
        for is_across in [false, true] {
            let base = design.premises.clone();
            let axes: Vec<_> = match is_across {
                false => [2, 3, 5].map(|count| self.premise(level, count)).into(),
                true => ambients.iter().map(|&ambient| self.premise(ambient, 2)).collect(),
            };
            let attempt = |axis| {
                let (design, mut rungs) = (Design::new(self, base.iter().cloned().chain([axis]).collect()), rungs);
                design.tune(&mut rungs, Kind::Local);
                design.tune_inputs(&mut rungs);
                (design.tune(&mut rungs, Kind::Local), design, rungs)
            };
            for attempt in axes.into_par_iter().map(attempt).collect::<Vec<_>>() {
                if attempt.0.mean() < worth_more_rules * errors.mean() {
                    (errors, design, rungs) = attempt;
                }
            }
        }
        design.choice(rungs)
    }

    /// The rows that a loose fit of three rules cannot come near, such as an analyser's own zero and span cycles.
    pub fn gross_errors(&self, level: usize) -> Vec<bool> {
        let design = Design::new(self, vec![self.premise(level, 3)]);
        let rungs = std::array::from_fn(|kind| if kind == Kind::Unused as usize { 0 } else { 4 });
        let Some(fit) = design.both.solve(&design.penalties(rungs), None) else {
            return vec![false; self.whole.targets.len()];
        };
        let (anfis, mut strengths) = (design.anfis(&fit), Vec::new());
        let errors: Vec<_> =
            self.whole.samples().rows().map(|(row, target)| anfis.predict(row, &mut strengths) - target).collect();
        let reach = 6.0 * (dot(&errors, &errors) / errors.len() as f64).sqrt();
        // A peak that is off by a small share of its height is gas, however large that is beside the other errors.
        errors
            .iter()
            .zip(&self.whole.targets)
            .map(|(error, target)| error.abs() > reach.max(0.3 * target.abs()))
            .collect()
    }
}
