//! Readings to filter verdicts and remaining life, and the calls that record what is done to a bed.

mod arrears;
mod bed;
mod calls;
mod conditions;
mod intake;
mod logbook;
mod model;
mod recount;
mod restate;
mod stage;
mod status;
mod tables;
mod views;

use std::time::Duration;

use api::v1::filter_service_server::{FilterServiceServer, SERVICE_NAME};
use carbon::Model;
use domain::{site::Subject, time::now};
use runtime::{Context, ModelKind, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[SERVICE_NAME];

pub const MODELS: ModelKind = ModelKind {
    name: carbon::FORMAT.kind,
    subject: Subject::Bed,
    summarise: |file| Ok(Model::from_file(file)?.to_string()),
    check_fit: |file, site, bed_id| {
        let outlet = site.bed(bed_id).and_then(|bed| site.point(&bed.outlet));
        if let Some((described, outlet)) = Model::from_file(file)?.options.bed.zip(outlet) {
            let (made_for, read) = (described.unit.symbol(), outlet.unit.symbol());
            anyhow::ensure!(made_for == read, "it is made for readings in {made_for}, and the outlet reads {read}");
        }
        Ok(())
    },
};

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    let kept = runtime::kept_for("filter_hours", runtime::USUAL_KEPT_DAYS)?;
    const EXPIRY: (&str, Duration) = ("expire filter hours", Duration::from_secs(24 * 3600));
    context.every(EXPIRY.0, EXPIRY.1, move |context| async move {
        if context.has_turn(EXPIRY.0, EXPIRY.1).await? {
            tables::expire_hours(&context.db, now() - kept).await?;
        }
        Ok(())
    });
    pipeline::run(context, stage::FilterLifecycle(context.clone()));
    routes.add_service(FilterServiceServer::new(calls::Calls(context.clone())));
    Ok(())
}
