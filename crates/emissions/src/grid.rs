//! A point's hours and days through changes of the site's time zone, and its times out of service.

use domain::{Micros, site::Period};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Average, Hours, Span};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Era {
    start: Micros,
    #[serde(with = "jiff::fmt::serde::tz::required")]
    zone: TimeZone,
}

/// A new zone takes over at a midnight of the old one, and its first hour and day are cut short there. So periods
/// leave no gap and never overlap, and each hour lies in one day.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    /// Oldest first. The first has no beginning.
    eras: Vec<Era>,
    out_of_service: Vec<Span>,
}

impl Grid {
    pub fn new(zone: &TimeZone) -> Self {
        Self { eras: vec![Era { start: Micros::MIN, zone: zone.clone() }], out_of_service: Vec::new() }
    }

    /// Has `zone` take over once the day that holds `time` has ended or, without a time, for all time.
    pub fn change_zone(&mut self, zone: &TimeZone, time: Option<Micros>) {
        let Some(time) = time else {
            self.eras = Self::new(zone).eras;
            return;
        };
        if self.eras.last().is_some_and(|last| last.zone == *zone) {
            return;
        }
        let start = self.span(Period::Day, time).end;
        self.eras.retain(|era| era.start < start);
        if self.zone(start) != zone {
            self.eras.push(Era { start, zone: zone.clone() });
        }
    }

    /// Notes whether the point is in service from `time` on, and gives whether that is a change.
    pub fn set_service(&mut self, is_in_service: bool, time: Micros) -> bool {
        match self.out_of_service.last_mut().filter(|out| out.end == Micros::MAX) {
            Some(out) if is_in_service => out.end = time,
            None if !is_in_service => self.out_of_service.push(Span { start: time, end: Micros::MAX }),
            _ => return false,
        }
        true
    }

    /// The minute, hour or day in which `time` lies.
    pub fn span(&self, period: Period, time: Micros) -> Span {
        let era = &self.eras[self.era_at(time)];
        Span::of(period, time, &era.zone).after(era.start)
    }

    pub fn zone(&self, time: Micros) -> &TimeZone {
        &self.eras[self.era_at(time)].zone
    }

    /// Counts the hours of part of a day.
    pub(crate) fn count(&self, stored: &[Average], monitored: Span) -> Hours {
        Hours::count_in_service(stored, monitored, &self.out_of_service, self.zone(monitored.start))
    }

    fn era_at(&self, time: Micros) -> usize {
        self.eras.partition_point(|era| era.start <= time) - 1
    }
}

#[cfg(test)]
mod tests {
    use domain::time::{HOUR, MINUTE};

    use super::*;
    use crate::testing::at;

    #[test]
    fn a_new_zone_takes_over_at_the_old_one_s_midnight() {
        let mut grid = Grid::new(&TimeZone::UTC);
        grid.change_zone(&TimeZone::get("Asia/Kolkata").unwrap(), Some(at("2026-03-10T12:10Z")));
        let midnight = at("2026-03-11T00:00Z");
        assert_eq!(grid.span(Period::Day, midnight - 1), Span { start: midnight - 24 * HOUR, end: midnight });
        assert_eq!(grid.span(Period::Day, midnight), Span { start: midnight, end: at("2026-03-11T18:30Z") });
        assert_eq!(grid.span(Period::Hour, midnight), Span { start: midnight, end: midnight + 30 * MINUTE });

        // A change that is taken back the same day leaves no trace.
        grid.change_zone(&TimeZone::UTC, Some(at("2026-03-10T15:00Z")));
        assert_eq!(grid.eras.len(), 1);
    }
}
