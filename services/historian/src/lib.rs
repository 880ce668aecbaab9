//! History, valid averages, alarms and reports.

mod records;

use api::v1::record_service_server::{self, RecordServiceServer};
use runtime::{Context, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[record_service_server::SERVICE_NAME];

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    pipeline::archive::start(context).await?;
    routes.add_service(RecordServiceServer::new(records::Records(context.clone())));
    Ok(())
}
