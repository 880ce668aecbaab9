use std::path::PathBuf;

use anyhow::Context;
use carbon::{Assessor, Limit};
use clap::Args;
use domain::{Micros, site::Period, time::timestamp};
use table::Row;

use super::{Layout, read_model};
use crate::commands::{
    files::{OutputFlag, TableFlags},
    remote::parse_time,
};

const HEADERS: [&str; 7] = ["time", "replace", "remaining_hours", "remaining_low", "remaining_high", "cause", "held"];

#[derive(Args)]
pub struct Assess {
    model: PathBuf,
    /// From a filter change on: time,outlet[,running][,inlet]
    data: PathBuf,
    /// Leave an inlet column unread
    #[arg(long)]
    outlet_only: bool,
    /// A spot measurement of the efficiency, such as 2026-03-12T10:00Z=85; may be repeated
    #[arg(long, value_name = "TIME=PERCENT", value_parser = spot)]
    spot: Vec<(Micros, f64)>,
    /// An emission limit in the outlet's unit, on hourly means unless /minute or /day follows; may be repeated
    #[arg(long, value_name = "VALUE[/PERIOD]", value_parser = limit)]
    limit: Vec<Limit>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    table: TableFlags,
}

fn spot(text: &str) -> anyhow::Result<(Micros, f64)> {
    let (time, percent) = text.split_once('=').context("expected TIME=PERCENT")?;
    let efficiency = percent.trim().trim_end_matches('%').parse()?;
    carbon::check_efficiency(efficiency)?;
    Ok((parse_time(time.trim())?, efficiency))
}

fn limit(text: &str) -> anyhow::Result<Limit> {
    let (value, period) = text.split_once('/').unwrap_or((text, "hour"));
    let (value, period): (f64, Period) = (value.trim().parse()?, serde_json::from_value(period.into())?);
    anyhow::ensure!(value.is_finite() && value > 0.0, "a limit must be above zero");
    Ok(Limit { value, period })
}

impl Assess {
    pub fn run(mut self) -> anyhow::Result<()> {
        let mut setup = read_model(&self.model)?.setup(None)?;
        setup.limits = self.limit;
        self.spot.sort_by_key(|spot| spot.0);
        let table = self.table.open(&self.data)?;
        let layout = Layout::of(&table, !self.outlet_only && table.has("inlet"));
        if layout.inlet {
            table::tell!("note: the inlet column is used; --outlet-only leaves it out");
        }
        let mut rows = table.rows(&layout.names())?;
        let mut output = self.output.csv(&HEADERS)?;
        let (mut assessor, mut first) = (Assessor::default(), None);
        while let Some(Row { time, values, line }) = rows.next_row()? {
            let place = || format!("{}, line {line}", self.data.display());
            let sample = layout.sample(time, |column| values[column]).with_context(place)?;
            let mut assessment = assessor.assess(&setup, sample).with_context(place)?;
            let first = *first.get_or_insert(time);
            for (measured, efficiency) in self.spot.extract_if(.., |spot| spot.0 <= time) {
                anyhow::ensure!(
                    measured >= first,
                    "the measurement at {} is before the first row",
                    timestamp(measured)
                );
                assessment = assessor.measure(&setup, sample, efficiency);
            }
            let remaining = assessment.remaining;
            output.time(time).integer(assessment.replace.into());
            output.number(remaining.middle).number(remaining.low).number(remaining.high);
            output.verbatim(assessment.cause.as_str()).integer(assessment.held.into()).end_row()?;
        }
        for (time, _) in self.spot {
            table::tell!("note: the data ends before the measurement at {}", timestamp(time));
        }
        if assessor.tracker(&setup, 0).limit_beyond_fresh_carbon(&setup) {
            table::tell!("note: even fresh carbon would breach a limit, so the date leaves it out");
        }
        if let Some(time) = assessor.tracker(&setup, 0).suspected_change() {
            table::tell!(
                "note: from {} the outlet looks as if the carbon was changed; if it was, assess from there",
                timestamp(time)
            );
        }
        Ok(output.finish()?)
    }
}
