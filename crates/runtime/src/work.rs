//! Long work beside the calls, and what to make of its errors.

use std::{sync::LazyLock, thread::available_parallelism};

use tokio::sync::Semaphore;
use tonic::{Code, Status};

/// Room for the trainings that calls may start, beside a thread for each core.
const SPARE_THREADS: usize = 4;

/// However many callers want long work done, live data still gets its share of the cores.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, usize::from) + SPARE_THREADS));

/// Runs work that would hold up other calls on a thread of its own.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Status> + Send + 'static) -> Result<T, Status> {
    let turn = THREADS.acquire().await;
    let work_in_turn = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work_in_turn).await.map_err(|error| Status::internal(error.to_string()))?
}

/// Whether the cause is a database or a service that may be back soon.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let code = cause.downcast_ref::<Status>().map(Status::code);
        cause.downcast_ref::<store::Error>().is_some_and(|error| !error.is_about_data())
            || matches!(code, Some(Code::Unavailable | Code::DeadlineExceeded | Code::Unauthenticated))
    })
}
