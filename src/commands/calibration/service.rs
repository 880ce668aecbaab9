//! The calibration commands that talk to a hub.

use std::path::PathBuf;

use api::{
    Connection,
    v1::{calibration_service_client::CalibrationServiceClient, *},
};
use clap::{Args, Subcommand};
use domain::{
    Micros,
    time::{SECOND, timestamp},
};
use jiff::SignedDuration;
use serde_json::json;

use crate::commands::{
    correction::{Correct, Intent},
    files::{JsonFlag, TableFlags},
    remote::{RemoteFlags, parse_time, stored_site},
    span::SpanFlags,
    usage,
};

#[derive(Subcommand)]
pub enum Command {
    /// Upload a visiting analyser's export: train a candidate, and activate it if it is better
    Visit(Box<Visit>),
    /// Record a zero or span check that has ended, and correct the sensors by it
    Check {
        /// The gas's concentration in the point's unit; 0 for a zero check
        #[arg(long, value_name = "CONCENTRATION")]
        gas: f64,
        /// When it began to flow: RFC 3339, or a date and time in UTC
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        from: Micros,
        /// When it stopped [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        to: Option<Micros>,
        #[command(flatten)]
        at: PointFlags,
    },
    /// Record that a module or a sensor was replaced, so that it is aligned to its neighbours
    Replace {
        /// The module's position, counted from 1
        #[arg(long, value_name = "N", required_unless_present = "sensor")]
        module: Option<u32>,
        /// A single sensor's channel; may be repeated
        #[arg(long, value_name = "CHANNEL")]
        sensor: Vec<String>,
        /// When it was done [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        time: Option<Micros>,
        #[command(flatten)]
        at: PointFlags,
    },
    /// Begin or end maintenance, during which readings stay out of averages, or record one that is past
    Maintenance(Maintenance),
}

#[derive(Args)]
pub struct Maintenance {
    /// `record` takes --from, --to and --reason
    #[arg(value_parser = ["begin", "end", "record"])]
    action: String,
    /// It ends by itself after this, such as 30m [default: 2h]
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<SignedDuration>,
    #[command(flatten)]
    at: PointFlags,
    #[command(flatten)]
    span: SpanFlags,
    #[command(flatten)]
    intent: Intent,
}

#[derive(Args)]
pub struct Visit {
    /// CSV, TSV or xlsx. Times that state no zone are the site's
    file: PathBuf,
    /// The column of concentrations, in the point's unit
    #[arg(long, value_name = "COL")]
    reference: String,
    /// Add this to the file's times, such as -1h or 90s [default: what fits best]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    reference_offset: Option<SignedDuration>,
    /// Store the candidate, but leave the model in force as it is
    #[arg(long)]
    no_activate: bool,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    at: PointFlags,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(Args)]
pub struct PointFlags {
    /// The site's ID
    #[arg(long)]
    site: String,
    /// The point's ID, where the site has several
    #[arg(long)]
    point: Option<String>,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl PointFlags {
    fn call<T>(
        self,
        call: impl AsyncFnOnce(CalibrationServiceClient<Connection>, String, String) -> Result<T, tonic::Status>,
    ) -> anyhow::Result<T> {
        self.remote.call(async |hub| {
            Ok(call(CalibrationServiceClient::new(hub), self.site, self.point.unwrap_or_default()).await?)
        })
    }
}

fn wire(duration: SignedDuration) -> api::Duration {
    api::Duration { seconds: duration.as_secs(), nanos: duration.subsec_nanos() }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let event = match self {
            Self::Visit(visit) => return visit.run(),
            Self::Check { gas, from, to, at } => at.call(async |mut hub, site_id, point_id| {
                let (start_time, end_time) = (api::timestamp(from), to.and_then(api::timestamp));
                let asked = RecordCheckRequest { site_id, point_id, concentration: gas, start_time, end_time };
                Ok(hub.record_check(asked).await?.into_inner().event)
            }),
            Self::Replace { module, sensor, time, at } => at.call(async |mut hub, site_id, point_id| {
                let (module, time) = (module.unwrap_or(0), time.and_then(api::timestamp));
                let asked = ReplaceModuleRequest { site_id, point_id, module, channels: sensor, time };
                Ok(hub.replace_module(asked).await?.into_inner().event)
            }),
            Self::Maintenance(maintenance) => return maintenance.run(),
        };
        table::tell!("{}", event?.unwrap_or_default().summary);
        Ok(())
    }
}

impl Maintenance {
    fn run(self) -> anyhow::Result<()> {
        let Self { action, duration, at, span, intent } = self;
        if action == "record" {
            if duration.is_some() {
                return Err(usage("`record` takes --from and --to, not --for"));
            }
            let PointFlags { site, point, remote } = at;
            return Correct { site, point, span, intent, remote }.record(CorrectionKind::Maintenance);
        }
        if span.is_given() || intent.is_given() {
            return Err(usage("--from, --to, --reason and --dry-run are for `maintenance record`"));
        }
        let event = at.call(async |mut hub, site_id, point_id| {
            let asked =
                SetMaintenanceRequest { site_id, point_id, active: action == "begin", duration: duration.map(wire) };
            Ok(hub.set_maintenance(asked).await?.into_inner().event)
        })?;
        table::tell!("{}", event.unwrap_or_default().summary);
        Ok(())
    }
}

impl Visit {
    fn run(self) -> anyhow::Result<()> {
        let answer = self.at.remote.call(async |hub| {
            let site_id = self.at.site.clone();
            let site = stored_site(&hub, &site_id).await?;
            let mut options = self.table.options();
            options.timezone.get_or_insert(site.timezone);
            let series = table::Table::open(&self.file, &options)?.series(&self.reference)?;
            let rows =
                series.time.iter().zip(&series.values).map(|(time, value)| format!("{},{value:?}\n", timestamp(*time)));
            let asked = RecalibrateRequest {
                site_id,
                point_id: self.at.point.clone().unwrap_or_default(),
                file: format!("time,value\n{}", rows.collect::<String>()).into(),
                file_name: self.file.display().to_string(),
                column: "value".to_owned(),
                not_missing: options.not_missing,
                clock_offset: self.reference_offset.map(wire),
                keep_active_model: self.no_activate,
                ..Default::default()
            };
            Ok(CalibrationServiceClient::new(hub).recalibrate(asked).await?.into_inner())
        })?;
        let summary = json!({
            "model_id": answer.model_id,
            "activated": answer.activated,
            "visits": answer.visits,
            "candidate_rmse": answer.candidate.map(|error| error.rmse),
            "active_rmse": answer.active.map(|error| error.rmse),
            "reference_offset_seconds": answer.clock_offset.map(|offset| api::duration_micros(offset) as f64 / SECOND as f64),
        });
        self.json.print(&summary, answer.summary)
    }
}
