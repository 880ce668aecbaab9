//! `vocfleet surrogate`: a plant's model, from files.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::{Args, Subcommand, ValueEnum};
use domain::site::Plant;
use serde_json::json;
use surrogate::{Model, Options, Records, Trainer};

use super::files::{self, JsonFlag, OutputFlag, TableFlags};

#[derive(Subcommand)]
pub enum Command {
    /// Learn a plant's outcomes from its records
    Train(Train),
    /// Predict each row's outcomes, with 90% intervals
    Predict(Predict),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Method {
    /// Knows its uncertainty, and keeps limits with a margin
    Auto,
    /// The rotor paper's, as a yardstick
    Paper,
}

impl From<Method> for surrogate::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Auto => Self::Auto,
            Method::Paper => Self::Paper,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum TrainerFlag {
    Native,
    Torch,
}

#[derive(Args)]
pub struct Train {
    /// Records: a column for each setpoint, ambient and outcome
    data: PathBuf,
    /// The plant file
    #[arg(long, value_name = "PLANT.toml")]
    plant: PathBuf,
    #[arg(long, value_enum, default_value = "auto")]
    method: Method,
    /// Where to write the model, as safetensors
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Also write an HTML report, which compares the model with ridge regression, k-NN and a forest
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Learn how the plant aged over the records' times, and model it as it was at the end
    #[arg(long)]
    ageing: bool,
    /// What computes the gradients [default: torch, if it is built in]
    #[arg(long, value_enum)]
    trainer: Option<TrainerFlag>,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(Args)]
pub struct Predict {
    model: PathBuf,
    /// A column for each setpoint and ambient
    data: PathBuf,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    table: TableFlags,
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::Predict(predict) => predict.run(),
        }
    }
}

pub fn read_plant(path: &Path) -> anyhow::Result<Plant> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Plant::from_toml(&text).with_context(|| path.display().to_string())
}

pub fn read_model(path: &Path) -> anyhow::Result<Model> {
    Model::from_bytes(&files::read(path)?).with_context(|| path.display().to_string())
}

/// A file's records, with their times if it has a time column or must have one.
pub fn read_records(flags: &TableFlags, path: &Path, plant: &Plant, needs_times: bool) -> anyhow::Result<Records> {
    let table = flags.open(path)?;
    let names: Vec<&str> = plant.names().collect();
    let timed = needs_times
        || flags.options().time.is_some()
        || ["time", "timestamp", "datetime"].iter().any(|name| table.has(name) && !names.contains(name));
    let columns = if timed { table } else { table.untimed() }.columns(&names)?;
    let values = (0..columns.len()).flat_map(|row| columns.values.iter().map(move |column| column[row]));
    let records = Records::new(plant, values.collect())?;
    Ok(if timed { records.timed(columns.time) } else { records })
}

impl Train {
    fn run(self) -> anyhow::Result<()> {
        let plant = read_plant(&self.plant)?;
        let records = read_records(&self.table, &self.data, &plant, self.ageing)?;
        let bar = files::progress(1000, "training");
        let options = Options {
            method: self.method.into(),
            trainer: self.trainer.map_or_else(Trainer::default, |flag| match flag {
                TrainerFlag::Native => Trainer::Native,
                TrainerFlag::Torch => Trainer::Torch,
            }),
            seed: self.seed,
            follow_ageing: self.ageing,
            watch: Some(&|done| {
                bar.set_position((1000.0 * done) as u64);
                true
            }),
        };
        let trained = surrogate::train(&plant, &records, &options).with_context(|| self.data.display().to_string())?;
        drop(bar);

        let file = trained.model.to_bytes();
        table::write_atomic(&self.output, &file)?;
        let comparisons = self.report.as_ref().map(|_| trained.compare());
        if let Some((path, comparisons)) = self.report.as_ref().zip(comparisons.as_ref()) {
            let source = self.data.file_name().unwrap_or_default().to_string_lossy();
            table::write_atomic(path, trained.report(&plant, comparisons, &source))?;
        }

        let (card, trials) = (trained.model.card(), trained.trial_plans(&plant));
        let mut text = card.to_string();
        trials.iter().try_for_each(|plan| write!(text, "\n{plan}"))?;
        let scores =
            card.outcome_names().iter().zip(&card.errors).map(|(name, error)| (name.clone(), json!(error.score)));
        let summary = json!({
            "model_id": modelfile::id(&file),
            "method": card.method,
            "trainer": card.trainer,
            "records": card.records,
            "left_out": card.left_out,
            "blocked_in_time": card.blocked,
            "members": trained.model.members(),
            "hidden_units": card.shape.hidden,
            "flexibility": card.flexibility,
            "held_out": scores.collect::<serde_json::Map<_, _>>(),
            "comparison": comparisons,
            "trials": trials,
        });
        self.json.print(&summary, text)
    }
}

impl Predict {
    fn run(self) -> anyhow::Result<()> {
        let model = read_model(&self.model)?;
        let outcomes = model.card().outcome_names();
        let mut rows = self.table.open(&self.data)?.untimed().rows(model.card().input_names())?;
        let headers = outcomes.iter().flat_map(|name| ["", "_low", "_high"].map(|suffix| format!("{name}{suffix}")));
        let mut csv = self.output.csv(&headers.chain(["supported".to_owned()]).collect::<Vec<_>>())?;
        while let Some(row) = rows.next_row()? {
            // A missing input makes every prediction NaN, which prints as an empty cell.
            for estimate in model.predict(row.values) {
                csv.number(estimate.mean).number(estimate.low).number(estimate.high);
            }
            csv.integer(model.supports(row.values).into()).end_row()?;
        }
        Ok(csv.finish()?)
    }
}
