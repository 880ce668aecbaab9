//! The spans of a point's past that are to be worked out again, and when to begin.

use std::ops::Range;

use domain::{
    Micros,
    time::{DAY, MINUTE, SECOND},
};
use serde::{Deserialize, Serialize};

/// Late scans come in runs, so the work waits until none has come for a moment, but not for ever.
const QUIET: Micros = SECOND;
const LONGEST_WAIT_FOR_QUIET: Micros = 30 * SECOND;
/// A site whose scans are always late gets one restatement in this time, after a burst of so many.
const PACE: Micros = 2 * MINUTE;
const BURST: i64 = 60;
const MOST_SPANS: usize = 16;
const MOST_REASONS: usize = 4;
const LATE_SCANS: &str = "late scans";
const IMPORTED_SCANS: &str = "imported scans";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirtySpan {
    pub times: Range<Micros>,
    /// If its only cause is scans: the journal's position from which they came. They may be mere repeats.
    pub scans_since: Option<i64>,
    reasons: Vec<String>,
}

impl DirtySpan {
    pub fn new(times: Range<Micros>, reason: &str) -> Self {
        Self { times, scans_since: None, reasons: vec![reason.to_owned()] }
    }

    pub fn of_late_scans(times: Range<Micros>, is_imported: bool) -> Self {
        Self::new(times, if is_imported { IMPORTED_SCANS } else { LATE_SCANS })
    }

    pub fn join(&mut self, other: Self) {
        self.times = self.times.start.min(other.times.start)..self.times.end.max(other.times.end);
        self.scans_since = self.scans_since.zip(other.scans_since).map(|(own, theirs)| own.min(theirs));
        for reason in other.reasons {
            if !self.reasons.contains(&reason) && self.reasons.len() < MOST_REASONS {
                self.reasons.push(reason);
            }
        }
    }

    pub fn reason(&self) -> String {
        self.reasons.join("; ")
    }

    pub fn is_imported(&self) -> bool {
        self.reasons == [IMPORTED_SCANS]
    }

    fn distance_to(&self, later: &Self) -> Micros {
        later.times.start.saturating_sub(self.times.end)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dirty {
    /// Oldest first.
    spans: Vec<DirtySpan>,
    due: Micros,
    /// The latest that more late scans can put it off to.
    deadline: Micros,
    /// When the pace allows the next.
    paced: Micros,
}

impl Dirty {
    pub fn due(&self) -> Option<Micros> {
        self.spans.first().map(|_| self.due)
    }

    pub fn first(&self) -> Option<&DirtySpan> {
        self.spans.first()
    }

    /// For a person's act, which waits for nothing.
    pub fn add_at_once(&mut self, span: DirtySpan, now: Micros) {
        self.insert(span);
        self.set_due(now);
    }

    pub fn add_when_quiet(&mut self, span: DirtySpan, now: Micros) {
        if self.spans.is_empty() {
            self.deadline = (now + LONGEST_WAIT_FOR_QUIET).max(self.paced);
        }
        self.due = (now + QUIET).max(self.paced).min(self.deadline);
        self.insert(span);
    }

    pub fn set_due(&mut self, time: Micros) {
        self.due = time;
        self.deadline = time;
    }

    /// Takes the oldest span, to begin work on it.
    pub fn begin(&mut self, now: Micros) -> Option<DirtySpan> {
        let span = self.take_before(Micros::MAX)?;
        self.paced = self.paced.max(now - BURST * PACE).min(now) + PACE;
        Some(span)
    }

    pub fn take_before(&mut self, time: Micros) -> Option<DirtySpan> {
        self.spans.first().is_some_and(|first| first.times.start < time).then(|| self.spans.remove(0))
    }

    pub fn clear(&mut self) {
        self.spans.clear();
    }

    /// Spans less than a day apart are worked through in one go anyway.
    fn insert(&mut self, span: DirtySpan) {
        let place = self.spans.partition_point(|other| other.times.start <= span.times.start);
        self.spans.insert(place, span);
        while let Some((distance, later)) =
            (1..self.spans.len()).map(|later| (self.spans[later - 1].distance_to(&self.spans[later]), later)).min()
            && (distance < DAY || self.spans.len() > MOST_SPANS)
        {
            let joined = self.spans.remove(later);
            self.spans[later - 1].join(joined);
        }
    }
}

#[cfg(test)]
mod tests {
    use domain::time::HOUR;

    use super::*;

    fn late(time: Micros) -> DirtySpan {
        DirtySpan::of_late_scans(time..time + 1, false)
    }

    #[test]
    fn spans_stay_few_and_cover_every_late_scan() {
        let mut dirty = Dirty::default();
        let times: Vec<_> = (0..200).map(|scan| scan * 7919 % 1000 * DAY).collect();
        for time in &times {
            dirty.add_when_quiet(late(*time), 0);
        }
        assert_eq!(dirty.spans.len(), MOST_SPANS);
        assert!(times.iter().all(|time| dirty.spans.iter().any(|span| span.times.contains(time))));
    }

    #[test]
    fn scans_that_are_always_late_are_restated_at_a_pace() {
        let mut dirty = Dirty::default();
        let mut begun = 0;
        for now in (DAY..DAY + 10 * HOUR).step_by(2 * SECOND as usize) {
            if dirty.due().is_some_and(|due| due <= now) && dirty.begin(now).is_some() {
                begun += 1;
            }
            dirty.add_when_quiet(late(now), now);
        }
        assert!((10 * HOUR / PACE..=10 * HOUR / PACE + BURST + 1).contains(&begun), "{begun}");
    }
}
