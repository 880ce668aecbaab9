//! Readings in, verdicts out: what files, streams and calls all run.

use domain::{Micros, time::hours};
use serde::{Deserialize, Serialize};

use crate::{Cause, Hour, Meter, Method, Range, Sample, Setup, Tracker, meter::usable};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    pub replace: bool,
    /// Calendar hours; 0 once `replace` holds.
    pub remaining: Range<f64>,
    pub cause: Cause,
    /// The latest outlet was missing, so this rests on earlier ones.
    pub held: bool,
}

/// A causal state machine for one campaign. Every call must be given the same [`Setup`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessor {
    meter: Meter,
    /// Starts with the first sample.
    tracker: Option<Tracker>,
    /// The last outlet, which is all that the paper's tree sees.
    outlet: Option<f64>,
    held: bool,
}

impl Assessor {
    /// Returns the hour that the sample closed, if it did.
    pub fn push(&mut self, setup: &Setup, sample: Sample) -> Option<Hour> {
        let (closed, outlet) = (self.meter.push(sample), usable(sample.outlet));
        (self.outlet, self.held) = (outlet.or(self.outlet), outlet.is_none());
        let tracker = self.tracker(setup, sample.time);
        closed.inspect(|hour| tracker.take(setup, hour))
    }

    /// The campaign so far. If it has not begun, it does so at `time`.
    pub fn tracker(&mut self, setup: &Setup, time: Micros) -> &mut Tracker {
        self.tracker.get_or_insert_with(|| Tracker::new(setup, time))
    }

    /// Takes a row and answers for it.
    pub fn assess(&mut self, setup: &Setup, sample: Sample) -> Assessment {
        self.push(setup, sample);
        let (outlet, held) = (self.outlet, self.held);
        let tracker = self.tracker(setup, sample.time);
        let (replace, due) = (setup.says_replace(tracker, outlet), tracker.due());
        let remaining = due.time.map(|time| if replace { 0.0 } else { hours(time.saturating_sub(sample.time).max(0)) });
        Assessment { replace, remaining, cause: due.cause, held }
    }
}

impl Setup {
    /// The verdict, given the campaign and its last outlet. The paper's tree judges each outlet alone.
    pub fn says_replace(&self, tracker: &Tracker, outlet: Option<f64>) -> bool {
        let by_row = |outlet| self.method == Method::Paper && self.tree.says_replace(&[outlet]);
        tracker.latched().is_some() || outlet.is_some_and(by_row)
    }
}
