//! One address for gRPC and HTTP.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use axum::{Router, extract::Request, middleware};
use tonic::{
    body::Body,
    transport::{Server, server::TcpIncoming},
};
use tower::ServiceExt;

use crate::{Context, ServerSettings, guard::guard, probes::report_readiness, tls::Identity};

/// The gRPC services of a process.
pub type Routes = tonic::service::RoutesBuilder;

/// Adds health and reflection, and puts the token's check before all of it.
pub fn guarded(context: &Context, settings: &ServerSettings, mut routes: Routes) -> anyhow::Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    let (reporter, health) = tonic_health::server::health_reporter();
    report_readiness(context, reporter);
    routes.add_service(health);
    let check = middleware::from_fn_with_state((context.clone(), settings.rate_limit), guard);
    Ok(routes.routes().into_axum_router().layer(check).with_state(()))
}

pub struct Listener {
    incoming: TcpIncoming,
    identity: Option<Arc<Identity>>,
    pub url: String,
}

impl Listener {
    pub fn bind(settings: &ServerSettings, default_port: u16) -> anyhow::Result<Self> {
        let address = settings.listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], default_port)));
        let files = settings.tls_cert.as_ref().zip(settings.tls_key.as_ref());
        let identity = files.map(|(certificate, key)| Identity::read(certificate, key)).transpose()?;
        let is_private = identity.is_some() || address.ip().is_loopback();
        ensure!(is_private, "{address} is beyond loopback, so it needs --tls-cert and --tls-key");
        let incoming = TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let url = format!("{}://{}", if identity.is_some() { "https" } else { "http" }, incoming.local_addr()?);
        Ok(Self { incoming: incoming.with_nodelay(Some(true)), identity, url })
    }

    /// Serves until shutdown, and then gives calls in progress a few seconds.
    pub async fn serve(self, context: &Context, grpc: Router, pages: Option<Router>) -> anyhow::Result<()> {
        let by_protocol = tower::service_fn(move |request: Request<Body>| {
            let content_type = request.headers().get(http::header::CONTENT_TYPE);
            let is_grpc = content_type.is_some_and(|name| name.as_bytes().starts_with(b"application/grpc"));
            pages.as_ref().filter(|_| !is_grpc).unwrap_or(&grpc).clone().oneshot(request)
        });
        let server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(Duration::from_secs(60)))
            .max_concurrent_streams(4096)
            // Clients that connect again spread over new replicas.
            .max_connection_age(Duration::from_secs(600));
        let stop = context.shutdown.cancelled();
        let serving = async {
            match self.identity {
                Some(identity) => {
                    server
                        .serve_with_incoming_shutdown(by_protocol, identity.secure(context, self.incoming), stop)
                        .await
                }
                None => server.serve_with_incoming_shutdown(by_protocol, self.incoming, stop).await,
            }
        };
        let out_of_patience = async {
            context.shutdown.cancelled().await;
            tokio::time::sleep(Duration::from_secs(3)).await;
        };
        tokio::select! {
            result = serving => Ok(result?),
            () = out_of_patience => Ok(()),
        }
    }
}
