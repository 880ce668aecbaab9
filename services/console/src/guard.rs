//! What every request and response passes through.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tonic::Status;

use crate::failure::Failure;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";
/// For reports, which carry their own style and nothing else.
pub const REPORT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub async fn protect(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_from_own_page(request.uri(), request.headers()) {
        next.run(request).await
    } else {
        Failure::from(Status::permission_denied("this form was not sent from the console's own page")).into_response()
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The host and port by which the browser reached us.
pub fn host<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> Option<&'a str> {
    uri.authority().map(|authority| authority.as_str()).or_else(|| text(headers, "host"))
}

/// Browsers say where a request comes from in headers that no page can set. A request with neither is refused.
fn is_from_own_page(uri: &Uri, headers: &HeaderMap) -> bool {
    match text(headers, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => {
            let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
            origin.is_some_and(|(_, origin)| Some(origin) == host(uri, headers))
        }
    }
}

pub fn is_from_another_site(headers: &HeaderMap) -> bool {
    matches!(text(headers, "sec-fetch-site"), Some("cross-site" | "same-site"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(sent: &[(&'static str, &'static str)]) -> bool {
        let headers = sent.iter().chain(&[("host", "hub.example:7400")]);
        let headers = headers.map(|&(name, value)| (name.parse().unwrap(), HeaderValue::from_static(value)));
        is_from_own_page(&Uri::from_static("/sign-out"), &headers.collect())
    }

    #[test]
    fn only_the_consoles_own_forms_pass() {
        assert!(passes(&[("sec-fetch-site", "same-origin")]));
        assert!(passes(&[("origin", "https://hub.example:7400")]));
        assert!(!passes(&[("sec-fetch-site", "same-site"), ("origin", "https://hub.example:7400")]));
        assert!(!passes(&[("origin", "https://hub.example:8080")]));
        assert!(!passes(&[("origin", "null")]));
        assert!(!passes(&[]));
    }
}
