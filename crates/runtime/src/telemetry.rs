//! Logs, metrics and traces. No metric has a site as a label: values for one site come from the database.

use std::{
    collections::HashMap,
    io::IsTerminal,
    sync::atomic::{AtomicBool, Ordering},
};

use opentelemetry::{
    global,
    metrics::{Counter, Gauge, Histogram, Meter},
    propagation::TextMapPropagator,
    trace::TracerProvider,
};
use opentelemetry_sdk::{
    Resource, metrics::SdkMeterProvider, propagation::TraceContextPropagator, trace::SdkTracerProvider,
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{EnvFilter, Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{otlp, setting};

const TRACE_PARENT: &str = "traceparent";
static TRACING: AtomicBool = AtomicBool::new(false);

pub struct Telemetry {
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
}

impl Telemetry {
    pub fn start(service: &str) -> anyhow::Result<Self> {
        let resource = Resource::builder().with_service_name(format!("vocfleet-{service}")).build();
        let scraped = opentelemetry_prometheus::exporter().with_registry(prometheus::default_registry().clone());
        let scraped = scraped.scope_info_enabled(false).build()?;
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped);
        let mut tracers = None;
        if setting::<String>("OTEL_EXPORTER_OTLP_ENDPOINT")?.is_some() {
            meters = meters.with_periodic_exporter(otlp::metric_exporter()?);
            let spans = otlp::span_exporter()?;
            tracers = Some(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build());
            TRACING.store(true, Ordering::Relaxed);
        }
        let meters = meters.build();
        global::set_meter_provider(meters.clone());

        let logs =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
        let logs = if setting("VOCFLEET_LOG_JSON")?.unwrap_or(false) { logs.json().boxed() } else { logs.boxed() };
        let level = EnvFilter::try_new(setting("VOCFLEET_LOG")?.unwrap_or_else(|| "info,sqlx=error".to_owned()))?;
        let traces = tracers.as_ref().map(|tracers| {
            let own = Targets::new().with_target(module_path!(), tracing::Level::INFO);
            tracing_opentelemetry::layer().with_tracer(tracers.tracer("vocfleet")).with_filter(own)
        });
        tracing_subscriber::registry().with(logs.with_filter(level)).with(traces).try_init()?;
        Ok(Self { meters, tracers })
    }

    /// Sends what has not been sent. It blocks, and needs the async runtime to be running.
    pub fn flush(self) {
        let _ = self.meters.shutdown();
        let _ = self.tracers.map(|tracers| tracers.shutdown());
    }
}

/// A span that continues the trace of a W3C `traceparent`, or begins one if that is empty.
pub fn span(name: &str, trace_parent: &str) -> Span {
    if !TRACING.load(Ordering::Relaxed) {
        return Span::none();
    }
    let span = tracing::info_span!(parent: None, "work", otel.name = name);
    let carrier = HashMap::from([(TRACE_PARENT.to_owned(), trace_parent.to_owned())]);
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    span
}

/// The current span as a W3C `traceparent`; empty when nothing is traced.
pub fn trace_parent() -> String {
    let mut carrier = HashMap::new();
    if TRACING.load(Ordering::Relaxed) {
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    }
    carrier.remove(TRACE_PARENT).unwrap_or_default()
}

/// Whether the trace of a [`trace_parent`] is kept.
pub fn is_sampled(trace_parent: &str) -> bool {
    trace_parent.ends_with("-01")
}

fn meter() -> Meter {
    global::meter("vocfleet")
}

pub fn counter(name: &'static str, description: &'static str) -> Counter<u64> {
    meter().u64_counter(name).with_description(description).build()
}

pub fn gauge(name: &'static str, description: &'static str) -> Gauge<f64> {
    meter().f64_gauge(name).with_description(description).build()
}

pub fn seconds(name: &'static str, description: &'static str) -> Histogram<f64> {
    let bounds = vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0];
    meter().f64_histogram(name).with_description(description).with_unit("s").with_boundaries(bounds).build()
}
