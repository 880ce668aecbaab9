//! The calls that only read.

use api::{
    request::{self, invalid},
    v1::*,
};
use carbon::{Assessor, Deed, Progress, Range, Sample, outlet_measure};
use domain::{
    Micros, Site,
    site::Bed,
    time::{DAY, HOUR, now, timestamp},
};
use runtime::{Context, Scope, aside};
use tonic::Status;

use crate::{model, status, tables};

/// So that the answer stays below gRPC's usual 4 MiB.
const MOST_ROWS: usize = 75_000;
const MOST_POINTS: usize = 2000;
const FORECAST_POINTS: Micros = 120;

fn aged(mut status: FilterStatus) -> FilterStatus {
    let time = api::micros(status.time);
    if now() - time > HOUR && status.quality() != Quality::Bad {
        let stale = format!("stale: nothing has been heard since {:.0}", timestamp(time));
        status.reason = if status.reason.is_empty() { stale } else { format!("{stale}; {}", status.reason) };
        status.set_quality(Quality::Uncertain);
    }
    status
}

pub async fn list(context: &Context, scope: &Scope, asked: &ListFiltersRequest) -> Result<ListFiltersResponse, Status> {
    let mut statuses = tables::statuses(&context.db).await?;
    let mut filters = Vec::new();
    for site in context.sites.list(scope, &asked.group_id, "", usize::MAX).await?.iter().filter(|site| !site.retired) {
        for bed in &site.beds {
            let latest = statuses.remove(&(site.id.clone(), bed.id.clone()));
            let status =
                latest.map_or_else(|| status::without_forecast(&bed.id, None, "no reading has come yet"), aged);
            let due = status.due_time.map_or(Micros::MAX, |due| api::micros(Some(due)));
            let key = format!("{}{:020} {} {}", u8::from(!status.replace), due.max(0), site.id, bed.id);
            let (site_id, site_name) = (site.id.clone(), site.name.clone());
            filters.push((key, ListedFilter { site_id, site_name, simulated: site.simulated, status: Some(status) }));
        }
    }
    filters.retain(|filter| filter.0 > asked.page_token);
    filters.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let size = request::page_size(asked.page_size);
    filters.truncate(size);
    let next_page_token = request::next_page(&filters, size, |filter| filter.0.clone());
    Ok(ListFiltersResponse { filters: filters.into_iter().map(|filter| filter.1).collect(), next_page_token })
}

fn point(time: Micros, efficiency: Range<f64>) -> EfficiencyPoint {
    EfficiencyPoint {
        time: api::timestamp(time),
        efficiency: efficiency.middle,
        low: efficiency.low,
        high: efficiency.high,
    }
}

async fn stored_campaigns(context: &Context, site: &Site, bed: &Bed) -> Result<carbon::Campaigns, Status> {
    let campaigns = tables::campaigns(&context.db, &site.id, &bed.id).await;
    campaigns.map_err(|error| Status::unavailable(format!("{error:#}")))
}

pub async fn curve(context: &Context, site: &Site, bed: &Bed) -> Result<GetFilterCurveResponse, Status> {
    let campaigns = stored_campaigns(context, site, bed).await?;
    let model = model::of(context, site, bed, &campaigns.model_id).await?;
    let filling = campaigns.logbook.current();
    let basis =
        model.and_then(|model| campaigns.basis(model, site, bed, &filling)).map_err(Status::failed_precondition)?;
    let hours = tables::hours(&context.db, &site.id, &bed.id, filling.times.clone()).await?;
    let status = tables::status(&context.db, &site.id, &bed.id).await?.map(aged);
    aside(move || {
        let (setup, every) = (&basis.setup, hours.len().div_ceil(MOST_POINTS).max(1));
        let (mut history, mut left) = (Vec::new(), hours.len());
        let replayed = campaigns.replay(&basis, &filling, &hours, |Progress { hour, tracker, .. }| {
            if let Some(hour) = hour {
                left -= 1;
                if left % every == 0 {
                    history.push(point(hour.end(), tracker.efficiency_at(setup, hour.end())));
                }
            }
        });
        let (start, tracker) = replayed
            .or(campaigns.current.clone())
            .ok_or_else(|| Status::failed_precondition("no reading has come yet"))?;
        let from = history.last().map_or(start, |last| api::micros(last.time));
        let step = ((tracker.due().time.high - from).max(0) * 11 / 10 + 3 * DAY) / FORECAST_POINTS;
        let times = (0..=FORECAST_POINTS).map(|index| from + index * step);
        let measurements = campaigns.logbook.during(&filling).filter_map(|note| match note.deed {
            Deed::Measurement { efficiency } => {
                Some(point(note.time, Range { low: efficiency, middle: efficiency, high: efficiency }))
            }
            _ => None,
        });
        Ok(GetFilterCurveResponse {
            status,
            history,
            forecast: times.map(|time| point(time, tracker.efficiency_at(setup, time))).collect(),
            measurements: measurements.collect(),
            rules: basis.model.rules(),
        })
    })
    .await
}

pub async fn assess(
    context: &Context,
    site: &Site,
    bed: &Bed,
    rows: Vec<CampaignRow>,
) -> Result<AssessCampaignResponse, Status> {
    request::at_most("rows", rows.len(), MOST_ROWS)?;
    if rows.is_empty() {
        return Err(invalid("there are no rows"));
    }
    let model_id = context.models.active(&site.id, &bed.id).await?.unwrap_or_default();
    // A model that the stage has yet to see was activated under today's measure.
    let campaigns = Some(stored_campaigns(context, site, bed).await?).filter(|stored| stored.model_id == model_id);
    let factor = campaigns.map_or(1.0, |stored| outlet_measure(site, bed).factor_to(stored.measures(site, bed).model));
    let sample = |(index, row): (usize, CampaignRow)| {
        let finite = |name, value: Option<f64>| {
            value.map(|value| request::finite(format_args!("rows[{index}].{name}"), value * factor)).transpose()
        };
        let time = request::time(format_args!("rows[{index}].time"), row.time)?;
        Ok(Sample {
            time,
            outlet: finite("outlet", row.outlet)?,
            inlet: finite("inlet", row.inlet)?,
            running: row.running,
        })
    };
    let samples = rows.into_iter().enumerate().map(sample).collect::<Result<Vec<_>, Status>>()?;
    let model = model::of(context, site, bed, &model_id).await?.map_err(Status::failed_precondition)?;
    let setup = model.setup(None).map_err(|error| Status::failed_precondition(error.to_string()))?;
    aside(move || {
        let mut assessor = Assessor::default();
        let row = |sample: Sample| {
            let assessment = assessor.assess(&setup, sample).map_err(invalid)?;
            let Range { low: remaining_low, middle: remaining_hours, high: remaining_high } = assessment.remaining;
            Ok(AssessedRow {
                time: api::timestamp(sample.time),
                replace: assessment.replace,
                remaining_hours,
                remaining_low,
                remaining_high,
            })
        };
        Ok(AssessCampaignResponse { rows: samples.into_iter().map(row).collect::<Result<_, Status>>()?, model_id })
    })
    .await
}
