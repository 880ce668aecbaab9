use std::{collections::BTreeMap, sync::Arc};

use api::{
    request::{self, invalid, past},
    v1::{calibration_service_server::CalibrationService, *},
};
use domain::{
    Micros,
    site::{Point, Subject},
    time::{DAY, HOUR, now, timestamp},
};
use pipeline::NewEvent;
use ranfis::Check;
use readings::{Fitted, Setup, Timeline, Upkeep};
use runtime::{Action, AppliedSite, Caller, Context};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use crate::{channels, events, reader::Record, stage, visit};

/// Each holds a visit's scans in memory and keeps the cores busy for seconds.
const TRAININGS_AT_ONCE: usize = 2;
const LONGEST_CHECK: Micros = 6 * HOUR;
const USUAL_MAINTENANCE: Micros = 2 * HOUR;
const LONGEST_MAINTENANCE: Micros = 7 * DAY;

pub struct Calls {
    context: Context,
    trainings: Arc<Semaphore>,
}

/// Who is calling about which point.
pub struct Call<'a> {
    pub context: &'a Context,
    pub caller: &'a Caller,
    pub site: &'a AppliedSite,
    pub point: &'a Point,
}

impl<'a> Call<'a> {
    fn new(
        context: &'a Context,
        (caller, site): &'a (Arc<Caller>, Arc<AppliedSite>),
        point_id: &str,
    ) -> Result<Self, Status> {
        let point = site.point(site.resolve(Subject::Point, point_id)?).expect("the ID was resolved");
        Ok(Self { context, caller, site, point })
    }

    pub fn subject(&self) -> events::Subject<'a> {
        events::Subject { context: self.context, site_id: &self.site.id, point_id: &self.point.id }
    }

    /// All that is recorded of the point, and the model that this puts in force at `time`.
    pub async fn in_force(&self, time: Micros) -> Result<(Timeline, Option<Fitted>), Status> {
        let timeline = self.subject().timeline(i64::MAX).await?;
        let record = Record { subject: self.subject(), timeline: &timeline, held_revision: self.site.revision };
        let fitted = match timeline.in_force(time).model_id {
            Some(model_id) if self.point.analyser.is_none() => Some(record.fit(self.point, &model_id).await?),
            _ => None,
        };
        Ok((timeline, fitted))
    }

    pub fn event(&self, effective: Micros, summary: String, kind: event::Kind) -> NewEvent<'a> {
        let (who, site_id, subject_id) = (&self.caller.who, &self.site.id, &self.point.id);
        NewEvent { who, site_id, subject_id, effective: Some(effective), summary, kind }
    }

    async fn record(&self, effective: Micros, summary: String, kind: event::Kind) -> Result<Option<Event>, Status> {
        Ok(Some(pipeline::record_event(self.context, self.event(effective, summary, kind)).await?))
    }
}

pub fn cannot(cause: impl ToString) -> Status {
    Status::failed_precondition(cause.to_string())
}

impl Calls {
    pub fn new(context: Context) -> Self {
        Self { context, trainings: Arc::new(Semaphore::new(TRAININGS_AT_ONCE)) }
    }
}

#[tonic::async_trait]
impl CalibrationService for Calls {
    async fn recalibrate(&self, request: Request<RecalibrateRequest>) -> Result<Response<RecalibrateResponse>, Status> {
        let allowed = self.context.authorize(&request, Action::Operate, &request.get_ref().site_id).await?;
        let call = Call::new(&self.context, &allowed, &request.get_ref().point_id)?;
        let busy = |_| Status::resource_exhausted("other calibrations are being trained; try again in a minute");
        let turn = self.trainings.clone().try_acquire_owned().map_err(busy)?;
        Ok(Response::new(visit::recalibrate(&call, request.into_inner(), turn).await?))
    }

    async fn record_check(
        &self,
        request: Request<RecordCheckRequest>,
    ) -> Result<Response<RecordCheckResponse>, Status> {
        let asked = request.get_ref();
        let allowed = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let call = Call::new(&self.context, &allowed, &asked.point_id)?;
        let concentration = request::finite("concentration", asked.concentration)?;
        let (start, end) = (request::time("start_time", asked.start_time)?, past("end_time", asked.end_time)?);
        if !(1..=LONGEST_CHECK).contains(&(end - start)) {
            return Err(invalid("a check must end after it begins, and within six hours"));
        }
        let (timeline, Some(fitted)) = call.in_force(end).await? else {
            return Err(cannot(format_args!("point {} has no calibration to correct", call.point.id)));
        };

        let (_, scans) =
            channels::stored_scans(call.context, call.site, call.point, &fitted.layout, start..end).await?;
        let steady = Check::of_scans(end, concentration, fitted.layout.width(), &scans).map_err(cannot)?.values;
        let values: BTreeMap<_, _> =
            fitted.layout.channels().map(str::to_owned).zip(steady).filter(|value| value.1.is_finite()).collect();
        let mut engine = stage::engine_before(call.subject(), end).await?;
        engine.enter(&timeline, &Setup { model: Some(fitted.clone()), ..Setup::default() }, end);
        let mut calibrator = engine.calibrator.expect("a model was entered");
        let checked = Upkeep::Checked { concentration, measure: call.point.measure(), values: values.clone() };
        let outcome = fitted.apply(&mut calibrator.state, end, &checked).map_err(cannot)?;
        let outcome = outcome.expect("a check has an outcome");

        let gas = if concentration == 0.0 {
            "zero gas".to_owned()
        } else {
            format!("{concentration} {}", call.point.unit.symbol())
        };
        let summary = format!("checked point {} with {gas}: it {outcome}", call.point.id);
        let check = GasChecked {
            concentration,
            start_time: api::timestamp(start),
            end_time: api::timestamp(end),
            values,
            read_before: outcome.before,
            read_after: outcome.after,
            gain: outcome.gain,
        };
        Ok(Response::new(RecordCheckResponse {
            event: call.record(end, summary, event::Kind::GasChecked(check)).await?,
        }))
    }

    async fn replace_module(
        &self,
        request: Request<ReplaceModuleRequest>,
    ) -> Result<Response<ReplaceModuleResponse>, Status> {
        let asked = request.get_ref();
        let allowed = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let call = Call::new(&self.context, &allowed, &asked.point_id)?;
        let time = past("time", asked.time)?;
        let (_, fitted) = call.in_force(time).await?;
        let layout = channels::layout_of(call.point, fitted.as_ref().map(|fitted| &fitted.model.layout));
        if let Some(unknown) = asked.channels.iter().find(|channel| !layout.sensors().any(|sensor| sensor == *channel))
        {
            return Err(invalid(format_args!("point {} has no sensor {unknown:?}", call.point.id)));
        }
        let place = (asked.module as usize).checked_sub(1);
        let is_new = |array: &ranfis::Array, name: &String| {
            asked.channels.contains(name) || place.and_then(|place| array.channels.get(place)) == Some(name)
        };
        let new = layout.arrays.iter().flat_map(|array| array.channels.iter().filter(move |name| is_new(array, name)));
        let channels: Vec<_> = new.cloned().collect();
        let modules = layout.arrays.iter().map(|array| array.channels.len()).max().unwrap_or(0);
        if channels.is_empty() || asked.module as usize > modules {
            return Err(invalid(format_args!("name a module from 1 to {modules}, or single sensors")));
        }
        let summary = format!("replaced {} at point {}", channels.join(", "), call.point.id);
        let event = call.record(time, summary, event::Kind::SensorsReplaced(SensorsReplaced { channels })).await?;
        Ok(Response::new(ReplaceModuleResponse { event }))
    }

    async fn set_maintenance(
        &self,
        request: Request<SetMaintenanceRequest>,
    ) -> Result<Response<SetMaintenanceResponse>, Status> {
        let asked = request.get_ref();
        let allowed = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let call = Call::new(&self.context, &allowed, &asked.point_id)?;
        let length = asked.duration.map_or(USUAL_MAINTENANCE, api::duration_micros);
        if !(1..=LONGEST_MAINTENANCE).contains(&length) {
            return Err(invalid("maintenance must last more than no time, and at most seven days"));
        }
        let (start, point) = (now(), &call.point.id);
        let (end, summary) = match asked.active {
            true => {
                (start + length, format!("began maintenance of point {point}, until {:.0}", timestamp(start + length)))
            }
            false => (start, format!("ended maintenance of point {point}")),
        };
        let declared = event::Kind::MaintenanceDeclared(MaintenanceDeclared { end_time: api::timestamp(end) });
        Ok(Response::new(SetMaintenanceResponse { event: call.record(start, summary, declared).await? }))
    }
}
