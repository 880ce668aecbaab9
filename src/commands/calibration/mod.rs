//! `vocfleet calibration`

mod apply;
mod train;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Learn a model from sensors that ran beside a reference analyser
    Train(Box<train::Train>),
    /// Turn sensor values into concentrations: time,value,low,high,quality,reason
    Apply(Box<apply::Apply>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::Apply(apply) => apply.run(),
        }
    }
}

fn usage(problem: impl std::fmt::Display) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{problem}\n")).into()
}

/// Names with commas between them.
fn names(list: &str) -> Result<Vec<String>, &'static str> {
    let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) { Err("a column's name is empty") } else { Ok(names) }
}
