//! What every gRPC call passes through: the token's check, its limits of rate and size, a span and the metrics.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use api::v1::Role;
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use domain::time::now;
use http::header::AUTHORIZATION;
use opentelemetry::{KeyValue, metrics::Histogram};
use tonic::{Code, Status};
use tracing::Instrument;

use crate::{Caller, Context, budget::Charge, telemetry};

/// A client that sends its large request again at once would keep the cores from the work that it waits for.
const REFUSE_AFTER: Duration = Duration::from_secs(2);

static CALLS: LazyLock<Histogram<f64>> =
    LazyLock::new(|| telemetry::seconds("vocfleet.rpc.duration", "Time until a gRPC call's answer begins"));

/// Only these become labels, as a caller can make up any number of names.
static METHODS: LazyLock<HashSet<String>> = LazyLock::new(|| api::method_paths().into_iter().collect());

pub(crate) async fn guard(
    State((context, rate_limit)): State<(Context, u32)>,
    mut request: Request,
    next: Next,
) -> Response {
    let start = Instant::now();
    let method = METHODS.get(request.uri().path()).map_or("other", String::as_str);
    let parent = request.headers().get("traceparent").and_then(|header| header.to_str().ok());
    let span = telemetry::span(method, parent.unwrap_or_default());

    let response = match admit(&context, rate_limit, &mut request).await {
        Ok(caller) => {
            let (request, charge) = Charge::meter(request, caller);
            let response = next.run(request).instrument(span).await;
            let was_refused = charge.lock().unwrap().was_refused;
            drop(charge);
            if was_refused {
                tokio::time::sleep(REFUSE_AFTER).await;
            }
            response
        }
        Err(refusal) => refusal.into_http(),
    };
    let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    let labels = [KeyValue::new("method", method), KeyValue::new("code", format!("{code:?}"))];
    CALLS.record(start.elapsed().as_secs_f64(), &labels);
    response
}

async fn admit(context: &Context, rate_limit: u32, request: &mut Request) -> Result<Arc<Caller>, Status> {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let secret =
        header.and_then(|header| header.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (_, secret) = secret.ok_or_else(|| Status::unauthenticated("send a token as `authorization: Bearer TOKEN`"))?;
    let caller = context.authenticate(secret.trim()).await?;
    let per_second = if caller.role == Role::Gateway { rate_limit / 100 } else { rate_limit };
    if !caller.rate.allows(1, per_second, now()) {
        return Err(Status::resource_exhausted(format!("this token may make {per_second} calls a second")));
    }
    request.extensions_mut().insert(caller.clone());
    Ok(caller)
}
