use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use anyhow::Context;
use carbon::{Campaign, Method, Model, Options, Tracker};
use clap::{ArgGroup, Args};
use domain::{
    Solvent, Unit,
    site::{BedDescription, Work},
    time::DAY,
};
use serde_json::json;

use super::{Layout, read_model};
use crate::commands::{
    files::{JsonFlag, TableFlags},
    usage,
};

const A_MONDAY: i64 = 4 * DAY;
const BED: &str = "The bed's description";

#[derive(Args)]
pub struct Train {
    /// A file for each campaign, from a filter change on: time,inlet,outlet[,running]
    #[arg(required = true, value_name = "CAMPAIGN")]
    campaigns: Vec<PathBuf>,
    /// `paper` is the paper's tree, kept as a yardstick
    #[arg(long, value_parser = ["auto", "paper"], default_value = "auto")]
    method: String,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(Args)]
#[command(group(ArgGroup::new("described").args(["carbon_kg"]).required(true)))]
pub struct ColdStart {
    /// A model trained on another shop's campaigns, best with that bed's description; may be repeated
    #[arg(long, value_name = "MODEL")]
    peer: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Args)]
struct ModelFlags {
    /// The efficiency, in percent, below which the carbon is to be changed: 30 to 90
    #[arg(long, value_name = "PERCENT", default_value_t = Options::default().target)]
    target: f64,
    /// The cost of an hour on spent carbon
    #[arg(long, value_name = "COST", default_value_t = 1.0)]
    late_cost: f64,
    /// The cost of throwing away an hour of good carbon
    #[arg(long, value_name = "COST", default_value_t = 1.0)]
    early_cost: f64,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    bed: BedFlags,
}

#[derive(Args)]
#[command(next_help_heading = BED)]
struct BedFlags {
    /// The mass of one filling
    #[arg(long, value_name = "KG", requires_all = ["airflow", "usual_inlet"])]
    carbon_kg: Option<f64>,
    /// Normal cubic metres an hour
    #[arg(long, value_name = "NM3/H", requires = "carbon_kg")]
    airflow: Option<f64>,
    /// The inlet during a job, in --unit
    #[arg(long, value_name = "VALUE", requires = "carbon_kg")]
    usual_inlet: Option<f64>,
    /// The main solvent
    #[arg(long, value_name = "NAME", default_value = "toluene")]
    solvent: Solvent,
    /// Of the inlet and the outlet: ppm, ppb, ppmC, mg/m3, mg/Nm3 or mgC/Nm3
    #[arg(long, default_value = "ppm")]
    unit: Unit,
    /// The share of a shift that jobs fill
    #[arg(long, value_name = "SHARE", default_value_t = Work::default().duty)]
    duty: f64,
    /// The local hour at which the shift starts
    #[arg(long, value_name = "HOUR", default_value_t = Work::default().start)]
    shift_start: u8,
    /// The shift's length
    #[arg(long, value_name = "N", default_value_t = Work::default().hours)]
    shift_hours: u8,
    /// Working days a week, counted from Monday
    #[arg(long, value_name = "N", default_value_t = Work::default().days)]
    days: u8,
    /// Hours that the shop's clock is ahead of UTC
    #[arg(long, value_name = "HOURS", default_value_t = 0, allow_negative_numbers = true, value_parser = clap::value_parser!(i8).range(-12..=14))]
    utc_offset: i8,
    /// Of the air in the bed, in °C
    #[arg(long, value_name = "DEGREES", default_value_t = Work::default().temperature, allow_negative_numbers = true)]
    temperature: f64,
}

impl BedFlags {
    fn description(&self) -> Option<BedDescription> {
        let Self { solvent, unit, duty, days, utc_offset, temperature, .. } = *self;
        let work = Work { start: self.shift_start, hours: self.shift_hours, days, duty, temperature };
        let (carbon_kg, airflow, usual_inlet) = (self.carbon_kg?, self.airflow?, self.usual_inlet?);
        Some(BedDescription { carbon_kg, airflow, solvent, usual_inlet, unit, work, utc_offset })
    }
}

impl ModelFlags {
    fn options(&self, method: Method) -> anyhow::Result<Options> {
        let late_cost = self.late_cost.max(0.0) / self.early_cost;
        let options = Options { method, target: self.target, late_cost, bed: self.bed.description() };
        options.check().map_err(usage)?;
        Ok(options)
    }

    fn save(&self, model: &Model) -> anyhow::Result<()> {
        let (setup, file, start) = (model.setup(None)?, model.to_file(), A_MONDAY);
        let days = Tracker::new(&setup, start).due().time.map(|due| (due - start).max(0) as f64 / DAY as f64);
        let mut text = format!("{}: {model}\n", self.output.display());
        for check in &model.checks {
            match check.breakthrough.as_ref().zip(check.life_hours) {
                Some((time, hours)) => {
                    write!(text, "  {}: below the target after {:.1} days, at {time}", check.campaign, hours / 24.0)?
                }
                None => write!(text, "  {}: never below the target", check.campaign)?,
            }
            let accuracy = check.accuracy.map(|accuracy| format!("; held out, {accuracy:.1}% right"));
            let date =
                check.date_error.map(|error| format!(", the date {error:.1}% of its life off at three quarters"));
            writeln!(text, "{}{}", accuracy.unwrap_or_default(), date.unwrap_or_default())?;
        }
        let (loaded_hours, rules) = (setup.loaded_hours(), model.rules());
        write!(
            text,
            "Fresh carbon lasts {loaded_hours:.1} hours of jobs: begun on a Monday, {:.1} days ",
            days.middle
        )?;
        write!(text, "(90% interval {:.1} to {:.1}).\n{}", days.low, days.high, rules.join("\n"))?;
        table::write_atomic(&self.output, &file)?;
        let summary = json!({
            "model_id": modelfile::id(file.as_bytes()),
            "method": model.options.method,
            "target": model.options.target,
            "rules": rules,
            "loaded_hours": loaded_hours,
            "life_days": days,
            "campaigns": model.checks,
        });
        self.json.print(&summary, text)
    }
}

impl Train {
    pub fn run(self) -> anyhow::Result<()> {
        let options = self.model.options(if self.method == "paper" { Method::Paper } else { Method::Auto })?;
        let campaigns = self.campaigns.iter().map(|path| self.read(path)).collect::<anyhow::Result<Vec<_>>>()?;
        self.model.save(&carbon::train(&campaigns, &options)?)
    }

    fn read(&self, path: &Path) -> anyhow::Result<Campaign> {
        let (table, name) = (self.table.open(path)?, path.file_name().unwrap_or_default().to_string_lossy());
        let layout = Layout::of(&table, true);
        let columns = table.columns(&layout.names())?;
        let sample = |(row, time): (usize, &i64)| layout.sample(*time, |column| columns.values[column][row]);
        let samples = columns.time.iter().enumerate().map(sample).collect::<anyhow::Result<Vec<_>>>();
        Ok(Campaign::new(name, &samples.with_context(|| path.display().to_string())?)?)
    }
}

impl ColdStart {
    pub fn run(self) -> anyhow::Result<()> {
        let options = self.model.options(Method::Auto)?;
        let peer = |path: &PathBuf| {
            read_model(path)?.as_peer().with_context(|| format!("{} has no campaign to learn from", path.display()))
        };
        let peers = self.peer.iter().map(peer).collect::<anyhow::Result<_>>()?;
        self.model.save(&Model::cold_start(options, peers)?)
    }
}
