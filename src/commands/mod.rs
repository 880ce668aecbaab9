//! One module for each command.

mod alarm;
mod calibration;
mod can;
mod correction;
mod export;
mod files;
mod filter;
mod import;
mod model;
mod optimize;
mod plant;
mod remote;
mod report;
mod serve;
mod site;
mod span;
mod status;
mod surrogate;
mod token;
mod verify;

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
    /// Turn gas sensors into concentrations
    #[command(subcommand)]
    Calibration(calibration::Command),
    /// Say when carbon must be changed, and record changes
    #[command(subcommand)]
    Filter(filter::Command),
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
    /// Run a site's plant: its mode, its training and its savings
    #[command(subcommand)]
    Plant(plant::Command),
    /// Run every service with a simulated fleet, and print the console's address
    Demo(serve::Demo),
    /// Run every service in one process, on SQLite
    Up(serve::Up),
    /// Run one service, on Redis and PostgreSQL
    #[command(subcommand)]
    Serve(serve::Serve),
    /// Describe sites, and list them and their events
    #[command(subcommand)]
    Site(site::Command),
    /// Upload, activate and list models
    #[command(subcommand)]
    Model(model::Command),
    /// Make, revoke and list tokens, and read the audit log
    #[command(subcommand)]
    Token(token::Command),
    /// Print the latest reading, filter verdict and advice of every site
    Status(remote::FleetListing),
    /// Bring in history from a table of channels, or correct it
    Import(Box<import::Import>),
    /// Print a site's stored records
    Export(export::Export),
    /// List and acknowledge alarms, and say who is told of them
    #[command(subcommand)]
    Alarm(alarm::Command),
    /// Take a span's readings out of every result
    Exclude(correction::Correct),
    /// Work a span's readings out again, with another calibration or today's description
    Restate(correction::Restate),
    /// List corrections, and take one back
    #[command(subcommand)]
    Correction(correction::Command),
    /// Issue monthly reports, and print averages
    #[command(subcommand)]
    Report(report::Command),
    /// Check that no record of a site was changed or removed, and print the head of its chain
    Verify(verify::Verify),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Wrong usage that only shows after parsing, which exits with 2.
fn usage(problem: impl std::fmt::Display) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{problem}\n")).into()
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Calibration(command) => command.run(),
            Command::Filter(command) => command.run(),
            Command::Can(command) => command.run(),
            Command::Gateway(command) => command.run(),
            Command::Surrogate(command) => command.run(),
            Command::Optimize(command) => command.run(),
            Command::Plant(command) => command.run(),
            Command::Demo(command) => command.run(),
            Command::Up(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Site(command) => command.run(),
            Command::Model(command) => command.run(),
            Command::Token(command) => command.run(),
            Command::Status(listing) => status::run(listing),
            Command::Import(command) => command.run(),
            Command::Export(command) => command.run(),
            Command::Alarm(command) => command.run(),
            Command::Exclude(command) => command.record(api::v1::CorrectionKind::Exclude),
            Command::Restate(command) => command.run(),
            Command::Correction(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Verify(command) => command.run(),
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "vocfleet", &mut std::io::stdout());
                Ok(())
            }
        }
    }
}
