//! Feeds stored scans to a point's engine, under the description and the models of each scan's own time.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use api::{
    micros,
    v1::{self, ClockQuality, Scan, ScanRun},
};
use domain::{
    Micros, OperatingState, Quality, StateSource,
    site::{Period, Point},
    time::SECOND,
};
use emissions::Span;
use pipeline::by_time::StoredScan;
use ranfis::{Estimate, Model};
use readings::{Engine, Fitted, InForce, Setup, Timeline, Wiring};
use runtime::AppliedSite;
use tonic::Status;

use crate::{channels::gateway_of, events::Subject};

/// All that a point's readings depend on, beside its scans.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub subject: Subject<'a>,
    pub timeline: &'a Timeline,
    /// The revision of the description that the stage holds.
    pub held_revision: i64,
}

/// Keeps what it has looked up for as long as that holds. After a change to the timeline, take a new one.
#[derive(Default)]
pub struct Reader(Option<Stretch>);

/// A time in which one description and the same models hold.
pub struct Stretch {
    in_force: InForce,
    /// Of the scans that it holds for.
    arrivals: Range<Micros>,
    site: Arc<AppliedSite>,
    /// The point's place in the description, and its gateway. `None` if it has no such point.
    point: Option<(usize, String)>,
    loaded: Option<Loaded>,
}

struct Loaded {
    setup: Setup,
    channels: Vec<String>,
    wiring: Wiring,
    reading: v1::Reading,
}

/// What a scan gave.
pub struct Made<'a> {
    pub reading: &'a v1::Reading,
    pub setup: &'a Setup,
    /// That of the model in force.
    pub estimate: Option<Estimate>,
}

impl Record<'_> {
    /// The times of the engine's scans so far, if the next at `time` shows them to be strays. Once the site has been
    /// described, its scans are believed.
    pub fn strays_before(self, engine: &Engine, time: Micros) -> Option<RangeInclusive<Micros>> {
        let strays = engine.strays_before(time)?;
        let (described, _) = self.timeline.revisions().next()?;
        (*strays.end() < described).then_some(strays)
    }

    /// An unreadable revision gives way to the one held. So does the newest, if the stage has been moved past it.
    async fn description(self, revision: Option<i64>) -> Result<Arc<AppliedSite>, Status> {
        let Subject { context, site_id, .. } = self.subject;
        let newest = self.timeline.revisions().last().map(|(_, revision)| revision);
        if let Some(revision) = revision.filter(|_| revision != newest) {
            let site = context.sites.revision(site_id, revision).await?;
            if site.require_readable().is_ok() {
                return Ok(site);
            }
        }
        context.sites.revision(site_id, self.held_revision).await
    }

    pub async fn fit(self, point: &Point, model_id: &str) -> Result<Fitted, Status> {
        let model = self.subject.context.models.load(model_id, Model::from_file).await?;
        Ok(Fitted::new(model_id, model, point, self.timeline))
    }

    pub async fn setup(self, point: &Point, in_force: &InForce) -> Result<Setup, Status> {
        let mut setup = Setup {
            exclusion: in_force.exclusion.as_ref().map(|reason| format!("excluded: {reason}")),
            is_maintenance: in_force.is_maintenance,
            ..Setup::default()
        };
        for (model_id, fitted) in [(&in_force.model_id, &mut setup.model), (&in_force.stand_in_id, &mut setup.stand_in)]
        {
            if let Some(model_id) = model_id.as_ref().filter(|_| point.analyser.is_none()) {
                *fitted = Some(self.fit(point, model_id).await?);
            }
        }
        Ok(setup)
    }
}

impl Reader {
    /// The stretch of a scan of `run`, if the scan is one of the point's.
    pub async fn find(
        &mut self,
        record: Record<'_>,
        run: &ScanRun,
        time: Micros,
    ) -> Result<Option<&mut Stretch>, Status> {
        self.find_for(record, &run.gateway_id, time, micros(run.arrival_time)).await
    }

    /// A scan that replaces another is read under that one's description.
    pub async fn find_stored(
        &mut self,
        record: Record<'_>,
        stored: &StoredScan,
    ) -> Result<Option<&mut Stretch>, Status> {
        self.find_for(record, &stored.run.gateway_id, stored.time(), stored.first_arrival).await
    }

    async fn find_for(
        &mut self,
        record: Record<'_>,
        gateway_id: &str,
        time: Micros,
        arrival: Micros,
    ) -> Result<Option<&mut Stretch>, Status> {
        let holds = |known: &Stretch| known.in_force.times.contains(&time) && known.arrivals.contains(&arrival);
        if !self.0.as_ref().is_some_and(holds) {
            self.0 = Some(Stretch::look_up(record, time, arrival).await?);
        }
        let is_fed = |stretch: &&mut Stretch| stretch.point.as_ref().is_some_and(|(_, id)| id == gateway_id);
        Ok(self.0.as_mut().filter(is_fed))
    }
}

impl Stretch {
    async fn look_up(record: Record<'_>, time: Micros, arrival: Micros) -> Result<Self, Status> {
        let in_force = record.timeline.in_force(time);
        let (revision, arrivals) = match in_force.revision {
            Some(revision) => (Some(revision), Micros::MIN..Micros::MAX),
            None => record.timeline.revision_at(arrival),
        };
        let site = record.description(revision).await?;
        let place = site.points.iter().position(|point| point.id == record.subject.point_id);
        let point = place.map(|place| (place, gateway_of(&site, &site.points[place]).to_owned()));
        Ok(Self { in_force, arrivals, site, point, loaded: None })
    }

    /// The hour of the site's clock.
    pub fn hour(&self, time: Micros) -> Span {
        Span::of(Period::Hour, time, &self.site.timezone)
    }

    /// Gives the engine its next scan. It must be the one engine that this stretch serves.
    pub async fn read(
        &mut self,
        record: Record<'_>,
        engine: &mut Engine,
        run: &ScanRun,
        scan: &Scan,
    ) -> Result<Made<'_>, Status> {
        let time = micros(scan.time);
        let (place, _) = self.point.as_ref().expect("a stretch is found only for a scan of its point");
        let point = &self.site.points[*place];
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            empty => {
                let setup = record.setup(point, &self.in_force).await?;
                // A check was tried on the model of its day. Another may refuse it, and is then left as it is.
                engine.enter(record.timeline, &setup, time);
                let reading = v1::Reading {
                    point_id: point.id.clone(),
                    unit: point.measure().label(),
                    excluded: setup.exclusion.is_some(),
                    site_revision: self.site.revision,
                    ..Default::default()
                };
                let wiring = Wiring::new(point, &setup, &run.channels);
                empty.insert(Loaded { setup, channels: run.channels.clone(), wiring, reading })
            }
        };
        let Loaded { setup, channels, wiring, reading } = loaded;
        if *channels != run.channels {
            channels.clone_from(&run.channels);
            *wiring = Wiring::new(point, setup, channels);
        }
        let made = engine.step(point, &self.site.timezone, setup, wiring, time, &scan.values);
        fill(reading, scan, setup, made);
        Ok(Made { reading, setup, estimate: made.estimate })
    }
}

fn fill(reading: &mut v1::Reading, scan: &Scan, setup: &Setup, mut made: readings::Reading) {
    if scan.clock() == ClockQuality::Unset && made.quality != Quality::Bad {
        made.quality = Quality::Uncertain;
        made.reason = "the gateway's clock is not set";
    }
    let present = |value: f64| value.is_finite().then_some(value);
    reading.time = scan.time;
    [reading.value, reading.low, reading.high] = [made.value, made.low, made.high].map(present);
    reading.set_quality(made.quality.into());
    made.reason.clone_into(&mut reading.reason);
    reading.at_least = made.at_least;
    made.model_id.clone_into(&mut reading.model_id);
    reading.period_seconds = (made.period / SECOND) as u32;
    reading.airflow = made.airflow;
    if setup.is_maintenance {
        reading.set_state(OperatingState::Maintenance.into());
        reading.set_state_source(StateSource::Operator.into());
        reading.set_plant_state(made.plant_state.into());
    } else {
        reading.set_state(made.plant_state.into());
        reading.set_state_source(made.state_source.into());
    }
}
