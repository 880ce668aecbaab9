use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use domain::{
    Micros,
    time::{DAY, MINUTE, timestamp},
};

use ranfis::{Check, Health, Model, State, Upkeep};
use table::{CsvWriter, Output, Row};

use super::{names, read_model, usage};
use crate::commands::{
    files::{OutputFlag, TableFlags},
    remote::parse_time,
};

const UPKEEP: &str = "Upkeep (times are RFC 3339, such as 2026-03-02T08:00Z)";

#[derive(Args)]
pub struct Apply {
    model: PathBuf,
    /// The sensors' values, under the names that the model was trained with
    data: PathBuf,
    /// Also write time,sensor,status,reason: each sensor's first status, and every change
    #[arg(long, value_name = "FILE")]
    health: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    /// A zero or span check: gas of this concentration flowed between these times; may be repeated
    #[arg(long, value_name = "FROM..TO=GAS", value_parser = gas_check, help_heading = UPKEEP)]
    check: Vec<GasCheck>,
    /// New sensors were fitted at this time; may be repeated
    #[arg(long, value_name = "TIME=COL,...", value_parser = swap, help_heading = UPKEEP)]
    replaced: Vec<(Micros, Vec<String>)>,
    /// How long sensors need after a loss of power
    #[arg(long, value_name = "N", default_value_t = (Upkeep::default().warm_up / MINUTE) as u16, help_heading = UPKEEP)]
    warm_up_minutes: u16,
    /// How long values stay good after training or a span check
    #[arg(long, value_name = "N", default_value_t = (Upkeep::default().check_interval / DAY) as u16, help_heading = UPKEEP)]
    check_days: u16,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(Clone)]
struct GasCheck {
    from: Micros,
    to: Micros,
    concentration: f64,
    scans: Vec<f64>,
}

fn moment(text: &str) -> anyhow::Result<Micros> {
    Ok(parse_time(text.trim())?)
}

fn gas_check(text: &str) -> anyhow::Result<GasCheck> {
    let parts = text.split_once('=').and_then(|(span, gas)| Some((span.split_once("..")?, gas)));
    let ((from, to), gas) = parts.context("expected FROM..TO=GAS")?;
    let check =
        GasCheck { from: moment(from)?, to: moment(to)?, concentration: gas.trim().parse()?, scans: Vec::new() };
    anyhow::ensure!(check.from < check.to, "the check must end after it begins");
    Ok(check)
}

fn swap(text: &str) -> anyhow::Result<(Micros, Vec<String>)> {
    let (time, columns) = text.split_once('=').context("expected TIME=COL,...")?;
    Ok((moment(time)?, names(columns).map_err(anyhow::Error::msg)?))
}

impl Apply {
    pub fn run(mut self) -> anyhow::Result<()> {
        let model = read_model(&self.model)?;
        let sensors: Vec<_> = model.layout.sensors().collect();
        if let Some(name) = self.replaced.iter().flat_map(|swap| &swap.1).find(|name| !sensors.contains(&name.as_str()))
        {
            return Err(usage(format_args!("the model has no sensor {name:?}; it has {}", sensors.join(", "))));
        }
        let mut state = model.start();
        state.upkeep.warm_up = Micros::from(self.warm_up_minutes) * MINUTE;
        state.upkeep.check_interval = Micros::from(self.check_days) * DAY;

        let mut rows = self.table.open(&self.data)?.rows(&model.layout.channels().collect::<Vec<_>>())?;
        let mut readings = self.output.csv(&["time", "value", "low", "high", "quality", "reason"])?;
        let health_file = self.health.as_deref().map(|path| Output::create(Some(path))).transpose()?;
        let mut changes = health_file.map(|file| CsvWriter::new(file, &["time", "sensor", "status", "reason"]));
        let mut known = vec![Health::default(); sensors.len()];

        while let Some(Row { time, values, .. }) = rows.next_row()? {
            self.keep_up(&model, &mut state, time, values)?;
            let estimate = model.step(&mut state, time, values);
            readings.time(time).number(estimate.value).number(estimate.low).number(estimate.high);
            readings.verbatim(estimate.quality.as_str()).verbatim(estimate.reason()).end_row()?;
            let Some(changes) = &mut changes else { continue };
            for ((health, known), sensor) in state.health().zip(&mut known).zip(&sensors) {
                if std::mem::replace(known, health) != health {
                    let (status, reason) = (health.condition.status().as_str(), health.condition.reason());
                    changes.time(time).text(sensor).verbatim(status).verbatim(reason).end_row()?;
                }
            }
        }
        for check in &self.check {
            table::tell!("note: the data ends before the check that ends at {}", timestamp(check.to));
        }
        changes.map(CsvWriter::finish).transpose()?;
        Ok(readings.finish()?)
    }

    /// Applies the swaps and checks that are due before this scan, and keeps the scan for those under way.
    fn keep_up(&mut self, model: &Model, state: &mut State, time: Micros, values: &[f64]) -> anyhow::Result<()> {
        for (_, names) in self.replaced.extract_if(.., |swap| swap.0 <= time) {
            names.iter().try_for_each(|name| model.replace(state, name))?;
        }
        for GasCheck { to, concentration, scans, .. } in self.check.extract_if(.., |check| check.to <= time) {
            let name = format!("the check with {concentration} that ended at {}", timestamp(to));
            let outcome =
                Check::of_scans(to, concentration, values.len(), &scans).and_then(|check| model.check(state, &check));
            table::tell!("{name} {}", outcome.with_context(|| name.clone())?);
        }
        self.check.iter_mut().filter(|check| check.from <= time).for_each(|check| check.scans.extend(values));
        Ok(())
    }
}
