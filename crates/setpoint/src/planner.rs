//! From a plant's state to advice: what may be tried, and what to make of the result.

use domain::site::Plant;
use surrogate::{Method, Model};

use crate::{
    Advice, Verdict, cautious,
    limit::{Limit, normal_quantile},
    objective::{AMPLE_MARGIN, Goal, Objective},
    paper,
    solver::Bounds,
};

/// A plant and its model.
#[derive(Debug)]
pub struct Planner {
    pub(crate) plant: Plant,
    pub(crate) model: Model,
    pub(crate) limits: Vec<Limit>,
    /// Standard deviations that each limit must have to spare.
    pub(crate) margin: f64,
    /// How much the cost varied in the training data.
    pub(crate) cost_scale: f64,
}

/// A verdict, its setpoints and its reason.
type Decision = (Verdict, Vec<f64>, String);

impl Planner {
    pub fn new(plant: &Plant, model: &Model) -> Result<Self, surrogate::Error> {
        let model = model.fitted_to(plant)?;
        let scales = plant.outcomes.iter().zip(model.card().outcome_scales());
        let cost_scale: f64 = scales.map(|(outcome, scale)| outcome.cost.abs() * scale.deviation).sum();
        Ok(Self {
            plant: plant.clone(),
            model,
            limits: Limit::all(plant),
            margin: normal_quantile(plant.confidence),
            cost_scale: if cost_scale > 0.0 { cost_scale } else { 1.0 },
        })
    }

    pub fn plant(&self) -> &Plant {
        &self.plant
    }

    /// The model, with its variables in the plant's order.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Advice for the current setpoints and ambients, in the plant's order. A missing value is NaN.
    pub fn advise(&self, method: Method, inputs: &[f64]) -> Advice {
        self.advise_shifted(method, inputs, &[])
    }

    /// Whether outcomes with these standard deviations keep every limit with the plant's confidence.
    pub fn is_safe(&self, mean: &[f64], doubt: &[f64]) -> bool {
        self.limits.iter().all(|limit| limit.excess(mean) + self.margin * doubt[limit.outcome] <= 0.0)
    }

    /// With `offsets` added to the model's outcomes.
    pub(crate) fn advise_shifted(&self, method: Method, inputs: &[f64], offsets: &[f64]) -> Advice {
        let (current, ambients) = inputs[..self.plant.inputs()].split_at(self.plant.setpoints.len());
        if let Some((name, _)) =
            self.plant.names().zip(&inputs[..self.plant.inputs()]).find(|input| !input.1.is_finite())
        {
            return Advice::stay(Verdict::AskOperator, current, format!("{name} has no value."));
        }
        let mut objective = Objective::new(self, current, ambients, None);
        objective.surface.shift(offsets);
        objective.surface.visit(current);
        let cost_now = self.plant.cost(objective.surface.mean());
        let decision = match method {
            Method::Paper => self.as_the_paper(&mut objective),
            Method::Auto => self.cautiously(&mut objective, ambients, cost_now),
        };
        let (verdict, setpoints, reason) =
            decision.unwrap_or_else(|cause| (Verdict::AskOperator, current.to_vec(), format!("No advice: {cause}.")));
        objective.surface.visit(&setpoints);
        Advice {
            verdict,
            setpoints,
            outcomes: objective.surface.estimates(),
            saving: cost_now - self.plant.cost(objective.surface.mean()),
            binding: self
                .short_of(&objective, if method == Method::Auto { AMPLE_MARGIN.max(self.margin + 0.5) } else { 0.05 }),
            reason,
        }
    }

    /// A search aims a little further in than it must: it nears a margin from outside, and the next small change
    /// in the weather should not force another move.
    pub(crate) fn aim(&self) -> f64 {
        self.margin + 0.15
    }

    fn as_the_paper(&self, objective: &mut Objective) -> Result<Decision, String> {
        let current = objective.current;
        Ok(match paper::solve(objective, &self.bounds(current, false)?) {
            None => solver_failed(current),
            Some(found) if found == current => (Verdict::Hold, found, "The paper's objective is least here.".into()),
            Some(found) => {
                (Verdict::Move, found, "The paper's objective is least there; limits have no margin.".into())
            }
        })
    }

    fn cautiously(&self, objective: &mut Objective, ambients: &[f64], cost_now: f64) -> Result<Decision, String> {
        let current = objective.current;
        let region = self.model.region(ambients).map_err(|unsupported| unsupported.to_string())?;
        let bounds = self.bounds(current, true)?;
        let in_doubt_now = self.short_of(objective, self.margin);
        let nearly_safe_now = self.short_of(objective, 0.85 * self.margin).is_empty();
        let allowed_now = bounds.clamp(current) == current && region.excess(current, &mut []) <= 0.0;
        objective.region = Some(region);

        let Some(found) = cautious::Search { objective, bounds: &bounds }.run() else {
            return Ok(solver_failed(current));
        };
        if objective.region.as_ref().is_some_and(|region| region.excess(&found, &mut []) > 0.0) {
            return Err("the model has seen no setting in reach under these ambients".into());
        }
        // The gain of a move counts the margin that it wins or gives up, as well as its cost.
        let goal = Goal::Cheapest { multipliers: vec![0.0; self.limits.len()], stiffness: 1e-9 };
        let gain = objective.value(&goal, current, &mut []) - objective.value(&goal, &found, &mut []);
        let confidence = format!("{}% confidence", (self.plant.confidence * 1e6).round() / 1e4);
        let in_doubt = self.short_of(objective, self.margin);
        let saving = 100.0 * (cost_now - self.plant.cost(objective.surface.mean())) / cost_now.abs().max(1e-12);
        let moved = self.plant.moved(current, &found);
        let worth_it = moved && 100.0 * gain * self.cost_scale > self.plant.min_saving_percent * cost_now.abs();

        Ok(if allowed_now && in_doubt_now.is_empty() && !(worth_it && in_doubt.is_empty()) {
            let reason = format!("Every limit holds with {confidence}, and no move gains enough to be worth making.");
            (Verdict::Hold, current.to_vec(), reason)
        } else if allowed_now && nearly_safe_now && in_doubt.is_empty() && !moved {
            (Verdict::Hold, current.to_vec(), "The best setting is within the dead band of this one.".into())
        } else if !in_doubt.is_empty() {
            let stepped = self.plant.setpoints.iter().any(|setpoint| setpoint.max_step.is_some());
            let reason = format!(
                "No setting {}keeps {} with {confidence}. This one does the least harm; its chance of keeping every \
                 limit is {:.0}%.",
                if stepped { "within one step " } else { "" },
                in_doubt.join(" and "),
                100.0 * objective.chances().product::<f64>(),
            );
            let stay = allowed_now && !moved;
            (Verdict::Infeasible, if stay { current.to_vec() } else { found }, reason)
        } else {
            let effect = format!("{} the cost by {:.1}%", if saving < 0.0 { "raises" } else { "lowers" }, saving.abs());
            let cause = match (allowed_now, in_doubt_now.is_empty()) {
                (false, _) => "The current setting is outside the allowed or the known range. ".into(),
                (true, false) => format!("The current setting puts {} in doubt. ", in_doubt_now.join(" and ")),
                (true, true) if saving < 0.0 => "The current setting leaves little margin. ".into(),
                (true, true) => String::new(),
            };
            (Verdict::Move, found, format!("{cause}This move {effect} and keeps every limit with {confidence}."))
        })
    }

    /// The limits that the visited setting does not keep with `margin` standard deviations to spare.
    fn short_of(&self, objective: &Objective, margin: f64) -> Vec<String> {
        let limits = self.limits.iter().zip(objective.shortfalls(margin));
        limits.filter(|(_, short)| *short > 0.0 || short.is_nan()).map(|(limit, _)| limit.words.clone()).collect()
    }

    /// Where each setpoint may go: within its range, one step of where it is and, if `supported`, what the model has seen.
    fn bounds(&self, current: &[f64], supported: bool) -> Result<Bounds, String> {
        let bounds = self.plant.setpoints.iter().zip(current).enumerate().map(|(index, (setpoint, &now))| {
            let (name, step) = (&setpoint.name, setpoint.max_step.unwrap_or(f64::INFINITY));
            // A hair short of a step, so that rounding never makes it more than one.
            let step = step * (1.0 - 1e-9);
            let (mut low, mut high) = (setpoint.min.max(now - step), setpoint.max.min(now + step));
            if low > high {
                return Err(format!("{name} is {now}, more than a step outside {} to {}", setpoint.min, setpoint.max));
            }
            if supported {
                let (mut least, mut most) = self.model.bounds(index);
                let (first, last) = self.model.card().support.ranges[index];
                if !self.model.card().support.varied[index] {
                    if !(least - setpoint.dead_band()..=most + setpoint.dead_band()).contains(&now) {
                        return Err(format!("{name} is {now}, and the model has only seen it near {first}"));
                    }
                    least = now.clamp(setpoint.min, setpoint.max);
                    most = least;
                }
                (low, high) = (low.max(least), high.min(most));
                if low > high {
                    return Err(format!("{name} cannot get from {now} to what the model has seen, {first} to {last}"));
                }
            }
            Ok((low, high))
        });
        bounds.collect::<Result<_, _>>().map(|(lower, upper)| Bounds { lower, upper })
    }
}

fn solver_failed(current: &[f64]) -> Decision {
    (Verdict::Hold, current.to_vec(), "The solver failed, so the setting stays.".into())
}
