use std::{
    convert::Infallible,
    fs,
    net::IpAddr,
    path::Path,
    task::{Context, Poll},
    time::Duration,
};

use http::{HeaderValue, Request, Response, Uri, header::AUTHORIZATION};
use tonic::{
    body::Body,
    codegen::BoxFuture,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0:?} is not an address such as https://hub.example:7400")]
    Address(String),
    #[error("{0} would send the token unencrypted to another machine; use https://")]
    Plaintext(String),
    #[error("cannot read the certificate authority's file {0}")]
    Authority(String, #[source] std::io::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] tonic::transport::Error),
    #[error("the token holds characters that no token has")]
    Token,
}

/// What every generated client runs on: a way to a server, and the token to show it. Clones share the way.
#[derive(Clone)]
pub struct Connection {
    transport: BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>,
    authorization: Option<HeaderValue>,
}

impl Connection {
    /// Connects on first use, and again after any failure. The server's certificate must be signed by one in the PEM
    /// file `authority` or, without that, by one that the system trusts.
    pub fn open(url: &str, authority: Option<&Path>) -> Result<Self, ConnectError> {
        let bad_address = || ConnectError::Address(url.to_owned());
        let uri: Uri = url.parse().map_err(|_| bad_address())?;
        let endpoint = Endpoint::from(uri.clone())
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(20));
        let endpoint = match (uri.scheme_str(), uri.host()) {
            (Some("https"), _) => endpoint.tls_config(trusting(authority)?)?,
            (Some("http"), Some(host)) if is_loopback(host) => endpoint,
            (Some("http"), _) => return Err(ConnectError::Plaintext(url.to_owned())),
            _ => return Err(bad_address()),
        };
        let transport = BoxCloneSyncService::new(endpoint.connect_lazy().map_err(BoxError::from));
        Ok(Self { transport, authorization: None })
    }

    /// Calls a server in this process, with no socket between.
    pub fn in_process<S>(server: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        Self { transport: BoxCloneSyncService::new(server.map_err(BoxError::from)), authorization: None }
    }

    pub fn with_token(&self, token: &str) -> Result<Self, ConnectError> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| ConnectError::Token)?;
        header.set_sensitive(true);
        Ok(Self { transport: self.transport.clone(), authorization: Some(header) })
    }
}

fn trusting(authority: Option<&Path>) -> Result<ClientTlsConfig, ConnectError> {
    let Some(path) = authority else { return Ok(ClientTlsConfig::new().with_native_roots()) };
    let pem = fs::read(path).map_err(|cause| ConnectError::Authority(path.display().to_string(), cause))?;
    Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl Service<Request<Body>> for Connection {
    type Response = Response<Body>;
    // A concrete error keeps the futures of generated clients provably `Send`.
    type Error = tonic::Status;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        let response = self.transport.clone().map_err(unreachable_server).oneshot(request);
        Box::pin(response)
    }
}

/// A call that got no answer may be tried again, whatever broke on the way.
fn unreachable_server(error: BoxError) -> tonic::Status {
    let mut cause: &dyn std::error::Error = &*error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    tonic::Status::unavailable(format!("no answer from the server: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_never_leaves_the_machine_unencrypted() {
        assert!(matches!(Connection::open("http://hub.example:7400", None), Err(ConnectError::Plaintext(_))));
        assert!(matches!(Connection::open("localhost:7400", None), Err(ConnectError::Address(_))));
        assert!(is_loopback("[::1]") && is_loopback("127.0.0.2") && !is_loopback("127.0.0.1.example"));
    }
}
