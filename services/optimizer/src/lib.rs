//! Plant state to setpoint advice.

mod handshake;
mod planners;
mod restore;
mod rows;
mod savings;
mod service;
mod stage;
mod switches;
mod wire;

use std::{sync::Arc, time::Duration};

use api::v1::optimizer_service_server::{OptimizerServiceServer, SERVICE_NAME};
use domain::time::{DAY, now};
use runtime::{Context, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[SERVICE_NAME];

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    restore::start(context).await?;
    let planners = Arc::new(planners::Planners::new(context.clone()));
    pipeline::run(context, stage::Advising { planners: planners.clone() });
    routes.add_service(OptimizerServiceServer::new(service::Optimizer { context: context.clone(), planners }));

    let (records, savings) =
        (runtime::plant_records_kept_for()?, runtime::kept_for("savings", runtime::USUAL_KEPT_DAYS)?);
    const PERIOD: Duration = Duration::from_secs(6 * 3600);
    context.every("expiring plants' rows", PERIOD, move |context| async move {
        if context.has_turn("expiring plants' rows", PERIOD).await? {
            // The steps of an advice guard it while it lives, which is a day at most. Its events stay.
            for (table, column, kept) in [
                ("plant_records", "time", records),
                ("plant_advice", "time", records),
                ("plant_savings", "hour", savings),
                ("advice_steps", "time", 7 * DAY),
            ] {
                context.db.delete_before(table, column, now() - kept).await?;
            }
        }
        Ok(())
    });
    Ok(())
}
