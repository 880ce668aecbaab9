//! A source's own period, as its scans' times show it.

use domain::{
    Micros,
    time::{HOUR, MINUTE},
};
use serde::{Deserialize, Serialize};

/// Shorter steps are all taken as one kind, since nothing depends on their length.
const SHORTEST_SLOW_STEP: Micros = 3 * MINUTE / 2;
/// A step within this share of a whole fraction of the hour is taken as that.
const JITTER: f64 = 0.1;
/// So many like steps in a row change the period. Fewer are lost scans, or extra ones.
const STEPS_TO_CHANGE: u8 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cadence {
    /// Zero for a fast source.
    period: Option<Micros>,
    /// Another period that the latest steps have had, and their number.
    rival: Option<(Micros, u8)>,
}

impl Cadence {
    pub fn period(&self) -> Option<Micros> {
        self.period
    }

    pub fn observe(&mut self, step: Micros) {
        let rival = self.rival.take();
        let Some(seen) = period_of(step) else { return };
        if *self.period.get_or_insert(seen) == seen {
            return;
        }
        let steps = rival.filter(|(period, _)| *period == seen).map_or(0, |(_, steps)| steps) + 1;
        if steps == STEPS_TO_CHANGE {
            self.period = Some(seen);
        } else {
            self.rival = Some((seen, steps));
        }
    }
}

/// `None` for a silence.
fn period_of(step: Micros) -> Option<Micros> {
    if step < SHORTEST_SLOW_STEP {
        return Some(0);
    }
    let fraction = HOUR / ((HOUR + step / 2) / step).max(1);
    if (step - fraction).abs() as f64 <= JITTER * fraction as f64 {
        return Some(fraction);
    }
    (step < HOUR).then_some((step + MINUTE / 2) / MINUTE * MINUTE)
}

#[cfg(test)]
mod tests {
    use domain::time::SECOND;

    use super::*;

    fn minutes_after(steps_in_seconds: &[i64]) -> Option<i64> {
        let mut cadence = Cadence::default();
        for step in steps_in_seconds {
            cadence.observe(step * SECOND);
        }
        cadence.period().map(|period| period / MINUTE)
    }

    #[test]
    fn jitter_and_lost_scans_leave_the_period_and_a_new_rate_changes_it() {
        assert_eq!(minutes_after(&[1790, 1815, 3600, 600, 1200, 1800]), Some(30));
        assert_eq!(minutes_after(&[2, 2, 1800, 1800, 2, 1800]), Some(0));
        assert_eq!(minutes_after(&[2, 3590, 3610, 3600]), Some(60));
        assert_eq!(minutes_after(&[2700, 2700]), Some(45));
        assert_eq!(minutes_after(&[7200, 7200, 7200]), None);
    }
}
