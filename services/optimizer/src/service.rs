//! The optimizer's calls.

use std::{sync::Arc, time::Duration};

use api::{
    Answer,
    request::invalid,
    v1::{optimizer_service_server::OptimizerService, *},
};
use domain::site::Plant;
use pipeline::{NewEvent, SetAside};
use runtime::{Action, AppliedSite, Context, aside};
use setpoint::{Planner, supervisor::Mode};
use surrogate::{Axis, Method};
use tonic::{Request, Response, Status};

use crate::{
    handshake,
    planners::Planners,
    savings,
    stage::{self, Advising},
    switches, wire,
};

/// A solve over this few setpoints takes less time than a change of threads would add to it.
const FEW_SETPOINTS: usize = 3;

pub struct Optimizer {
    pub context: Context,
    pub planners: Arc<Planners>,
}

impl Optimizer {
    /// The plant's status once the stage has applied the event `event_id`.
    async fn status(&self, site: &AppliedSite, plant: &Plant, event_id: i64) -> Result<PlantStatus, Status> {
        for _ in 0..300 {
            // Its stored state is from before the failure, and would show a mode that is not at work.
            if let Some(aside) = SetAside::by_any(&self.context.db, &[stage::NAME], &site.id).await? {
                let recorded = if event_id > 0 { "the switch is recorded; " } else { "" };
                return Err(Status::failed_precondition(format!("{recorded}no move is made while {aside}")));
            }
            let mut state = pipeline::checkpointed_state::<Advising>(&self.context, stage::NAME, &site.id).await?;
            let followed = state.remove(&plant.id).unwrap_or_default();
            if followed.event_id >= event_id {
                let (supervisor, names) =
                    (&followed.supervisor, plant.outcomes.iter().map(|outcome| outcome.name.clone()));
                let (mode, path) = wire::plant_mode(supervisor.mode());
                return Ok(PlantStatus {
                    plant_id: plant.id.clone(),
                    mode: mode.into(),
                    path: path.into(),
                    fallback_reason: supervisor.fallback().unwrap_or_default().to_owned(),
                    drifting: supervisor.is_drifting(),
                    model_bias: names.zip(supervisor.biases()).collect(),
                    mode_set_by: followed.mode_set_by,
                    model_id: followed.model_id,
                });
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Status::deadline_exceeded("the switch is recorded, and takes effect once the optimizer has caught up"))
    }
}

/// The variable of that name, or else the one at `usual`, over its allowed or its supported range.
fn axis(planner: &Planner, name: &str, usual: usize) -> Result<(Axis, MapAxis), Status> {
    let (plant, names) = (planner.plant(), planner.model().card().input_names());
    let input =
        if name.is_empty() { Some(usual.min(names.len() - 1)) } else { names.iter().position(|known| known == name) };
    let input = input.ok_or_else(|| invalid(format_args!("{name:.80} is no setpoint or ambient of the plant")))?;
    let range =
        plant.setpoints.get(input).map_or(planner.model().bounds(input), |setpoint| (setpoint.min, setpoint.max));
    Ok((Axis { input, range }, MapAxis { name: names[input].clone(), low: range.0, high: range.1 }))
}

#[tonic::async_trait]
impl OptimizerService for Optimizer {
    async fn optimize(&self, request: Request<OptimizeRequest>) -> Answer<OptimizeResponse> {
        let asked = request.get_ref();
        let (_, site) = self.context.authorize(&request, Action::Read, &asked.site_id).await?;
        let plant = site.resolve_plant(&asked.plant_id)?;
        let inputs = plant.arrange(&asked.state, plant.inputs()).map_err(invalid)?;
        let method = if asked.method() == PlantMethod::Paper { Method::Paper } else { Method::Auto };
        let (model_id, planner) = self.planners.active(&site, plant).await?;
        let solve = move || wire::advice(planner.plant(), &model_id, &inputs, planner.advise(method, &inputs));
        let advice = if plant.setpoints.len() <= FEW_SETPOINTS { solve() } else { aside(move || Ok(solve())).await? };
        Ok(Response::new(OptimizeResponse { advice: Some(advice) }))
    }

    async fn get_response_map(&self, request: Request<GetResponseMapRequest>) -> Answer<GetResponseMapResponse> {
        let asked = request.get_ref();
        let (_, site) = self.context.authorize(&request, Action::Read, &asked.site_id).await?;
        let plant = site.resolve_plant(&asked.plant_id)?;
        let inputs = plant.arrange(&asked.state, plant.inputs()).map_err(invalid)?;
        let size = if asked.size == 0 { 33 } else { asked.size };
        if !(2..=101).contains(&size) {
            return Err(invalid(format_args!("size is {size}, and must be from 2 to 101")));
        }
        let (model_id, planner) = self.planners.active(&site, plant).await?;
        let (x, y) = (axis(&planner, &asked.x_name, 0)?, axis(&planner, &asked.y_name, 1)?);
        let draw = move || {
            let (plant, map) = (planner.plant(), planner.model().response_map(&inputs, x.0, y.0, size as usize));
            let priced = plant.priced_outcome();
            GetResponseMapResponse {
                x: Some(x.1),
                y: Some(y.1),
                size,
                cost: map.mean.iter().map(|mean| plant.cost(mean) / priced.map_or(1.0, |priced| priced.cost)).collect(),
                safe: map.mean.iter().zip(&map.doubt).map(|(mean, doubt)| planner.is_safe(mean, doubt)).collect(),
                supported: map.supported,
                cost_label: priced.map_or("cost".to_owned(), |priced| priced.label()),
                model_id,
            }
        };
        aside(move || Ok(draw())).await.map(Response::new)
    }

    async fn get_plant_status(&self, request: Request<GetPlantStatusRequest>) -> Answer<GetPlantStatusResponse> {
        let asked = request.get_ref();
        let (_, site) = self.context.authorize(&request, Action::Read, &asked.site_id).await?;
        let status = self.status(&site, site.resolve_plant(&asked.plant_id)?, 0).await?;
        Ok(Response::new(GetPlantStatusResponse { status: Some(status) }))
    }

    async fn set_plant_mode(&self, request: Request<SetPlantModeRequest>) -> Answer<SetPlantModeResponse> {
        let asked = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let plant = site.resolve_plant(&asked.plant_id)?;
        let mode = wire::mode(asked.mode(), asked.path());
        let mode = mode.ok_or_else(|| invalid("give a mode and, for closed loop, the path that applies advice"))?;
        let words = match mode {
            Mode::Off => "off".to_owned(),
            _ if site.retired => return Err(Status::failed_precondition("the site is retired")),
            Mode::Advise => "to advise".to_owned(),
            Mode::ClosedLoop(path) => {
                if self.planners.active(&site, plant).await?.1.model().card().method == Method::Paper {
                    return Err(Status::failed_precondition(
                        "a model by the paper's method cannot drive a closed loop",
                    ));
                }
                format!("to closed loop, path {path:?}")
            }
        };
        let (mode, path) = wire::plant_mode(mode);
        let switch = NewEvent {
            who: &caller.who,
            site_id: &site.id,
            subject_id: &plant.id,
            effective: None,
            summary: switches::summary(&plant.id, &words),
            kind: event::Kind::PlantModeSet(PlantModeSet {
                mode: mode.into(),
                path: path.into(),
                cause: String::new(),
            }),
        };
        let event_id = pipeline::record_event(&self.context, switch).await?.event_id;
        Ok(Response::new(SetPlantModeResponse { status: Some(self.status(&site, plant, event_id).await?) }))
    }

    async fn accept_advice(&self, request: Request<AcceptAdviceRequest>) -> Answer<AcceptAdviceResponse> {
        let (caller, _) = self.context.authorize(&request, Action::Operate, &request.get_ref().site_id).await?;
        handshake::accept(&self.context, &caller, request.get_ref()).await?;
        Ok(Response::new(AcceptAdviceResponse {}))
    }

    async fn claim_advice(&self, request: Request<ClaimAdviceRequest>) -> Answer<ClaimAdviceResponse> {
        let (caller, _) = self.context.authorize(&request, Action::ReportPlant, &request.get_ref().site_id).await?;
        let advice = handshake::claim(&self.context, &caller, request.get_ref()).await?;
        Ok(Response::new(ClaimAdviceResponse { advice: Some(advice) }))
    }

    async fn report_advice(&self, request: Request<ReportAdviceRequest>) -> Answer<ReportAdviceResponse> {
        let (caller, _) = self.context.authorize(&request, Action::ReportPlant, &request.get_ref().site_id).await?;
        handshake::report(&self.context, &caller, request.into_inner()).await?;
        Ok(Response::new(ReportAdviceResponse {}))
    }

    async fn get_savings(&self, request: Request<GetSavingsRequest>) -> Answer<GetSavingsResponse> {
        let asked = request.get_ref();
        let (_, site) = self.context.authorize(&request, Action::Read, &asked.site_id).await?;
        savings::read(&self.context, site.resolve_plant(&asked.plant_id)?, asked).await.map(Response::new)
    }
}
