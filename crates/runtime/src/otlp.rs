//! The OTLP exporters, with what the library leaves to its users: whom to trust, and telling of failures.

use std::{
    fs,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context as _, bail, ensure};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{SpanData, SpanExporter},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::setting;

/// Spans are exported every few seconds, which is too often to log.
const WARN_EVERY: Duration = Duration::from_secs(600);

pub fn span_exporter() -> anyhow::Result<impl SpanExporter> {
    let signal = Signal("traces");
    let builder = signal.secure(opentelemetry_otlp::SpanExporter::builder().with_tonic())?;
    Ok(Logged::new(signal, builder.build()?))
}

pub fn metric_exporter() -> anyhow::Result<impl PushMetricExporter> {
    let signal = Signal("metrics");
    let builder = signal.secure(opentelemetry_otlp::MetricExporter::builder().with_tonic())?;
    Ok(Logged::new(signal, builder.build()?))
}

/// OpenTelemetry's word for a kind of telemetry.
#[derive(Clone, Copy, Debug)]
struct Signal(&'static str);

impl Signal {
    /// The signal's own variable, or else the one for all signals.
    fn setting(self, name: &str) -> anyhow::Result<Option<String>> {
        let own = setting(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0.to_uppercase()))?;
        Ok(own.or(setting(&format!("OTEL_EXPORTER_OTLP_{name}"))?))
    }

    fn file(self, name: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(path) = self.setting(name)?.map(PathBuf::from) else { return Ok(None) };
        let contents =
            fs::read(&path).with_context(|| format!("OTEL_EXPORTER_OTLP_{name}: cannot read {}", path.display()))?;
        Ok(Some(contents))
    }

    fn uses_tls(self) -> anyhow::Result<bool> {
        let endpoint = self.setting("ENDPOINT")?.unwrap_or_default();
        if let Some((scheme, _)) = endpoint.trim().split_once("://") {
            return Ok(scheme.eq_ignore_ascii_case("https"));
        }
        let insecure = self.setting("INSECURE")?.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Ok(!insecure)
    }

    /// Left alone, the exporter trusts no authority at all, and reads none of the standard variables for TLS.
    fn secure<B: WithTonicConfig>(self, builder: B) -> anyhow::Result<B> {
        if !self.uses_tls()? {
            return Ok(builder);
        }
        let mut tls = ClientTlsConfig::new();
        if let Some(pem) = self.file("CERTIFICATE")? {
            let has_certificate = CertificateDer::from_pem_slice(&pem).is_ok();
            ensure!(has_certificate, "OTEL_EXPORTER_OTLP_CERTIFICATE: the file holds no certificate as PEM");
            tls = tls.ca_certificate(Certificate::from_pem(pem));
        } else {
            tls = tls.with_native_roots();
        }
        match (self.file("CLIENT_CERTIFICATE")?, self.file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => tls = tls.identity(Identity::from_pem(certificate, key)),
            (None, None) => {}
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY need each other"),
        }
        Ok(builder.with_tls_config(tls))
    }
}

/// Chooses which outcomes of exports are worth a line in the log.
#[derive(Debug, Default)]
struct Throttle {
    last_warning: Option<Instant>,
    awaits_recovery: bool,
}

impl Throttle {
    fn logs_failure(&mut self, now: Instant) -> bool {
        if self.last_warning.is_some_and(|last| now - last < WARN_EVERY) {
            return false;
        }
        self.last_warning = Some(now);
        self.awaits_recovery = true;
        true
    }

    fn logs_success(&mut self) -> bool {
        std::mem::take(&mut self.awaits_recovery)
    }
}

/// An exporter whose failures are logged.
#[derive(Debug)]
struct Logged<E> {
    signal: Signal,
    exporter: E,
    throttle: Mutex<Throttle>,
}

impl<E> Logged<E> {
    fn new(signal: Signal, exporter: E) -> Self {
        Self { signal, exporter, throttle: Mutex::default() }
    }

    fn log(&self, result: OTelSdkResult) -> OTelSdkResult {
        let Signal(signal) = self.signal;
        let mut throttle = self.throttle.lock().unwrap();
        if let Err(error) = &result {
            if throttle.logs_failure(Instant::now()) {
                tracing::warn!(%error, "{signal} are not reaching the OTLP collector");
            }
        } else if throttle.logs_success() {
            tracing::info!("{signal} are reaching the OTLP collector again");
        }
        result
    }
}

impl<E: SpanExporter> SpanExporter for Logged<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.log(self.exporter.export(batch).await)
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Logged<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.log(self.exporter.export(metrics).await)
    }

    fn temporality(&self) -> Temporality {
        self.exporter.temporality()
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collector_that_comes_and_goes_does_not_flood_the_log() {
        let start = Instant::now();
        let mut throttle = Throttle::default();
        assert!(!throttle.logs_success());
        assert!(throttle.logs_failure(start));
        assert!(throttle.logs_success());
        assert!(!throttle.logs_failure(start + WARN_EVERY / 2));
        assert!(!throttle.logs_success());
        assert!(throttle.logs_failure(start + WARN_EVERY));
    }
}
