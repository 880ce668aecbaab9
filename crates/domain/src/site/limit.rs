use std::{collections::BTreeSet, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::{DerivedPeriod, LimitPeriod, Point, Problems};
use crate::{Micros, Unit, time::MINUTE};

/// In any unit: from a part per trillion in ppm to the pure gas in ppb.
const LIMIT_VALUES: RangeInclusive<f64> = 1e-6..=1e9;
const HALF_HOUR_SECONDS: u32 = 1800;

/// An emission limit on a point's averages.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub value: f64,
    /// The point's own unit, if left out.
    pub unit: Option<LimitUnit>,
    #[serde(default)]
    pub period: LimitPeriod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum LimitUnit {
    Concentration(Unit),
    /// Emitted mass.
    Kilograms,
}

impl TryFrom<String> for LimitUnit {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name == "kg" {
            return Ok(Self::Kilograms);
        }
        name.parse().map(Self::Concentration).map_err(|cause| format!("{}, or kg", cause.to_string().trim_end()))
    }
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
    /// The strictest limit on a period's mean, in the unit of the readings.
    pub fn limit(&self, period: impl Into<LimitPeriod>) -> Option<f64> {
        let period = period.into();
        self.limits.iter().filter(|limit| limit.period == period).filter_map(|limit| limit.at(self)).reduce(f64::min)
    }

    /// The strictest limit on the kilograms emitted in a year.
    pub fn mass_limit(&self) -> Option<f64> {
        self.limits.iter().filter(|limit| limit.is_on_mass()).map(|limit| limit.value).reduce(f64::min)
    }

    /// Those that have a limit, on the mean or on the mass.
    pub fn derived_periods(&self) -> BTreeSet<DerivedPeriod> {
        let derived = |limit: &Limit| match limit.period {
            LimitPeriod::Derived(period) => Some(period),
            LimitPeriod::Stored(_) => None,
        };
        self.limits.iter().filter_map(derived).collect()
    }

    /// Whether a limit is judged from the stored minutes.
    pub fn has_limit_on_minutes(&self) -> bool {
        self.limit(Period::Minute).is_some() || self.limit(DerivedPeriod::HalfHour).is_some()
    }
}

impl Limit {
    /// The limit in the unit of the point's readings. `None` for one on mass.
    pub fn at(&self, point: &Point) -> Option<f64> {
        match self.unit {
            None => Some(self.value),
            Some(LimitUnit::Concentration(unit)) => Some(unit.convert(self.value, point.unit, &point.solvent)),
            Some(LimitUnit::Kilograms) => None,
        }
    }

    fn is_on_mass(&self) -> bool {
        self.unit == Some(LimitUnit::Kilograms)
    }

    pub(super) fn check(&self, point: &Point, problems: &mut Problems) {
        problems.within(format_args!("a limit of point {:?}", point.id), self.value, LIMIT_VALUES);
        let mut require =
            |holds, problem: &str| problems.require(holds, format_args!("point {:?}: {problem}", point.id));
        if self.is_on_mass() {
            require(self.period == DerivedPeriod::Year.into(), "a limit in kg needs period = \"year\"");
            let has_airflow = point.airflow.is_some() || point.airflow_channel.is_some();
            require(has_airflow, "a limit in kg needs `airflow` or `airflow_channel`");
        }
        if self.period == DerivedPeriod::HalfHour.into() {
            let is_fast_enough = point.period_seconds.is_none_or(|seconds| seconds <= HALF_HOUR_SECONDS);
            require(is_fast_enough, "a limit on the half hour needs a value at least every half hour");
        }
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

    fn point(keys: &str) -> Result<Point, String> {
        let site = Site::from_toml(&format!("id = 'a'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{keys}"));
        site.map(|mut site| site.points.remove(0)).map_err(|error| error.to_string())
    }

    #[test]
    fn the_year_has_a_limit_on_its_mean_and_one_on_its_mass() {
        let limits = "limit = [{ value = 900, unit = 'kg', period = 'year' }, { value = 8, period = 'year' }]";
        let point = point(&format!("airflow = 100\n{limits}")).unwrap();
        assert_eq!((point.limit(DerivedPeriod::Year), point.mass_limit()), (Some(8.0), Some(900.0)));
        assert_eq!(point.derived_periods().into_iter().collect::<Vec<_>>(), [DerivedPeriod::Year]);
    }

    #[test]
    fn limits_that_cannot_be_judged_are_refused() {
        for (keys, cause) in [
            ("airflow = 100\nlimit = [{ value = 9, unit = 'kg' }]", "needs period = \"year\""),
            ("limit = [{ value = 9, unit = 'kg', period = 'year' }]", "needs `airflow`"),
            ("limit = [{ value = 9, unit = 't', period = 'year' }]", "or kg"),
            ("limit = [{ value = 9, period = '3h' }]", "rolling_2h"),
            ("period_seconds = 3600\nlimit = [{ value = 9, period = 'half_hour' }]", "every half hour"),
        ] {
            let message = point(keys).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn settings_out_of_range_are_named() {
        let text = "id = 'a'\npermit.least_availability = 120\nalarms.delay_minutes = nan";
        let message = Site::from_toml(text).unwrap_err().to_string();
        assert!(message.contains("least_availability must be from 0 to 100") && message.contains("delay_minutes"));
    }
}
