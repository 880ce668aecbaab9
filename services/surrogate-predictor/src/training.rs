//! What one job does: gather records, train, and keep the result.

use std::sync::Arc;

use anyhow::Context as _;
use api::{
    Message,
    request::invalid,
    v1::{PlantInputs, PlantMethod, PlantRecords, StartPlantTrainingRequest},
};
use domain::{Micros, site::Plant};
use runtime::{AppliedSite, Context};
use store::params;
use surrogate::{Challenge, Method, Model, Options, Records};
use tonic::Status;

use crate::{MODELS, jobs::Ended};

/// A challenger learns from this many of the latest records, and from what the model in force remembers.
const LATEST_RECORDS: u32 = 1500;

store::row!(
    struct StoredRecord {
        time: Micros,
        record: Vec<u8>,
    }
);

pub struct Training {
    site: Arc<AppliedSite>,
    plant: Plant,
    method: Method,
    activate: bool,
    records: Records,
    champion: Option<Champion>,
}

struct Champion {
    model_id: String,
    model: Arc<Model>,
    /// The time of the plant's first record, before which a model from a file was trained.
    since: Micros,
}

/// A caller's table as the plant's records.
pub fn given_records(plant: &Plant, table: &PlantRecords) -> Result<Records, Status> {
    let column = |name| {
        table
            .names
            .iter()
            .position(|given| given == name)
            .ok_or_else(|| invalid(format_args!("the records lack {name}")))
    };
    let columns: Vec<usize> = plant.names().map(column).collect::<Result<_, _>>()?;
    let (values, width) = (table.values.len(), table.names.len());
    if !values.is_multiple_of(width) {
        return Err(invalid(surrogate::Error::Ragged { values, width }));
    }
    let values = table.values.chunks_exact(width).flat_map(|row| columns.iter().map(|&column| row[column]));
    Records::new(plant, values.collect()).map_err(invalid)
}

impl Training {
    pub async fn prepare(context: &Context, request: &StartPlantTrainingRequest) -> anyhow::Result<Self> {
        let site = context.sites.current(&request.site_id).await?.context("the site is gone")?;
        // The service's own records were settled when they were taken, and a caller's have no times.
        let plant = Plant { settle_minutes: None, ..site.resolve_plant(&request.plant_id)?.clone() };
        let (records, champion) = match &request.records {
            Some(table) => (given_records(&plant, table)?, None),
            None => (stored_records(context, &site.id, &plant).await?, champion(context, &site.id, &plant).await?),
        };
        let method = if request.method() == PlantMethod::Paper { Method::Paper } else { Method::Auto };
        Ok(Self { site, plant, method, activate: request.activate, records, champion })
    }

    /// A model without a champion counts as having won.
    pub fn run(&self, watch: &(dyn Fn(f64) -> bool + Sync)) -> Result<Challenge, surrogate::Error> {
        let options = Options { method: self.method, follow_ageing: true, watch: Some(watch), ..Options::default() };
        if let Some(champion) = &self.champion {
            return surrogate::challenge(&self.plant, &champion.model, &self.records, champion.since, &options);
        }
        let trained = surrogate::train(&self.plant, &self.records, &options)?;
        let trials = trained.trial_plans(&self.plant).into_iter().map(|plan| format!(" {plan}"));
        let summary = format!("{}{}", trained.model.card(), trials.collect::<String>());
        Ok(Challenge { challenger: trained.model, won: true, summary })
    }

    pub async fn keep(&self, context: &Context, who: &str, result: Challenge) -> anyhow::Result<Ended> {
        let Challenge { challenger, won, summary } = result;
        if !won {
            return Ok(Ended { message: format!("{summary} The model in force stays."), ..Ended::default() });
        }
        let model_id = context.models.store(who, &self.site.id, &MODELS, &challenger.to_bytes()).await?;
        let activated = match &self.champion {
            // An operator may have chosen another model meanwhile, which the challenger has not beaten.
            Some(beaten) => {
                context.models.active(&self.site.id, &self.plant.id).await?.as_ref() == Some(&beaten.model_id)
            }
            None => self.activate,
        };
        if activated {
            pipeline::activate_model(context, who, &self.site, &MODELS, &model_id, &self.plant.id, None).await?;
        }
        let message =
            format!("{summary} The new model is {}.", if activated { "in force" } else { "stored, and not in force" });
        Ok(Ended { failed: false, message, model_id, activated })
    }
}

async fn stored_records(context: &Context, site_id: &str, plant: &Plant) -> anyhow::Result<Records> {
    let latest = "SELECT {columns} FROM plant_records WHERE site_id = $1 AND plant_id = $2 ORDER BY time DESC LIMIT $3";
    let (mut times, mut values) = (Vec::new(), Vec::new());
    for row in context.db.fetch::<StoredRecord>(latest, params![site_id, &plant.id, LATEST_RECORDS]).await? {
        let record = PlantInputs::decode(&*row.record)?;
        times.push(row.time);
        values.extend(plant.ordered(&record.values));
    }
    Ok(Records::new(plant, values)?.timed(times))
}

async fn champion(context: &Context, site_id: &str, plant: &Plant) -> anyhow::Result<Option<Champion>> {
    let Some(model_id) = context.models.active(site_id, &plant.id).await? else { return Ok(None) };
    let model = context.models.load(&model_id, Model::from_bytes).await?;
    let first = "SELECT time FROM plant_records WHERE site_id = $1 AND plant_id = $2 ORDER BY time LIMIT 1";
    let since = context.db.fetch_optional(first, params![site_id, &plant.id]).await?.unwrap_or(0);
    // One that no longer fits the plant's description has nothing to defend.
    Ok(model.fitted_to(plant).is_ok().then_some(Champion { model_id, model, since }))
}
