//! The functions of the setpoints that are minimised, with their gradients.

use surrogate::{Region, Surface};

use crate::{
    Planner,
    limit::{Limit, normal_cdf},
};

/// What a search is after.
#[derive(Clone, Debug)]
pub(crate) enum Goal {
    /// The paper's J, in raw units: cost, a penalty for each limit passed, and one for moving.
    Paper,
    /// The least cost that keeps each limit with its margin, as an augmented Lagrangian: a multiplier for each limit.
    Cheapest { multipliers: Vec<f64>, stiffness: f64 },
    /// The best chance that every limit holds.
    Likeliest,
    /// The least sum of penalties, for when limits will be passed whatever is done.
    Mildest { scale: f64 },
}

/// The weight of the wall around the supported region, and how far inside the region it starts.
const WALL: (f64, f64) = (300.0, 0.1);

/// Standard deviations beyond which more margin is worth nothing.
pub(crate) const AMPLE_MARGIN: f64 = 5.0;
/// The risk that a limit is passed is taken to fall by this many e-folds with each standard deviation of margin.
const SHARPNESS: f64 = 2.0;

/// One plant state, from which settings are judged.
pub(crate) struct Objective<'a> {
    pub planner: &'a Planner,
    pub current: &'a [f64],
    pub surface: Surface<'a>,
    /// The paper's method knows none.
    pub region: Option<Region>,
    by_mean: Vec<f64>,
    by_doubt: Vec<f64>,
    outwards: Vec<f64>,
}

impl<'a> Objective<'a> {
    pub(crate) fn new(planner: &'a Planner, current: &'a [f64], ambients: &[f64], region: Option<Region>) -> Self {
        let (surface, zeros) = (planner.model.surface(ambients), vec![0.0; planner.plant.outcomes.len()]);
        Self { planner, current, surface, region, by_mean: zeros.clone(), by_doubt: zeros, outwards: current.to_vec() }
    }

    /// How far the visited setting is past each limit once `margin` standard deviations are added, in units of the
    /// outcome's own deviation.
    pub(crate) fn shortfalls(&self, margin: f64) -> impl Iterator<Item = f64> {
        let scales = self.planner.model.card().outcome_scales();
        self.planner.limits.iter().map(move |limit| {
            let doubt = self.surface.doubt()[limit.outcome];
            (limit.excess(self.surface.mean()) + margin * doubt) / scales[limit.outcome].deviation
        })
    }

    /// The chance that each limit holds at the visited setting.
    pub(crate) fn chances(&self) -> impl Iterator<Item = f64> {
        let (mean, doubt) = (self.surface.mean(), self.surface.doubt());
        self.planner.limits.iter().map(|limit| normal_cdf(-limit.excess(mean) / doubt[limit.outcome]))
    }

    /// Visits a setting and returns the goal's value there. Fills in `gradient` unless that is empty.
    pub(crate) fn value(&mut self, goal: &Goal, setpoints: &[f64], gradient: &mut [f64]) -> f64 {
        self.surface.visit(setpoints);
        let Planner { plant, cost_scale, .. } = self.planner;
        let price = match goal {
            Goal::Paper => 1.0,
            Goal::Cheapest { .. } => cost_scale.recip(),
            // Cost only decides among settings that are otherwise as good.
            Goal::Likeliest | Goal::Mildest { .. } => 1e-3 / cost_scale,
        };
        let mut value = price * plant.cost(self.surface.mean());
        self.by_mean.iter_mut().zip(&plant.outcomes).for_each(|(slope, outcome)| *slope = price * outcome.cost);
        self.by_doubt.fill(0.0);
        for (index, limit) in self.planner.limits.iter().enumerate() {
            let (term, by_excess, by_doubt) = self.limit_term(goal, index);
            value += term;
            self.by_mean[limit.outcome] += limit.sign * by_excess;
            self.by_doubt[limit.outcome] += by_doubt;
        }
        if matches!(goal, Goal::Cheapest { .. }) {
            value += self.want_of_margin();
        }
        if !gradient.is_empty() {
            self.surface.gradient(&self.by_mean, &self.by_doubt, gradient);
        }

        let (wall, inset) = WALL;
        let outside = self.region.as_ref().map_or(0.0, |region| region.excess(setpoints, &mut self.outwards) + inset);
        let outside = outside.max(0.0);
        value += wall * outside * outside;
        for (index, setpoint) in plant.setpoints.iter().enumerate() {
            let (weight, change) = (price * setpoint.move_penalty, setpoints[index] - self.current[index]);
            value += weight * change * change;
            if let Some(slope) = gradient.get_mut(index) {
                *slope += 2.0 * (weight * change + wall * outside * self.outwards[index]);
            }
        }
        value
    }

    /// What a wider margin would be worth, with its derivatives added to those of the goal.
    ///
    /// A Gaussian margin trusts the tails of the model's error too far, and where a limit is steep in the setpoints,
    /// more margin costs almost nothing. So this is a logarithmic barrier on the narrowest margin: at its optimum the
    /// margin has cost the barrier's weight, which is the plant's safety budget, and it is widest where it is cheapest.
    fn want_of_margin(&mut self) -> f64 {
        let (mean, doubt) = (self.surface.mean(), self.surface.doubt());
        let margin = |limit: &Limit| -limit.excess(mean) / doubt[limit.outcome];
        let Planner { plant, limits, cost_scale, .. } = self.planner;
        let (cost, per_cost) = (plant.cost(mean) / cost_scale, plant.safety_budget_percent / 100.0);
        // A share of a cost that is near zero, or mostly a constant, would mean nothing.
        let level = cost.abs().clamp(1.0, 10.0);
        let budget = per_cost * level;
        let narrowest = limits.iter().map(margin).fold(f64::INFINITY, f64::min);
        if narrowest > 2.0 * AMPLE_MARGIN {
            return 0.0;
        }
        let weight = |limit: &Limit| (SHARPNESS * (narrowest - margin(limit))).exp();
        let total: f64 = limits.iter().map(weight).sum();
        // The narrowest margin, smoothly, as a share of an ample one.
        let share = (narrowest - total.ln() / SHARPNESS) / AMPLE_MARGIN;
        // The barrier fades out at an ample margin. Towards none it goes on as a line, and the constraints take over.
        let on_curve = share.clamp(0.2, 1.0);
        let slope = budget * (on_curve.powi(3) - on_curve.recip());
        for limit in limits {
            let by_margin = slope / AMPLE_MARGIN * weight(limit) / total / doubt[limit.outcome];
            self.by_mean[limit.outcome] -= by_margin * limit.sign;
            self.by_doubt[limit.outcome] -= by_margin * margin(limit);
        }
        let value = budget * (0.25 * (on_curve.powi(4) - 1.0) - on_curve.ln()) + slope * (share - on_curve);
        if level == cost.abs() {
            let by_cost = value / cost / cost_scale;
            self.by_mean.iter_mut().zip(&plant.outcomes).for_each(|(slope, outcome)| *slope += by_cost * outcome.cost);
        }
        value
    }

    /// One limit's share of the goal, and its derivatives by the excess and by the doubt.
    fn limit_term(&self, goal: &Goal, index: usize) -> (f64, f64, f64) {
        let limit = &self.planner.limits[index];
        let (excess, doubt) = (limit.excess(self.surface.mean()), self.surface.doubt()[limit.outcome]);
        let squared = |weight: f64, margin: f64, shift: f64| {
            let past = (excess + margin * doubt + shift).max(0.0);
            (weight * past * past, 2.0 * weight * past, 2.0 * weight * past * margin)
        };
        match goal {
            Goal::Paper => squared(limit.penalty, 0.0, 0.0),
            Goal::Mildest { scale } => squared(limit.penalty / scale, self.planner.margin, 0.0),
            Goal::Cheapest { multipliers, stiffness } => {
                let unit = self.planner.model.card().outcome_scales()[limit.outcome].deviation;
                squared(0.5 * stiffness / (unit * unit), self.planner.aim(), unit * multipliers[index] / stiffness)
            }
            Goal::Likeliest => {
                // −ln Φ(−z), continued by its asymptote before Φ underflows.
                let z = excess / doubt;
                let ln_density = -0.5 * (z * z + std::f64::consts::TAU.ln());
                let (term, slope) = if z < 30.0 {
                    let chance = normal_cdf(-z);
                    (-chance.ln(), ln_density.exp() / chance)
                } else {
                    (z.ln() - ln_density, z + z.recip())
                };
                (term, slope / doubt, -slope * z / doubt)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn every_goals_gradient_agrees_with_finite_differences() {
        let planner = fixture::planner();
        let cheapest = Goal::Cheapest { multipliers: vec![0.5, 0.0, 2.0, 0.0], stiffness: 30.0 };
        let ambients = [85.0, 25.0, 60.0];
        let mut objective = Objective::new(planner, &[3.0, 40.0], &ambients, planner.model.region(&ambients).ok());
        for goal in [Goal::Paper, cheapest, Goal::Likeliest, Goal::Mildest { scale: 3.0 }] {
            // Within the limits, near them, past them, and outside the supported region.
            for setting in [[2.8, 52.0], [2.6, 41.0], [2.5, 38.5], [4.2, 31.0], [6.5, 70.0]] {
                let mut gradient = [0.0; 2];
                objective.value(&goal, &setting, &mut gradient);
                for (index, slope) in gradient.into_iter().enumerate() {
                    let [above, below] = [1e-5, -1e-5].map(|nudge| {
                        let mut nudged = setting;
                        nudged[index] += nudge;
                        objective.value(&goal, &nudged, &mut [])
                    });
                    let expected = (above - below) / 2e-5;
                    assert!(
                        (slope - expected).abs() < 1e-5 * (1.0 + slope.abs()),
                        "{goal:?} {setting:?}: {slope} {expected}"
                    );
                }
            }
        }
    }
}
