//! The search of `auto`: several starts, and limits as constraints with a margin, not as soft penalties.

use domain::site::MAX_SETPOINTS;

use crate::{
    objective::{Goal, Objective},
    solver::{Bounds, Tolerances, minimise},
};

const TOLERANCES: Tolerances = Tolerances { gtol: 1e-3, ftol: 1e-6 };
/// Starts besides the current setpoints: the best of a scan of the bounds.
const STARTS: usize = 2;
const FIRST_STIFFNESS: f64 = 30.0;
const ROUNDS: usize = 6;
/// Below this chance of keeping every limit, how far they are passed matters more than whether.
const HOPELESS: f64 = 0.02;
const PRIMES: [u32; MAX_SETPOINTS] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53];

pub(crate) struct Search<'a, 'b> {
    pub objective: &'a mut Objective<'b>,
    pub bounds: &'a Bounds,
}

impl Search<'_, '_> {
    /// The cheapest setting that keeps every limit with its margin or else the least harmful. Nothing if the solver failed.
    pub(crate) fn run(&mut self) -> Option<Vec<f64>> {
        let multipliers = vec![0.0; self.objective.planner.limits.len()];
        let first = Goal::Cheapest { multipliers, stiffness: FIRST_STIFFNESS };
        let mut minima: Vec<Vec<f64>> = Vec::new();
        for start in self.starts(&first) {
            let found = self.descend(&first, &start)?;
            if minima.iter().all(|known| self.distance(known, &found) > 0.03) {
                minima.push(found);
            }
        }
        let safe: Vec<_> = minima.iter().filter_map(|start| self.tighten(first.clone(), start)).collect();
        if let Some(cheapest) = self.best(&first, safe) {
            return Some(cheapest);
        }

        let likeliest = self.best_from(&Goal::Likeliest, &minima)?;
        if self.is_safe(&likeliest) {
            return Some(self.tighten(first, &likeliest).unwrap_or(likeliest));
        }
        if self.objective.chances().product::<f64>() >= HOPELESS {
            return Some(likeliest);
        }
        let scale = self.objective.value(&Goal::Mildest { scale: 1.0 }, &likeliest, &mut []).abs().max(1e-12);
        minima.push(likeliest);
        self.best_from(&Goal::Mildest { scale }, &minima)
    }

    /// The current setpoints, and the most promising points of a Halton sequence that lie apart.
    fn starts(&mut self, goal: &Goal) -> Vec<Vec<f64>> {
        let count = self.bounds.lower.len();
        let mut scanned: Vec<(f64, Vec<f64>)> = (1..=8 * count as u32)
            .map(|index| {
                let setting: Vec<f64> = (0..count).map(|i| self.restore(i, halton(index, PRIMES[i]))).collect();
                (self.objective.value(goal, &setting, &mut []), setting)
            })
            .collect();
        scanned.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut starts = vec![self.bounds.clamp(self.objective.current)];
        for (_, setting) in scanned {
            if starts.len() <= STARTS && starts.iter().all(|start| self.distance(start, &setting) > 0.2) {
                starts.push(setting);
            }
        }
        starts
    }

    /// The method of multipliers, until the setting rests on its margins. Nothing if it finds no safe one.
    fn tighten(&mut self, mut goal: Goal, start: &[f64]) -> Option<Vec<f64>> {
        let (mut setting, mut worst_before) = (start.to_vec(), f64::INFINITY);
        for round in 0..ROUNDS {
            // The first round starts from a minimum without multipliers, or from a safe setting that is none.
            if self.is_safe(&setting) && round > 0 {
                return Some(setting);
            }
            let Goal::Cheapest { multipliers, stiffness } = &mut goal else { return None };
            let mut worst = 0.0_f64;
            for (multiplier, shortfall) in
                multipliers.iter_mut().zip(self.objective.shortfalls(self.objective.planner.aim()))
            {
                *multiplier = (*multiplier + *stiffness * shortfall).max(0.0);
                worst = worst.max(shortfall);
            }
            if round > 1 && worst > 0.9 * worst_before {
                return None;
            }
            (*stiffness, worst_before) = (*stiffness * 3.0, worst);
            setting = self.descend(&goal, &setting)?;
        }
        self.is_safe(&setting).then_some(setting)
    }

    /// Visits the setting.
    fn is_safe(&mut self, setting: &[f64]) -> bool {
        self.objective.surface.visit(setting);
        self.objective.shortfalls(self.objective.planner.margin).all(|shortfall| shortfall <= 0.0)
    }

    fn best_from(&mut self, goal: &Goal, starts: &[Vec<f64>]) -> Option<Vec<f64>> {
        let minima = starts.iter().map(|start| self.descend(goal, start)).collect::<Option<_>>()?;
        self.best(goal, minima)
    }

    fn best(&mut self, goal: &Goal, settings: Vec<Vec<f64>>) -> Option<Vec<f64>> {
        let valued = settings.into_iter().map(|setting| (self.objective.value(goal, &setting, &mut []), setting));
        valued.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }

    /// L-BFGS-B on the unit cube, so that setpoints in any units are treated alike.
    fn descend(&mut self, goal: &Goal, start: &[f64]) -> Option<Vec<f64>> {
        let count = start.len();
        let upper = (0..count).map(|i| if self.width(i) > 0.0 { 1.0 } else { 0.0 }).collect();
        let cube = Bounds { lower: vec![0.0; count], upper };
        let from: Vec<f64> =
            (0..count).map(|i| (start[i] - self.bounds.lower[i]) / self.width(i).max(1e-300)).collect();
        let mut setting = start.to_vec();
        let function = |point: &[f64], gradient: &mut [f64]| {
            (0..count).for_each(|i| setting[i] = self.restore(i, point[i]));
            let value = self.objective.value(goal, &setting, gradient);
            (0..count).for_each(|i| gradient[i] *= self.width(i));
            value
        };
        let found = minimise(function, &from, &cube, TOLERANCES)?;
        Some(self.bounds.clamp(&(0..count).map(|i| self.restore(i, found[i])).collect::<Vec<_>>()))
    }

    fn width(&self, setpoint: usize) -> f64 {
        self.bounds.upper[setpoint] - self.bounds.lower[setpoint]
    }

    fn restore(&self, setpoint: usize, share: f64) -> f64 {
        self.bounds.lower[setpoint] + share * self.width(setpoint)
    }

    /// The largest difference in any setpoint, as a share of its bounds.
    fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        (0..a.len()).map(|i| (a[i] - b[i]).abs() / self.width(i)).fold(0.0, f64::max)
    }
}

fn halton(mut index: u32, base: u32) -> f64 {
    let (mut value, mut place) = (0.0, 1.0);
    while index > 0 {
        place /= f64::from(base);
        value += place * f64::from(index % base);
        index /= base;
    }
    value
}
