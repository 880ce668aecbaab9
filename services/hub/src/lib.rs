//! The one public address: sites, tokens, models, ingest and live values.

mod access;
mod forward;
mod ingest;
mod live;
mod models;
mod moved;
mod retention;
mod sites;

use api::v1::{
    access_service_server::AccessServiceServer, ingest_service_server::IngestServiceServer,
    live_service_server::LiveServiceServer, model_service_server::ModelServiceServer,
    site_service_server::SiteServiceServer,
};
use runtime::{Context, ModelKind, Routes};

pub use access::grant_first_admin;
pub use forward::forward;

pub fn start(context: &Context, routes: &mut Routes, model_kinds: &'static [ModelKind]) -> anyhow::Result<()> {
    context.read_sites_ahead();
    retention::start(context)?;
    let models = ModelServiceServer::new(models::Models { context: context.clone(), kinds: model_kinds });
    routes
        .add_service(SiteServiceServer::new(sites::Sites(context.clone())))
        .add_service(AccessServiceServer::new(access::Access(context.clone())))
        .add_service(models.max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES))
        .add_service(IngestServiceServer::new(ingest::Ingest::start(context)))
        .add_service(LiveServiceServer::new(live::Live::start(context)));
    Ok(())
}
