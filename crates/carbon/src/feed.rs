//! The readings of a bed's two points to its hours. It says when one comes too late to count as it should.

use domain::Micros;
use serde::{Deserialize, Serialize};

use crate::{Hour, Inlet, Logbook, Meter, Outlet, Sample, pairing::Pairing};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Feed {
    pairing: Pairing,
    meter: Meter,
    /// That of the last sample.
    time: Option<Micros>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    InOrder,
    /// The hours from its time on have to be summed again, with all readings in order.
    Late,
}

impl Feed {
    /// Goes on after `hours`, which are oldest first and go back to the start of the last one's campaign.
    pub fn after(hours: &[Hour], logbook: &Logbook) -> Self {
        let Some(last) = hours.last() else { return Self::default() };
        let meter = Meter::after(logbook.filling_at(last.start).hours_among(hours));
        Self { pairing: Pairing::default(), meter, time: Some(last.start) }
    }

    pub fn time(&self) -> Option<Micros> {
        self.time
    }

    /// The time of the first sample in the hour that is not yet closed.
    pub fn open_since(&self) -> Option<Micros> {
        self.meter.open_since()
    }

    pub fn has_had_inlet(&self) -> bool {
        self.pairing.latest_inlet().is_some()
    }

    /// When the last of the outlets arrived that wait for their inlet.
    pub fn waiting_since(&self) -> Option<Micros> {
        self.pairing.latest_waiting_outlet().map(|outlet| outlet.arrived)
    }

    pub fn latest_outlet(&self) -> Option<Micros> {
        self.pairing.latest_waiting_outlet().map(|outlet| outlet.time).or(self.time)
    }

    pub fn add_outlet(&mut self, outlet: Outlet) -> Arrival {
        if Some(outlet.time) <= self.latest_outlet() {
            return Arrival::Late;
        }
        self.pairing.add_outlet(outlet);
        if self.pairing.has_passed(outlet.time) { Arrival::Late } else { Arrival::InOrder }
    }

    pub fn add_inlet(&mut self, inlet: Inlet) -> Arrival {
        if Some(inlet.time) <= self.pairing.latest_inlet() {
            return Arrival::Late;
        }
        self.pairing.add_inlet(inlet);
        if Some(inlet.time) <= self.time { Arrival::Late } else { Arrival::InOrder }
    }

    /// The next sample that need wait no longer for its inlet, and the hour that it closes.
    pub fn next(&mut self, has_inlet: bool, now: Micros, logbook: &Logbook) -> Option<(Sample, Option<Hour>)> {
        let sample = self.pairing.next(has_inlet, now)?;
        let hour_before = self.meter.open_since().or(self.time);
        let closed = self.meter.push(sample);
        // Each campaign finds its usual inlet afresh, as it does when it is assessed from a file.
        if let Some(before) = hour_before.filter(|_| self.meter.open_since() == Some(sample.time))
            && logbook.next_change_after(before).is_some_and(|change| change <= sample.time)
        {
            self.meter.forget_usual_inlet();
        }
        self.time = Some(sample.time);
        Some((sample, closed))
    }

    /// Ends the open hour early.
    pub fn close(&mut self) -> Option<Hour> {
        self.meter.close()
    }
}
