//! When a booth works and how hard, learnt as it goes.
//!
//! An hour is *active* while the shift runs. *Work* is load counted in hours at the usual inlet, and *duty* is the work
//! done in an active hour.

use domain::{Micros, site::BedDescription, time::HOUR};
use serde::{Deserialize, Serialize};

pub const HOURS: usize = 168;
/// A fan that has run this long without a stop says nothing about the shift.
const ENDLESS_RUN: u8 = 24;
/// Without a running signal, a pause this short between jobs belongs to the shift.
const PAUSE: usize = 3;
/// How many weeks an hour's share remembers.
const MEMORY: f32 = 3.0;
/// No forecast looks further ahead.
const MOST_WEEKS: f64 = 520.0;

/// The hour of the week, from Monday 00:00 UTC, of an hour counted from Thursday 1 January 1970.
fn slot(hour: i64) -> usize {
    (hour + 72).rem_euclid(HOURS as i64) as usize
}

/// The share of each hour of the week that is active, as a description has it.
pub fn described(bed: &BedDescription) -> Vec<f32> {
    let active = |slot: i32| {
        let since_start = (slot + i32::from(bed.utc_offset) - i32::from(bed.work.start)).rem_euclid(HOURS as i32);
        since_start / 24 < bed.work.days.into() && since_start % 24 < bed.work.hours.into()
    };
    (0..HOURS as i32).map(|slot| f32::from(active(slot))).collect()
}

/// What one hour showed of the booth.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub hour: i64,
    pub running: Option<f64>,
    pub job: bool,
    pub work: f64,
    /// From 0 to 1: how well a job would have shown. Behind fresh carbon it may not.
    pub clarity: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Week {
    /// For each hour of the week, its active share and the weeks of evidence behind that.
    shares: Vec<(f32, f32)>,
    /// Hours since the last active one, with their certainty. They count only if work resumes within a week, so a
    /// shutdown leaves the pattern alone. `None` during one.
    waiting: Option<Vec<(u8, f32)>>,
    run: u8,
    /// Active hours since the last job.
    quiet: f64,
    work: f64,
    active: f64,
}

impl Week {
    /// Starts from `shares`, which count as `weeks` of evidence, and a duty that counts as `hours`.
    pub fn new(shares: &[f32], weeks: f32, duty: f64, hours: f64) -> Self {
        let shares = shares.iter().map(|share| (*share, weeks)).collect();
        Self { shares, waiting: Some(Vec::new()), run: 0, quiet: 0.0, work: duty * hours, active: hours }
    }

    pub fn shares(&self) -> Vec<f32> {
        self.shares.iter().map(|share| share.0).collect()
    }

    /// The shares as learnt in the hours `seen`. If those are less than a week, the other days are taken to be alike.
    pub fn shares_from(&self, seen: std::ops::Range<i64>) -> Vec<f32> {
        let mut shares = self.shares();
        for hour in seen.end..seen.start + HOURS as i64 {
            let alike = seen.clone().filter(|other| (hour - other) % 24 == 0).map(|other| self.activity(other, None));
            shares[slot(hour)] = crate::stats::mean(alike).unwrap_or(0.0) as f32;
        }
        shares
    }

    pub fn duty(&self) -> f64 {
        (self.work / self.active.max(1e-9)).max(1e-3)
    }

    /// The active hours that the duty rests on.
    pub fn evidence(&self) -> f64 {
        self.active
    }

    /// The running signal, where it tells the shift.
    pub fn trusted(&self, running: Option<f64>) -> Option<f64> {
        running.filter(|share| *share < 1.0 || self.run < ENDLESS_RUN)
    }

    /// How much of `hour` is expected to be active.
    pub fn activity(&self, hour: i64, running: Option<f64>) -> f64 {
        self.trusted(running).unwrap_or(self.shares[slot(hour)].0.into())
    }

    /// Returns the active hours that this one adds.
    pub fn learn(&mut self, seen: Sighting) -> f64 {
        let running = self.trusted(seen.running);
        self.run = if seen.running == Some(1.0) { self.run.saturating_add(1) } else { 0 };
        let (active, certainty) = running.map_or((seen.job.into(), seen.clarity as f32), |share| (share, 1.0));
        if active == 0.0 {
            self.waiting.take_if(|waiting| waiting.len() >= HOURS);
            self.waiting.iter_mut().for_each(|waiting| waiting.push((slot(seen.hour) as u8, certainty)));
            return 0.0;
        }
        let waiting = self.waiting.replace(Vec::new()).unwrap_or_default();
        let paused = running.is_none() && waiting.len() <= PAUSE;
        let added = active + if paused { waiting.len() as f64 } else { 0.0 };
        waiting.into_iter().for_each(|(slot, certainty)| self.count(slot.into(), paused.into(), certainty));
        self.count(slot(seen.hour), active as f32, certainty);

        self.quiet += added * seen.clarity;
        if seen.job {
            // A fan left running through a shutdown counts as two slack days at most.
            let quiet = std::mem::take(&mut self.quiet).min(20.0);
            let kept = 1.0 - quiet / 600.0;
            (self.work, self.active) = (self.work * kept + seen.work * seen.clarity, self.active * kept + quiet);
        }
        added
    }

    fn count(&mut self, slot: usize, active: f32, certainty: f32) {
        let (share, weeks) = &mut self.shares[slot];
        *weeks = weeks.min(MEMORY) + certainty;
        *share += (active - *share) * certainty / weeks.max(1e-6);
    }

    fn weekly(&self) -> f64 {
        self.shares.iter().map(|share| f64::from(share.0)).sum()
    }

    /// The variance that uncertain attendance adds for each active hour. Whole half-days come and go together.
    pub fn irregularity(&self) -> f64 {
        let spread: f32 = self.shares.iter().map(|share| share.0 * (1.0 - share.0)).sum();
        4.0 * f64::from(spread) / self.weekly().max(1.0)
    }

    /// The active hours expected in the hours `from..to`.
    pub fn active_between(&self, from: i64, to: i64) -> f64 {
        let (weeks, rest) = ((to - from).max(0) / HOURS as i64, (to - from).max(0) % HOURS as i64);
        let whole = if weeks > 0 { weeks as f64 * self.weekly() } else { 0.0 };
        whole + (from..from + rest).map(|hour| self.activity(hour, None)).sum::<f64>()
    }

    /// When `active` hours will have passed, counting from the start of hour `from`.
    pub fn time_after(&self, from: i64, active: f64) -> Micros {
        let weekly = self.weekly().max(1e-6);
        let weeks = ((active / weekly).ceil() - 1.0).clamp(0.0, MOST_WEEKS);
        let (first, mut left) = (from + weeks as i64 * HOURS as i64, active - weeks * weekly);
        for hour in first..first + HOURS as i64 {
            let share = self.activity(hour, None);
            if left <= share {
                return hour * HOUR + (left.max(0.0) / share.max(1e-9) * HOUR as f64) as Micros;
            }
            left -= share;
        }
        (first + HOURS as i64) * HOUR
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONDAY: i64 = 96;

    fn in_shift(hour: i64) -> bool {
        slot(hour) < 120 && (8..18).contains(&(hour % 24))
    }

    fn watch(week: &mut Week, hours: std::ops::Range<i64>, job: impl Fn(i64) -> bool) {
        for hour in hours {
            week.learn(Sighting { hour, running: None, job: job(hour), work: job(hour).into(), clarity: 1.0 });
        }
    }

    #[test]
    fn the_shift_is_inferred_from_jobs_and_survives_a_shutdown() {
        let mut week = Week::new(&[0.0; HOURS], 0.0, 0.0, 0.0);
        let job = |hour| in_shift(hour) && hour % 24 != 12;
        watch(&mut week, MONDAY..MONDAY + 336, job);
        watch(&mut week, MONDAY + 336..MONDAY + 1008, |_| false);
        watch(&mut week, MONDAY + 1008..MONDAY + 1032, job);
        assert_eq!(week.active_between(MONDAY, MONDAY + 336), 100.0);
        assert!((week.duty() - 0.9).abs() < 0.01);
        assert_eq!(week.time_after(MONDAY, 50.0), (MONDAY + 4 * 24 + 18) * HOUR);
        assert_eq!(week.time_after(MONDAY, 50.5), (MONDAY + 168 + 8) * HOUR + HOUR / 2);
    }
}
