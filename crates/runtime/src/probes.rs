//! Health and metrics, on a port of their own and without a token.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context as _;
use axum::{Router, extract::State, routing::get};
use http::StatusCode;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::Context;

pub fn serve_probes(context: &Context, address: SocketAddr) -> anyhow::Result<()> {
    let incoming = TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let router = Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(context.clone());
    tokio::spawn(Server::builder().accept_http1(true).serve_with_incoming(Routes::from(router), incoming));
    Ok(())
}

/// Has gRPC's health service say what `/readyz` says.
pub(crate) fn report_readiness(context: &Context, reporter: HealthReporter) {
    let own = context.clone();
    let follow = async move {
        let mut told = ServingStatus::Serving;
        loop {
            let status = if why_not_ready(&own).is_none() { ServingStatus::Serving } else { ServingStatus::NotServing };
            if status != told {
                reporter.set_service_status("", status).await;
                told = status;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::spawn(context.shutdown.clone().run_until_cancelled_owned(follow));
}

/// Redis is left out on purpose: the services work without it, only more slowly.
fn why_not_ready(context: &Context) -> Option<String> {
    if context.shutdown.is_cancelled() { Some("stopping".to_owned()) } else { context.health.why_not_ready() }
}

async fn ready(State(context): State<Context>) -> Result<&'static str, (StatusCode, String)> {
    why_not_ready(&context).map_or(Ok("ready"), |cause| Err((StatusCode::SERVICE_UNAVAILABLE, cause)))
}

async fn alive(State(context): State<Context>) -> Result<&'static str, (StatusCode, String)> {
    context.health.why_not_alive().map_or(Ok("ok"), |cause| Err((StatusCode::SERVICE_UNAVAILABLE, cause)))
}

async fn metrics() -> Result<String, StatusCode> {
    prometheus::TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
