//! Watches a point's averages against its limits as they come.

use domain::{
    Micros, Site,
    site::{Period, Point},
    time::{HOUR, MINUTE},
};
use serde::{Deserialize, Serialize};

use crate::{Average, Averager, Ended, Span, Status, Terms, tally::Sum};

/// An average that is above its limit, or far enough below it to clear the alarm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitFinding {
    pub period: Period,
    pub time: Micros,
    /// The mean, where it is above the limit.
    pub above: Option<f64>,
    pub at_least: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LimitWatch {
    /// Minutes of the running hour that have a mean.
    minutes: u32,
    /// The valid hours of the running day, but for `last_hour`, which may be judged again.
    day: Sum,
    last_hour: Option<(Span, f64)>,
    /// The hours of the running day in which the source stood still.
    stopped_hours: u32,
}

impl LimitWatch {
    /// Judges what has ended, and an hour or day that can no longer end below its limit, so that nobody waits for
    /// bad news.
    pub fn judge(&mut self, ended: &Ended, averager: &Averager, site: &Site, point: &Point) -> Vec<LimitFinding> {
        let (mut findings, hysteresis) = (Vec::new(), site.alarms.hysteresis);
        let mut find = |period, time, mean: Option<f64>, stopped: bool, at_least| {
            let Some(limit) = point.limit(period) else { return };
            let above = mean.filter(|mean| *mean > limit);
            if above.is_some() || mean.map_or(stopped, |mean| mean <= limit * (1.0 - hysteresis / 100.0)) {
                findings.push(LimitFinding { period, time, above, at_least });
            }
        };
        let certain = |period, sum: &Sum, share: f64| {
            sum.mean().filter(|mean| point.limit(period).is_some_and(|limit| mean * share > limit))
        };
        let stopped = |average: &Average| Status::LEFT_OUT.contains(&average.status);

        if let Some((span, tally)) = &ended.minute {
            let minute = Average::of_minute(*span, tally, &Terms::default());
            find(Period::Minute, span.end, minute.mean, stopped(&minute), minute.at_least);
            self.minutes += u32::from(minute.mean.is_some());
            let (hour, so_far) = averager.hour();
            let share = (Micros::from(self.minutes) * MINUTE) as f64 / hour.duration() as f64;
            if let (None, Some(mean)) = (&ended.hour, certain(Period::Hour, &so_far.whole.counted, share)) {
                find(Period::Hour, span.end, Some(mean), false, so_far.whole.at_least > 0);
            }
        }
        if let Some((span, tally)) = &ended.hour {
            let hour = Average::of_hour(*span, tally, &Terms::default());
            // An hour with gaps can raise the alarm, but is no evidence for clearing it.
            let telling = |mean: &f64| hour.status == Status::Valid || Some(*mean) > point.limit(Period::Hour);
            find(Period::Hour, span.end, hour.mean.filter(telling), stopped(&hour), hour.at_least);
            self.minutes = 0;
            self.stopped_hours += u32::from(stopped(&hour));
            self.last_hour.filter(|last| last.0 != *span).iter().for_each(|last| self.day.add(last.1));
            self.last_hour = hour.mean.filter(|_| hour.status == Status::Valid).map(|mean| (*span, mean));
            let (day, length) = (self.day_so_far(), averager.day().duration());
            let share = (Micros::from(day.count) * HOUR) as f64 / length as f64;
            if let (None, Some(mean)) = (ended.day, certain(Period::Day, &day, share)) {
                find(Period::Day, span.end, Some(mean), false, false);
            }
        }
        if let Some(day) = ended.day {
            // As with an hour, too few valid values can raise the alarm but not clear it.
            let (valid, operating) = (self.day_so_far(), day.duration() / HOUR - Micros::from(self.stopped_hours));
            let is_valid = 100.0 * f64::from(valid.count) >= site.permit.least_availability * operating as f64;
            let telling = |mean: &f64| is_valid || Some(*mean) > point.limit(Period::Day);
            find(Period::Day, day.end, valid.mean().filter(telling), false, false);
            *self = Self::default();
        }
        findings
    }

    /// The point's unit has become `factor` times smaller.
    pub fn scale(&mut self, factor: f64) {
        self.day.scale(factor);
        if let Some((_, mean)) = &mut self.last_hour {
            *mean *= factor;
        }
    }

    fn day_so_far(&self) -> Sum {
        let mut day = self.day;
        self.last_hour.iter().for_each(|last| day.add(last.1));
        day
    }
}

#[cfg(test)]
mod tests {
    use domain::time::DAY;
    use jiff::tz::TimeZone;

    use super::*;
    use crate::{Additions, testing::samples};

    /// The findings on a limit of 50, each as minutes from midnight and whether the mean is above it.
    fn findings(period: &str, step: Micros, letters: &str) -> Vec<(i64, bool)> {
        let limit = format!("limit = [{{ value = 50, period = '{period}' }}]\n[alarms]\nhysteresis = 10");
        let site = Site::from_toml(&format!("id = 'a'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{limit}")).unwrap();
        let (mut averager, mut watch, mut found) = (Averager::default(), LimitWatch::default(), Vec::new());
        for sample in samples(DAY, step, letters) {
            if let Some(ended) = averager.add(&sample, &TimeZone::UTC, sample.time, &mut Additions::default()) {
                found.extend(watch.judge(&ended, &averager, &site, &site.points[0]));
            }
        }
        found.iter().map(|finding| ((finding.time - DAY) / MINUTE, finding.above.is_some())).collect()
    }

    #[test]
    fn nothing_is_found_within_the_hysteresis_or_without_a_value() {
        assert_eq!(findings("minute", MINUTE, "65x4-1"), [(1, true), (4, false), (5, false)]);
    }

    #[test]
    fn an_hour_is_called_once_it_cannot_end_below_its_limit() {
        // At 90, the 34th minute takes the sum past 60 times 50.
        assert_eq!(findings("hour", MINUTE, &"9".repeat(35)), [(34, true)]);
        assert_eq!(findings("hour", MINUTE, &("9".repeat(20) + &"1".repeat(41))), [(60, false)]);
    }

    #[test]
    fn an_hour_with_gaps_raises_but_never_clears() {
        assert_eq!(findings("hour", 15 * MINUTE, "9xxx 1xxx 1111 1"), [(60, true), (180, false)]);
    }

    #[test]
    fn a_day_is_judged_by_its_valid_hours() {
        let day = "----".repeat(20) + "6666 6666 1xxx ---- -";
        assert_eq!(findings("day", 15 * MINUTE, &day), [(24 * 60, true)]);
        assert_eq!(findings("day", 15 * MINUTE, &"9".repeat(57)), [(14 * 60, true)]);
    }

    #[test]
    fn only_a_valid_day_clears() {
        let day = |rest: &str| findings("day", 15 * MINUTE, &("1111".to_owned() + &rest.repeat(23) + "1"));
        assert_eq!((day("----"), day("xxxx")), (vec![(24 * 60, false)], vec![]));
    }
}
