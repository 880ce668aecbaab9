//! History, valid averages, alarms and reports.

mod alarms;
mod averages;
mod calls;
mod chain;
mod notices;
mod records;
mod reports;

use std::{sync::Arc, time::Duration};

use api::v1::{
    alarm_service_server::{self, AlarmServiceServer},
    historian_service_server::{self, HistorianServiceServer},
    record_service_server::{self, RecordServiceServer},
};
use domain::{
    Micros,
    site::Period,
    time::{SECOND, now},
};
use runtime::{Context, Routes, setting};

use crate::chain::{Chained, retention::Retention};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] =
    &[record_service_server::SERVICE_NAME, historian_service_server::SERVICE_NAME, alarm_service_server::SERVICE_NAME];

pub async fn start(context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    let (courier, retention) = (Arc::new(notices::Courier::from_env()?), Retention::from_env()?);
    // Longer than the time between two checkpoints, or a backlog would seem drained between them.
    let digest_seconds: u16 = setting("VOCFLEET_DIGEST_SECONDS")?.unwrap_or(90);
    let recorder = alarms::Recorder { digest_after: Micros::from(digest_seconds) * SECOND };

    retention.note_settings(context).await?;
    context.read_sites_ahead();
    pipeline::archive::start(context).await?;
    prepare_partitions(context).await?;
    pipeline::run(context, averages::Averaging { context: context.clone(), recorder });
    pipeline::run(context, alarms::Equipment(recorder));
    alarms::Uplinks::start(context, recorder);
    alarms::set_aside::start(context, recorder);
    alarms::restore::start(context, recorder);
    notices::start(context, courier.clone());
    const UPKEEP: Duration = Duration::from_secs(600);
    context.every("preparing partitions for averages", UPKEEP, |context| async move {
        Ok(prepare_partitions(&context).await?)
    });
    let calls = calls::Calls { context: context.clone(), courier, retention: retention.clone() };
    context.every("retention", UPKEEP, move |context| {
        let retention = retention.clone();
        async move {
            if context.has_turn("retention", UPKEEP).await? { retention.apply(&context, now()).await } else { Ok(()) }
        }
    });

    routes.add_service(RecordServiceServer::new(records::Records(context.clone())));
    routes.add_service(HistorianServiceServer::new(calls.clone())).add_service(AlarmServiceServer::new(calls));
    Ok(())
}

async fn prepare_partitions(context: &Context) -> store::Result<()> {
    for period in Period::ALL {
        context.db.prepare_partitions(&Chained::Averages(period).table(), now(), now()).await?;
    }
    Ok(())
}

/// Text from users on one line, so that it cannot pass for the lines around it.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
