//! The surrogate-predictor's calls.

use api::{
    Answer,
    request::{at_most, invalid},
    v1::{surrogate_service_server::SurrogateService, *},
};
use runtime::{Action, Context, ModelFile, audit};
use surrogate::{Estimate, Model};
use tonic::{Request, Response, Status};

use crate::{MODELS, jobs, training::given_records};

pub struct Predictor {
    pub context: Context,
}

fn predict(model: &Model, inputs: &[f64]) -> PlantPrediction {
    let outcomes = model.card().outcome_names().iter().zip(model.predict(inputs));
    let outcomes =
        outcomes.map(|(name, Estimate { mean, low, high })| (name.clone(), OutcomeEstimate { mean, low, high }));
    PlantPrediction { outcomes: outcomes.collect(), supported: model.supports(inputs) }
}

#[tonic::async_trait]
impl SurrogateService for Predictor {
    async fn predict(&self, request: Request<PredictRequest>) -> Answer<PredictResponse> {
        let (asked, models) = (request.get_ref(), &self.context.models);
        let (_, site) = self.context.authorize(&request, Action::Read, &asked.site_id).await?;
        let plant = site.resolve_plant(&asked.plant_id)?.clone();
        at_most("states", asked.states.len(), 4096)?;
        let states = asked.states.iter().map(|state| plant.arrange(&state.values, plant.inputs()));
        let states: Vec<Vec<f64>> = states.collect::<Result<_, _>>().map_err(invalid)?;
        let model_id = if asked.model_id.is_empty() {
            models.require_active(&site.id, &plant.id).await?
        } else {
            models.file(&site.id, &asked.model_id).await?;
            asked.model_id.clone()
        };
        let model = models.load(&model_id, Model::from_bytes).await?;
        let predictions = runtime::aside(move || {
            let model = model.fitted_to(&plant).map_err(|error| Status::failed_precondition(error.to_string()))?;
            Ok(states.iter().map(|inputs| predict(&model, inputs)).collect())
        });
        Ok(Response::new(PredictResponse { predictions: predictions.await?, model_id }))
    }

    async fn get_ensemble(&self, request: Request<GetEnsembleRequest>) -> Answer<GetEnsembleResponse> {
        let GetEnsembleRequest { site_id, model_id } = request.get_ref();
        self.context.authorize(&request, Action::Read, site_id).await?;
        match self.context.models.file(site_id, model_id).await? {
            ModelFile { kind, file, .. } if kind == MODELS.name => Ok(Response::new(GetEnsembleResponse { file })),
            ModelFile { kind, .. } => {
                Err(Status::not_found(format!("model {model_id} is a {kind} model, not an ensemble")))
            }
        }
    }

    async fn start_plant_training(
        &self,
        request: Request<StartPlantTrainingRequest>,
    ) -> Answer<StartPlantTrainingResponse> {
        let (caller, site) = self.context.authorize(&request, Action::Operate, &request.get_ref().site_id).await?;
        let plant = site.resolve_plant(&request.get_ref().plant_id)?;
        let asked = StartPlantTrainingRequest { plant_id: plant.id.clone(), ..request.into_inner() };
        if let Some(table) = &asked.records {
            let found = given_records(plant, table)?.len();
            if found < surrogate::MIN_RECORDS {
                return Err(invalid(surrogate::Error::TooFewRecords { needed: surrogate::MIN_RECORDS, found }));
            }
        }
        let mut tx = self.context.db.begin().await?;
        let job_id = jobs::queue(&mut tx, &caller.who, "", &asked).await?;
        let job_id =
            job_id.ok_or_else(|| Status::already_exists(format!("plant {} is being trained already", plant.id)))?;
        let summary = &format!("started training job {job_id} for plant {}", plant.id);
        audit::log(&mut tx, audit::Change { who: &caller.who, site_id: &site.id, summary, ..Default::default() })
            .await?;
        tx.commit().await?;
        Ok(Response::new(StartPlantTrainingResponse {
            job: Some(jobs::get(&self.context.db, &site.id, &job_id).await?),
        }))
    }

    async fn get_plant_training(&self, request: Request<GetPlantTrainingRequest>) -> Answer<GetPlantTrainingResponse> {
        let GetPlantTrainingRequest { site_id, job_id } = request.get_ref();
        self.context.authorize(&request, Action::Read, site_id).await?;
        Ok(Response::new(GetPlantTrainingResponse { job: Some(jobs::get(&self.context.db, site_id, job_id).await?) }))
    }

    async fn list_plant_trainings(
        &self,
        request: Request<ListPlantTrainingsRequest>,
    ) -> Answer<ListPlantTrainingsResponse> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        Ok(Response::new(ListPlantTrainingsResponse { jobs: jobs::list(&self.context.db, &site.id).await? }))
    }

    async fn cancel_plant_training(
        &self,
        request: Request<CancelPlantTrainingRequest>,
    ) -> Answer<CancelPlantTrainingResponse> {
        let CancelPlantTrainingRequest { site_id, job_id } = request.get_ref();
        let (caller, _) = self.context.authorize(&request, Action::Operate, site_id).await?;
        jobs::cancel(&self.context.db, &caller.who, site_id, job_id).await?;
        Ok(Response::new(CancelPlantTrainingResponse {
            job: Some(jobs::get(&self.context.db, site_id, job_id).await?),
        }))
    }
}
