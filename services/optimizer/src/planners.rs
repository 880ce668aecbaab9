//! Each plant's planner, with its ensemble fetched once and then evaluated in this process.

use std::{sync::Arc, time::Duration};

use api::v1::{GetEnsembleRequest, surrogate_service_client::SurrogateServiceClient};
use domain::site::Plant;
use moka::sync::Cache;
use runtime::{AppliedSite, Context, Peer};
use setpoint::Planner;
use surrogate::Model;
use tonic::Status;

pub struct Planners {
    context: Context,
    /// By site, plant and model.
    known: Cache<(String, String, String), Arc<Planner>>,
    /// Why a model does not fit, by the same and the site's revision, so that it is not fetched for every scan.
    misfits: Cache<((String, String, String), i64), Status>,
}

impl Planners {
    pub fn new(context: Context) -> Self {
        let known = Cache::builder().max_capacity(20_000).time_to_idle(Duration::from_secs(600)).build();
        Self { context, known, misfits: Cache::new(20_000) }
    }

    /// The ID and the planner of the model in force.
    pub async fn active(&self, site: &AppliedSite, plant: &Plant) -> Result<(String, Arc<Planner>), Status> {
        let model_id = self.context.models.require_active(&site.id, &plant.id).await?;
        let planner = self.get(site, plant, &model_id).await?;
        Ok((model_id, planner))
    }

    /// FAILED_PRECONDITION where the model does not fit the plant as it is now described.
    pub async fn get(&self, site: &AppliedSite, plant: &Plant, model_id: &str) -> Result<Arc<Planner>, Status> {
        let key = (site.id.clone(), plant.id.clone(), model_id.to_owned());
        if let Some(planner) = self.known.get(&key).filter(|planner| planner.plant() == plant) {
            return Ok(planner);
        }
        let misfit = (key.clone(), site.revision);
        self.misfits.get(&misfit).map_or(Ok(()), Err)?;
        let file = self.fetch(&site.id, model_id).await?;
        let planner = Model::from_bytes(&file).and_then(|model| Planner::new(plant, &model));
        let planner = planner.map_err(|error| Status::failed_precondition(error.to_string()));
        let planner = Arc::new(planner.inspect_err(|cause| self.misfits.insert(misfit, cause.clone()))?);
        self.known.insert(key, planner.clone());
        Ok(planner)
    }

    async fn fetch(&self, site_id: &str, model_id: &str) -> Result<Vec<u8>, Status> {
        let from_the_predictor = async {
            let predictor = SurrogateServiceClient::new(self.context.peer(Peer::SurrogatePredictor).await?);
            let asked = GetEnsembleRequest { site_id: site_id.to_owned(), model_id: model_id.to_owned() };
            predictor.max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES).get_ensemble(asked).await
        };
        match tokio::time::timeout(Duration::from_secs(2), from_the_predictor).await {
            Ok(Ok(found)) => Ok(found.into_inner().file),
            // Advice, and the alarms that wait behind it, must not stop because training is down.
            _ => Ok(self.context.models.file(site_id, model_id).await?.file),
        }
    }
}
