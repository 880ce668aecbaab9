//! Scans to readings and sensor health, and the calls that keep a calibration right and put the past right.

mod calls;
mod channels;
mod corrections;
mod dirty;
mod events;
mod point;
mod preview;
mod published;
mod reader;
mod replay;
mod restate;
mod snapshots;
mod stage;
mod stored;
mod visit;

use std::time::Duration;

use api::v1::{
    calibration_service_server::{self, CalibrationServiceServer},
    correction_service_server::{self, CorrectionServiceServer},
};
use domain::{site::Subject, time::now};
use ranfis::Model;
use runtime::{Context, ModelKind, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[calibration_service_server::SERVICE_NAME, correction_service_server::SERVICE_NAME];

pub const MODELS: ModelKind = ModelKind {
    name: ranfis::FORMAT.kind,
    subject: Subject::Point,
    summarise: |file| Ok(Model::from_file(file)?.to_string()),
    check_fit: |file, site, point_id| {
        let layout = Model::from_file(file)?.layout;
        site.point(point_id).map_or(Ok(()), |point| channels::check_fit(point, &layout))
    },
};

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    let kept = runtime::kept_for("scans", runtime::USUAL_KEPT_DAYS)?;
    const EXPIRY: &str = "expire snapshots";
    const DAILY: Duration = Duration::from_secs(24 * 3600);
    context.every(EXPIRY, DAILY, move |context| async move {
        if context.has_turn(EXPIRY, DAILY).await? {
            snapshots::expire(&context.db, now() - kept).await?;
        }
        Ok(())
    });
    pipeline::run(context, stage::Calibration(context.clone()));
    let calls = CalibrationServiceServer::new(calls::Calls::new(context.clone()));
    routes.add_service(calls.max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES));
    routes.add_service(CorrectionServiceServer::new(corrections::Corrections::new(context.clone())));
    Ok(())
}
