//! What a campaign's hours say about its bed: a weighted set of hypotheses, each refined by an extended Kalman filter.
//!
//! One filter would not do. While the outlet is flat, the evidence is only that the front has not yet arrived, which
//! drops the hypotheses of a short life and leaves the rest alone.

use nalgebra::{Matrix5, Vector5};
use serde::{Deserialize, Serialize};

use crate::{Curve, meter::Flow, prior::Prior, stats::Normal};

/// The share of its life that the bed has used: 1 at the target.
const USED: usize = 0;
/// Logarithms, but for the baseline.
const LIFE: usize = 1;
const STEEPNESS: usize = 2;
const BASELINE: usize = 3;
const LEVEL: usize = 4;

const MOST_HYPOTHESES: usize = 15;
/// The standard deviation of one hour's log level around the usual one.
const JOB_SPREAD: f64 = 0.4;
/// Over one life, how far a real bed strays from any one curve, and a booth from its usual inlet.
const STRAY: [f64; 5] = [0.04, 0.0, 0.1, 0.0, 0.03];

/// A bed, as one hypothesis has it.
#[derive(Clone, Copy, Debug)]
pub struct Bed {
    pub curve: Curve,
    pub load: f64,
    /// The inlet during a job.
    pub level: f64,
}

impl Bed {
    fn of(x: &Vector5<f64>, prior: &Prior) -> Self {
        let baseline = x[BASELINE].min(0.95 * prior.curve.share);
        let curve = Curve { load: x[LIFE].exp(), steepness: x[STEEPNESS].exp(), baseline, ..prior.curve };
        Self { curve, load: x[USED] * curve.load, level: x[LEVEL].exp() }
    }

    /// As [`Bed::of`] would give it after a small `step` along one axis.
    fn nudged(mut self, axis: usize, step: f64) -> Self {
        match axis {
            USED => self.load += step * self.curve.load,
            LIFE => (self.load, self.curve.load) = (self.load * (1.0 + step), self.curve.load * (1.0 + step)),
            STEEPNESS => self.curve.steepness *= 1.0 + step,
            BASELINE => self.curve.baseline += step,
            _ => self.level *= 1.0 + step,
        }
        self
    }

    pub fn passed(&self) -> f64 {
        self.curve.passed(self.load)
    }

    /// The outlet during a job.
    pub fn outlet(&self) -> f64 {
        self.level * self.passed()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Hypothesis {
    weight: f64,
    mean: [f64; 5],
    covariance: [[f64; 5]; 5],
}

/// A quantity as a hypothesis expects it, and its covariance with the state.
struct Expected {
    normal: Normal,
    covariance: Vector5<f64>,
}

impl Hypothesis {
    fn bed(&self, prior: &Prior) -> Bed {
        Bed::of(&self.mean.into(), prior)
    }

    fn expect(&self, prior: &Prior, quantity: &impl Fn(&Bed) -> f64) -> Expected {
        const STEP: f64 = 1e-5;
        let bed = self.bed(prior);
        let mean = quantity(&bed);
        let slope = Vector5::from_fn(|axis, _| (quantity(&bed.nudged(axis, STEP)) - mean) / STEP);
        let covariance = Matrix5::from(self.covariance) * slope;
        Expected { normal: Normal { mean, variance: slope.dot(&covariance).max(0.0) }, covariance }
    }

    /// Kalman's update, in proportion to the `trust` that the observation is of this quantity at all.
    fn correct(&mut self, prior: &Prior, expected: &Expected, miss: f64, variance: f64, trust: f64) {
        let gain = expected.covariance * (trust / (expected.normal.variance + variance));
        let mut x = Vector5::from(self.mean) + gain * miss;
        x[USED] = x[USED].clamp(0.0, 20.0);
        x[BASELINE] = x[BASELINE].clamp(0.0, 0.9 * prior.curve.share);
        for (axis, centre) in [(LIFE, prior.curve.load), (STEEPNESS, prior.curve.steepness), (LEVEL, prior.booth.level)]
        {
            x[axis] = x[axis].clamp(centre.ln() - 4.0, centre.ln() + 4.0);
        }
        self.mean = x.into();
        self.covariance = (Matrix5::from(self.covariance) - gain * expected.covariance.transpose()).into();
    }

    fn load(&mut self, load: Load) {
        let per_life = (-self.mean[LIFE]).exp();
        let per_hour = self.mean[LEVEL].exp() * per_life;
        let (step, of_level, variance) = match load {
            Load::Measured(load) => (load * per_life, 0.0, 0.0),
            Load::Work { hours, variance } => (hours * per_hour, 1.0, variance * per_hour * per_hour),
        };
        let (step, variance) = (step.min(3.0), variance.min(1.0));
        let mut motion = Matrix5::identity();
        (motion[(USED, LIFE)], motion[(USED, LEVEL)]) = (-step, step * of_level);
        let stray = Vector5::from(STRAY).map(|stray| stray * stray * step) + Vector5::ith(USED, variance);
        self.mean[USED] = (self.mean[USED] + step).min(20.0);
        self.covariance =
            (motion * Matrix5::from(self.covariance) * motion.transpose() + Matrix5::from_diagonal(&stray)).into();
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// The inlet's sum.
    Measured(f64),
    /// Hours at the usual inlet.
    Work { hours: f64, variance: f64 },
}

/// What is expected of an hour before its outlet is seen.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    pub job_chance: f64,
    pub work: f64,
    pub work_variance: f64,
    pub noise: f64,
}

/// What an hour's outlet showed, averaged over the hypotheses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finding {
    pub job: f64,
    pub work: f64,
    pub clarity: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Belief(Vec<Hypothesis>);

impl Belief {
    /// Five lives by three steepnesses, which together have the prior's variance.
    pub fn new(prior: &Prior) -> Self {
        let (curve, doubt) = (&prior.curve, &prior.doubt);
        let lives = [(-2.0, 0.045), (-0.95, 0.245), (0.0, 0.42), (0.95, 0.245), (2.0, 0.045)];
        let spread = Vector5::new(0.0, 0.45 * doubt.life, 0.65 * doubt.steepness, doubt.baseline, doubt.level);
        let covariance = Matrix5::from_diagonal(&spread.map(|spread| spread * spread)).into();
        let hypotheses = lives.into_iter().flat_map(|(life, weight)| {
            [(-1.2, 0.2), (0.0, 0.6), (1.2, 0.2)].map(|(steepness, share)| {
                let (life, steepness) =
                    (curve.load.ln() + life * doubt.life, curve.steepness.ln() + steepness * doubt.steepness);
                Hypothesis {
                    weight: weight * share,
                    mean: [0.0, life, steepness, curve.baseline, prior.booth.level.ln()],
                    covariance,
                }
            })
        });
        Self(hypotheses.collect())
    }

    pub fn mean(&self, prior: &Prior, quantity: impl Fn(&Bed) -> f64) -> f64 {
        self.0.iter().map(|hypothesis| hypothesis.weight * quantity(&hypothesis.bed(prior))).sum()
    }

    /// Each hypothesis's weight, and the quantity under it.
    pub fn spread(&self, prior: &Prior, quantity: impl Fn(&Bed) -> f64) -> Vec<(f64, Normal)> {
        self.0.iter().map(|hypothesis| (hypothesis.weight, hypothesis.expect(prior, &quantity).normal)).collect()
    }

    /// The chance that the efficiency is below the target.
    pub fn chance_spent(&self) -> f64 {
        let used = |hypothesis: &Hypothesis| Normal {
            mean: hypothesis.mean[USED],
            variance: hypothesis.covariance[USED][USED],
        };
        self.0.iter().map(|hypothesis| hypothesis.weight * (1.0 - used(hypothesis).below(1.0))).sum()
    }

    pub fn load(&mut self, load: Load) {
        self.0.iter_mut().for_each(|hypothesis| hypothesis.load(load));
    }

    /// Doubles the hypotheses: with the given chance, each has undergone `change`.
    fn branch(&mut self, chance: f64, change: impl Fn(&mut Hypothesis)) {
        self.0.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        self.0.truncate(MOST_HYPOTHESES);
        let odds = (1.0 - chance) / chance;
        let spared: Vec<_> = self.0.iter().map(|one| Hypothesis { weight: one.weight * odds, ..*one }).collect();
        self.0.iter_mut().for_each(change);
        self.0.extend(spared);
        self.normalise();
    }

    /// A load that the bed took with the given chance, and otherwise not at all.
    pub fn perhaps_load(&mut self, load: Load, chance: f64) {
        self.branch(chance, |hypothesis| hypothesis.load(load));
    }

    /// Allows that the bed has jumped along its curve to where `passed` does, as when a channel opens.
    pub fn perhaps_jump(&mut self, prior: &Prior, passed: f64) {
        self.branch(0.1, |hypothesis| {
            let curve = hypothesis.bed(prior).curve;
            let used = curve.load_at(passed.min(0.95 * curve.plateau)) / curve.load;
            hypothesis.mean[USED] = used.clamp(hypothesis.mean[USED], 20.0);
            hypothesis.covariance[USED][USED] += 0.15 * 0.15;
        });
    }

    /// Admits that the bed or the booth is not as was thought, so that the next hours count for more.
    pub fn loosen(&mut self, used: f64, level: f64) {
        for hypothesis in &mut self.0 {
            for (axis, spread) in [(USED, used), (LEVEL, level)] {
                let variance = &mut hypothesis.covariance[axis][axis];
                *variance = variance.max((*variance + spread * spread).min(0.25));
            }
        }
    }

    /// A direct measurement of `quantity`. It is taken in `parts`, which follows a curved quantity a long way.
    pub fn measure(&mut self, prior: &Prior, quantity: impl Fn(&Bed) -> f64, value: f64, variance: f64, parts: u8) {
        let variance = variance * f64::from(parts);
        for _ in 0..parts {
            for hypothesis in &mut self.0 {
                let expected = hypothesis.expect(prior, &quantity);
                let (miss, total) = (value - expected.normal.mean, expected.normal.variance + variance);
                // Student's t with four degrees of freedom: one wild value moves little.
                let excess = 1.0 + miss * miss / total / 4.0;
                hypothesis.weight *= excess.powf(-2.5) / total.sqrt();
                hypothesis.correct(prior, &expected, miss, variance, (1.25 / excess).min(1.0));
            }
            self.normalise();
        }
    }

    /// An hour of the outlet alone. It held an ordinary job, or none, or something odd such as a very heavy job; each
    /// hypothesis weighs the three, loads its bed accordingly and learns only from the first.
    pub fn watch(&mut self, prior: &Prior, outlet: Flow, outlook: Outlook) -> Finding {
        let noise = outlook.noise;
        // On this scale all that is lost in the noise looks alike.
        let scale = |level: f64, floors: f64| 0.5 * (level * level + floors * noise * noise).ln();
        let (seen, floor) = (scale(outlet.level.max(noise), 1.0), scale(0.0, 2.0));
        let mut finding = Finding::default();
        let mut total = 0.0;
        for hypothesis in &mut self.0 {
            let usual = hypothesis.bed(prior).outlet().max(1e-6 * noise);
            let expected = hypothesis.expect(prior, &|bed| scale(bed.outlet(), 2.0));
            let signal = usual * usual / (usual * usual + 2.0 * noise * noise);
            let blur = (0.25 * (1.0 - signal)).powi(2);
            let hourly = Normal {
                mean: expected.normal.mean,
                variance: expected.normal.variance + blur + (JOB_SPREAD * signal).powi(2),
            };
            // Between jobs a loaded bed gives off a little of what it holds.
            let tail = scale(0.2 * usual, 2.0) - floor;
            let quiet = 0.5 * Normal { mean: floor, variance: 0.0625 }.density(seen)
                + 0.5 * Normal { mean: floor + tail / 2.0, variance: 0.0625 + tail * tail / 6.0 }.density(seen);
            let (job, none) = (outlook.job_chance * hourly.density(seen), (1.0 - outlook.job_chance) * quiet);
            let odd = 0.01 * outlook.job_chance;
            let likelihood = job + none + odd;
            let any_job = (job + if seen > hourly.mean { odd } else { 0.0 }) / likelihood;

            // Hours of one job are not independent, so each counts for less than it seems to.
            let variance = 2.5 * blur + signal * signal * prior.booth.level_variance / outlet.loaded().max(0.15);
            let temper = (hourly.variance / (expected.normal.variance + variance)).min(1.0);
            hypothesis.weight *= likelihood.powf(temper.min(0.6));
            hypothesis.correct(prior, &expected, seen - hourly.mean, variance, job / likelihood);

            let clarity = signal * signal;
            let shown = any_job * (outlet.mean / usual).min(2.5 * outlet.loaded());
            let guessed = any_job * outlook.work / outlook.job_chance;
            let variance = clarity * (0.2 * shown).powi(2)
                + (1.0 - clarity) * outlook.work_variance * any_job / outlook.job_chance;
            hypothesis.load(Load::Work { hours: clarity * shown + (1.0 - clarity) * guessed, variance });

            total += hypothesis.weight;
            finding.job += hypothesis.weight * any_job;
            finding.work += hypothesis.weight * shown;
            finding.clarity += hypothesis.weight * clarity;
        }
        self.normalise();
        Finding { job: finding.job / total, work: finding.work / total, clarity: finding.clarity / total }
    }

    fn normalise(&mut self) {
        let best = self.0.iter().map(|hypothesis| hypothesis.weight).fold(0.0, f64::max);
        self.0.retain(|hypothesis| hypothesis.weight >= 1e-7 * best);
        let total: f64 = self.0.iter().map(|hypothesis| hypothesis.weight).sum();
        self.0.iter_mut().for_each(|hypothesis| hypothesis.weight /= total);
    }
}
