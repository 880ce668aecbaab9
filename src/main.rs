//! The vocfleet command: arguments and wiring only.

mod commands;

use std::{error::Error, io, process::ExitCode};

use clap::Parser;

/// Faster than the C library's with many small objects, and it gives memory back after a burst.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match commands::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(error) => {
                table::tell!("error: {}", error.chain().map(describe).collect::<Vec<_>>().join(": "));
                ExitCode::FAILURE
            }
        },
    }
}

/// Whether the other end of standard output closed, as `head` does when it has enough.
fn reader_left(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// A server's refusal is shown as its message alone.
fn describe(cause: &(dyn Error + 'static)) -> String {
    cause.downcast_ref::<tonic::Status>().map_or_else(|| cause.to_string(), |status| status.message().to_owned())
}
