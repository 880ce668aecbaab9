//! Passes calls on to the service that answers them, which checks the token again.

use std::{convert::Infallible, mem};

use api::Connection;
use axum::{extract::Request, http::HeaderValue};
use runtime::{Routes, telemetry};
use tonic::body::Body;
use tower::ServiceExt;

/// `services` are full gRPC names, such as `vocfleet.v1.RecordService`.
pub fn forward(routes: &mut Routes, services: &[&str], to: &Connection) {
    let mut router = mem::take(routes).routes().into_axum_router();
    for service in services {
        let to = to.clone();
        let pass_on = tower::service_fn(move |mut request: Request| {
            if let Some(parent) =
                HeaderValue::try_from(telemetry::trace_parent()).ok().filter(|parent| !parent.is_empty())
            {
                request.headers_mut().insert("traceparent", parent);
            }
            let answer = to.clone().oneshot(request.map(Body::new));
            async { Ok::<_, Infallible>(answer.await.unwrap_or_else(tonic::Status::into_http)) }
        });
        router = router.route_service(&format!("/{service}/{{method}}"), pass_on);
    }
    *routes = router.into();
}
