//! The gateway alone, for small boxes.

use std::process::ExitCode;

use clap::Parser;

/// vocfleet at the site: CAN frames and PLC registers to the centre, and setpoints back.
#[derive(Parser)]
#[command(name = "vocfleet-gateway", version)]
struct Cli {
    #[command(subcommand)]
    command: can_gateway::Command,
}

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            table::tell!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
