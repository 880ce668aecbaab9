//! What part of its hour a reading stands for, by its source's period.

use std::ops::Range;

use domain::{
    Micros,
    time::{HOUR, MINUTE, SECOND},
};

pub(crate) const QUARTER: Micros = 15 * MINUTE;
/// A source may stamp a value early by one part in so many of its period.
const EARLY_BY: Micros = 20;
/// How early a reading of the slowest source may be.
pub const MOST_EARLY: Micros = HOUR / EARLY_BY;
/// A period this close to a whole fraction of the hour, in readings an hour, is taken as that fraction.
const NEARLY: f64 = 0.15;
/// Ten minutes, less some jitter.
const TOO_SLOW_FOR_MINUTES: Micros = 570 * SECOND;

/// A source's period, as the equal parts of an hour that can each expect a reading.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    period: Micros,
    parts: i64,
}

impl Pace {
    pub fn of(period: Micros) -> Self {
        if period <= MINUTE {
            return Self { period: MINUTE, parts: 60 };
        }
        Self { period, parts: ((HOUR as f64 / period as f64 + NEARLY) as i64).max(1) }
    }

    /// Whether some minutes get no reading.
    pub fn is_slow(self) -> bool {
        self.period > MINUTE
    }

    pub fn deserves_minutes(self) -> bool {
        self.period < TOO_SLOW_FOR_MINUTES
    }

    /// Whether a quarter of an hour gets one reading at most.
    pub fn spans_quarters(self) -> bool {
        self.parts <= 4
    }

    /// The most readings that a slow source gives in so long.
    pub fn readings_in(self, duration: Micros) -> f64 {
        (duration as f64 / self.period as f64 - NEARLY).ceil()
    }

    /// When a reading counts. One that is stamped just before its quarter of an hour is moved there, or jitter would
    /// leave some quarters with two readings and others with none. Every time zone has the same quarters.
    pub fn counted_time(self, time: Micros) -> Micros {
        if !self.spans_quarters() {
            return time;
        }
        time.max((time + self.tolerance()).div_euclid(QUARTER) * QUARTER)
    }

    /// The minutes of its hour that a reading stands for, when `elapsed` of the hour has passed.
    pub fn minutes(self, elapsed: Micros) -> Range<i64> {
        let part = (elapsed.saturating_add(self.tolerance()) / (HOUR / self.parts)).clamp(0, self.parts - 1);
        part * 60 / self.parts..(part + 1) * 60 / self.parts
    }

    /// The quarters of its hour that a reading stands for.
    pub fn quarters(self, elapsed: Micros) -> Range<usize> {
        if !self.spans_quarters() {
            let quarter = (elapsed / QUARTER).clamp(0, 3) as usize;
            return quarter..quarter + 1;
        }
        let minutes = self.minutes(elapsed);
        minutes.start as usize / 15..(minutes.end as usize).div_ceil(15)
    }

    fn tolerance(self) -> Micros {
        HOUR / self.parts / EARLY_BY
    }
}
