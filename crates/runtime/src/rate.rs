use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
};

use domain::{Micros, time::SECOND};

/// Allows a steady number of calls or scans a second, and a second's worth of them at once.
#[derive(Debug, Default)]
pub struct RateLimit {
    /// When those allowed so far will have been paid for.
    clear_at: AtomicI64,
}

impl RateLimit {
    pub fn allows(&self, count: u32, per_second: u32, now: Micros) -> bool {
        self.reserve(count, per_second, now, 0).is_some()
    }

    /// How long to wait until so many more are allowed, unless that is longer than `longest_wait`.
    pub fn reserve(&self, count: u32, per_second: u32, now: Micros, longest_wait: Micros) -> Option<Micros> {
        let cost = i64::from(count) * SECOND / i64::from(per_second);
        let latest = now + SECOND + longest_wait;
        let charge = |clear_at: Micros| {
            // A debt beyond all that is ever granted can only come from a clock that was set back.
            let from = if clear_at > latest + SECOND { now } else { clear_at.max(now) };
            Some(from + cost).filter(|clear_at| *clear_at <= latest)
        };
        let before = self.clear_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).ok()?;
        Some((charge(before)? - now - SECOND).max(0))
    }
}

/// A limit for each site.
#[derive(Default)]
pub struct SiteLimits(Mutex<HashMap<String, Arc<RateLimit>>>);

impl SiteLimits {
    pub fn of(&self, site_id: &str) -> Arc<RateLimit> {
        self.0.lock().unwrap().entry(site_id.to_owned()).or_default().clone()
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

    #[test]
    fn those_who_may_wait_are_spaced_out_and_then_refused() {
        let limit = RateLimit::default();
        let waits: Vec<_> = (0..5).map(|_| limit.reserve(1, 2, 1000 * SECOND, SECOND)).collect();
        assert_eq!(waits, [Some(0), Some(0), Some(SECOND / 2), Some(SECOND), None]);
    }
}
