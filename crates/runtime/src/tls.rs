//! The server's side of TLS, with a certificate that can be renewed while it runs.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
    time::{Duration, SystemTime},
};

use anyhow::Context as _;
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{net::TcpStream, sync::mpsc, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::transport::server::TcpIncoming;
use x509_cert::{Certificate, der::Decode};

use crate::{Context, telemetry};

const RELOAD_EVERY: Duration = Duration::from_secs(5);
/// As in the alert `VocfleetCertificateExpiring`. Public certificates are renewed with more than this left.
const WARN_OF_EXPIRY: Duration = Duration::from_secs(14 * 86_400);
const LOG_EXPIRY_EVERY: Duration = Duration::from_secs(86_400);
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Identity {
    certificate: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> anyhow::Result<Arc<Self>> {
        let current = RwLock::new(read_pair(certificate, key)?);
        Ok(Arc::new(Self { certificate: certificate.to_owned(), key: key.to_owned(), current }))
    }

    /// The connections that finish a handshake. A slow one holds up no other.
    pub fn secure(
        self: Arc<Self>,
        context: &Context,
        mut incoming: TcpIncoming,
    ) -> ReceiverStream<io::Result<TlsStream<TcpStream>>> {
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        self.keep_current(context);

        let (secured, connections) = mpsc::channel(64);
        let accept = async move {
            while let Some(connection) = incoming.next().await {
                let Ok(connection) = connection else {
                    // Out of file descriptors, most likely: trying again at once would only spin.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (handshake, secured) = (timeout(HANDSHAKE_WITHIN, acceptor.accept(connection)), secured.clone());
                tokio::spawn(async move {
                    if let Ok(Ok(connection)) = handshake.await {
                        let _ = secured.send(Ok(connection)).await;
                    }
                });
            }
        };
        tokio::spawn(context.shutdown.clone().run_until_cancelled_owned(accept));
        ReceiverStream::new(connections)
    }

    /// Takes up a renewed certificate, and tells when a renewal is due.
    fn keep_current(self: Arc<Self>, context: &Context) {
        let identity = self.clone();
        let gauge = telemetry::gauge("vocfleet.certificate.remaining_seconds", "Time until the certificate expires");
        context.every("reading the certificate again", RELOAD_EVERY, move |_| {
            let reloaded = identity.reload();
            if let Some(remaining) = identity.remaining() {
                gauge.record(remaining.as_secs_f64(), &[]);
            }
            std::future::ready(reloaded)
        });
        context.every("checking the certificate's expiry", LOG_EXPIRY_EVERY, move |_| {
            if self.remaining().is_some_and(|remaining| remaining < WARN_OF_EXPIRY) {
                let file = self.certificate.display();
                tracing::warn!(%file, "the certificate has less than two weeks left; renew it");
            }
            std::future::ready(Ok(()))
        });
    }

    fn reload(&self) -> anyhow::Result<()> {
        let renewed = read_pair(&self.certificate, &self.key)?;
        *self.current.write().unwrap() = renewed;
        Ok(())
    }

    /// The time until the served certificate expires, which is zero once it has. `None` if its dates cannot be read.
    fn remaining(&self) -> Option<Duration> {
        let current = self.current.read().unwrap();
        let certificate = Certificate::from_der(current.cert.first()?).ok()?;
        let expiry = certificate.tbs_certificate().validity().not_after.to_system_time();
        Some(expiry.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

/// rustls would rather have aws-lc, for post-quantum key exchange, but that adds minutes to every build.
#[allow(deprecated)]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// Fails on a key that is not the certificate's, as when only one of the files has been replaced so far.
fn read_pair(certificate: &Path, key: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read the certificate {}", certificate.display()))?;
    let private =
        PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    let pair = CertifiedKey::from_der(chain, private, &provider());
    Ok(Arc::new(pair.with_context(|| format!("{} and {} are not a pair", certificate.display(), key.display()))?))
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().unwrap().clone())
    }
}
