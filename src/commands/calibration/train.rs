use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use domain::{
    Measure, Solvent, Unit,
    time::{SECOND, timestamp},
};
use jiff::{SignedDuration, tz::TimeZone};
use ranfis::{Alignment, Array, Comparison, Layout, Method, Model, PaperSettings, Recording};
use serde_json::json;
use table::Table;

use super::{names, usage};
use crate::commands::files::{JsonFlag, ReferenceFlags, TableFlags, progress};

const PAPER: &str = "The methods ranfis and anfis";
const STEPS: u64 = 1000;

#[derive(Args)]
pub struct Train {
    /// The sensors' values: CSV, TSV or xlsx
    data: PathBuf,
    /// The reference analyser's column
    #[arg(long, value_name = "COL")]
    reference: String,
    /// Its unit, such as mg/m3, from which readings are converted [default: that of the model's first point]
    #[arg(long)]
    unit: Option<Unit>,
    /// The compound that it is stated as [default: toluene]
    #[arg(long, value_name = "NAME", requires = "unit")]
    solvent: Option<Solvent>,
    /// Sensors of one type; repeat it for each type
    #[arg(long, value_name = "NAME=COL,COL,...", value_parser = array, required = true)]
    array: Vec<Array>,
    /// Temperature, humidity and whatever else sways the sensors
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    ambient: Vec<String>,
    /// The analyser's own file, at any rate
    #[arg(long, value_name = "FILE")]
    reference_file: Option<PathBuf>,
    /// Add this to that file's times, such as -1h or 90s [default: what fits best]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, requires = "reference_file")]
    reference_offset: Option<SignedDuration>,
    #[arg(long, value_enum, default_value_t = MethodName::Auto)]
    method: MethodName,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Also write an HTML report that compares the methods and numbers of modules
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    paper: PaperFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    reference_table: ReferenceFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum MethodName {
    /// Outlier layers and a small ANFIS, sized by validation
    Auto,
    /// The papers' RANFIS, as a yardstick
    Ranfis,
    /// A plain ANFIS, as a yardstick
    Anfis,
    /// auto held to one rule, as a yardstick
    OneRule,
}

#[derive(Args)]
struct PaperFlags {
    /// The low-pass cutoff as a share of the Nyquist frequency; 1 is no filter
    #[arg(long, default_value_t = PaperSettings::default().cutoff, help_heading = PAPER)]
    cutoff: f64,
    /// Layer 1's threshold, in standard deviations
    #[arg(long, default_value_t = PaperSettings::default().tau, help_heading = PAPER)]
    tau: f64,
    /// Layer 2's threshold R [default: searched from 16 to 30]
    #[arg(long, value_name = "PERCENT", help_heading = PAPER)]
    r: Option<f64>,
    /// Bells for each sensor
    #[arg(long, default_value_t = PaperSettings::default().memberships, help_heading = PAPER)]
    memberships: usize,
    /// Beyond this, only the sensors closest to the reference get bells
    #[arg(long, default_value_t = PaperSettings::default().max_rules, help_heading = PAPER)]
    max_rules: usize,
    /// Rounds of hybrid learning
    #[arg(long, default_value_t = PaperSettings::default().epochs, help_heading = PAPER)]
    epochs: usize,
}

fn array(text: &str) -> Result<Array, &'static str> {
    let (name, columns) = text.split_once('=').ok_or("expected a name, = and columns, such as pid=pid_1,pid_2")?;
    Ok(Array { name: name.trim().to_owned(), channels: names(columns)? })
}

impl Train {
    pub fn run(self) -> anyhow::Result<()> {
        let PaperFlags { cutoff, tau, r, memberships, max_rules, epochs } = self.paper;
        let settings =
            PaperSettings { cutoff, tau, r: r.map(|percent| percent / 100.0), memberships, max_rules, epochs };
        let method = match self.method {
            MethodName::Auto => Method::Auto,
            MethodName::OneRule => Method::OneRule,
            MethodName::Ranfis => Method::Ranfis(settings),
            MethodName::Anfis => Method::Anfis(settings),
        };
        let ambients = self.ambient.iter().map(|name| name.trim().to_owned()).collect();
        let layout = Layout { arrays: self.array.clone(), ambients };
        method.check(&layout).map_err(usage)?;
        if self.reference_file.is_none() && layout.channels().any(|channel| channel == self.reference) {
            return Err(usage(format_args!("{:?} is both the reference and an input", self.reference)));
        }

        let (recording, alignment) = self.read(layout)?;
        let bar = progress(STEPS, "Training");
        let advance = |done: f64| bar.set_position((done * STEPS as f64) as u64);
        let mut model =
            ranfis::train(&recording, &method, &advance).with_context(|| self.data.display().to_string())?;
        model.measure = self.unit.map(|unit| Measure { unit, solvent: self.solvent.unwrap_or_default() });
        let file = model.to_file();
        table::write_atomic(&self.output, &file)?;
        if let Some(path) = &self.report {
            bar.set_message("Comparing");
            let comparison = Comparison::new(&recording, &settings, &advance).context("cannot make the report")?;
            let zone = self.table.options().timezone.unwrap_or(TimeZone::UTC);
            table::write_atomic(path, ranfis::report(&model, &comparison, &self.reference, zone))?;
        }
        drop(bar);
        self.summarise(&model, &file, alignment)
    }

    fn read(&self, layout: Layout) -> anyhow::Result<(Recording, Option<Alignment>)> {
        let own_reference = self.reference_file.is_none().then_some(self.reference.as_str());
        let names: Vec<_> = layout.channels().chain(own_reference).collect();
        let columns = self.table.open(&self.data)?.columns(&names)?;
        let mut recording = Recording::from_columns(layout, &columns.time, &columns.values)?;
        let Some(path) = &self.reference_file else { return Ok((recording, None)) };

        let mut options = self.reference_table.options(&self.table);
        // `--column` for a sensor says nothing of the reference's file, though it may have a column of that name.
        options.aliases.retain(|(name, _)| recording.layout().channels().all(|channel| channel != name));
        let series = Table::open(path, &options)?.series(&self.reference)?;
        let samples: Vec<_> = series.time.into_iter().zip(series.values).collect();
        let offset = self.reference_offset.map(|offset| offset.as_micros().try_into()).transpose().map_err(usage)?;
        let alignment = recording.align(&samples, offset)?;
        Ok((recording, Some(alignment)))
    }

    fn summarise(&self, model: &Model, file: &str, alignment: Option<Alignment>) -> anyhow::Result<()> {
        let summary = json!({
            "model_id": modelfile::id(file.as_bytes()),
            "method": model.method(),
            "rules": model.rules(),
            "r_percent": model.r().map(|r| 100.0 * r),
            "from": timestamp(model.conditions.from),
            "to": timestamp(model.conditions.to),
            "range": model.conditions.range,
            "held_out": model.held_out,
            "unusable_sensors": model.unusable_sensors(),
            "reference_offset_seconds": alignment.map(|alignment| alignment.offset as f64 / SECOND as f64),
        });
        let mut lines: Vec<_> = alignment.iter().map(ToString::to_string).collect();
        lines.extend(
            model.unusable_sensors().iter().map(|name| format!("{name} gave no usable signal and is left out")),
        );
        if model.held_out.r2.is_none_or(|r2| r2 < 0.5) {
            lines.push(
                "the sensors explain under half of the reference's variation; record more gas, or for longer".into(),
            );
        }
        lines.push(format!("{}: {model}", self.output.display()));
        self.json.print(&summary, lines.join("\n"))
    }
}
