//! A paint booth: shifts, and within them jobs that come in bursts of uneven length and strength.

use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, hours},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

#[derive(Clone, Copy, Debug)]
pub struct BoothSpec {
    /// The usual concentration during a job, in ppm.
    pub inlet: f64,
    /// The share of a shift that jobs fill.
    pub duty: f64,
    /// The hour (UTC) at which the fan starts, and how many hours it runs. `(0, 24)` never stops it.
    pub shift: (i64, i64),
    /// Working days a week, counted from Monday.
    pub days: i64,
}

impl Default for BoothSpec {
    fn default() -> Self {
        Self { inlet: 120.0, duty: 0.6, shift: (8, 10), days: 5 }
    }
}

/// What leaves the booth during one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Exhaust {
    /// Whether the fan runs.
    pub running: bool,
    /// The step's mean concentration, in ppm.
    pub concentration: f64,
}

/// The same seed gives the same jobs, whatever the steps.
#[derive(Clone, Debug)]
pub struct Booth {
    spec: BoothSpec,
    random: ChaCha8Rng,
    time: Micros,
    /// The end of the current job or pause, and its concentration.
    spell: (Micros, f64),
    /// The current day, with how full its order book is and how strong its paint.
    day: (i64, f64, f64),
}

const JOB_HOURS: f64 = 1.1;

/// A factor around 1 whose logarithm has the standard deviation `spread`.
pub(crate) fn scatter(random: &mut ChaCha8Rng, spread: f64) -> f64 {
    (spread * random.sample::<f64, _>(StandardNormal)).exp()
}

impl Booth {
    pub fn new(spec: BoothSpec, start: Micros, seed: u64) -> Self {
        Self {
            spec,
            random: ChaCha8Rng::seed_from_u64(seed),
            time: start,
            spell: (start, 0.0),
            day: (i64::MIN, 1.0, 1.0),
        }
    }

    pub fn runs_at(&self, time: Micros) -> bool {
        let since_start = time - self.spec.shift.0 * HOUR;
        // 1 January 1970 was a Thursday.
        let weekday = (since_start.div_euclid(DAY) + 3).rem_euclid(7);
        weekday < self.spec.days && since_start.rem_euclid(DAY) < self.spec.shift.1 * HOUR
    }

    /// Moves on by `duration`. Whether the fan runs is judged at the step's start.
    pub fn step(&mut self, duration: Micros) -> Exhaust {
        let (running, end) = (self.runs_at(self.time), self.time + duration);
        let mut sum = 0.0;
        while self.time < end {
            if self.time >= self.spell.0 {
                self.begin_spell();
            }
            let until = end.min(self.spell.0).min((self.time.div_euclid(HOUR) + 1) * HOUR);
            if self.runs_at(self.time) {
                sum += self.spell.1 * hours(until - self.time);
            }
            self.time = until;
        }
        Exhaust { running, concentration: if sum > 0.0 { sum / hours(duration) } else { 0.0 } }
    }

    fn begin_spell(&mut self) {
        let today = self.time.div_euclid(DAY);
        if self.day.0 != today {
            self.day = (today, scatter(&mut self.random, 0.5), scatter(&mut self.random, 0.08));
        }
        let (_, orders, paint) = self.day;
        let pause_hours = JOB_HOURS * (1.0 - self.spec.duty) / self.spec.duty / orders;
        let (mean_hours, level) = match self.spell.1 > 0.0 {
            true => (pause_hours, 0.0),
            false => (JOB_HOURS, self.spec.inlet * paint * scatter(&mut self.random, 0.3)),
        };
        let length = mean_hours * self.random.sample::<f64, _>(Exp1) * HOUR as f64;
        self.spell = (self.time + (length as Micros).clamp(MINUTE, 7 * DAY), level);
    }
}

#[cfg(test)]
mod tests {
    use domain::time::SECOND;

    use super::*;

    const MONDAY: Micros = 4 * DAY;

    fn week(step: Micros) -> (f64, f64) {
        let mut booth = Booth::new(BoothSpec::default(), MONDAY, 1);
        let steps: Vec<_> = (0..7 * DAY / step).map(|_| booth.step(step)).collect();
        let running = steps.iter().filter(|exhaust| exhaust.running).count() as f64;
        (running * hours(step), steps.iter().map(|exhaust| exhaust.concentration * hours(step)).sum())
    }

    #[test]
    fn a_week_holds_the_same_work_at_any_step() {
        let (fine, coarse) = (week(2 * SECOND), week(HOUR));
        assert!((fine.0 - 50.0).abs() < 1e-6 && coarse.0 == 50.0);
        assert!((fine.1 / coarse.1 - 1.0).abs() < 1e-9);
        assert!((2000.0..5500.0).contains(&coarse.1), "{coarse:?}");
    }
}
