//! A site's past: its commissioning, its scans, and what its operator did.

use std::fmt::Write;

use api::{
    Connection,
    v1::{
        self, access_service_client::AccessServiceClient, filter_service_client::FilterServiceClient,
        model_service_client::ModelServiceClient, optimizer_service_client::OptimizerServiceClient,
        site_service_client::SiteServiceClient,
    },
};
use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, now, timestamp},
};

use crate::{
    gateway::Gateway,
    models::Models,
    story::{Plot, Script},
    works::Works,
};

/// The oldest scans are as far apart as valid hours allow.
const OLD_STEP: Micros = 15 * MINUTE;

/// The time between scans of this age. The last day is fine enough to zoom into.
fn step(age: Micros) -> Micros {
    match age {
        age if age > DAY + HOUR => OLD_STEP,
        age if age > 2 * HOUR => 2 * MINUTE,
        _ => MINUTE,
    }
}

/// Brings a site up to the present. Also gives its true outlet over the last day, as an analyser would export it.
pub async fn live_through(admin: &Connection, models: &Models, script: Script) -> anyhow::Result<(Gateway, String)> {
    let (present, site_id) = (now(), script.id.clone());
    let centre = commission(admin, models, &script).await?;
    let mut filter_change = filter_change(&script, present);
    let mut gateway = Gateway::new(Works::new(script, present), centre)?;
    let mut optimizer = OptimizerServiceClient::new(admin.clone());
    let mut export = "time,voc_ppm\n".to_owned();
    let mut next_move = gateway.works.time;
    let record_change = async |time| {
        let request = v1::RecordFilterChangeRequest {
            site_id: site_id.clone(),
            time: api::timestamp(time),
            ..Default::default()
        };
        FilterServiceClient::new(admin.clone()).record_filter_change(request).await
    };
    record_change(gateway.works.time).await?;

    while gateway.works.time + MINUTE < present && !gateway.works.is_in(Plot::Silent) {
        let plant = gateway.scan(step(present - gateway.works.time));
        let time = gateway.works.time;
        if time > present - DAY {
            writeln!(export, "{},{:.2}", timestamp(time), gateway.works.outlet)?;
        }
        if filter_change.take_if(|change| time >= *change).is_some() {
            gateway.send().await?;
            gateway.works.bed.refill();
            record_change(time + MINUTE).await?;
        }
        // The centre gives live advice for fresh data only, so the past asks for it.
        if gateway.works.is_in(Plot::Saving) && time >= next_move {
            let state = gateway.plant.names().map(str::to_owned).zip(plant).collect();
            let request = v1::OptimizeRequest { site_id: site_id.clone(), state, ..Default::default() };
            gateway.write(&optimizer.optimize(request).await?.into_inner().advice.unwrap_or_default().setpoints);
            next_move = time + 2 * HOUR;
        }
    }
    gateway.send().await?;
    if gateway.script().plot == Plot::Saving {
        let (mode, path) = (v1::PlantMode::ClosedLoop.into(), v1::ControlPath::Gateway.into());
        optimizer.set_plant_mode(v1::SetPlantModeRequest { site_id, mode, path, ..Default::default() }).await?;
    }
    if gateway.script().plot == Plot::Silent {
        // The centre counts silence from when it last heard a gateway, and the whole past has only just arrived.
        let description = gateway.script().description() + "\n[alarms]\nsilent_after_minutes = 0.05\n";
        SiteServiceClient::new(admin.clone()).apply_site(v1::ApplySiteRequest { description }).await?;
    }
    Ok((gateway, export))
}

/// Describes the site and activates its models. Gives its gateway's connection.
async fn commission(admin: &Connection, models: &Models, script: &Script) -> anyhow::Result<Connection> {
    let site_id = || script.id.clone();
    SiteServiceClient::new(admin.clone())
        .apply_site(v1::ApplySiteRequest { description: script.description() })
        .await?;
    let mut client = ModelServiceClient::new(admin.clone());
    for file in models.0.iter().cloned() {
        let model = client.upload_model(v1::UploadModelRequest { site_id: site_id(), file }).await?.into_inner().model;
        let model_id = model.unwrap_or_default().model_id;
        client.activate_model(v1::ActivateModelRequest { site_id: site_id(), model_id, ..Default::default() }).await?;
    }
    let request = v1::CreateTokenRequest::for_gateway(&site_id(), "box");
    Ok(admin.with_token(&AccessServiceClient::new(admin.clone()).create_token(request).await?.into_inner().secret)?)
}

/// When the carbon must have been changed, for the bed to be as worn now as the script says.
fn filter_change(script: &Script, present: Micros) -> Option<Micros> {
    let efficiency_now = |change: Micros| {
        let mut works = Works::new(script.clone(), present);
        while works.time < present {
            if (works.time - OLD_STEP + 1..=works.time).contains(&change) {
                works.bed.refill();
            }
            works.work(OLD_STEP);
        }
        works.bed.efficiency()
    };
    if script.history < 2 * DAY {
        return None;
    }
    let (mut early, mut late) = (present - script.history + HOUR, present - 2 * DAY);
    while late - early > 2 * HOUR {
        let middle = early.midpoint(late);
        if efficiency_now(middle) < script.efficiency { early = middle } else { late = middle }
    }
    Some(late)
}

#[cfg(test)]
mod tests {
    use domain::site::{Period, Site};

    use super::*;
    use crate::story::{STORY_SITES, script};

    #[test]
    fn only_the_rush_order_breaks_a_limit_whenever_the_demo_starts() {
        for present in (0..8).map(|start| 20_000 * DAY + start * 27 * HOUR) {
            for script in (0..STORY_SITES).map(script).filter(|script| script.plot != Plot::NearlySpent) {
                let limit = Site::from_toml(&script.description()).unwrap().points[0].limit(Period::Hour).unwrap();
                let mut change = filter_change(&script, present);
                let mut works = Works::new(script, present);
                while works.time < present {
                    if change.take_if(|change| works.time >= *change).is_some() {
                        works.bed.refill();
                    }
                    works.work(HOUR);
                }
                let share = works.outlet / limit;
                assert!(
                    if works.is_in(Plot::Exceeding) { share > 1.15 } else { share < 0.85 },
                    "{:?}: {share}",
                    works.script
                );
            }
        }
    }
}
