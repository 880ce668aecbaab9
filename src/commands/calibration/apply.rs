use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use clap::Args;
use domain::{
    Micros,
    site::Point,
    time::{DAY, MINUTE, timestamp},
};
use jiff::tz::TimeZone;
use ranfis::{Check, Health};
use readings::{Act, Engine, Entry, Fitted, Setup, Timeline, Upkeep, Wiring};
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
    #[arg(long, value_name = "N", default_value_t = (ranfis::Upkeep::default().warm_up / MINUTE) as u16, help_heading = UPKEEP)]
    warm_up_minutes: u16,
    /// How long values stay good after training or a span check
    #[arg(long, value_name = "N", default_value_t = (ranfis::Upkeep::default().check_interval / DAY) as u16, help_heading = UPKEEP)]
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
        let model = Arc::new(read_model(&self.model)?);
        let sensors: Vec<_> = model.layout.sensors().collect();
        if let Some(name) = self.replaced.iter().flat_map(|swap| &swap.1).find(|name| !sensors.contains(&name.as_str()))
        {
            return Err(usage(format_args!("the model has no sensor {name:?}; it has {}", sensors.join(", "))));
        }
        let point = Point {
            warm_up_minutes: Some(self.warm_up_minutes),
            check_days: Some(self.check_days),
            unit: model.measure.unwrap_or_default().unit,
            solvent: model.measure.unwrap_or_default().solvent,
            ..Point::default()
        };
        let mut timeline = Timeline::default();
        let fitted = Fitted::new("", model.clone(), &point, &timeline);
        let setup = Setup { model: Some(fitted), ..Setup::default() };
        let channels: Vec<_> = model.layout.channels().map(str::to_owned).collect();
        let mut wiring = Wiring::new(&point, &setup, &channels);
        let mut engine = Engine::default();
        engine.enter(&timeline, &setup, Micros::MIN);

        let mut rows = self.table.open(&self.data)?.rows(&model.layout.channels().collect::<Vec<_>>())?;
        let mut readings = self.output.csv(&["time", "value", "low", "high", "quality", "reason"])?;
        let health_file = self.health.as_deref().map(|path| Output::create(Some(path))).transpose()?;
        let mut changes = health_file.map(|file| CsvWriter::new(file, &["time", "sensor", "status", "reason"]));
        let mut known = vec![Health::default(); sensors.len()];

        while let Some(Row { time, values, .. }) = rows.next_row()? {
            if self.record_upkeep(&mut timeline, &point, &channels, time, values)? {
                for (time, outcome) in engine.enter(&timeline, &setup, time) {
                    let name = format!("the upkeep at {}", timestamp(time));
                    table::tell!("the check that ended at {} {}", timestamp(time), outcome.context(name)?);
                }
            }
            let reading = engine.step(&point, &TimeZone::UTC, &setup, &mut wiring, time, values);
            readings.time(time).number(reading.value).number(reading.low).number(reading.high);
            readings.verbatim(reading.quality.as_str()).verbatim(reading.reason).end_row()?;
            let Some(changes) = &mut changes else { continue };
            let healths = engine.calibrator.iter().flat_map(|calibrator| calibrator.state.health());
            for ((health, known), sensor) in healths.zip(&mut known).zip(&sensors) {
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

    /// Records the swaps and checks that are due before this scan, and keeps the scan for those under way. Says whether
    /// any were due.
    fn record_upkeep(
        &mut self,
        timeline: &mut Timeline,
        point: &Point,
        channels: &[String],
        time: Micros,
        values: &[f64],
    ) -> anyhow::Result<bool> {
        let mut due = Vec::new();
        for (time, names) in self.replaced.extract_if(.., |swap| swap.0 <= time) {
            due.extend(names.into_iter().map(|channel| (time, Upkeep::Replaced { channel })));
        }
        for GasCheck { to, concentration, scans, .. } in self.check.extract_if(.., |check| check.to <= time) {
            let steady = Check::of_scans(to, concentration, values.len(), &scans)
                .with_context(|| format!("the check with {concentration} that ended at {}", timestamp(to)))?;
            let values = channels.iter().cloned().zip(steady.values).collect();
            due.push((to, Upkeep::Checked { concentration, measure: point.measure(), values }));
        }
        for check in self.check.iter_mut().filter(|check| check.from <= time) {
            check.scans.extend(values);
        }
        let is_any_due = !due.is_empty();
        for (time, upkeep) in due {
            timeline.add(Entry { event_id: 0, time, act: Act::Upkeep(upkeep) });
        }
        Ok(is_any_due)
    }
}
