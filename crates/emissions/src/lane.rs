//! Sorts readings that come in the order of time into minutes and hours.

use std::{collections::BTreeMap, mem};

use domain::{Measure, Micros, site::Period};
use serde::{Deserialize, Serialize};

use crate::{
    Additions, Basis, Counted, Grid, HourTally, MinuteTally, Sample, Span, Step, Terms,
    additions::Part,
    basis::factor,
    hour::EarlyCall,
    limits::{JudgedHour, Measured},
};

/// A reading, with what it was made under.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub sample: Sample,
    pub basis: &'a Basis,
    pub model_id: &'a str,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Open<T> {
    pub span: Span,
    pub fresh: Part<T>,
    /// What was handed over while the period was still the latest.
    pub handed_over: Option<Box<T>>,
}

impl<T: Counted> Open<T> {
    pub fn new(span: Span, terms: Terms, measure: Measure) -> Self {
        Self { span, fresh: Part { terms, measure, ..Part::default() }, handed_over: None }
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh.tally != T::default()
    }

    pub fn whole(&self) -> T {
        let Some(earlier) = &self.handed_over else { return self.fresh.tally.clone() };
        let mut whole = T::clone(earlier);
        whole.merge(&self.fresh.tally);
        whole
    }

    /// Gives whether anything was fresh.
    pub fn hand_over(&mut self, additions: &mut BTreeMap<Span, Part<T>>) -> bool {
        if !self.is_fresh() {
            return false;
        }
        self.handed_over = Some(Box::new(self.whole()));
        let tally = mem::take(&mut self.fresh.tally);
        let part = Part { tally, model_id: self.fresh.model_id.clone(), ..self.fresh };
        match additions.get_mut(&self.span) {
            Some(earlier) => earlier.merge(part),
            None => _ = additions.insert(self.span, part),
        }
        true
    }

    /// Notes a reading's model, and gives its sample in the period's measure.
    fn admit(&mut self, input: &Input) -> Sample {
        if self.fresh.model_id != input.model_id {
            input.model_id.clone_into(&mut self.fresh.model_id);
        }
        input.sample.scaled(factor(input.basis.measure, self.fresh.measure))
    }
}

impl Open<HourTally> {
    pub fn add(&mut self, input: &Input) {
        let sample = self.admit(input);
        if self.fresh.tally.further_terms().is_none() {
            let handed_over = self.handed_over.as_ref().and_then(|earlier| earlier.further_terms());
            self.fresh.tally.set_further_terms(handed_over.unwrap_or(input.basis.further));
        }
        self.fresh.tally.add(self.span, &sample);
        if let Some((value, airflow)) = input.sample.finite_value().zip(sample.airflow) {
            self.fresh.tally.add_flow(&sample, value * input.basis.grams_per_unit * airflow);
        }
    }

    /// `None` if it has no readings.
    pub fn judged(&self) -> Option<JudgedHour> {
        let Part { terms, measure, .. } = &self.fresh;
        let has_readings = self.handed_over.is_some() || self.is_fresh();
        has_readings.then(|| JudgedHour::new(self.span, &self.whole(), terms, *measure))
    }
}

/// The latest minute and hour of a run of readings.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub minute: Open<MinuteTally>,
    pub hour: Open<HourTally>,
    /// The hour's minutes that have ended with a mean.
    pub counted_minutes: u32,
}

impl Lane {
    /// Counts a reading. `steps` gets what it has brought to an end.
    pub fn add(&mut self, input: &Input, grid: &Grid, additions: &mut Additions, steps: &mut Vec<Step>) {
        let Input { sample, basis, .. } = input;
        let mut ended_minute = None;
        if !self.minute.span.contains(sample.time) {
            ended_minute = self.end_minute(additions, steps);
            self.minute = Open::new(grid.span(Period::Minute, sample.time), basis.minute, basis.measure);
        }
        if !self.hour.span.contains(sample.time) {
            self.hour.hand_over(&mut additions.hours);
            steps.extend(self.hour.judged().map(Step::HourEnded));
            self.hour = Open::new(grid.span(Period::Hour, sample.time), basis.hour, basis.measure);
            steps.push(Step::HourBegan(self.hour.span.start));
            self.counted_minutes = 0;
            ended_minute = None;
        }
        if sample.pace().deserves_minutes() || basis.needs_minutes {
            let sample = self.minute.admit(input);
            self.minute.fresh.tally.add(&sample);
        }
        self.hour.add(input);
        if let Some(time) = if sample.pace().is_slow() { Some(sample.time) } else { ended_minute } {
            self.call_early(sample, time, steps);
        }
    }

    pub fn hand_over(&mut self, additions: &mut Additions) {
        self.minute.hand_over(&mut additions.minutes);
        self.hour.hand_over(&mut additions.hours);
    }

    /// Gives the minute's end, if it had readings.
    fn end_minute(&mut self, additions: &mut Additions, steps: &mut Vec<Step>) -> Option<Micros> {
        self.minute.hand_over(&mut additions.minutes);
        let Open { span, fresh, handed_over } = &self.minute;
        let average = handed_over.as_ref()?.average(*span, &fresh.terms);
        if average.mean.is_some() {
            self.counted_minutes += 1;
        }
        if average.limit.is_some() {
            steps.push(Step::MinuteEnded(Measured { average, measure: fresh.measure }));
        }
        Some(span.end)
    }

    /// Notes the first time at which the hour would end above its limit even if the rest of it were zero.
    fn call_early(&mut self, sample: &Sample, time: Micros, steps: &mut Vec<Step>) {
        let Some(limit) = self.hour.fresh.terms.limit else { return };
        let so_far = self.hour.whole();
        let Some(mean) = so_far.whole.counted.mean().filter(|_| so_far.early_call().is_none()) else { return };
        let duration = self.hour.span.duration();
        let share = if sample.pace().is_slow() {
            f64::from(so_far.whole.counted.count) / sample.pace().readings_in(duration)
        } else {
            f64::from(self.counted_minutes) * domain::time::MINUTE as f64 / duration as f64
        };
        if mean * share.min(1.0) > limit {
            let call = EarlyCall { time, mean, at_least: so_far.whole.at_least > 0 };
            self.hour.fresh.tally.set_early_call(call);
            steps.extend(self.hour.judged().map(Step::HourCalled));
        }
    }
}
