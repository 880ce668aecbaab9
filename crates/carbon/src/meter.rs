//! Readings to hours. This is all the work that a single reading costs.

use domain::{
    Micros,
    time::{HOUR, MINUTE},
};
use serde::{Deserialize, Serialize};

/// What is known of a bed at one moment. Inlet and outlet share a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub time: Micros,
    pub outlet: Option<f64>,
    pub inlet: Option<f64>,
    pub running: Option<bool>,
}

/// A concentration over an hour of bursts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// Over the whole hour; time with the fan off counts as zero.
    pub mean: f64,
    /// During the bursts: Σc² / Σc, which needs no threshold to leave the pauses out.
    pub level: f64,
}

impl Flow {
    /// The share of the hour that the bursts fill.
    pub fn loaded(&self) -> f64 {
        if self.level > 0.0 { self.mean / self.level } else { 0.0 }
    }
}

/// One clock hour of a bed. It depends on no model, so a campaign can be assessed again from its hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hour {
    /// The time of its first sample.
    pub start: Micros,
    /// The share of it in which the fan ran.
    pub running: Option<f64>,
    pub outlet: Option<Flow>,
    pub inlet: Option<Flow>,
    /// Σoutlet / Σinlet while the inlet was loaded.
    pub passed: Option<f64>,
    /// The outlet's level while the fan stood: the sensor's noise and offset.
    pub background: Option<f64>,
}

impl Hour {
    /// Hours since 1970.
    pub fn number(&self) -> i64 {
        self.start.div_euclid(HOUR)
    }

    pub fn end(&self) -> Micros {
        (self.number() + 1) * HOUR
    }

    /// In another unit.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |flow: Flow| Flow { mean: flow.mean * factor, level: flow.level * factor };
        let background = self.background.map(|level| level * factor);
        Self { outlet: self.outlet.map(scale), inlet: self.inlet.map(scale), background, ..*self }
    }
}

/// Samples are first averaged over slots, so that rows seconds apart and minutes apart give like levels.
const SLOT: Micros = 10 * MINUTE;
const SLOTS: usize = (HOUR / SLOT) as usize;
/// The inlet is loaded above this share of its usual level.
pub const LOADED: f64 = 0.1;
/// No concentration is this large in any unit; squares of larger ones could overflow.
const LARGEST: f64 = 1e12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mean {
    sum: f64,
    count: u32,
}

impl Mean {
    fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value {
            self.sum += value;
            self.count = self.count.saturating_add(1);
        }
    }

    fn get(&self) -> Option<f64> {
        (self.count > 0).then(|| (self.sum / f64::from(self.count)).max(0.0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slot {
    outlet: Mean,
    inlet: Mean,
    background: Mean,
    running: Mean,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    start: Option<Micros>,
    slots: [Slot; SLOTS],
    /// Σinlet and Σinlet² of all hours so far, which give the usual inlet.
    inlet_sums: (f64, f64),
}

pub fn usable(value: Option<f64>) -> Option<f64> {
    value.filter(|value| value.abs() < LARGEST)
}

impl Meter {
    /// As it stood when it had closed these hours.
    pub(crate) fn after(hours: &[Hour]) -> Self {
        let mut meter = Self::default();
        for hour in hours {
            meter.count_inlet(hour.inlet);
        }
        meter
    }

    pub(crate) fn open_since(&self) -> Option<Micros> {
        self.start
    }

    pub(crate) fn forget_usual_inlet(&mut self) {
        self.inlet_sums = (0.0, 0.0);
    }

    fn count_inlet(&mut self, inlet: Option<Flow>) {
        if let Some(inlet) = inlet {
            self.inlet_sums = (self.inlet_sums.0 + inlet.mean, self.inlet_sums.1 + inlet.mean * inlet.level);
        }
    }

    /// Returns the hour that this sample closes. A sample a little late joins the open hour; a clock that was set
    /// back by more starts a new one.
    pub fn push(&mut self, sample: Sample) -> Option<Hour> {
        let into = |start: Micros| sample.time.saturating_sub(start - start.rem_euclid(HOUR));
        let closed = self.start.filter(|start| !(-HOUR..HOUR).contains(&into(*start))).and_then(|_| self.close());
        let start = *self.start.get_or_insert(sample.time);
        let slot = &mut self.slots[(into(start).max(0) / SLOT) as usize];
        slot.running.add(sample.running.map(f64::from));
        let (outlet, inlet) = (usable(sample.outlet), usable(sample.inlet));
        if sample.running == Some(false) {
            // With the fan off nothing passes, whatever lingers in the duct.
            slot.background.add(outlet);
            slot.outlet.add(outlet.and(Some(0.0)));
            slot.inlet.add(inlet.and(Some(0.0)));
        } else {
            slot.outlet.add(outlet);
            slot.inlet.add(inlet);
        }
        closed
    }

    /// Ends the open hour early.
    pub fn close(&mut self) -> Option<Hour> {
        let (start, slots) = (self.start.take()?, std::mem::take(&mut self.slots));
        let flow = |part: fn(&Slot) -> Mean| {
            let values = || slots.iter().filter_map(|slot| part(slot).get());
            let mean = crate::stats::mean(values())?;
            Some(Flow { mean, level: crate::stats::weighted_mean(values().map(|c| (c, c))).unwrap_or(0.0) })
        };
        let inlet = flow(|slot| slot.inlet);
        self.count_inlet(inlet);
        let least = LOADED * self.inlet_sums.1 / self.inlet_sums.0;
        let pairs = slots.iter().filter_map(|slot| slot.inlet.get().zip(slot.outlet.get()));
        let shares = pairs.filter(|(inlet, _)| *inlet > least).map(|(inlet, outlet)| (outlet / inlet, inlet));
        Some(Hour {
            start,
            running: flow(|slot| slot.running).map(|flow| flow.mean),
            outlet: flow(|slot| slot.outlet),
            inlet,
            passed: crate::stats::weighted_mean(shares),
            background: flow(|slot| slot.background).map(|flow| flow.level),
        })
    }
}

#[cfg(test)]
mod tests {
    use domain::time::SECOND;

    use super::*;

    fn half_loaded_hour(step: Micros) -> Hour {
        let mut meter = Meter::default();
        let sample = |time| {
            let (inlet, outlet) = if time < HOUR / 2 { (100.0, 20.0) } else { (0.0, 0.0) };
            Sample { time, inlet: Some(inlet), outlet: Some(outlet), running: Some(true) }
        };
        (0..=HOUR / step).find_map(|index| meter.push(sample(index * step))).unwrap()
    }

    #[test]
    fn an_hour_is_the_same_at_any_row_spacing() {
        let hour = half_loaded_hour(2 * SECOND);
        assert_eq!(hour, half_loaded_hour(10 * MINUTE));
        assert_eq!((hour.outlet, hour.passed), (Some(Flow { mean: 10.0, level: 20.0 }), Some(0.2)));
    }

    #[test]
    fn values_that_are_no_numbers_are_missing() {
        let mut meter = Meter::default();
        for outlet in [f64::NAN, f64::INFINITY, -1e300] {
            meter.push(Sample { outlet: Some(outlet), ..Sample::default() });
        }
        assert_eq!(meter.close(), Some(Hour::default()));
    }

    #[test]
    fn a_clock_that_is_set_back_starts_a_new_hour() {
        let mut meter = Meter::default();
        let mut push = |time| meter.push(Sample { time, ..Sample::default() }).map(|hour| hour.start);
        assert_eq!([push(9 * HOUR), push(9 * HOUR - SECOND), push(HOUR)], [None, None, Some(9 * HOUR)]);
    }
}
