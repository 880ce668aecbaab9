//! `vocfleet optimize`: setpoints for each case in a file.

use std::path::PathBuf;

use clap::Args;
use setpoint::Planner;

use super::{
    files::{OutputFlag, TableFlags},
    surrogate::{Method, read_model, read_plant},
};

#[derive(Args)]
pub struct Command {
    model: PathBuf,
    /// A row for each case: the current setpoints and the ambients
    cases: PathBuf,
    /// The plant file, which gives the ranges, costs and limits
    #[arg(long, value_name = "PLANT.toml")]
    plant: PathBuf,
    #[arg(long, value_enum, default_value = "auto")]
    method: Method,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    table: TableFlags,
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let plant = read_plant(&self.plant)?;
        let planner = Planner::new(&plant, &read_model(&self.model)?)?;
        let names: Vec<&str> = plant.names().collect();
        let (inputs, outcomes) = names.split_at(plant.inputs());
        let mut rows = self.table.open(&self.cases)?.untimed().rows(inputs)?;
        let headers = [&inputs[..plant.setpoints.len()], outcomes, &["verdict", "saving", "binding", "reason"]];
        let mut csv = self.output.csv(&headers.concat())?;
        while let Some(row) = rows.next_row()? {
            let advice = planner.advise(self.method.into(), row.values);
            let means = (0..outcomes.len()).map(|k| advice.outcomes.get(k).map_or(f64::NAN, |outcome| outcome.mean));
            for value in advice.setpoints.iter().copied().chain(means) {
                csv.number(value);
            }
            csv.text(advice.verdict.as_str()).number(advice.saving);
            csv.text(&advice.binding.join("; ")).text(&advice.reason).end_row()?;
        }
        Ok(csv.finish()?)
    }
}
