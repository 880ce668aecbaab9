use domain::{Micros, time::MINUTE};
use serde::{Deserialize, Serialize};

use super::Change;

/// A backlog that has stalled for this long is reported as far as it got.
const PATIENCE: Micros = 2 * MINUTE;
const LISTED: usize = 100;

/// What a backlog brought to light, held back so that it is told once.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Digest {
    /// The last change of each alarm.
    pub changes: Vec<Change>,
    /// Alarms that came and went, and made room for later ones.
    pub omitted: u32,
    draining_at: Micros,
}

impl Digest {
    pub fn hold(&mut self, change: Change, now: Micros) {
        self.draining_at = now;
        self.changes.retain(|held| held.alarm_id != change.alarm_id);
        let over = self.changes.iter().position(|held| held.cleared.is_some());
        if let Some(over) = over.filter(|_| self.changes.len() >= LISTED) {
            self.changes.remove(over);
            self.omitted += 1;
        }
        self.changes.push(change);
    }

    /// Notes that old data is still arriving.
    pub fn draining(&mut self, now: Micros) {
        self.draining_at = now;
    }

    pub fn release(&mut self, caught_up: bool, now: Micros) -> Option<Self> {
        (!self.changes.is_empty() && (caught_up || now - self.draining_at >= PATIENCE)).then(|| std::mem::take(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backlog_is_one_bounded_digest_that_keeps_what_is_still_open() {
        let mut digest = Digest::default();
        for alarm_id in 0..300 {
            digest.hold(Change { alarm_id, ..Change::default() }, 0);
            if alarm_id > 0 {
                digest.hold(Change { alarm_id, cleared: Some(1), ..Change::default() }, 0);
            }
        }
        digest.draining(5 * MINUTE);
        assert!(digest.release(false, 6 * MINUTE).is_none());
        let released = digest.release(false, 7 * MINUTE).unwrap();
        assert_eq!((released.changes.len(), released.omitted, released.changes[0].alarm_id), (100, 200, 0));
        assert!(digest.release(true, 8 * MINUTE).is_none());
    }
}
