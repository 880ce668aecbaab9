//! What a plant's description must satisfy.

use std::{collections::HashSet, ops::RangeInclusive};

use super::{MAX_AMBIENTS, MAX_OUTCOMES, MAX_SETPOINTS, Outcome, Plant, Problems, Setpoint, Site, problems::spelled};

/// A plant's units are its own, so these only keep squares, products and quotients far from overflow.
const LARGEST: f64 = 1e12;
const SMALLEST: f64 = 1e-12;
const SIGNED: RangeInclusive<f64> = -LARGEST..=LARGEST;
const UNSIGNED: RangeInclusive<f64> = 0.0..=LARGEST;

/// Whether dividing by a number could overflow, though it is not zero.
fn is_vanishing(value: f64) -> bool {
    value != 0.0 && value.abs() < SMALLEST
}

impl Plant {
    pub(super) fn check(&self, site: &Site, problems: &mut Problems) {
        if let Some(gateway) = &self.gateway {
            let known = site.gateways.iter().any(|known| known.id == *gateway);
            problems.require(known, format_args!("plant {:?}: the site has no gateway {gateway:?}", self.id));
        }
        let real = format_args!("plant {:?} is accelerated, which only a simulated site's may be", self.id);
        problems.require(site.simulated || !self.accelerated, real);
        self.check_variables(problems);
    }

    pub(super) fn check_variables(&self, problems: &mut Problems) {
        let plant = if self.id.is_empty() { "the plant".to_owned() } else { format!("plant {:?}", self.id) };
        for (table, count, allowed) in [
            ("setpoint", self.setpoints.len(), 1..=MAX_SETPOINTS),
            ("ambient", self.ambients.len(), 0..=MAX_AMBIENTS),
            ("outcome", self.outcomes.len(), 1..=MAX_OUTCOMES),
        ] {
            let (least, most) = (allowed.start(), allowed.end());
            let problem = format_args!("{plant} has {count} [[{table}]] tables, and must have {least} to {most}");
            problems.require(allowed.contains(&count), problem);
        }
        for (key, value, allowed) in [
            ("confidence", self.confidence, 0.5..=0.999_999),
            ("safety_budget_percent", self.safety_budget_percent, 0.0..=50.0),
            ("min_saving_percent", self.min_saving_percent, 0.0..=100.0),
            ("settle_minutes", self.settle_minutes.unwrap_or(0.0), 0.0..=1440.0),
            ("stale_seconds", self.stale_seconds, 1.0..=86_400.0),
        ] {
            problems.within(format_args!("{key} of {plant}"), value, allowed);
        }
        let mut seen = HashSet::new();
        for name in self.names() {
            let fits = !name.trim().is_empty() && name.len() <= 200;
            problems.require(fits, format_args!("each name in {plant} must have 1 to 200 characters"));
            problems.require(seen.insert(name), format_args!("{plant} uses the name {name:?} twice"));
        }
        for setpoint in &self.setpoints {
            setpoint.check(problems);
        }
        for outcome in &self.outcomes {
            outcome.check(problems);
        }
    }
}

impl Setpoint {
    fn check(&self, problems: &mut Problems) {
        let name = &self.name;
        for (key, value, allowed) in [
            ("min", Some(self.min), SIGNED),
            ("max", Some(self.max), SIGNED),
            ("max_step", self.max_step, SMALLEST..=LARGEST),
            ("dead_band", self.dead_band, UNSIGNED),
            ("move_penalty", Some(self.move_penalty), UNSIGNED),
        ] {
            problems.within_if_given(format_args!("{key} of setpoint {name:?}"), value, allowed);
        }
        let mut require = |holds, rule: &str| problems.require(holds, format_args!("setpoint {name:?}: {rule}"));
        let ordered = format!("min ({}) must be a number up to max ({})", spelled(self.min), spelled(self.max));
        require(self.min <= self.max, &ordered);
        require(!is_vanishing(self.span()), &format!("min and max must be equal, or at least {SMALLEST:e} apart"));
        let below_step = self.dead_band.zip(self.max_step).is_none_or(|(band, step)| band < step);
        require(below_step, "dead_band must be from 0 to max_step");
        let in_range = self.manual.is_none_or(|manual| (self.min..=self.max).contains(&manual));
        require(in_range, "manual must be from min to max");
    }
}

impl Outcome {
    fn check(&self, problems: &mut Problems) {
        let name = &self.name;
        for (key, value, allowed) in [
            ("cost", Some(self.cost), SIGNED),
            ("at_least", self.at_least, SIGNED),
            ("at_most", self.at_most, SIGNED),
            ("penalty", Some(self.penalty), UNSIGNED),
        ] {
            problems.within_if_given(format_args!("{key} of outcome {name:?}"), value, allowed);
        }
        let mut require = |holds, rule: &str| problems.require(holds, format_args!("outcome {name:?}: {rule}"));
        require(!is_vanishing(self.cost), &format!("cost must be 0, or at least {SMALLEST:e} in size"));
        let ordered = self.at_least.zip(self.at_most).is_none_or(|(least, most)| least < most);
        require(ordered, "at_least must be below at_most");
    }
}
