//! Scans to readings and sensor health, and the calls that keep a calibration right.

mod calibrator;
mod calls;
mod channels;
mod operation;
mod point;
mod stage;
mod visit;

use api::v1::calibration_service_server::{CalibrationServiceServer, SERVICE_NAME};
use domain::site::Subject;
use ranfis::Model;
use runtime::{Context, ModelKind, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[SERVICE_NAME];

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
    pipeline::run(context, stage::Calibration(context.clone()));
    let calls = CalibrationServiceServer::new(calls::Calls::new(context.clone()));
    routes.add_service(calls.max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES));
    Ok(())
}
