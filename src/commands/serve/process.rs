//! A server's life: start, serve, and stop in good order on a signal.

use api::Connection;
use runtime::{Context, Listener, Peer, Routes, ServerSettings, telemetry::Telemetry};
use tokio::signal::unix::{SignalKind, signal};

use super::services;

/// A server that has begun to serve.
pub struct Serving {
    pub url: String,
}

/// Runs `own` services until a signal, with `beside` running next to them. Other services are reached through the
/// connections that `open` has set.
pub fn run(
    own: &[Peer],
    settings: &ServerSettings,
    open: impl AsyncFnOnce() -> anyhow::Result<Context>,
    beside: impl AsyncFnOnce(&Context, Serving) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = runtime.block_on(async { Telemetry::start(if own.len() == 1 { own[0].name() } else { "up" }) })?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut signalled = std::pin::pin!(async {
            tokio::select! { _ = terminate.recv() => {} _ = interrupt.recv() => {} }
        });
        let listener = Listener::bind(settings, own[0].default_port())?;
        let context = tokio::select! {
            context = open() => context?,
            () = &mut signalled => return Ok(()),
        };
        let until_stopped = async {
            let companion = async |serving| {
                beside(&context, serving).await?;
                std::future::pending().await
            };
            let url = listener.url.clone();
            let server = start(own, settings, &context, listener).await?;
            let result = tokio::select! {
                result = companion(Serving { url }) => result,
                () = signalled => Ok(()),
            };
            context.shutdown.cancel();
            result.and(server.await?)
        };
        let result = until_stopped.await;
        context.stop().await;
        result
    });
    telemetry.flush();
    // Training may still be running on a blocking thread; its job is taken up again at the next start.
    runtime.shutdown_background();
    result
}

async fn start(
    own: &[Peer],
    settings: &ServerSettings,
    context: &Context,
    listener: Listener,
) -> anyhow::Result<tokio::task::JoinHandle<anyhow::Result<()>>> {
    let is_hub = own.contains(&Peer::Hub);
    let mut routes = Routes::default();
    for service in Peer::ALL {
        if own.contains(&service) {
            services::start(service, context, &mut routes).await?;
        } else if is_hub {
            hub::forward(&mut routes, services::forwarded_to(service), &context.peers.get(service)?);
        }
    }
    let grpc = runtime::guarded(context, settings, routes)?;
    let itself = Connection::in_process(tonic::service::Routes::from(grpc.clone()));
    own.iter().for_each(|service| context.peers.set(*service, itself.clone()));
    let (secure_cookie, sign_in_by_link) = (settings.tls_cert.is_some(), settings.sign_in_by_link);
    let pages = is_hub.then(|| console::router(console::Console { api: itself, secure_cookie, sign_in_by_link }));
    if let Some(address) = settings.probes_listen {
        runtime::serve_probes(context, address)?;
    }
    let context = context.clone();
    Ok(tokio::spawn(async move { listener.serve(&context, grpc, pages).await }))
}
