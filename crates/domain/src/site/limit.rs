use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Point, Problems};
use crate::{Micros, Unit, time::MINUTE};

/// In any unit: from a part per trillion in ppm to the pure gas in ppb.
const LIMIT_VALUES: RangeInclusive<f64> = 1e-6..=1e9;

/// An emission limit on a point's averages.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub value: f64,
    /// The point's own unit, if left out.
    pub unit: Option<Unit>,
    #[serde(default)]
    pub period: Period,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Minute,
    #[default]
    Hour,
    Day,
}

impl Period {
    pub const ALL: [Self; 3] = [Self::Minute, Self::Hour, Self::Day];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
        }
    }
}

impl Point {
    /// The strictest limit on a period's average, in the unit of the readings.
    pub fn limit(&self, period: Period) -> Option<f64> {
        self.limits.iter().filter(|limit| limit.period == period).map(|limit| limit.at(self)).reduce(f64::min)
    }
}

impl Limit {
    /// The limit in the unit of the point's readings.
    pub fn at(&self, point: &Point) -> f64 {
        self.unit.unwrap_or(point.unit).convert(self.value, point.unit, &point.solvent)
    }

    pub(super) fn check(&self, point: &Point, problems: &mut Problems) {
        problems.within(format_args!("a limit of point {:?}", point.id), self.value, LIMIT_VALUES);
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlarmSettings {
    /// How long a cause that can flicker must last before its alarm is raised, and be gone before it is cleared.
    pub delay_minutes: f64,
    /// How far below its limit, in percent, an average must fall to clear the alarm.
    pub hysteresis: f64,
    /// How long a gateway may stay unheard.
    pub silent_after_minutes: f64,
}

impl Default for AlarmSettings {
    fn default() -> Self {
        Self { delay_minutes: 5.0, hysteresis: 5.0, silent_after_minutes: 10.0 }
    }
}

impl AlarmSettings {
    pub fn delay(&self) -> Micros {
        (self.delay_minutes * MINUTE as f64) as Micros
    }

    pub fn silent_after(&self) -> Micros {
        (self.silent_after_minutes * MINUTE as f64) as Micros
    }

    pub(super) fn check(&self, problems: &mut Problems) {
        problems.within("alarms.delay_minutes", self.delay_minutes, 0.0..=1440.0);
        problems.within("alarms.hysteresis", self.hysteresis, 0.0..=50.0);
        problems.within("alarms.silent_after_minutes", self.silent_after_minutes, 0.05..=43_200.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn the_strictest_limit_applies_whatever_its_unit() {
        let limits = "limit = [{ value = 20 }, { value = 70, unit = 'ppmC' }, { value = 1, period = 'day' }]";
        let site = Site::from_toml(&format!("id = 'a'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{limits}")).unwrap();
        assert_eq!(Period::ALL.map(|period| site.points[0].limit(period)), [None, Some(10.0), Some(1.0)]);
    }

    #[test]
    fn settings_out_of_range_are_named() {
        let text = "id = 'a'\npermit.least_availability = 120\nalarms.delay_minutes = nan";
        let message = Site::from_toml(text).unwrap_err().to_string();
        assert!(message.contains("least_availability must be from 0 to 100") && message.contains("delay_minutes"));
    }
}
