//! One module for each command.

mod files;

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
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "vocfleet", &mut std::io::stdout());
                Ok(())
            }
        }
    }
}
