use api::{
    Message,
    v1::{Event, ScanRun, event},
};
use domain::site::Point;
use pipeline::{BySubject, Entry, Kind, Output, Record, Spec, Stage, Topic};
use runtime::{AppliedSite, Context};
use store::params;
use tonic::{Code, Status};

use crate::{
    MODELS,
    calibrator::{Deed, Fitted},
    channels::gateway_of,
    point::PointState,
};

const NAME: &str = "calibration";

pub struct Calibration(pub Context);

type Points = BySubject<PointState>;

impl Stage for Calibration {
    type State = Points;

    fn spec(&self) -> Spec {
        Spec { output: Some(Topic::Readings), ..Spec::new(NAME, &[Topic::Scans], &[Kind::ScanRun, Kind::Event]) }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        points: &mut Points,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        match entry.record()? {
            Record::ScanRun(run) => self.take_run(site, points, &run, output).await?,
            Record::Event(event) => self.take_event(site, points, event).await?,
            _ => {}
        }
        Ok(())
    }

    /// The site's events say which models are in force, and what has been done to the sensors.
    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<Points> {
        let mut points = Points::new();
        let sql = "SELECT message FROM events WHERE site_id = $1 AND subject_id = $2 ORDER BY event_id";
        for point in &site.points {
            for message in context.db.fetch::<Vec<u8>>(sql, params![&site.id, &point.id]).await? {
                match self.take_event(site, &mut points, Event::decode(&*message)?).await {
                    // A model that cannot be read any more may have been replaced by one that can.
                    Err(refusal) if refusal.code() == Code::FailedPrecondition => {}
                    result => result?,
                }
            }
        }
        Ok(points)
    }
}

impl Calibration {
    async fn take_run(
        &self,
        site: &AppliedSite,
        points: &mut Points,
        run: &ScanRun,
        output: &mut Output<'_>,
    ) -> Result<(), Status> {
        for point in site.points.iter().filter(|point| gateway_of(site, point) == run.gateway_id) {
            let state = points.entry(point.id.clone()).or_default();
            load(&self.0, point, state).await?;
            state.take(site, point, run, output);
        }
        Ok(())
    }

    async fn take_event(&self, site: &AppliedSite, points: &mut Points, event: Event) -> Result<(), Status> {
        if let Some(event::Kind::SiteApplied(_)) = event.kind {
            points.values_mut().flat_map(|state| &mut state.active).for_each(|active| active.fitted = None);
        }
        let Some((point, kind)) = site.point(&event.subject_id).zip(event.kind) else { return Ok(()) };
        let (state, time) = (points.entry(event.subject_id).or_default(), api::micros(event.effective_time));
        load(&self.0, point, state).await?;
        match kind {
            event::Kind::ModelActivated(activated) if activated.kind == MODELS.name => {
                let fitted = Fitted::load(&self.0, point, &activated.model_id).await?;
                state.activate(activated.model_id, fitted);
            }
            event::Kind::SensorsReplaced(replaced) => {
                replaced.channels.into_iter().for_each(|channel| state.record(time, Deed::Replaced { channel }));
            }
            event::Kind::GasChecked(check) => {
                state.record(time, Deed::Checked { concentration: check.concentration, values: check.values });
            }
            event::Kind::MaintenanceDeclared(declared) => {
                state.operation.declare_maintenance(time, api::micros(declared.end_time));
            }
            event::Kind::ReferenceVisited(visit) => {
                if let Some(active) = state.active.as_mut().filter(|active| active.model_id == visit.confirmed_model_id)
                {
                    active.state.confirm(time);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

async fn load(context: &Context, point: &Point, state: &mut PointState) -> Result<(), Status> {
    if let Some(active) = state.active.as_mut().filter(|active| active.fitted.is_none()) {
        active.fitted = Some(Fitted::load(context, point, &active.model_id).await?);
    }
    Ok(())
}

/// A point as of the stage's last checkpoint, with the model that is in force now.
pub async fn point_state(context: &Context, site: &AppliedSite, point: &Point) -> Result<PointState, Status> {
    let mut points = pipeline::checkpointed_state::<Calibration>(context, NAME, &site.id).await?;
    let mut state = *points.remove(&point.id).unwrap_or_default();
    let in_force = context.models.active(&site.id, &point.id).await?;
    if let Some(model_id) = in_force.filter(|id| state.active.as_ref().is_none_or(|active| active.model_id != *id)) {
        let fitted = Fitted::load(context, point, &model_id).await?;
        state.activate(model_id, fitted);
    }
    load(context, point, &mut state).await?;
    Ok(state)
}
