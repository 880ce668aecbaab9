//! The model that a bed is assessed with.

use carbon::{Model, Options};
use domain::{Site, site::Bed};
use runtime::Context;
use tonic::Status;

/// The bed's active model, or one from its description. The inner error says why there is neither.
pub async fn of(context: &Context, site: &Site, bed: &Bed, model_id: &str) -> Result<Result<Model, String>, Status> {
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
