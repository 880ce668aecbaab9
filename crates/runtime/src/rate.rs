use std::sync::atomic::{AtomicI64, Ordering};

use domain::{Micros, time::SECOND};

/// Allows a steady number of calls or scans a second, and a second's worth of them at once.
#[derive(Debug, Default)]
pub struct RateLimit {
    /// When those allowed so far will have been paid for.
    clear_at: AtomicI64,
}

impl RateLimit {
    pub fn allows(&self, count: u32, per_second: u32, now: Micros) -> bool {
        let cost = i64::from(count) * SECOND / i64::from(per_second);
        let charge = |clear_at: Micros| {
            // A debt of more than two seconds can only come from a clock that was set back.
            let from = if clear_at > now + 2 * SECOND { now } else { clear_at.max(now) };
            (from + cost <= now + SECOND).then_some(from + cost)
        };
        self.clear_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_cut_off_and_the_allowance_returns() {
        let limit = RateLimit::default();
        let allowed = |now| (0..500).filter(|_| limit.allows(1, 100, now)).count();
        assert_eq!(allowed(1000 * SECOND), 100);
        assert_eq!(allowed(1000 * SECOND + SECOND / 2), 50);
        assert_eq!(allowed(10 * SECOND), 100);
    }
}
