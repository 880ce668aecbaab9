//! Readings to filter verdicts and remaining life.

use runtime::{Context, Routes};

/// The gRPC services that the hub passes on to this one.
pub const GRPC_SERVICES: &[&str] = &[];

pub async fn start(_context: &Context, _routes: &mut Routes) -> anyhow::Result<()> {
    Ok(())
}
