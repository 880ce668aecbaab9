//! An hour's tally: whether the hour is valid, and what it emitted.

use domain::{Micros, OperatingState};
use serde::{Deserialize, Serialize};

use crate::{
    Average, Counted, Sample, Span, Status, Tally, Terms,
    basis::FurtherTerms,
    pace::QUARTER,
    tally::{States, Sum},
};

/// An hour's tally, with what its quarters held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourTally {
    pub(crate) whole: Tally,
    quarters: [States; 4],
    /// When its first and last valid points were taken, from the hour's start.
    valid_between: Option<(Micros, Micros)>,
    // 0.1.0 stored none of the rest.
    further_terms: Option<FurtherTerms>,
    /// Readings for which [`Sample::is_check`] holds: in all, and in each quarter.
    checks: u32,
    quarter_checks: [u32; 4],
    /// A bit for each minute that a reading stands for in which the plant ran or may have, and in which it did not.
    /// Only where the hour needs a share of its readings.
    operating_minutes: u64,
    resting_minutes: u64,
    /// The values that were emitted at a measured airflow, and their grams an hour.
    with_airflow: Sum,
    grams_an_hour: Sum,
    early_call: Option<EarlyCall>,
}

/// The fields of [`HourTally`] that 0.1.0 has.
pub(crate) type ReleasedHour = (Tally, [States; 4], Option<(Micros, Micros)>);

/// When an hour could no longer end below its limit, and its mean by then.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EarlyCall {
    pub time: Micros,
    pub mean: f64,
    pub at_least: bool,
}

impl HourTally {
    pub fn add(&mut self, hour: Span, sample: &Sample) {
        let elapsed = sample.time.saturating_sub(hour.start);
        let valid_before = self.whole.states.valid;
        let quarters = sample.pace().quarters(elapsed);
        self.whole.add(sample);
        self.checks += u32::from(sample.is_check);
        for quarter in quarters.clone() {
            self.quarters[quarter].add(sample);
            self.quarter_checks[quarter] += u32::from(sample.is_check);
        }
        if self.whole.states.valid > valid_before {
            // A slow source's value is as good as one in each of its quarters.
            self.widen((elapsed, elapsed));
            if sample.pace().spans_quarters() {
                self.widen((quarters.start as Micros * QUARTER, (quarters.end as Micros - 1) * QUARTER));
            }
        }
        if self.least_readings().is_some() {
            let minutes = sample.pace().minutes(elapsed);
            let bits = (1 << minutes.end) - (1 << minutes.start);
            if sample.counts() || sample.is_check {
                self.operating_minutes |= bits;
            } else {
                self.resting_minutes |= bits;
            }
        }
    }

    /// Notes what a sample that has been added emitted at its measured airflow.
    pub(crate) fn add_flow(&mut self, sample: &Sample, grams_an_hour: f64) {
        let is_emitting = sample.counts() || sample.state == OperatingState::StartUp;
        if let Some(value) = sample.finite_value().filter(|_| is_emitting) {
            self.with_airflow.add(value);
            self.grams_an_hour.add(grams_an_hour);
        }
    }

    pub(crate) fn further_terms(&self) -> Option<FurtherTerms> {
        self.further_terms
    }

    pub(crate) fn set_further_terms(&mut self, terms: FurtherTerms) {
        self.further_terms = Some(terms);
    }

    pub(crate) fn early_call(&self) -> Option<EarlyCall> {
        self.early_call
    }

    pub(crate) fn set_early_call(&mut self, call: EarlyCall) {
        self.early_call = Some(call);
    }

    pub(crate) fn released(&self) -> ReleasedHour {
        (self.whole.clone(), self.quarters, self.valid_between)
    }

    pub(crate) fn of_released((whole, quarters, valid_between): ReleasedHour, terms: FurtherTerms) -> Self {
        let further_terms = (whole != Tally::default()).then_some(FurtherTerms { least_readings: None, ..terms });
        Self { whole, quarters, valid_between, further_terms, ..Self::default() }
    }

    fn status(&self, hour: Span) -> Status {
        let is_operating = |quarter: &usize| self.quarters[*quarter].operating() || self.quarter_checks[*quarter] > 0;
        let operating = (0..quarters_in(hour)).filter(is_operating);
        if operating.clone().count() == 0 {
            return Status::of(&self.whole.states);
        }
        if let Some(least) = self.least_readings() {
            return self.status_by_share(hour, least);
        }
        // From here on, 40 CFR 60.13(h)(2).
        if self.whole.states.maintenance > 0 {
            let apart = if operating.count() > 1 { QUARTER } else { 0 };
            let enough = self.valid_between.is_some_and(|(first, last)| last.saturating_sub(first) >= apart);
            return if enough { Status::Valid } else { Status::Checks };
        }
        let mut statuses = operating.map(|quarter| Status::of(&self.quarters[quarter]));
        statuses.find(|status| *status != Status::Valid).unwrap_or(Status::Valid)
    }

    /// An hour that falls short has the cause that lost it the most.
    fn status_by_share(&self, hour: Span, least_percent: f64) -> Status {
        let States { running, unknown, valid, .. } = self.whole.states;
        let minutes: u64 = (1 << (15 * quarters_in(hour))) - 1;
        let heard = f64::from((minutes & self.operating_minutes).count_ones());
        let silent = f64::from((minutes & !self.operating_minutes & !self.resting_minutes).count_ones());
        let operating = f64::from((running + unknown + self.checks).max(1));
        let minutes_of = |readings: u32| heard * f64::from(readings) / operating;
        // To a tenth, so that two thirds reach 66.7.
        let percent = (1000.0 * minutes_of(valid) / (heard + silent)).round() / 10.0;
        if valid > 0 && percent >= least_percent {
            return Status::Valid;
        }
        let lost = [
            (Status::NoData, silent),
            (Status::BadReadings, minutes_of(running - valid)),
            (Status::UnknownState, minutes_of(unknown)),
            (Status::Checks, minutes_of(self.checks)),
        ];
        lost.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Status::NoData, |(cause, _)| cause)
    }

    fn least_readings(&self) -> Option<f64> {
        self.further_terms?.least_readings
    }

    fn emitted_kg(&self, hour: Span, status: Status, terms: &Terms) -> Option<f64> {
        let mut emitting = self.whole.counted;
        emitting.merge(&self.whole.start_up);
        let kg_an_hour = match (self.grams_an_hour.mean(), terms.kg_per_unit_hour) {
            (Some(grams), None) => grams / 1e3,
            (Some(_), Some(kg_per_unit)) => {
                let at_usual_airflow = emitting.without(&self.with_airflow).total() * kg_per_unit;
                (self.grams_an_hour.total() / 1e3 + at_usual_airflow) / f64::from(emitting.count)
            }
            (None, kg_per_unit) => {
                emitting.mean().or(Status::LEFT_OUT.contains(&status).then_some(0.0))? * kg_per_unit?
            }
        };
        Some(kg_an_hour.max(0.0) * self.emitting_hours(hour))
    }

    /// How long the plant gave off solvent. Each quarter is shared out as its readings are.
    fn emitting_hours(&self, hour: Span) -> f64 {
        let share = |(quarter, checks): (&States, u32)| {
            let emitting = quarter.running + quarter.unknown + quarter.start_up + checks;
            f64::from(emitting) / f64::from(quarter.readings().max(1))
        };
        self.quarters[..quarters_in(hour)].iter().zip(self.quarter_checks).map(share).sum::<f64>() / 4.0
    }

    fn widen(&mut self, (first, last): (Micros, Micros)) {
        let own = self.valid_between.unwrap_or((first, last));
        self.valid_between = Some((own.0.min(first), own.1.max(last)));
    }
}

fn quarters_in(hour: Span) -> usize {
    ((hour.duration() + QUARTER - 1) / QUARTER).clamp(1, 4) as usize
}

impl Counted for HourTally {
    fn merge(&mut self, later: &Self) {
        self.whole.merge(&later.whole);
        for quarter in 0..4 {
            self.quarters[quarter].merge(&later.quarters[quarter]);
            self.quarter_checks[quarter] += later.quarter_checks[quarter];
        }
        if let Some(between) = later.valid_between {
            self.widen(between);
        }
        self.further_terms = self.further_terms.or(later.further_terms);
        self.checks += later.checks;
        self.operating_minutes |= later.operating_minutes;
        self.resting_minutes |= later.resting_minutes;
        self.with_airflow.merge(&later.with_airflow);
        self.grams_an_hour.merge(&later.grams_an_hour);
        self.early_call = self.early_call.or(later.early_call);
    }

    fn scale(&mut self, factor: f64) {
        self.whole.scale(factor);
        self.with_airflow.scale(factor);
        if let Some(call) = &mut self.early_call {
            call.mean *= factor;
        }
        if let Some(terms) = &mut self.further_terms {
            terms.minute_limit = terms.minute_limit.map(|limit| limit * factor);
            terms.day_limit = terms.day_limit.map(|limit| limit * factor);
        }
    }

    fn average(&self, span: Span, terms: &Terms) -> Average {
        let status = self.status(span);
        let emitted_kg = self.emitted_kg(span, status, terms);
        Average { status, emitted_kg, ..Average::of_minute(span, &self.whole, terms) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hour_of;

    /// Each case is an hour in twelve steps of five minutes; `hour_of` explains the letters.
    #[test]
    fn worked_cases() {
        for (steps, status, mean, why) in [
            ("111 222 333 444", Status::Valid, Some(25.0), "a full hour"),
            ("1xx x2x xx3 4xx", Status::Valid, Some(25.0), "one valid point in each quarter is enough"),
            ("111 xxx 333 555", Status::BadReadings, Some(30.0), "a quarter ran without one"),
            ("111 ... 333 555", Status::NoData, Some(30.0), "a silent quarter may have run"),
            ("111 ??? 111 111", Status::UnknownState, Some(10.0), "so may one in an unknown state"),
            ("111 1?1 111 111", Status::Valid, Some(10.0), "a moment's doubt spoils nothing"),
            ("--- --- -22 444", Status::Valid, Some(32.0), "a partial hour needs only the quarters that ran"),
            ("--- --- --x 444", Status::BadReadings, Some(40.0), "but every one of those"),
            ("--- sss 222 222", Status::Valid, Some(20.0), "start-up is left out"),
            ("--- --- --- ---", Status::Idle, None, "an idle hour is no operating hour"),
            ("--- --- ... ...", Status::NoData, None, "an idle plant that falls silent is unknown"),
            ("--- --- --- -ss", Status::StartUp, None, "only start-up"),
            ("mmm mmm mmm mmm", Status::Maintenance, None, "maintenance is left out"),
            ("1xx 3mm mmm xxx", Status::Valid, Some(20.0), "around a check, two points 15 minutes apart do"),
            ("xx1 13m mmm mmm", Status::Checks, Some(50.0 / 3.0), "ten minutes apart do not"),
            ("xx2 mmm mmm ---", Status::Valid, Some(20.0), "one does, if the plant ran in a single quarter"),
            ("xxx mmm mmm ---", Status::Checks, None, "none does not"),
            ("ccc ccc ccc ccc", Status::Checks, None, "maintenance while the plant runs is downtime"),
            ("--2 ccc ccc ---", Status::Checks, Some(20.0), "and its quarters have run, so one point is too few"),
            ("222 2cc ccc ccc", Status::Valid, Some(20.0), "but two that are 15 minutes apart do"),
        ] {
            let hour = hour_of(steps);
            assert_eq!(hour.status, status, "{why}");
            assert_eq!(hour.mean.map(|mean| (mean * 1e6).round()), mean.map(|mean: f64| (mean * 1e6).round()), "{why}");
        }
    }

    #[test]
    fn uncertain_values_count_and_their_share_shows() {
        let hour = hour_of("111 111 111 ^^^");
        assert_eq!((hour.status, hour.mean), (Status::Valid, Some(30.0)));
        assert_eq!((hour.uncertain_share(), hour.at_least), (Some(0.25), true));
    }

    #[test]
    fn mass_is_concentration_times_airflow_times_the_time_emitting() {
        // 10 ppm of toluene is 41.108 mg/Nm³; half an hour of 10,000 Nm³/h carries 205.54 g of it.
        assert!((hour_of("--- --- 111 111").emitted_kg.unwrap() - 0.20554).abs() < 1e-5);
        // A quarter of start-up at 90 ppm adds 924.94 g, though the mean leaves it out.
        assert!((hour_of("--- sss 111 111").emitted_kg.unwrap() - 1.13048).abs() < 1e-5);
        // The plant emits during a check as well.
        assert_eq!(hour_of("111 ccc ccc 111").emitted_kg, hour_of("111 111 111 111").emitted_kg);
        assert_eq!(hour_of("--- --- --- ---").emitted_kg, Some(0.0));
        assert_eq!(hour_of("xxx xxx xxx xxx").emitted_kg, None);
    }
}
