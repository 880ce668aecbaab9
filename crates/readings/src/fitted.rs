//! A model fitted to one point: under that point's channel names, and in its measure.

use std::sync::Arc;

use domain::{
    Measure, Micros,
    site::Point,
    time::{DAY, MINUTE},
};
use ranfis::{Check, CheckOutcome, Estimate, Layout, Model, State};

use crate::{Timeline, Upkeep};

/// Begins the name of a model's input for which the point has no channel.
const ABSENT: &str = "(absent) ";

#[derive(Clone)]
pub struct Fitted {
    pub model_id: String,
    pub model: Arc<Model>,
    /// The point's channels that feed it.
    pub layout: Layout,
    /// That of the model's own values.
    pub measure: Measure,
    /// What turns them into the point's.
    pub factor: f64,
    upkeep: ranfis::Upkeep,
}

impl Fitted {
    pub fn new(model_id: &str, model: Arc<Model>, point: &Point, timeline: &Timeline) -> Self {
        let measure = model.measure.or_else(|| timeline.measure_for(model_id)).unwrap_or(point.measure());
        let usual = ranfis::Upkeep::default();
        let upkeep = ranfis::Upkeep {
            warm_up: point.warm_up_minutes.map_or(usual.warm_up, |minutes| Micros::from(minutes) * MINUTE),
            check_interval: point.check_days.map_or(usual.check_interval, |days| Micros::from(days) * DAY),
        };
        Self {
            model_id: model_id.to_owned(),
            layout: bound_layout(point, &model.layout),
            model,
            measure,
            factor: measure.factor_to(point.measure()),
            upkeep,
        }
    }

    /// The state in which the model begins at `time`: told of what was done since it was trained.
    pub fn start(&self, timeline: &Timeline, time: Micros) -> State {
        let mut state = self.model.start();
        for (time, upkeep) in timeline.lasting_upkeep(time) {
            if self.model.is_shared || time > self.model.conditions.to {
                // What this model cannot take, such as a span beyond its range, leaves it as it is.
                _ = self.apply(&mut state, time, upkeep);
            }
        }
        state
    }

    /// A check has an outcome, in the measure of its gas.
    pub fn apply(
        &self,
        state: &mut State,
        time: Micros,
        upkeep: &Upkeep,
    ) -> Result<Option<CheckOutcome>, ranfis::Error> {
        match upkeep {
            Upkeep::Replaced { channel } => {
                let mut names = self.layout.sensors().zip(self.model.layout.sensors());
                if let Some((_, own_name)) = names.find(|(name, _)| name == channel) {
                    self.model.replace(state, own_name)?;
                }
            }
            Upkeep::Checked { concentration, measure, values } => {
                let values = self.layout.channels().map(|name| values.get(name).copied().unwrap_or(f64::NAN)).collect();
                let factor = measure.factor_to(self.measure);
                let outcome =
                    self.model.check(state, &Check { time, concentration: concentration * factor, values })?;
                let (before, after) = (outcome.before / factor, outcome.after / factor);
                return Ok(Some(CheckOutcome { before, after, ..outcome }));
            }
            Upkeep::Confirmed { model_id } => {
                if *model_id == self.model_id {
                    state.confirm(time);
                }
            }
        }
        Ok(None)
    }

    pub(crate) fn step(&self, state: &mut State, time: Micros, values: &[f64]) -> Estimate {
        state.upkeep = self.upkeep;
        self.model.step(state, time, values).scaled(self.factor)
    }
}

pub fn is_absent(channel: &str) -> bool {
    channel.starts_with(ABSENT)
}

/// A model's layout under the point's own channel names, so that one model can serve points that are wired
/// differently. Where the point describes no arrays, the model's names are the channels.
pub fn bound_layout(point: &Point, layout: &Layout) -> Layout {
    let mut bound = layout.clone();
    if !point.arrays.is_empty() {
        for array in &mut bound.arrays {
            array.channels = rename(&array.channels, &point.array(&array.name).unwrap_or_default());
        }
    }
    if !point.ambients.is_empty() {
        bound.ambients = rename(&layout.ambients, &point.ambients);
    }
    bound
}

/// Our channel for each of the model's: the one of the same name, or else the next of those that are left.
fn rename(theirs: &[String], ours: &[String]) -> Vec<String> {
    let mut unmatched = ours.iter().filter(|name| !theirs.contains(name));
    let ours_for = |name: &String| match ours.iter().find(|own| *own == name).or_else(|| unmatched.next()) {
        Some(own) => own.clone(),
        None => format!("{ABSENT}{name}"),
    };
    theirs.iter().map(ours_for).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_are_matched_by_name_before_position() {
        let names = |list: &str| list.split(',').map(str::to_owned).collect::<Vec<_>>();
        for (ours, expected) in [("x,y,z", "x,y,z"), ("c,b,a", "a,b,c"), ("a,c", "a,(absent) b,c"), ("x,a,c", "a,x,c")]
        {
            assert_eq!(rename(&names("a,b,c"), &names(ours)), names(expected));
        }
    }
}
