//! Readings in, verdicts out: what files, streams and calls all run.

use domain::{
    Micros,
    time::{HOUR, hours, timestamp},
};
use serde::{Deserialize, Serialize};

use crate::{Cause, Error, Meter, Method, Range, Sample, Setup, Tracker, meter::usable};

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
    latest: Option<Micros>,
}

impl Assessor {
    /// The campaign so far. If it has not begun, it does so at `time`.
    pub fn tracker(&mut self, setup: &Setup, time: Micros) -> &mut Tracker {
        self.tracker.get_or_insert_with(|| Tracker::new(setup, time))
    }

    /// A spot measurement of the efficiency, in percent, at the row just assessed. Answers for that row again.
    pub fn measure(&mut self, setup: &Setup, sample: Sample, efficiency: f64) -> Assessment {
        let outlet = self.outlet;
        let tracker = self.tracker(setup, sample.time);
        tracker.measure(setup, sample.time, efficiency);
        Assessment { held: usable(sample.outlet).is_none(), ..setup.assess(tracker, sample.time, outlet) }
    }

    /// Takes a row and answers for it.
    pub fn assess(&mut self, setup: &Setup, sample: Sample) -> Result<Assessment, Error> {
        let latest = self.latest.map_or(sample.time, |latest| latest.max(sample.time));
        if latest.saturating_sub(sample.time) > HOUR {
            return Err(Error::OutOfOrder {
                time: timestamp(sample.time).to_string(),
                latest: timestamp(latest).to_string(),
            });
        }
        let tracker = self.tracker.get_or_insert_with(|| Tracker::new(setup, sample.time));
        if let Some(hour) = self.meter.push(sample) {
            tracker.take(setup, &hour);
        }
        let outlet = usable(sample.outlet);
        (self.latest, self.outlet) = (Some(latest), outlet.or(self.outlet));
        Ok(Assessment { held: outlet.is_none(), ..setup.assess(tracker, sample.time, self.outlet) })
    }
}

impl Setup {
    /// The answer at `time`. The last `outlet` is for the paper's tree, which judges each alone.
    pub fn assess(&self, tracker: &Tracker, time: Micros, outlet: Option<f64>) -> Assessment {
        let by_row = |outlet| self.method == Method::Paper && self.tree.says_replace(&[outlet]);
        let (replace, due) = (tracker.latched().is_some() || outlet.is_some_and(by_row), tracker.due());
        let remaining = due.time.map(|due| if replace { 0.0 } else { hours(due.saturating_sub(time).max(0)) });
        Assessment { replace, remaining, cause: due.cause, held: false }
    }
}
