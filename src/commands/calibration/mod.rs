//! `vocfleet calibration`

mod apply;
mod service;
mod train;

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;
use ranfis::Model;

use super::usage;

#[derive(Subcommand)]
pub enum Command {
    /// Learn a model from sensors that ran beside a reference analyser
    Train(Box<train::Train>),
    /// Turn sensor values into concentrations: time,value,low,high,quality,reason
    Apply(Box<apply::Apply>),
    /// Copy a model for use on other modules of the same type, where it is uncertain until a span check
    Share {
        model: PathBuf,
        /// Where to write the copy
        #[arg(short, long, value_name = "MODEL")]
        output: PathBuf,
    },
    #[command(flatten)]
    InService(service::Command),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::Apply(apply) => apply.run(),
            Self::Share { model, output } => Ok(table::write_atomic(&output, read_model(&model)?.shared()?.to_file())?),
            Self::InService(command) => command.run(),
        }
    }
}

fn read_model(path: &Path) -> anyhow::Result<Model> {
    Model::from_file(&super::files::read(path)?).with_context(|| path.display().to_string())
}

/// Names with commas between them.
fn names(list: &str) -> Result<Vec<String>, &'static str> {
    let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) { Err("a column's name is empty") } else { Ok(names) }
}
