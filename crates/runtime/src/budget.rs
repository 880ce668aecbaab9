//! Bounds the bytes of requests that a process holds at once.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use axum::{body::Body, extract::Request};
use tokio_stream::StreamExt;
use tonic::Status;

use crate::Caller;

/// So much of each request is free, so that small calls go on while large ones are refused.
const FREE_BYTES: usize = 16 << 10;
/// Room for the largest request, and nearly as much again.
const TOKEN_BYTES: usize = 64 << 20;
const PROCESS_BYTES: usize = 256 << 20;

static HELD_BY_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// The bytes of one request, which count until this is dropped.
pub(crate) struct Charge {
    caller: Arc<Caller>,
    received: usize,
    charged: usize,
    pub was_refused: bool,
}

impl Charge {
    /// Makes the request's body fail with RESOURCE_EXHAUSTED once it takes its token or the process past the bound.
    pub fn meter(request: Request, caller: Arc<Caller>) -> (Request, Arc<Mutex<Self>>) {
        let charge = Arc::new(Mutex::new(Self { caller, received: 0, charged: 0, was_refused: false }));
        let meter = Arc::downgrade(&charge);
        let metered = request.map(|body| {
            Body::from_stream(body.into_data_stream().map(move |piece| {
                let piece = piece.map_err(|error| Status::from_error(error.into()))?;
                if let Some(charge) = meter.upgrade() {
                    charge.lock().unwrap().add(piece.len())?;
                }
                Ok::<_, Status>(piece)
            }))
        });
        (metered, charge)
    }

    fn add(&mut self, bytes: usize) -> Result<(), Status> {
        self.received += bytes;
        let more = self.received.saturating_sub(FREE_BYTES) - self.charged;
        if more == 0 {
            return Ok(());
        }
        self.charged += more;
        let by_token = self.caller.request_bytes.fetch_add(more, Ordering::Relaxed) + more;
        let by_process = HELD_BY_PROCESS.fetch_add(more, Ordering::Relaxed) + more;
        if by_token > TOKEN_BYTES || by_process > PROCESS_BYTES {
            self.was_refused = true;
            return Err(Status::resource_exhausted("too many large requests are under way; send this again"));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.caller.request_bytes.fetch_sub(self.charged, Ordering::Relaxed);
        HELD_BY_PROCESS.fetch_sub(self.charged, Ordering::Relaxed);
    }
}
