//! The valid hour of 40 CFR 60.13(h)(2).

use domain::{Micros, time::MINUTE};
use serde::{Deserialize, Serialize};

use crate::{Sample, Span, Status, Tally, tally::States};

const QUARTER: Micros = 15 * MINUTE;

/// An hour's tally, with what its quarters held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourTally {
    pub(crate) whole: Tally,
    quarters: [States; 4],
    /// When its first and last valid points were taken, from the hour's start.
    valid_between: Option<(Micros, Micros)>,
}

impl HourTally {
    pub fn add(&mut self, hour: Span, sample: &Sample) {
        let (elapsed, valid_before) = (sample.time.saturating_sub(hour.start), self.whole.states.valid);
        self.whole.add(sample);
        self.quarters[(elapsed / QUARTER).clamp(0, 3) as usize].add(sample);
        if self.whole.states.valid > valid_before {
            self.widen((elapsed, elapsed));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.whole.merge(&other.whole);
        self.quarters.iter_mut().zip(&other.quarters).for_each(|(own, other)| own.merge(other));
        if let Some(between) = other.valid_between {
            self.widen(between);
        }
    }

    pub fn scale(&mut self, factor: f64) {
        self.whole.scale(factor);
    }

    pub(crate) fn status(&self, hour: Span) -> Status {
        let operating = || self.quarters(hour).iter().filter(|quarter| quarter.operating());
        if operating().count() == 0 {
            return Status::of(&self.whole.states);
        }
        if self.whole.states.maintenance > 0 {
            let apart = if operating().count() > 1 { QUARTER } else { 0 };
            let enough = self.valid_between.is_some_and(|(first, last)| last.saturating_sub(first) >= apart);
            return if enough { Status::Valid } else { Status::Checks };
        }
        operating().map(Status::of).find(|status| *status != Status::Valid).unwrap_or(Status::Valid)
    }

    /// How long the plant gave off solvent. Each quarter is shared out as its readings are.
    pub(crate) fn emitting_hours(&self, hour: Span) -> f64 {
        let emitting = |quarter: &States| quarter.running + quarter.unknown + quarter.start_up;
        let share = |quarter: &States| f64::from(emitting(quarter)) / f64::from(quarter.readings().max(1));
        self.quarters(hour).iter().map(share).sum::<f64>() / 4.0
    }

    fn quarters(&self, hour: Span) -> &[States] {
        &self.quarters[..((hour.duration() + QUARTER - 1) / QUARTER).clamp(1, 4) as usize]
    }

    fn widen(&mut self, (first, last): (Micros, Micros)) {
        let own = self.valid_between.unwrap_or((first, last));
        self.valid_between = Some((own.0.min(first), own.1.max(last)));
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
        assert_eq!(hour_of("--- --- --- ---").emitted_kg, Some(0.0));
        assert_eq!(hour_of("xxx xxx xxx xxx").emitted_kg, None);
    }
}
