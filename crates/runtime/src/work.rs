//! Long work beside the calls, and what to make of its errors.

use tonic::{Code, Status};

/// Runs work that would hold up other calls on a thread of its own.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Status> + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?
}

/// Whether the cause is a database or a service that may be back soon.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let code = cause.downcast_ref::<Status>().map(Status::code);
        cause.downcast_ref::<store::Error>().is_some_and(|error| !error.is_about_data())
            || matches!(code, Some(Code::Unavailable | Code::DeadlineExceeded | Code::Unauthenticated))
    })
}
