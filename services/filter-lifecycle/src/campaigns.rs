//! A bed's campaigns, assessed from its hours and its logbook.

use carbon::{Campaign, Hour, Lesson, Limit, Model, Options, Peer, Setup, Tracker};
use domain::{Micros, Site, site::Bed, time::HOUR};
use runtime::Context;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::logbook::{Deed, Filling, Logbook};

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
}

/// What a bed's current campaign is assessed with.
#[derive(Clone, Debug)]
pub struct Basis {
    pub model: Model,
    pub setup: Setup,
}

/// The bed's active model, or one from its description. The inner error says why there is neither.
pub async fn model(context: &Context, site: &Site, bed: &Bed, model_id: &str) -> Result<Result<Model, String>, Status> {
    let description = bed.description(site);
    if model_id.is_empty() {
        let options = Options { target: bed.target, late_cost: bed.late_cost, bed: description, ..Options::default() };
        return Ok(match description {
            Some(_) => Model::cold_start(options, Vec::new()).map_err(|error| error.to_string()),
            None => {
                Err("the bed has no model; activate one, or give it carbon_kg, usual_inlet and an airflow".to_owned())
            }
        });
    }
    Ok(Ok(Model::clone(&*context.models.load(model_id, Model::from_file).await?)))
}

fn limits(site: &Site, bed: &Bed) -> Vec<Limit> {
    let Some(point) = site.point(&bed.outlet) else { return Vec::new() };
    let limits = point.limits.iter();
    limits.filter_map(|limit| Some(Limit { value: limit.at(point)?, period: limit.period.nearest_stored()? })).collect()
}

/// All of a site's description that bears on the bed's assessment.
pub fn settings(site: &Site, bed: &Bed) -> String {
    format!("{:?}", (&site.group, bed.target, bed.late_cost, bed.carbon_kg, bed.description(site), limits(site, bed)))
}

impl Campaigns {
    /// The time from which hours are needed to learn from.
    pub fn remembered_since(&self) -> Micros {
        let fillings = self.logbook.fillings();
        fillings[fillings.len().saturating_sub(REMEMBERED + 1)].times.start
    }

    /// `model` with all that the bed has learnt since, made ready for a filling.
    pub fn basis(&self, mut model: Model, site: &Site, bed: &Bed, filling: &Filling) -> Result<Basis, String> {
        model.options.bed = model.options.bed.or(bed.description(site));
        // A model that does not say how much carbon it was trained on was trained on the bed's usual amount.
        model.lessons.iter_mut().for_each(|lesson| lesson.carbon_kg = lesson.carbon_kg.or(bed.carbon_kg));
        model.lessons.extend_from_slice(&self.lessons);
        model.peers.extend_from_slice(&self.peers);
        let mut setup = model.setup(filling.carbon_kg.or(bed.carbon_kg)).map_err(|error| error.to_string())?;
        setup.limits = limits(site, bed);
        Ok(Basis { model, setup })
    }

    /// Learns from each finished campaign in turn, and then assesses the current one.
    pub fn reassess(&mut self, model: &Model, site: &Site, bed: &Bed, hours: &[Hour]) -> Result<Basis, String> {
        let (current, since) = (self.logbook.current(), self.remembered_since());
        (self.lessons, self.current) = (Vec::new(), None);
        // How far the carbon before the first recorded change had got is not known, so it teaches nothing.
        let finished = |filling: &Filling| filling.change().is_some_and(|start| start >= since) && *filling != current;
        for filling in self.logbook.fillings().into_iter().filter(finished) {
            let (hours, carbon_kg) = (during(hours, &filling), filling.carbon_kg.or(bed.carbon_kg));
            let from_inlet = || {
                Lesson::of(&Campaign::from_hours("", hours.to_vec()).ok()?, model.options.share(), carbon_kg).ok()?
            };
            let from_spots = || {
                self.logbook.during(&filling).find(|note| matches!(note.deed, Deed::Measurement { .. }))?;
                let setup = self.basis(model.clone(), site, bed, &filling).ok()?.setup;
                self.replay(&setup, &filling, hours, |_, _| ())?.1.lesson(&setup, carbon_kg)
            };
            let lesson = from_inlet().or_else(from_spots);
            self.lessons.extend(lesson);
        }
        let basis = self.basis(model.clone(), site, bed, &current)?;
        self.current = self.replay(&basis.setup, &current, during(hours, &current), |_, _| ());
        Ok(basis)
    }

    /// One campaign's start and its tracker, which `visit` sees after each hour. `None` before it has begun.
    pub fn replay(
        &self,
        setup: &Setup,
        filling: &Filling,
        hours: &[Hour],
        mut visit: impl FnMut(&Hour, &Tracker),
    ) -> Option<(Micros, Tracker)> {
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
            }
            if let Some(hour) = hour {
                tracker.take(setup, hour);
                visit(hour, &tracker);
            }
        }
        Some((start, tracker))
    }
}

/// The hour in which the carbon is changed stays with the campaign that it began in.
fn during<'a>(hours: &'a [Hour], filling: &Filling) -> &'a [Hour] {
    let before = |time: Micros| hours.partition_point(|hour| hour.start < time);
    &hours[before(filling.times.start)..before(filling.times.end)]
}
