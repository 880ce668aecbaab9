//! The hours of readings that come in the order of time and are not stored, as in a preview.

use domain::{Measure, site::Period};
use jiff::tz::TimeZone;

use crate::{Average, HourTally, Input, Span, basis::factor, lane::Open};

#[derive(Default)]
pub struct Hourly(Vec<Open<HourTally>>);

impl Hourly {
    pub fn add(&mut self, input: &Input, zone: &TimeZone) {
        let Input { sample, basis, .. } = input;
        if !self.0.last().is_some_and(|hour| hour.span.contains(sample.time)) {
            self.0.push(Open::new(Span::of(Period::Hour, sample.time, zone), basis.hour, basis.measure));
        }
        if let Some(hour) = self.0.last_mut() {
            hour.add(input);
        }
    }

    pub fn averages(&self, measure: Measure) -> Vec<Average> {
        let hours = self.0.iter().filter_map(|hour| Some(hour.judged()?.measured));
        hours.map(|hour| hour.average.scaled(factor(hour.measure, measure))).collect()
    }
}
