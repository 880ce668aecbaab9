//! One module for each command.

mod can;
mod files;
mod optimize;
mod surrogate;

use clap::{CommandFactory, Parser, Subcommand};

/// VOC abatement for fleets of small industrial sites.
#[derive(Parser)]
#[command(name = "vocfleet", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Decode CAN logs
    #[command(subcommand)]
    Can(can::Command),
    /// Set up and run a site's gateway, or replay a log to a centre
    #[command(subcommand)]
    Gateway(can_gateway::Command),
    /// Model a plant's outcomes from its setpoints and ambients
    #[command(subcommand)]
    Surrogate(surrogate::Command),
    /// Find the setpoints that cost least within a plant's limits
    Optimize(optimize::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Can(command) => command.run(),
            Command::Gateway(command) => command.run(),
            Command::Surrogate(command) => command.run(),
            Command::Optimize(command) => command.run(),
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "vocfleet", &mut std::io::stdout());
                Ok(())
            }
        }
    }
}
