//! The periods that a limit can be on.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Period;

/// Up to a week. A longer mean rolls by days.
const ROLLING_HOURS: RangeInclusive<u16> = 2..=168;
const ROLLING_DAYS: RangeInclusive<u16> = 2..=365;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum LimitPeriod {
    Stored(Period),
    Derived(DerivedPeriod),
}

/// A period whose means are not stored, but worked out from the stored minutes and hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DerivedPeriod {
    HalfHour,
    /// The last so many valid hours.
    RollingHours(u16),
    /// The valid hours of the last so many days that have any.
    RollingDays(u16),
    /// The calendar year.
    Year,
}

impl LimitPeriod {
    /// As in "the limit for the half hour".
    pub fn in_words(self) -> String {
        match self {
            Self::Stored(period) => period.as_str().to_owned(),
            Self::Derived(DerivedPeriod::HalfHour) => "half hour".to_owned(),
            Self::Derived(DerivedPeriod::RollingHours(hours)) => format!("{hours}-hour rolling period"),
            Self::Derived(DerivedPeriod::RollingDays(days)) => format!("{days}-day rolling period"),
            Self::Derived(DerivedPeriod::Year) => "year".to_owned(),
        }
    }

    /// The stored period that stands in for it in a forecast. The year is too long to have one.
    pub fn nearest_stored(self) -> Option<Period> {
        match self {
            Self::Stored(period) => Some(period),
            Self::Derived(DerivedPeriod::HalfHour | DerivedPeriod::RollingHours(..24)) => Some(Period::Hour),
            Self::Derived(DerivedPeriod::RollingHours(_) | DerivedPeriod::RollingDays(_)) => Some(Period::Day),
            Self::Derived(DerivedPeriod::Year) => None,
        }
    }

    fn rolling(name: &str) -> Option<Self> {
        let length = name.strip_prefix("rolling_")?;
        let count = |suffix: char, allowed: RangeInclusive<u16>| {
            length.strip_suffix(suffix)?.parse().ok().filter(|count| allowed.contains(count))
        };
        let hours = count('h', ROLLING_HOURS).map(DerivedPeriod::RollingHours);
        hours.or(count('d', ROLLING_DAYS).map(DerivedPeriod::RollingDays)).map(Self::Derived)
    }
}

impl Default for LimitPeriod {
    fn default() -> Self {
        Period::default().into()
    }
}

impl From<Period> for LimitPeriod {
    fn from(period: Period) -> Self {
        Self::Stored(period)
    }
}

impl From<DerivedPeriod> for LimitPeriod {
    fn from(period: DerivedPeriod) -> Self {
        Self::Derived(period)
    }
}

impl fmt::Display for LimitPeriod {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stored(period) => formatter.write_str(period.as_str()),
            Self::Derived(DerivedPeriod::HalfHour) => formatter.write_str("half_hour"),
            Self::Derived(DerivedPeriod::RollingHours(hours)) => write!(formatter, "rolling_{hours}h"),
            Self::Derived(DerivedPeriod::RollingDays(days)) => write!(formatter, "rolling_{days}d"),
            Self::Derived(DerivedPeriod::Year) => formatter.write_str("year"),
        }
    }
}

impl FromStr for LimitPeriod {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let derived = [DerivedPeriod::HalfHour, DerivedPeriod::Year].map(Self::Derived);
        let fixed = Period::ALL.map(Self::Stored).into_iter().chain(derived).find(|period| period.to_string() == name);
        fixed.or(Self::rolling(name)).ok_or_else(|| {
            let shown: String = name.chars().take(40).collect();
            format!(
                "{shown:?} is not a period; use minute, half_hour, hour, day, year, rolling_{}h to rolling_{}h, \
                 or rolling_{}d to rolling_{}d",
                ROLLING_HOURS.start(),
                ROLLING_HOURS.end(),
                ROLLING_DAYS.start(),
                ROLLING_DAYS.end(),
            )
        })
    }
}

impl TryFrom<String> for LimitPeriod {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_and_wrong_ones_show_the_choice() {
        for name in ["minute", "half_hour", "hour", "day", "rolling_3h", "rolling_168h", "rolling_30d", "year"] {
            assert_eq!(name.parse::<LimitPeriod>().unwrap().to_string(), name);
        }
        for wrong in ["", "month", "3h", "rolling_1h", "rolling_169h", "rolling_366d", "rolling_1.5h", "rolling_é"] {
            assert!(wrong.parse::<LimitPeriod>().unwrap_err().contains("rolling_2h to rolling_168h"), "{wrong}");
        }
    }
}
