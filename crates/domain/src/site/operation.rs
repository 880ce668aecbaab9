use std::ops::RangeInclusive;

use jiff::{civil::Time, tz::TimeZone};
use serde::Deserialize;

use super::Problems;
use crate::{Micros, time::timestamp};

/// The current above which a fan counts as running, in amperes, where nothing else is said.
pub const FAN_RUNNING_AMPERES: f64 = 0.5;
/// Wide enough for a channel that counts milliamperes.
const FAN_CURRENTS: RangeInclusive<f64> = 0.001..=1e6;
const DAYS_A_WEEK: usize = 7;

/// What tells that the plant behind a point is running.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
pub enum Running {
    FanCurrent {
        channel: String,
        #[serde(default = "fan_running_amperes")]
        above: f64,
    },
    /// A channel that is 0 when idle.
    Plc {
        channel: String,
    },
    Schedule(Schedule),
    /// Running while there is gas, and otherwise unknown: clean air may as well mean fresh carbon.
    Gas {},
}

fn fan_running_amperes() -> f64 {
    FAN_RUNNING_AMPERES
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// A shift on each of `days`, in the site's zone. One that ends no later than it begins runs into the next day.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub days: Vec<Day>,
    pub from: Time,
    pub to: Time,
}

impl Schedule {
    pub fn includes(&self, time: Micros, zone: &TimeZone) -> bool {
        let local = zone.to_datetime(timestamp(time));
        let works = |day: jiff::civil::Weekday| self.days.iter().any(|&own| own as i8 == day.to_monday_zero_offset());
        let (has_begun, has_ended) = (local.time() >= self.from, local.time() >= self.to);
        if self.from < self.to {
            works(local.weekday()) && has_begun && !has_ended
        } else {
            (works(local.weekday()) && has_begun) || (works(local.weekday().previous()) && !has_ended)
        }
    }
}

impl Running {
    pub(super) fn check(&self, point: &str, problems: &mut Problems) {
        match self {
            Self::FanCurrent { above, .. } => {
                problems.within(format_args!("the fan current of point {point:?}"), *above, FAN_CURRENTS);
            }
            Self::Schedule(schedule) => {
                problems
                    .require(!schedule.days.is_empty(), format_args!("the schedule of point {point:?} has no days"));
                let too_many = format_args!("the schedule of point {point:?} has more than {DAYS_A_WEEK} days");
                problems.require(schedule.days.len() <= DAYS_A_WEEK, too_many);
            }
            Self::Plc { .. } | Self::Gas {} => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_shift_belongs_to_the_day_it_begins() {
        let text = "by = 'schedule'\ndays = ['fri']\nfrom = '22:00'\nto = '06:00'";
        let Running::Schedule(schedule) = toml::from_str(text).unwrap() else { panic!("not a schedule") };
        let zone = TimeZone::get("Asia/Seoul").unwrap();
        let at = |time: &str| schedule.includes(time.parse::<jiff::Timestamp>().unwrap().as_microsecond(), &zone);
        assert!(at("2026-01-02T22:00+09") && at("2026-01-03T05:59+09"));
        assert!(!at("2026-01-02T05:00+09") && !at("2026-01-03T06:00+09") && !at("2026-01-03T23:00+09"));
    }
}
