//! Trains, versions and serves each plant's ensemble.

mod jobs;
mod service;
mod training;
mod worker;

use anyhow::Context as _;
use api::v1::surrogate_service_server::{SERVICE_NAME, SurrogateServiceServer};
use domain::site::Subject;
use runtime::{Context, ModelKind, Routes};
use surrogate::Model;

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[SERVICE_NAME];

pub const MODELS: ModelKind = ModelKind {
    name: "surrogate",
    subject: Subject::Plant,
    summarise: |file| Ok(Model::from_bytes(file)?.card().to_string()),
    check_fit: |file, site, plant_id| {
        Model::from_bytes(file)?.fitted_to(site.plant(plant_id).context("there is no such plant")?)?;
        Ok(())
    },
};

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    worker::start(context)?;
    let server = SurrogateServiceServer::new(service::Predictor { context: context.clone() });
    routes.add_service(server.max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES));
    Ok(())
}
