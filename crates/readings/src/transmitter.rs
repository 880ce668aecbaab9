//! The watch over one plain transmitter: for dead, impossible and frozen values.

use domain::{Micros, Quality, Unit, site::Point, time::HOUR};
use serde::{Deserialize, Serialize};

/// Pure gas, in ppb. Sums of larger values could overflow.
const LARGEST_CONCENTRATION: f64 = 1e9;
/// No drift of the zero goes this far, in ppm. An open 4-20 mA loop reads a quarter of its range below zero.
const LOWEST_PPM: f64 = -5.0;
/// NAMUR NE 43's failure signals, 3.6 and 21 mA, as shares of the range.
const FAILURE_BELOW: f64 = -0.025;
const FAILURE_ABOVE: f64 = 1.0625;
const USUAL_FROZEN_HOURS: f64 = 6.0;
/// A slow source with few digits repeats itself by chance.
const LEAST_FROZEN_REPEATS: u32 = 12;

/// What is the matter with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    NoSignal,
    Impossible,
    Frozen,
    Saturated,
}

impl Fault {
    /// What the value alone shows.
    pub fn of(point: &Point, value: f64) -> Option<Self> {
        if value.is_nan() {
            return Some(Self::NoSignal);
        }
        let (lowest, highest) = match point.range {
            Some([low, high]) => (low + FAILURE_BELOW * (high - low), low + FAILURE_ABOVE * (high - low)),
            None => (Unit::Ppm.convert(LOWEST_PPM, point.unit, &point.solvent), f64::INFINITY),
        };
        if value <= lowest || value >= highest || value.abs() > LARGEST_CONCENTRATION {
            return Some(Self::Impossible);
        }
        point.range.is_some_and(|[_, high]| value >= high).then_some(Self::Saturated)
    }

    pub fn quality(self) -> Quality {
        if self == Self::Saturated { Quality::Uncertain } else { Quality::Bad }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::NoSignal => "no signal from the analyser",
            Self::Impossible => "the analyser's value is impossible",
            Self::Frozen => "the analyser is frozen at one value",
            Self::Saturated => "the analyser is at the top of its range",
        }
    }
}

/// How long the value has stood still while the plant ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stillness {
    value: f64,
    running_for: Micros,
    repeats: u32,
}

impl Stillness {
    /// Takes a value that came `step` after the one before, and says whether the transmitter is frozen.
    pub fn observe(&mut self, point: &Point, value: f64, step: Micros, is_running: bool) -> bool {
        let limit = point.frozen_hours.unwrap_or(USUAL_FROZEN_HOURS) * HOUR as f64;
        // Many transmitters show clean air as exactly zero.
        let may_rest = value == 0.0 || point.range.is_some_and(|[low, _]| value == low);
        if value != self.value || may_rest || limit == 0.0 {
            *self = Self { value, ..Self::default() };
            return false;
        }
        let is_frozen = |still: &Self| still.running_for as f64 >= limit && still.repeats >= LEAST_FROZEN_REPEATS;
        if is_running && !is_frozen(self) {
            self.running_for += step.min(HOUR);
            self.repeats += 1;
        }
        is_frozen(self)
    }
}

#[cfg(test)]
mod tests {
    use domain::time::MINUTE;

    use super::*;

    #[test]
    fn a_failure_current_is_impossible_and_a_drifted_zero_is_not() {
        let plain = Point::default();
        assert_eq!([-0.8, -50.0, 2e9].map(|value| Fault::of(&plain, value).is_some()), [false, true, true]);
        assert_eq!(Fault::of(&Point { unit: Unit::Ppb, ..plain.clone() }, -800.0), None);
        let ranged = Point { range: Some([0.0, 1000.0]), ..plain };
        let faults = [-20.0, -25.0, 1000.0, 1070.0].map(|value| Fault::of(&ranged, value));
        assert_eq!(faults, [None, Some(Fault::Impossible), Some(Fault::Saturated), Some(Fault::Impossible)]);
    }

    #[test]
    fn only_running_time_on_one_value_other_than_zero_freezes() {
        let first_frozen = |value: f64, is_running: fn(i64) -> bool| {
            let mut stillness = Stillness::default();
            (0..10_000).find(|minute| stillness.observe(&Point::default(), value, MINUTE, is_running(*minute)))
        };
        assert_eq!(first_frozen(0.4, |_| true), Some(360));
        assert_eq!(first_frozen(0.4, |minute| minute > 1000), Some(1360));
        assert_eq!(first_frozen(0.0, |_| true), None);
    }
}
