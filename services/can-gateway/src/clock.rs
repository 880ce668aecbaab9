//! What time it is, on a box whose clock may start in 1970, lag since a power cut, or jump.
//!
//! Everything is reckoned as a *start*: the time at which the process began, according to some clock. A clock that
//! runs true gives the same start whenever it is read.

use api::v1::ClockQuality;
use domain::{
    Micros,
    time::{END_OF_TIME, SECOND},
};

/// 2001-01-01. Clocks that were never set show 1970 or 2000.
const EARLIEST_PLAUSIBLE: Micros = 978_307_200 * SECOND;
/// A smaller disagreement is no error: it is within what a slow uplink does to the centre's word.
pub const TOLERANCE: Micros = 10 * SECOND;

/// How a scan in the spool came by its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// By the system's clock, before anything confirmed it. The epoch's correction applies, once there is one.
    Provisional = 0,
    Confirmed = 1,
    /// By the centre's clock, or by the system's after a jump.
    Estimated = 2,
}

impl Stamp {
    /// The time to send, and its quality.
    pub fn resolve(self, time: Micros, correction: Micros) -> (Micros, ClockQuality) {
        let (time, quality) = match self {
            Self::Provisional if correction != 0 => (time + correction, ClockQuality::Estimated),
            Self::Estimated => (time, ClockQuality::Estimated),
            _ => (time, quality_of(time)),
        };
        // A scan that no centre takes would hold up all those behind it.
        if (0..END_OF_TIME).contains(&time) { (time, quality) } else { (0, ClockQuality::Unset) }
    }
}

pub fn quality_of(time: Micros) -> ClockQuality {
    if time < EARLIEST_PLAUSIBLE { ClockQuality::Unset } else { ClockQuality::Good }
}

/// The system's clock and the time since the start, read together.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub system: Micros,
    pub uptime: Micros,
}

pub struct Clock {
    first_start: Micros,
    system_start: Micros,
    start_before_jump: Micros,
    centre_start: Option<Micros>,
    correction: Option<Micros>,
}

impl Clock {
    pub fn new(now: Moment) -> Self {
        let start = now.system - now.uptime;
        Self { first_start: start, system_start: start, start_before_jump: start, centre_start: None, correction: None }
    }

    /// Notices a jump. A jump to a plausible time is taken for the clock being set.
    pub fn observe(&mut self, now: Moment) {
        let start = now.system - now.uptime;
        if (start - self.system_start).abs() > TOLERANCE {
            self.start_before_jump = self.system_start;
            if now.system >= EARLIEST_PLAUSIBLE {
                self.confirm(start);
            }
        }
        self.system_start = start;
    }

    pub fn hear_centre(&mut self, centre_time: Micros, now: Moment) {
        self.observe(now);
        if centre_time >= EARLIEST_PLAUSIBLE {
            self.centre_start = Some(centre_time - now.uptime);
            self.confirm(centre_time - now.uptime);
        }
    }

    /// What to add to provisional times. It never changes once it is known.
    pub fn correction(&self) -> Option<Micros> {
        self.correction
    }

    /// The best guess at the time: the centre's, once heard.
    pub fn time(&self, now: Moment) -> Micros {
        self.centre_start.map_or(now.system, |start| start + now.uptime)
    }

    /// By how much the system's clock is behind the centre's, if that is more than the tolerance.
    pub fn error(&self) -> Option<Micros> {
        self.centre_start.map(|start| start - self.system_start).filter(|error| error.abs() > TOLERANCE)
    }

    /// Dates a scan that the system's clock put at `time`, a short while ago.
    pub fn stamp(&mut self, time: Micros, now: Moment) -> (Micros, Stamp) {
        self.observe(now);
        // A scan that was being assembled during a jump carries the time from before it.
        let age_by = |start: Micros| (start + now.uptime - time).abs();
        let jumped = (self.start_before_jump - self.system_start).abs() > TOLERANCE
            && age_by(self.start_before_jump) < age_by(self.system_start);
        let uptime = time - if jumped { self.start_before_jump } else { self.system_start };
        match (self.correction, self.error()) {
            (None, _) if (time - uptime - self.first_start).abs() <= TOLERANCE => (time, Stamp::Provisional),
            (None, _) => (self.first_start + uptime, Stamp::Provisional),
            (_, Some(error)) => (self.system_start + error + uptime, Stamp::Estimated),
            _ if jumped => (self.system_start + uptime, Stamp::Estimated),
            _ => (time, Stamp::Confirmed),
        }
    }

    fn confirm(&mut self, start: Micros) {
        let error = start - self.first_start;
        self.correction.get_or_insert(if error.abs() > TOLERANCE { error } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use domain::time::{DAY, HOUR};

    use super::*;

    /// When the process really started.
    const START: Micros = 20_000 * DAY;

    fn at(start: Micros, seconds: i64) -> Moment {
        Moment { system: start + seconds * SECOND, uptime: seconds * SECOND }
    }

    /// A scan from two seconds before `now`, by a system clock with the given start.
    fn scan(clock: &mut Clock, start: Micros, now: Moment) -> (Micros, Stamp) {
        clock.stamp(start + now.uptime - 2 * SECOND, now)
    }

    fn sent(clock: &Clock, (time, stamp): (Micros, Stamp)) -> (Micros, ClockQuality) {
        let (time, quality) = stamp.resolve(time, clock.correction().unwrap_or(0));
        ((time - START) / SECOND, quality)
    }

    #[test]
    fn a_right_clock_is_left_alone() {
        let mut clock = Clock::new(at(START, 0));
        let early = scan(&mut clock, START, at(START, 10));
        clock.hear_centre(START + 23 * SECOND, at(START, 20));
        let late = scan(&mut clock, START, at(START, 30));
        assert_eq!([early, late].map(|scan| sent(&clock, scan)), [(8, ClockQuality::Good), (28, ClockQuality::Good)]);
    }

    #[test]
    fn scans_from_1970_or_a_lagging_clock_are_dated_once_the_centre_answers() {
        for wrong in [0, START - 3 * HOUR] {
            let mut clock = Clock::new(at(wrong, 0));
            let early = scan(&mut clock, wrong, at(wrong, 10));
            assert_eq!(sent(&clock, early).1 == ClockQuality::Unset, wrong == 0);
            clock.hear_centre(START + 20 * SECOND, at(wrong, 20));
            let late = scan(&mut clock, wrong, at(wrong, 30));
            assert_eq!(
                [early, late].map(|scan| sent(&clock, scan)),
                [8, 28].map(|time| (time, ClockQuality::Estimated))
            );
            assert_eq!(clock.time(at(wrong, 40)), START + 40 * SECOND);
        }
    }

    #[test]
    fn setting_the_clock_dates_what_came_before_and_what_was_under_way() {
        let mut clock = Clock::new(at(0, 0));
        let early = scan(&mut clock, 0, at(0, 10));
        let under_way = scan(&mut clock, 0, at(START, 20));
        let late = scan(&mut clock, START, at(START, 22));
        let expected = [(8, ClockQuality::Estimated), (18, ClockQuality::Estimated), (20, ClockQuality::Good)];
        assert_eq!([early, under_way, late].map(|scan| sent(&clock, scan)), expected);
    }

    #[test]
    fn a_time_that_no_centre_takes_is_sent_as_unset() {
        assert_eq!([-1, END_OF_TIME].map(|time| Stamp::Confirmed.resolve(time, 0)), [(0, ClockQuality::Unset); 2]);
    }

    #[test]
    fn a_jump_away_from_the_centres_time_is_undone() {
        let mut clock = Clock::new(at(START, 0));
        clock.hear_centre(START + SECOND, at(START, 1));
        let after = scan(&mut clock, START + DAY, at(START + DAY, 50));
        assert_eq!((sent(&clock, after), clock.error()), ((48, ClockQuality::Estimated), Some(-DAY)));
    }
}
