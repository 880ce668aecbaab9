//! What a reference visit makes of a point's calibration.

use std::fmt;

use crate::{Error, Method, Model, Recording, Scores, State, Trial, compare::TRAINING_SHARE, train};

/// A candidate shares its day with the held-out time, so it must win by a clear margin.
const BETTER: f64 = 0.9;
/// Earlier visits add range and weather, which is worth some error on the day; past this the sensors have changed.
const WORTH_OF_EARLIER_VISITS: f64 = 1.5;
/// A model is borne out if its interval holds this share of the reference.
const BORNE_OUT: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub struct HeldOut {
    pub scores: Scores,
    pub coverage: f64,
}

impl HeldOut {
    fn of(trial: &Trial) -> Option<Self> {
        Some(Self { scores: trial.scores()?, coverage: trial.coverage() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No model was in force, or it gave no values.
    First,
    Better,
    NoBetter,
    /// It is better where there was gas to compare on, but knows less than half the range of a model that is sound.
    Narrower,
}

impl Verdict {
    pub fn activates(self) -> bool {
        matches!(self, Self::First | Self::Better)
    }
}

/// The model in force.
pub struct Rival<'a> {
    pub model: &'a Model,
    pub state: State,
    /// What turns its values into the unit of the visit's reference.
    pub factor: f64,
}

pub struct Recalibration {
    pub candidate: Model,
    /// How many visits it learnt from.
    pub visits: usize,
    pub held_out: HeldOut,
    pub active_held_out: Option<HeldOut>,
    pub verdict: Verdict,
    /// Whether the visit proves the gain of the model in force, as a span check would.
    pub confirms_active: bool,
}

impl fmt::Display for Recalibration {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rmse = |held_out: &HeldOut| chart::number(held_out.scores.rmse);
        let visits = if self.visits == 1 { "this visit".to_owned() } else { format!("{} visits", self.visits) };
        write!(out, "a candidate from {visits} has a held-out RMSE of {}", rmse(&self.held_out))?;
        let Some(active) = &self.active_held_out else { return Ok(()) };
        let verdict = match self.verdict {
            Verdict::First | Verdict::Better => "so it is better",
            Verdict::NoBetter if self.confirms_active => "which the visit confirms",
            Verdict::NoBetter => "so it is not clearly better",
            Verdict::Narrower => "which is sound and knows more than twice the range",
        };
        write!(out, " against {} for the model in force, {verdict}", rmse(active))
    }
}

/// Compares on the last part of `visit`, and then trains the candidate on all of it.
pub fn recalibrate(visit: &Recording, earlier: &[Recording], active: Option<Rival>) -> Result<Recalibration, Error> {
    let layout = visit.layout();
    let (early, late) = visit.split(TRAINING_SHARE);
    let earlier: Vec<_> = earlier.iter().map(|recording| recording.narrowed(layout.clone())).collect();
    let with_earlier = |recording| Recording::join(layout.clone(), earlier.iter().chain([recording]));
    let attempt = |training: &Recording| {
        let model = train(training, &Method::Auto, &|_| ())?;
        HeldOut::of(&Trial::run(&model, model.start(), &early, &late)).ok_or(Error::Singular)
    };

    let alone = attempt(&early);
    let together = if earlier.is_empty() { None } else { attempt(&with_earlier(&early)).ok() };
    let is_worth = |together: &HeldOut| {
        alone.as_ref().map_or(true, |alone| together.scores.rmse <= WORTH_OF_EARLIER_VISITS * alone.scores.rmse)
            || together.coverage >= BORNE_OUT
    };
    let (held_out, visits, candidate) = match together.filter(is_worth) {
        Some(together) => (together, earlier.len() + 1, train(&with_earlier(visit), &Method::Auto, &|_| ())?),
        None => (alone?, 1, train(visit, &Method::Auto, &|_| ())?),
    };

    // The top of its range, and how it does.
    let rival = active.and_then(|Rival { model, state, factor }| {
        let trial = Trial::run(model, state, &early, &late).scaled(factor);
        Some((model.conditions.range[1] * factor, HeldOut::of(&trial)?))
    });
    let verdict = match rival {
        None => Verdict::First,
        Some((_, rival)) if 2 * rival.scores.rows < held_out.scores.rows => Verdict::Better,
        Some((_, rival)) if held_out.scores.rmse > BETTER * rival.scores.rmse => Verdict::NoBetter,
        Some((top, rival)) if rival.coverage >= BORNE_OUT && 2.0 * candidate.conditions.range[1] < top => {
            Verdict::Narrower
        }
        Some(_) => Verdict::Better,
    };
    let highest = late.targets.iter().map(|target| target.value).fold(f64::MIN, f64::max);
    let confirms_active = rival.is_some_and(|(top, rival)| {
        verdict == Verdict::NoBetter && rival.coverage >= BORNE_OUT && highest >= 0.2 * top
    });
    Ok(Recalibration {
        candidate,
        visits,
        held_out,
        active_held_out: rival.map(|rival| rival.1),
        verdict,
        confirms_active,
    })
}
