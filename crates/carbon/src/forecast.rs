//! From a belief about the bed and the booth's week to a due date.

use domain::{Micros, time::HOUR};
use serde::{Deserialize, Serialize};

use crate::{
    Limit, Setup,
    belief::{Bed, Belief},
    stats::{Normal, mixture_quantile},
    week::Week,
};

/// A median and its 90% interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range<T> {
    pub low: T,
    pub middle: T,
    pub high: T,
}

impl<T> Range<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Range<U> {
        Range { low: change(self.low), middle: change(self.middle), high: change(self.high) }
    }
}

fn range_of(parts: &[(f64, Normal)]) -> Range<f64> {
    Range { low: 0.05, middle: 0.5, high: 0.95 }.map(|share| mixture_quantile(parts, share))
}

/// What ends a campaign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The efficiency falls below its target.
    #[default]
    Efficiency,
    /// The outlet breaches an emission limit.
    Limit,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Efficiency => "efficiency",
            Self::Limit => "limit",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Due {
    pub time: Range<Micros>,
    pub cause: Cause,
}

/// The active hours that are left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Left {
    pub hours: Range<f64>,
    pub cause: Cause,
}

/// The first busy hour comes by chance; this is that chance as a spread in the outlet's logarithm.
const PEAK_SPREAD: f64 = 0.15;
/// The efficiency depends on the job and the weather, so no crossing is known better than to this share of the life.
const CROSSING_SPREAD: f64 = 0.065;
/// However long a duty has been watched, trade may change by this much.
const TRADE_SPREAD: f64 = 0.04;

pub struct Forecaster<'a> {
    pub setup: &'a Setup,
    pub belief: &'a Belief,
    pub week: &'a Week,
}

impl Forecaster<'_> {
    /// Until the earliest of the target and the limits.
    pub fn left(&self) -> Left {
        let prior = &self.setup.prior;
        let until = |load: &dyn Fn(&Bed) -> f64| self.belief.spread(prior, |bed| (load(bed) - bed.load) / bed.level);
        let mut left = Left { hours: self.active_hours(until(&|bed| bed.curve.load)), cause: Cause::Efficiency };
        for limit in self.setup.limits.iter().filter(|limit| !self.beyond_fresh_carbon(limit)) {
            let breach = |bed: &Bed, luck: f64| {
                bed.curve.load_at(self.breaching_share(limit, bed) * luck).min(5.0 * bed.curve.load)
            };
            let luck =
                self.belief.mean(prior, |bed| (breach(bed, 1.0) - breach(bed, (-PEAK_SPREAD).exp())) / bed.level);
            let mut work = until(&|bed| breach(bed, 1.0));
            work.iter_mut().for_each(|(_, part)| part.variance += luck * luck);
            let (other, mine) = (self.active_hours(work), left.hours);
            left.cause = if other.middle < mine.middle { Cause::Limit } else { left.cause };
            left.hours = Range {
                low: mine.low.min(other.low),
                middle: mine.middle.min(other.middle),
                high: mine.high.min(other.high),
            };
        }
        left
    }

    /// The share passing at which a busy spell's outlet is at the limit.
    fn breaching_share(&self, limit: &Limit, bed: &Bed) -> f64 {
        limit.value / (bed.level * self.setup.prior.booth.peak(limit.period))
    }

    /// Whether even fresh carbon breaches the limit, so that a change would not help.
    pub fn beyond_fresh_carbon(&self, limit: &Limit) -> bool {
        self.belief.mean(&self.setup.prior, |bed| bed.curve.passed(0.0) - self.breaching_share(limit, bed)) > 0.0
    }

    /// The variance of the work done in `active` hours, over the duty squared.
    fn variance_after(&self, active: f64) -> f64 {
        let hourly = self.setup.prior.booth.work_variance;
        let duty = hourly / self.week.evidence() + TRADE_SPREAD * TRADE_SPREAD;
        active * (hourly + self.week.irregularity()) + active * active * duty
    }

    fn active_hours(&self, mut work: Vec<(f64, Normal)>) -> Range<f64> {
        let duty = self.week.duty();
        let life = self.belief.mean(&self.setup.prior, |bed| bed.curve.load / bed.level);
        for (_, part) in &mut work {
            part.variance = part.variance.max((CROSSING_SPREAD * life).powi(2));
            part.mean /= duty;
            part.variance = part.variance / (duty * duty) + self.variance_after(part.mean.max(0.0));
            // The time that bursts take to reach a load is skewed, with its median below its mean.
            part.mean -= (self.setup.prior.booth.work_variance / 2.0).min(part.mean.abs() / 4.0);
        }
        range_of(&work)
    }

    /// The efficiency, in percent, after `active` more hours.
    pub fn efficiency_after(&self, active: f64) -> Range<f64> {
        let (prior, duty) = (&self.setup.prior, self.week.duty());
        let logit = |bed: &Bed, active: f64| {
            let passed = bed.curve.passed(bed.load + active * duty * bed.level).clamp(1e-3, 0.999);
            ((1.0 - passed) / passed).ln()
        };
        let busier = active + self.variance_after(active).sqrt();
        let trade = self.belief.mean(prior, |bed| logit(bed, active) - logit(bed, busier));
        let mut parts = self.belief.spread(prior, |bed| logit(bed, active));
        parts.iter_mut().for_each(|(_, part)| part.variance = (part.variance + trade * trade).min(2.0));
        range_of(&parts).map(|logit| 100.0 / (1.0 + (-logit).exp()))
    }
}

impl Left {
    /// As dates, counting from the start of hour `from` with `spent` of the hours already gone.
    pub fn due(&self, week: &Week, from: i64, spent: f64) -> Due {
        // Until the verdict falls, the bed has at least the next working hour.
        let least = Range { low: 0.0, middle: 1.0, high: 3.0 };
        let after = |hours: f64, least: f64| match (hours - spent).max(least) {
            0.0 => from * HOUR,
            hours => week.time_after(from, hours),
        };
        let Range { low, middle, high } = self.hours;
        Due {
            time: Range {
                low: after(low, least.low),
                middle: after(middle, least.middle),
                high: after(high, least.high),
            },
            cause: self.cause,
        }
    }
}
