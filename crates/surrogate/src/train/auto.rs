//! An ensemble whose spread is its uncertainty.
//!
//! Members that differ only in a tenth of their rows agree even where they are all wrong. So here each member is drawn
//! towards random weights of its own and sees the targets with fresh noise, which makes it about one draw from the
//! Bayesian posterior (randomised MAP sampling): members agree where the data decides, and part where it does not.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::{Folds, Member, Session, residuals::Residuals};
use crate::{
    Bend, Error, Records,
    fit::{Batch, Fit},
    network::{Activation, Link, Shape},
    statistics::rms,
};

pub(super) const FOLDS: usize = 8;
const MEMBERS: usize = 32;
const SEARCH_FOLDS: usize = 4;
/// The search for size and regularisation looks at no more rows than this, evenly spaced.
const SEARCH_ROWS: usize = 2500;
/// A member looks at no more than this. Each takes others, so that together they see many more.
const MEMBER_ROWS: usize = 8000;
/// With fewer units the members cannot disagree enough to show their doubt.
const SIZES: [usize; 3] = [12, 20, 36];
const FLEXIBILITIES: [f64; 6] = [0.08, 0.15, 0.25, 0.4, 0.65, 1.1];
/// The share of a random draw that a member is pulled towards. Leaving out a fold spreads the members too.
const ANCHOR: f32 = 0.25;
/// The share of the noise that a member's targets get afresh: √(1 − 2/FOLDS). A member lacks a fold, which both
/// widens its own posterior and sets it apart from the others.
const SHAKE: f64 = 0.866;
/// Held-out errors that differ by this share may well do so by chance.
const CHANCE: f64 = 0.02;
/// The share of the work that the search takes.
const SEARCH_SHARE: f64 = 0.3;
/// No outcome is taken to be more exact than this share of its deviation, or it would crowd out the others.
const LEAST_NOISE: f64 = 0.02;

/// More rows settle finer detail, which takes longer to reach. Stopping early regularises too, so the search stops by
/// the same rule as the members.
fn iterations(rows: usize) -> u64 {
    (400.0 * (rows as f64 / 150.0).powf(0.25).max(1.0)) as u64
}

/// What is believed of the weights before the data is seen.
#[derive(Clone, Debug)]
struct Prior {
    shape: Shape,
    bends: Vec<Bend>,
    /// How sharply the response may bend. Less is stronger regularisation.
    flexibility: f64,
    /// Factors on it for each input, and for each outcome.
    relevance: Vec<f64>,
    curvature: Vec<f64>,
    /// How far one row's outcomes may be off, standardised.
    noise: Vec<f64>,
}

impl Prior {
    /// Small weights into the hidden units and large ones out of them keep each unit on its bend, so that a response
    /// bends as a low polynomial does unless the data insists on more.
    fn deviation(&self, link: Link) -> f32 {
        let Shape { inputs, hidden, .. } = self.shape;
        (match link {
            Link::Hidden { input, .. } => self.flexibility * self.relevance[input] / (inputs as f64).sqrt(),
            Link::HiddenBias { .. } => 0.8,
            Link::Output { output, .. } => 15.0 * self.curvature[output] / (hidden as f64).sqrt(),
            Link::OutputBias { .. } => 5.0,
            Link::Direct { .. } => 1.0,
        }) as f32
    }

    /// A fit for the most probable weights or, if `drawn`, for a draw from the posterior.
    fn fit(&self, rows: &[&[f64]], rng: &mut ChaCha8Rng, drawn: bool) -> Fit {
        let shape = self.shape;
        let deviations = shape.links().map(|link| self.deviation(link));
        let draw: Vec<f32> = deviations.clone().map(|size| size * rng.sample::<f32, _>(StandardNormal)).collect();
        let mut start = draw.clone();
        start[shape.hidden_weights()..].iter_mut().for_each(|weight| *weight *= 0.03);
        let stride = rows.len().div_ceil(MEMBER_ROWS).max(1);
        let rows: Vec<&[f64]> = rows.iter().copied().skip(rng.random_range(0..stride)).step_by(stride).collect();
        Fit {
            shape,
            bends: self.bends.clone(),
            batch: Batch::new(shape, &self.bends, &rows, &self.noise, || {
                if drawn { SHAKE * rng.sample::<f64, _>(StandardNormal) } else { 0.0 }
            }),
            start,
            anchor: draw.iter().map(|weight| if drawn { ANCHOR * weight } else { 0.0 }).collect(),
            decay: deviations.map(|size| size.powi(-2)).collect(),
            iterations: iterations(rows.len()),
        }
    }

    /// Shifts the freedom to bend towards the inputs and outcomes for which these networks used it.
    fn focus(&mut self, members: &[Member]) {
        let shape = self.shape;
        let size = |link: &dyn Fn(usize) -> Link| {
            let positions = (0..shape.hidden).map(|unit| shape.position(link(unit)));
            rms(positions.flat_map(|position| members.iter().map(move |member| f64::from(member.weights[position]))))
        };
        let relative = |sizes: Vec<f64>| {
            let typical = rms(sizes.iter().copied()).max(1e-12);
            sizes.iter().map(|size| (size / typical).powf(1.5).max(0.1)).collect()
        };
        self.relevance = relative((0..shape.inputs).map(|input| size(&|unit| Link::Hidden { unit, input })).collect());
        self.curvature =
            relative((0..shape.outputs).map(|output| size(&|unit| Link::Output { output, unit })).collect());
    }
}

/// A prior, and how it did in cross-validation.
struct Candidate {
    prior: Prior,
    members: Vec<Member>,
    residuals: Vec<Residuals>,
}

impl Candidate {
    /// The mean logarithm of the outcomes' errors, so that each outcome counts alike.
    fn error(&self) -> f64 {
        self.residuals.iter().map(|outcome| outcome.rms().max(LEAST_NOISE).ln()).sum::<f64>()
            / self.residuals.len() as f64
    }

    /// The prior again, with what this trial showed of the noise. Rows whose errors run together count as fewer.
    fn informed(&self) -> Prior {
        let noise = self.residuals.iter().map(|outcome| outcome.noise().max(LEAST_NOISE) * outcome.run_length().sqrt());
        Prior { noise: noise.collect(), ..self.prior.clone() }
    }
}

struct Search<'a> {
    session: &'a Session<'a>,
    rows: Records,
    logged: Vec<bool>,
    folds: Folds,
}

impl Search<'_> {
    fn try_out(&self, prior: Prior) -> Result<Candidate, Error> {
        let share = SEARCH_SHARE / (2 + SIZES.len() + FLEXIBILITIES.len()) as f64;
        let plan = |rows: &[&[f64]], rng: &mut ChaCha8Rng| prior.fit(rows, rng, false);
        let members = self.session.fit_all(&self.rows, &self.folds, SEARCH_FOLDS, share, plan)?;
        let residuals = Residuals::held_out(&self.rows, &self.logged, &self.folds, &members);
        Ok(Candidate { prior, members, residuals })
    }

    /// Each prior as its trial informed it, with how far its error is above the best.
    fn compare(&self, priors: impl IntoIterator<Item = Prior>) -> Result<Vec<(Prior, f64)>, Error> {
        let candidates: Vec<_> = priors.into_iter().map(|prior| self.try_out(prior)).collect::<Result<_, _>>()?;
        let best = candidates.iter().map(Candidate::error).fold(f64::INFINITY, f64::min);
        let compared = candidates.iter().map(|candidate| (candidate.informed(), candidate.error() - best));
        let compared: Vec<_> = compared.filter(|(_, behind)| behind.is_finite()).collect();
        if compared.is_empty() {
            return Err(Error::Failed("no network could predict the held-out rows".into()));
        }
        Ok(compared)
    }

    /// A blend of the flexibilities that do about as well as the best. Taking the best alone would leave to chance
    /// whether the model is stiff and overconfident, or loose and timid.
    fn with_flexibility(&self, prior: &Prior) -> Result<Prior, Error> {
        let compared = self.compare(FLEXIBILITIES.map(|flexibility| Prior { flexibility, ..prior.clone() }))?;
        let blend = |of: &dyn Fn(&Prior) -> f64| {
            let weighted = compared.iter().map(|(prior, behind)| ((-behind / CHANCE).exp(), of(prior).ln()));
            let (total, sum) = weighted.fold((0.0, 0.0), |sums, (weight, ln)| (sums.0 + weight, sums.1 + weight * ln));
            (sum / total).exp()
        };
        let noise = (0..prior.noise.len()).map(|output| blend(&|prior| prior.noise[output])).collect();
        Ok(Prior { flexibility: blend(&|prior| prior.flexibility), noise, ..prior.clone() })
    }

    /// The smallest size that does about as well as the best.
    fn with_size(&self, prior: &Prior) -> Result<Prior, Error> {
        let sized = |hidden| Prior { shape: Shape { hidden, ..prior.shape }, ..prior.clone() };
        let mut compared = self.compare(SIZES.map(sized))?.into_iter();
        Ok(compared.find(|(_, behind)| *behind <= CHANCE).expect("the best is not behind").0)
    }
}

/// The members, and the flexibility that was chosen.
pub(super) fn train(session: &Session, folds: &Folds, bends: Vec<Bend>) -> Result<(Vec<Member>, f64), Error> {
    let stride = session.rows.len().div_ceil(SEARCH_ROWS);
    let sample: Vec<usize> = (0..session.rows.len()).step_by(stride).collect();
    let logged: Vec<bool> = sample.iter().map(|&row| session.logged[row]).collect();
    let search_folds = Folds::new(SEARCH_FOLDS, &logged, session.options.seed);
    let search = Search { session, rows: session.rows.select(&sample), logged, folds: search_folds };

    let (inputs, outputs) = (session.inputs, session.outputs);
    let shape = Shape { inputs, hidden: 12.max(outputs), outputs, direct: true, activation: Activation::Squareplus };
    let (relevance, curvature, noise) = (vec![1.0; inputs], vec![1.0; outputs], vec![0.15; outputs]);
    let pilot = search.try_out(Prior { shape, bends, flexibility: 0.25, relevance, curvature, noise })?;
    let pilot = search.try_out(pilot.informed())?;
    let mut prior = pilot.informed();
    prior.focus(&pilot.members);
    let prior = search.with_size(&search.with_flexibility(&prior)?)?;

    let plan = |rows: &[&[f64]], rng: &mut ChaCha8Rng| prior.fit(rows, rng, true);
    Ok((session.fit_all(&session.rows, folds, MEMBERS, 1.0 - SEARCH_SHARE, plan)?, prior.flexibility))
}
