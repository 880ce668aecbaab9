//! A bed's campaigns, assessed from its hours and its logbook.

use domain::{Measure, Micros, Site, site::Bed, time::HOUR};
use serde::{Deserialize, Serialize};

use crate::{Campaign, Deed, Filling, Hour, Lesson, Limit, Logbook, Model, Peer, Setup, Tracker};

/// Finished campaigns that are learnt from.
const REMEMBERED: usize = 12;

/// The part of a bed's state that changes only with an event or by the hour.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Campaigns {
    pub model_id: String,
    pub logbook: Logbook,
    /// From finished campaigns whose efficiency was measured.
    pub lessons: Vec<Lesson>,
    pub peers: Vec<Peer>,
    /// The settings that the tracker was built under, to tell when it must be built again.
    pub settings: String,
    /// The current campaign's start, and its tracker.
    pub current: Option<(Micros, Tracker)>,
    /// `None` in a state from 0.1.0, where all is in the outlet's measure.
    pub measures: Option<Measures>,
}

/// What a bed's bare numbers are in. The outlet's own measure may change.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measures {
    /// The outlet's when the bed was first described.
    pub hours: Measure,
    /// The outlet's when the model was activated.
    pub model: Measure,
}

/// What a campaign is assessed with.
#[derive(Clone, Debug)]
pub struct Basis {
    pub model: Model,
    pub setup: Setup,
    /// What turns the bed's hours into the model's measure.
    pub factor: f64,
}

/// Where a campaign has got to: after an hour, or else at its start or after a note.
pub struct Progress<'a> {
    pub filling: &'a Filling,
    pub basis: &'a Basis,
    pub tracker: &'a Tracker,
    pub hour: Option<&'a Hour>,
    pub deed: Option<Deed>,
}

pub fn outlet_measure(site: &Site, bed: &Bed) -> Measure {
    site.point(&bed.outlet).map(|point| point.measure()).unwrap_or_default()
}

fn limits(site: &Site, bed: &Bed) -> Vec<Limit> {
    let Some(point) = site.point(&bed.outlet) else { return Vec::new() };
    let limits = point.limits.iter();
    limits.filter_map(|limit| Some(Limit { value: limit.at(point)?, period: limit.period.nearest_stored()? })).collect()
}

/// All of a site's description that bears on the bed's assessment.
pub fn settings(site: &Site, bed: &Bed) -> String {
    let costs = (bed.target, bed.late_cost, bed.lead_days);
    let outlet = (outlet_measure(site, bed).label(), limits(site, bed));
    format!("{:?}", (&site.group, costs, bed.carbon_kg, bed.description(site), outlet))
}

impl Campaigns {
    pub fn measures(&self, site: &Site, bed: &Bed) -> Measures {
        let outlet = outlet_measure(site, bed);
        let measures = self.measures.unwrap_or(Measures { hours: outlet, model: outlet });
        // A model that is made from the description is in the description's measure.
        if self.model_id.is_empty() { Measures { model: outlet, ..measures } } else { measures }
    }

    /// The time from which hours are needed to learn from.
    pub fn remembered_since(&self) -> Micros {
        let fillings = self.logbook.fillings();
        fillings[fillings.len().saturating_sub(REMEMBERED + 1)].times.start
    }

    /// `model` with all that the bed has learnt since, made ready for a filling.
    pub fn basis(&self, mut model: Model, site: &Site, bed: &Bed, filling: &Filling) -> Result<Basis, String> {
        let measures = self.measures(site, bed);
        let from_outlet = outlet_measure(site, bed).factor_to(measures.model);
        if let (None, Some(mut description)) = (model.options.bed, bed.description(site)) {
            description.usual_inlet *= from_outlet;
            description.unit = measures.model.unit;
            model.options.bed = Some(description);
        }
        // A model that does not say how much carbon it was trained on was trained on the bed's usual amount.
        for lesson in &mut model.lessons {
            lesson.carbon_kg = lesson.carbon_kg.or(bed.carbon_kg);
        }
        model.lessons.extend_from_slice(&self.lessons);
        model.peers.extend_from_slice(&self.peers);
        let mut setup = model.setup(filling.carbon_kg.or(bed.carbon_kg)).map_err(|error| error.to_string())?;
        setup.limits = limits(site, bed);
        for limit in &mut setup.limits {
            limit.value *= from_outlet;
        }
        Ok(Basis { model, setup, factor: measures.hours.factor_to(measures.model) })
    }

    /// Learns from each finished campaign in turn, and then assesses the current one. `visit` follows that one, and
    /// each finished one that ended after `visit_since`.
    pub fn reassess(
        &mut self,
        model: &Model,
        (site, bed): (&Site, &Bed),
        hours: &[Hour],
        visit_since: Micros,
        mut visit: impl FnMut(Progress),
    ) -> Result<Basis, String> {
        let since = self.remembered_since();
        let mut finished = self.logbook.fillings();
        let current = finished.pop().expect("there is always a filling");
        self.lessons.clear();
        self.current = None;
        for filling in finished.iter().filter(|filling| filling.times.start >= since) {
            let basis = self.basis(model.clone(), site, bed, filling)?;
            let hours = filling.hours_among(hours);
            if filling.times.end > visit_since {
                self.replay(&basis, filling, hours, &mut visit);
            }
            // How far the carbon before the first recorded change had got is not known, so it teaches nothing.
            if filling.change().is_some() {
                let lesson = self.lesson_of(&basis, filling, hours, filling.carbon_kg.or(bed.carbon_kg));
                self.lessons.extend(lesson);
            }
        }
        let basis = self.basis(model.clone(), site, bed, &current)?;
        self.current = self.replay(&basis, &current, current.hours_among(hours), visit);
        Ok(basis)
    }

    /// From the inlet, or else from spot measurements.
    fn lesson_of(&self, basis: &Basis, filling: &Filling, hours: &[Hour], carbon_kg: Option<f64>) -> Option<Lesson> {
        let scaled = hours.iter().map(|hour| hour.scaled(basis.factor)).collect();
        if let Ok(campaign) = Campaign::from_hours("", scaled)
            && let Ok(Some(lesson)) = Lesson::of(&campaign, basis.model.options.share(), carbon_kg)
        {
            return Some(lesson);
        }
        self.logbook.during(filling).find(|note| matches!(note.deed, Deed::Measurement { .. }))?;
        let (_, tracker) = self.replay(basis, filling, hours, |_| ())?;
        tracker.lesson(&basis.setup, carbon_kg)
    }

    /// One campaign's start and its tracker. `None` before it has begun.
    pub fn replay(
        &self,
        basis: &Basis,
        filling: &Filling,
        hours: &[Hour],
        mut visit: impl FnMut(Progress),
    ) -> Option<(Micros, Tracker)> {
        let setup = &basis.setup;
        let mut notes = self.logbook.during(filling).peekable();
        let firsts = filling.change().into_iter().chain(hours.first().map(|hour| hour.start));
        let start = firsts.chain(notes.peek().map(|note| note.time)).min()?;
        let mut tracker = Tracker::new(setup, start);
        for hour in hours.iter().map(Some).chain([None]) {
            while let Some(note) =
                notes.next_if(|note| hour.is_none_or(|hour| note.time.div_euclid(HOUR) <= hour.number()))
            {
                match note.deed {
                    Deed::Change { .. } => {}
                    Deed::Measurement { efficiency } => tracker.measure(setup, note.time, efficiency),
                    Deed::Clearance => tracker.clear(setup),
                    Deed::Denial => tracker.deny_change(),
                }
                visit(Progress { filling, basis, tracker: &tracker, hour: None, deed: Some(note.deed) });
            }
            if let Some(closed) = hour {
                tracker.take(setup, &closed.scaled(basis.factor));
                visit(Progress { filling, basis, tracker: &tracker, hour, deed: None });
            }
        }
        Some((start, tracker))
    }
}
