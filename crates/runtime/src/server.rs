//! One address for gRPC and HTTP.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context as _, ensure};
use axum::{Router, extract::Request, middleware};
use tonic::{
    body::Body,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};
use tower::ServiceExt;

use crate::{Context, ServerSettings, guard::guard};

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
    routes.add_service(tonic_health::server::health_reporter().1);
    let check = middleware::from_fn_with_state((context.clone(), settings.rate_limit), guard);
    Ok(routes.routes().into_axum_router().layer(check).with_state(()))
}

pub struct Listener {
    incoming: TcpIncoming,
    server: Server,
    pub url: String,
}

impl Listener {
    pub fn bind(settings: &ServerSettings, default_port: u16) -> anyhow::Result<Self> {
        let address = settings.listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], default_port)));
        let mut server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(Duration::from_secs(60)))
            .max_concurrent_streams(4096)
            // Clients that connect again spread over new replicas.
            .max_connection_age(Duration::from_secs(600));
        let scheme = if let (Some(certificate), Some(key)) = (&settings.tls_cert, &settings.tls_key) {
            let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
            server = server
                .tls_config(tls.timeout(Duration::from_secs(10)))
                .context("the certificate or its key is unusable")?;
            "https"
        } else {
            ensure!(address.ip().is_loopback(), "{address} is beyond loopback, so it needs --tls-cert and --tls-key");
            "http"
        };
        let incoming = TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let url = format!("{scheme}://{}", incoming.local_addr()?);
        Ok(Self { incoming: incoming.with_nodelay(Some(true)), server, url })
    }

    /// Serves until shutdown, and then gives calls in progress a few seconds.
    pub async fn serve(self, context: &Context, grpc: Router, pages: Option<Router>) -> anyhow::Result<()> {
        let by_protocol = tower::service_fn(move |request: Request<Body>| {
            let content_type = request.headers().get(http::header::CONTENT_TYPE);
            let is_grpc = content_type.is_some_and(|name| name.as_bytes().starts_with(b"application/grpc"));
            pages.as_ref().filter(|_| !is_grpc).unwrap_or(&grpc).clone().oneshot(request)
        });
        let serving =
            self.server.serve_with_incoming_shutdown(by_protocol, self.incoming, context.shutdown.cancelled());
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
