//! The API's refusals, as pages.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;
use tonic::{Code, Status};

use crate::view;

pub struct Failure(Status);

impl Failure {
    pub fn invalid(cause: impl ToString) -> Self {
        Self(Status::invalid_argument(cause.to_string()))
    }

    pub fn not_found(what: &str) -> Self {
        Self(Status::not_found(format!("there is no such {what}")))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, title) = match self.0.code() {
            Code::InvalidArgument | Code::OutOfRange => (StatusCode::BAD_REQUEST, "That did not work"),
            Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => {
                (StatusCode::CONFLICT, "Not possible now")
            }
            Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
            Code::Unauthenticated | Code::PermissionDenied => (StatusCode::FORBIDDEN, "Not allowed"),
            Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "Too busy; try again shortly"),
            Code::Unavailable | Code::DeadlineExceeded => {
                (StatusCode::SERVICE_UNAVAILABLE, "A service is not answering")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong"),
        };
        let content = html! {
            h1 { (title) }
            p.cause role="alert" { (view::sentence(self.0.message())) }
            div.actions { button.primary type="button" data-back { "Go back" } a.button href="/" { "Fleet" } }
        };
        (status, view::bare_page(title, content)).into_response()
    }
}
