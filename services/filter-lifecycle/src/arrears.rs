//! What a bed has to work out again, and when to begin.

use std::{collections::BTreeSet, ops::Range};

use domain::{
    Micros,
    time::{DAY, SECOND},
};
use serde::{Deserialize, Serialize};

use crate::recount::Recount;

/// Late readings come in runs, so the work waits until none has come for a moment, but not for ever.
pub const QUIET: Micros = SECOND;
const LONGEST_WAIT_FOR_QUIET: Micros = 60 * SECOND;
/// A status waits this long for a past that is being worked out again.
const LONGEST_HOLD: Micros = 60 * SECOND;

#[derive(Default, Serialize, Deserialize)]
pub struct Arrears {
    /// The times of readings that the hours do not yet count as they stand.
    pub readings: Option<Range<Micros>>,
    pub recount: Option<Box<Recount>>,
    /// The start of the first hour that the tracker has not taken as it stands.
    pub hours_since: Option<Micros>,
    /// The bed's points that have readings yet to be restated.
    pub pending_point_ids: BTreeSet<String>,
    /// Since when a status has been held back.
    held_since: Option<Micros>,
    first_marked: Micros,
    last_marked: Micros,
}

impl Arrears {
    /// The time from which the bed's results may yet change.
    pub fn since(&self) -> Option<Micros> {
        let readings = self.readings.as_ref().map(|times| times.start);
        let recount = self.recount.as_ref().map(|recount| recount.settled);
        [readings, recount, self.hours_since].into_iter().flatten().min()
    }

    pub fn due(&self) -> Option<Micros> {
        if self.recount.is_some() {
            return Some(0);
        }
        // A long restatement is followed as it goes.
        let is_long = self.readings.as_ref().is_some_and(|times| times.end.saturating_sub(times.start) > DAY);
        let longest_wait = if is_long { 2 * QUIET } else { LONGEST_WAIT_FOR_QUIET };
        self.since().map(|_| (self.last_marked + QUIET).min(self.first_marked + longest_wait))
    }

    fn is_clear(&self) -> bool {
        self.since().is_none() && self.pending_point_ids.is_empty()
    }

    /// Whether a status is to wait, as it would rest on readings that are about to change.
    pub fn holds_status(&mut self, now: Micros) -> bool {
        let since = self.held_since.take().unwrap_or(now);
        if !self.is_clear() && now - since < LONGEST_HOLD {
            self.held_since = Some(since);
        }
        self.held_since.is_some()
    }

    pub fn held_until(&self) -> Option<Micros> {
        self.held_since.filter(|_| !self.is_clear()).map(|since| since + LONGEST_HOLD)
    }

    pub fn add_readings(&mut self, mut times: Range<Micros>, now: Micros) {
        if let Some(recount) = self.recount.as_mut().filter(|recount| recount.next <= times.start) {
            recount.changed_until = recount.changed_until.max(times.end);
            return;
        }
        self.mark(now);
        // A recount that has passed them must go back.
        let given_up = self.recount.take().map(|recount| recount.settled..recount.changed_until.max(recount.next));
        for other in given_up.into_iter().chain(self.readings.take()) {
            times = times.start.min(other.start)..times.end.max(other.end);
        }
        self.readings = Some(times);
    }

    pub fn add_hours(&mut self, since: Micros, now: Micros) {
        self.mark(now);
        self.hours_since = Some(self.hours_since.unwrap_or(since).min(since));
    }

    fn mark(&mut self, now: Micros) {
        if self.since().is_none() || self.recount.is_some() {
            self.first_marked = now;
        }
        self.last_marked = now;
    }
}
