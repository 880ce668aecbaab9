//! Health and metrics, on a port of their own and without a token.

use std::net::SocketAddr;

use anyhow::Context as _;
use axum::{Router, extract::State, routing::get};
use http::StatusCode;
use store::params;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::Context;

pub fn serve_probes(context: &Context, address: SocketAddr) -> anyhow::Result<()> {
    let incoming = TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let router = Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(context.clone());
    tokio::spawn(Server::builder().accept_http1(true).serve_with_incoming(Routes::from(router), incoming));
    Ok(())
}

/// Redis is left out on purpose: the services work without it, only more slowly.
async fn ready(State(context): State<Context>) -> (StatusCode, &'static str) {
    if context.shutdown.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping")
    } else if context.db.exists("SELECT 1", params![]).await.is_err() {
        (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer")
    } else {
        (StatusCode::OK, "ready")
    }
}

async fn metrics() -> Result<String, StatusCode> {
    prometheus::TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
