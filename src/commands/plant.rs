//! `vocfleet plant`: a site's plant, through the hub.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use api::{
    Connection,
    v1::{optimizer_service_client::OptimizerServiceClient, surrogate_service_client::SurrogateServiceClient, *},
};
use clap::{Args, Subcommand, ValueEnum};
use domain::site::Subject;
use serde_json::json;

use super::{
    files::{JsonFlag, OutputFlag, TableFlags, progress},
    remote::{ApiCells, RemoteFlags, snake_case, stored_site},
    span::SpanFlags,
    surrogate::{Method, read_records},
};

#[derive(Subcommand)]
pub enum Command {
    /// Show a plant's mode, and how well its model fits
    Status {
        #[command(flatten)]
        json: JsonFlag,
        #[command(flatten)]
        at: PlantFlags,
    },
    /// Switch a plant's mode, in your token's name
    Mode {
        mode: Mode,
        /// Who applies the advice in closed loop
        #[arg(long, required_if_eq("mode", "closed-loop"))]
        through: Option<Through>,
        #[command(flatten)]
        at: PlantFlags,
    },
    /// Have one advice applied, in advise mode
    Accept {
        advice_id: String,
        /// Who applies it [default: whoever sends the plant's state]
        #[arg(long)]
        through: Option<Through>,
        #[command(flatten)]
        at: PlantFlags,
    },
    /// List the estimated saving against the manual setting, by UTC day
    Savings {
        #[command(flatten)]
        span: SpanFlags,
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        at: PlantFlags,
    },
    /// Train at the centre: on a file, or else a challenger on the plant's own records
    Train(Box<Train>),
    /// List a site's training jobs, newest first
    Jobs {
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        at: PlantFlags,
    },
    /// Cancel a training job
    Cancel {
        job_id: String,
        #[command(flatten)]
        at: PlantFlags,
    },
}

#[derive(Args)]
pub struct Train {
    /// Records: a column for each setpoint, ambient and outcome
    data: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "auto")]
    method: Method,
    /// Put a model from a file, or the plant's first, in force
    #[arg(long)]
    activate: bool,
    /// Print the job's ID and leave it running
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    at: PlantFlags,
    #[command(flatten)]
    table: TableFlags,
}

#[derive(Args, Clone)]
pub struct PlantFlags {
    /// The site's ID
    #[arg(long)]
    site: String,
    /// The plant's ID, where the site has several
    #[arg(long, value_name = "ID", default_value = "", hide_default_value = true)]
    plant: String,
    #[command(flatten)]
    remote: RemoteFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    Off,
    Advise,
    ClosedLoop,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Through {
    Gateway,
    Scada,
}

fn path(through: Option<Through>) -> i32 {
    i32::from(match through {
        None => ControlPath::Unspecified,
        Some(Through::Gateway) => ControlPath::Gateway,
        Some(Through::Scada) => ControlPath::Scada,
    })
}

impl PlantFlags {
    fn call(self, calls: impl AsyncFnOnce(Connection, String, String) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.remote.call(async |hub| calls(hub, self.site, self.plant).await)
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status { json, at } => at.call(async |hub, site_id, plant_id| {
                let found = OptimizerServiceClient::new(hub)
                    .get_plant_status(GetPlantStatusRequest { site_id, plant_id })
                    .await?;
                show(found.into_inner().status, json)
            }),
            Self::Mode { mode, through, at } => at.call(async |hub, site_id, plant_id| {
                let mode = [PlantMode::Off, PlantMode::Advise, PlantMode::ClosedLoop][mode as usize].into();
                let asked = SetPlantModeRequest { site_id, plant_id, mode, path: path(through) };
                show(
                    OptimizerServiceClient::new(hub).set_plant_mode(asked).await?.into_inner().status,
                    JsonFlag::default(),
                )
            }),
            Self::Accept { advice_id, through, at } => at.call(async |hub, site_id, _| {
                let asked = AcceptAdviceRequest { site_id, advice_id, path: path(through) };
                OptimizerServiceClient::new(hub).accept_advice(asked).await?;
                Ok(())
            }),
            Self::Savings { span, output, at } => {
                let span = span.at(&at.remote, &at.site)?;
                at.call(async |hub, site_id, plant_id| {
                    let asked = GetSavingsRequest { site_id, plant_id, start_time: span.start, end_time: span.end };
                    list_savings(OptimizerServiceClient::new(hub).get_savings(asked).await?.into_inner(), &output)
                })
            }
            Self::Train(train) => {
                train.at.clone().call(async |hub, site_id, plant_id| train.run(hub, site_id, plant_id).await)
            }
            Self::Jobs { output, at } => at.call(async |hub, site_id, plant_id| {
                let found = SurrogateServiceClient::new(hub)
                    .list_plant_trainings(ListPlantTrainingsRequest { site_id })
                    .await?;
                let mut csv =
                    output.csv(&["job", "plant", "started", "by", "state", "progress", "model", "message"])?;
                for job in found.get_ref().jobs.iter().filter(|job| plant_id.is_empty() || job.plant_id == plant_id) {
                    csv.text(&job.job_id).text(&job.plant_id).timestamp(job.start_time).text(&job.started_by);
                    csv.variant(job.state()).number(job.progress).text(&job.model_id).text(&job.message).end_row()?;
                }
                Ok(csv.finish()?)
            }),
            Self::Cancel { job_id, at } => at.call(async |hub, site_id, _| {
                let asked = CancelPlantTrainingRequest { site_id, job_id };
                let job = SurrogateServiceClient::new(hub).cancel_plant_training(asked).await?.into_inner().job;
                table::tell!("the job is {}", snake_case(job.unwrap_or_default().state()));
                Ok(())
            }),
        }
    }
}

fn show(status: Option<PlantStatus>, json: JsonFlag) -> anyhow::Result<()> {
    let status = status.unwrap_or_default();
    let (mode, path) = (snake_case(status.mode()), (status.path != 0).then(|| snake_case(status.path())));
    let lines = [
        Some(format!(
            "{}: {mode}{}",
            status.plant_id,
            path.as_ref().map_or(String::new(), |path| format!(" through {path}"))
        )),
        Some(if status.model_id.is_empty() { "no model".to_owned() } else { format!("model {}", status.model_id) }),
        status.drifting.then(|| "The plant has drifted from its model.".to_owned()),
        Some(status.fallback_reason.clone()).filter(|reason| !reason.is_empty()),
    ];
    let summary = json!({
        "plant": status.plant_id,
        "mode": mode,
        "through": path,
        "mode_set_by": status.mode_set_by,
        "fallback_reason": status.fallback_reason,
        "model_id": status.model_id,
        "drifting": status.drifting,
        "model_bias": status.model_bias,
    });
    json.print(&summary, lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

fn list_savings(savings: GetSavingsResponse, output: &OutputFlag) -> anyhow::Result<()> {
    let mut csv = output.csv(&["day", "hours", "baseline", "estimate", "low", "high", "unit"])?;
    for day in savings.days {
        csv.timestamp(day.day).number(day.hours).number(day.baseline).number(day.estimate);
        csv.number(day.low).number(day.high).text(&savings.unit).end_row()?;
    }
    csv.finish()?;
    let Saving { hours, estimate, low, high, .. } = savings.total.unwrap_or_default();
    table::tell!("an estimated {estimate:.1} {} saved in {hours:.1} hours ({low:.1} to {high:.1})", savings.unit);
    Ok(())
}

impl Train {
    async fn run(self, hub: Connection, site_id: String, plant_id: String) -> anyhow::Result<()> {
        let mut records = None;
        if let Some(data) = &self.data {
            let site = stored_site(&hub, &site_id).await?;
            let plant = site.subject(Subject::Plant, &plant_id).map_err(anyhow::Error::msg)?;
            let plant = site.plant(plant).context("the site has no such plant")?;
            let usable = read_records(&self.table, data, plant, false)?.usable(plant);
            let values = usable.rows().flatten().copied().collect();
            records = Some(PlantRecords { names: plant.names().map(str::to_owned).collect(), values });
        }
        let method = if matches!(self.method, Method::Paper) { PlantMethod::Paper } else { PlantMethod::Auto }.into();
        let asked =
            StartPlantTrainingRequest { site_id: site_id.clone(), plant_id, records, method, activate: self.activate };
        let mut predictor = SurrogateServiceClient::new(hub);
        let mut job = predictor.start_plant_training(asked).await?.into_inner().job.unwrap_or_default();
        if self.no_wait {
            println!("{}", job.job_id);
            return Ok(());
        }
        let bar = progress(1000, "training");
        while matches!(job.state(), PlantTrainingState::Queued | PlantTrainingState::Running) {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let asked = GetPlantTrainingRequest { site_id: site_id.clone(), job_id: job.job_id };
            job = predictor.get_plant_training(asked).await?.into_inner().job.unwrap_or_default();
            bar.set_position((1000.0 * job.progress) as u64);
        }
        drop(bar);
        ensure!(job.state() == PlantTrainingState::Done, "job {}: {}", job.job_id, job.message);
        table::tell!("{}", job.message);
        if !job.model_id.is_empty() {
            println!("{}", job.model_id);
        }
        Ok(())
    }
}
