//! `vocfleet filter`

mod assess;
mod service;
mod train;

use std::path::{Path, PathBuf};

use anyhow::Context;
use carbon::{Model, Sample};
use clap::Subcommand;
use domain::Micros;
use table::Table;

#[derive(Subcommand)]
pub enum Command {
    /// Learn a model from campaigns whose inlet was logged
    Train(Box<train::Train>),
    /// Make a model for a bed without a campaign, from its description
    ColdStart(Box<train::ColdStart>),
    /// Judge a campaign row by row: time,replace,remaining_hours,remaining_low,remaining_high,cause,held
    Assess(Box<assess::Assess>),
    /// Print a model's decision tree in plain words
    Rules { model: PathBuf },
    #[command(flatten)]
    InService(service::Command),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::ColdStart(cold_start) => cold_start.run(),
            Self::Assess(assess) => assess.run(),
            Self::Rules { model } => Ok(table::write_stdout(read_model(&model)?.rules().join("\n") + "\n")?),
            Self::InService(command) => command.run(),
        }
    }
}

fn read_model(path: &Path) -> anyhow::Result<Model> {
    Model::from_file(&super::files::read(path)?).with_context(|| path.display().to_string())
}

/// The columns of a campaign's file that are read.
struct Layout {
    inlet: bool,
    running: bool,
}

impl Layout {
    fn of(table: &Table, inlet: bool) -> Self {
        Self { inlet, running: table.has("running") }
    }

    fn names(&self) -> Vec<&'static str> {
        [Some("outlet"), self.inlet.then_some("inlet"), self.running.then_some("running")]
            .into_iter()
            .flatten()
            .collect()
    }

    /// `value` gives the cell under each of the names, by its index.
    fn sample(&self, time: Micros, value: impl Fn(usize) -> f64) -> anyhow::Result<Sample> {
        let cell = |present: bool, index: usize| present.then(|| value(index)).filter(|cell| !cell.is_nan());
        let running = match cell(self.running, 1 + usize::from(self.inlet)) {
            None => None,
            Some(0.0) => Some(false),
            Some(1.0) => Some(true),
            Some(other) => anyhow::bail!("running is {other} at {}; it must be 0 or 1", domain::time::timestamp(time)),
        };
        Ok(Sample { time, outlet: cell(true, 0), inlet: cell(self.inlet, 1), running })
    }
}
