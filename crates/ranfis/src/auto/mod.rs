//! RANFIS with its failures mended: two outlier layers, and then a small ANFIS on what they agree on.

mod align;
mod ambient;
mod array;
mod check;
mod folds;
mod front;
mod interval;
mod pace;
mod record;
mod search;
mod sensor;
mod train;

use domain::Micros;
use serde::{Deserialize, Serialize};

pub use align::rough_consensus;
pub use check::{Check, CheckOutcome};
pub use train::train;

use self::{
    array::Outcome,
    front::{Front, Summary},
    interval::{Circumstances, Interval},
};
use crate::{Conditions, Doubt, Estimate, Health, Layout, Upkeep, anfis::Anfis, layout::MAX_ARRAYS};

/// Arrays disagree when, for some time, their values lie this many joint margins apart.
const DISCORD: f64 = 2.0;

/// Rules, and how far their answer can be off.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Head {
    anfis: Anfis,
    /// The array along whose level the bells lie.
    leader: usize,
    interval: Interval,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    front: Front,
    /// A head for each array alone: to go on when another is lost, and to check them against each other.
    alone: Vec<Head>,
    /// The head over all arrays, where there are several.
    joint: Option<Head>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    front: front::State,
    discord: f64,
    last_span: Option<check::Span>,
    /// When the sensors' gain was last proven in service.
    confirmed: Option<Micros>,
    #[serde(skip)]
    inputs: Vec<f64>,
    #[serde(skip)]
    strengths: Vec<f64>,
}

impl State {
    pub fn confirm(&mut self, time: Micros) {
        self.confirmed = self.confirmed.max(Some(time));
        self.front.arrays.iter_mut().for_each(|array| (array.has_lost_gain, array.is_unverified) = (false, false));
    }

    pub fn health(&self) -> impl Iterator<Item = Health> {
        self.front.arrays.iter().flat_map(|array| &array.watches).map(|watch| watch.health)
    }
}

/// One head's answer.
#[derive(Clone, Copy, Debug)]
struct Opinion {
    value: f64,
    margin: f64,
    doubt: Option<Doubt>,
}

impl Opinion {
    /// Whether the array can be left out in favour of the others.
    fn is_unfit(&self) -> bool {
        matches!(
            self.doubt,
            Some(Doubt::NoSensors | Doubt::Frozen | Doubt::Implausible | Doubt::Saturated | Doubt::WarmingUp)
        )
    }
}

impl Model {
    pub fn rules(&self) -> usize {
        self.joint.as_ref().unwrap_or(&self.alone[0]).anfis.rules()
    }

    pub fn usable(&self) -> impl Iterator<Item = bool> {
        self.front.arrays.iter().flat_map(|array| &array.sensors).map(Option::is_some)
    }

    pub fn fits(&self, layout: &Layout) -> bool {
        let arrays = layout.arrays.len();
        let fits = |head: &Head| head.leader < arrays && head.anfis.takes(self.front.inputs());
        self.front.fits(layout) && self.alone.len() == arrays && self.alone.iter().chain(&self.joint).all(fits)
    }

    pub fn start(&self) -> State {
        State {
            front: self.front.start(),
            discord: 0.0,
            last_span: None,
            confirmed: None,
            inputs: Vec::new(),
            strengths: Vec::new(),
        }
    }

    pub fn step(
        &self,
        conditions: &Conditions,
        upkeep: Upkeep,
        state: &mut State,
        time: Micros,
        values: &[f64],
    ) -> Estimate {
        state.inputs.resize(self.front.inputs(), 0.0);
        let summary = self.front.step(&mut state.front, upkeep.warm_up, time, values, &mut state.inputs);
        state.inputs.iter_mut().filter(|input| input.is_nan()).for_each(|input| *input = 0.0);

        let age = conditions.from.saturating_sub(time).max(time.saturating_sub(conditions.to)).max(0);
        let unchecked = state.confirmed.map_or(age, |confirmed| age.min(time.saturating_sub(confirmed).max(0)));
        let now = Circumstances { novelty: summary.weather.novelty, age, unchecked };
        let Opinion { value, margin, doubt } = self.fuse(conditions, state, &summary, now);

        // Sensors that rest at zero in clean air repeat themselves too.
        let is_resting = doubt == Some(Doubt::Frozen) && value.abs() <= margin;
        if let Some(doubt) = doubt.filter(|&doubt| doubt <= Doubt::Implausible && !is_resting) {
            return Estimate::bad(doubt);
        }
        let others = [
            (state.discord > DISCORD, Doubt::ArraysDisagree),
            (summary.weather.is_missing, Doubt::AmbientMissing),
            (unchecked > upkeep.check_interval, Doubt::CheckOverdue),
        ];
        let doubts = doubt.map(|doubt| (true, doubt)).into_iter().chain(conditions.range_doubts(value)).chain(others);
        // A concentration is never negative, unless the reference itself reads so.
        let floor = conditions.range[0].min(0.0);
        let estimate = Estimate::new(value.max(floor), margin, Doubt::first(doubts));
        Estimate { low: estimate.low.max(floor), ..estimate }
    }

    /// The joint head's answer while every array is fit, and otherwise a mean of those that are.
    fn fuse(&self, conditions: &Conditions, state: &mut State, summary: &Summary, now: Circumstances) -> Opinion {
        let mut ask = |head: &Head, outcome: Outcome| {
            let value = head.anfis.predict(&state.inputs, &mut state.strengths);
            let movement = state.inputs[self.front.inputs_of(head.leader).start + 1];
            Opinion {
                value,
                margin: head.interval.margin(conditions, now, value, movement, outcome),
                doubt: outcome.doubt,
            }
        };
        let mut opinions = [Opinion { value: 0.0, margin: 0.0, doubt: None }; MAX_ARRAYS];
        let opinions = &mut opinions[..self.alone.len()];
        for ((opinion, head), outcome) in opinions.iter_mut().zip(&self.alone).zip(summary.arrays) {
            *opinion = ask(head, outcome);
            let [lowest, highest] = conditions.valid_range();
            if opinion.value + 3.0 * opinion.margin < lowest - 0.25 * (highest - lowest) || !opinion.margin.is_finite()
            {
                opinion.doubt = outcome.doubt.into_iter().chain([Doubt::Implausible]).min();
            }
        }
        let Some(joint) = &self.joint else { return opinions[0] };

        let fit = || opinions.iter().filter(|opinion| !opinion.is_unfit());
        let doubt = fit().filter_map(|opinion| opinion.doubt).min();
        let weight = |opinion: &Opinion| opinion.margin.powi(-2);
        let mean = |of: fn(&Opinion) -> f64| {
            fit().map(|opinion| weight(opinion) * of(opinion)).sum::<f64>() / fit().map(weight).sum::<f64>()
        };
        let fused = match fit().count() {
            0 => return opinions.iter().copied().max_by_key(|opinion| opinion.doubt).unwrap_or(opinions[0]),
            count if count == opinions.len() => {
                let arrays = || summary.arrays[..count].iter();
                let share = arrays().map(|array| array.share).fold(1.0, f64::min);
                let is_unproven = arrays().any(|array| array.is_unproven);
                ask(joint, Outcome { doubt, share, is_unproven, ..summary.arrays[joint.leader] })
            }
            _ => {
                let doubt = doubt.into_iter().chain([Doubt::TooFewSensors]).min();
                Opinion { value: mean(|opinion| opinion.value), margin: mean(|opinion| opinion.margin), doubt }
            }
        };
        let apart = |a: &Opinion| fit().map(|b| (a.value - b.value) / a.margin.hypot(b.margin)).fold(0.0, f64::max);
        let discord = fit().map(apart).fold(0.0, f64::max).min(3.0 * DISCORD);
        state.discord += summary.pace.trend_rates[2] * (discord - state.discord);
        Opinion { margin: fused.margin * (discord / DISCORD).max(1.0), ..fused }
    }
}
