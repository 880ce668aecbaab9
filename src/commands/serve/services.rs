//! Which crate is which service.

use runtime::{Context, ModelKind, Peer, Routes};

const MODEL_KINDS: &[ModelKind] = &[calibration::MODELS, filter_lifecycle::MODELS, surrogate_predictor::MODELS];

pub async fn start(service: Peer, context: &Context, routes: &mut Routes) -> anyhow::Result<()> {
    match service {
        Peer::Hub => hub::start(context, routes, MODEL_KINDS)?,
        Peer::Calibration => calibration::start(context, routes).await?,
        Peer::FilterLifecycle => filter_lifecycle::start(context, routes).await?,
        Peer::SurrogatePredictor => surrogate_predictor::start(context, routes).await?,
        Peer::Optimizer => optimizer::start(context, routes).await?,
        Peer::Historian => historian::start(context, routes).await?,
    }
    Ok(())
}

/// The gRPC services that the hub passes on to `service`.
pub fn forwarded_to(service: Peer) -> &'static [&'static str] {
    match service {
        Peer::Hub => &[],
        Peer::Calibration => calibration::GRPC_SERVICES,
        Peer::FilterLifecycle => filter_lifecycle::GRPC_SERVICES,
        Peer::SurrogatePredictor => surrogate_predictor::GRPC_SERVICES,
        Peer::Optimizer => optimizer::GRPC_SERVICES,
        Peer::Historian => historian::GRPC_SERVICES,
    }
}
