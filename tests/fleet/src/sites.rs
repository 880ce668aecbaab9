//! The sites, their models and their signals.

use api::{
    Connection,
    v1::{model_service_client::ModelServiceClient, site_service_client::SiteServiceClient, *},
};
use domain::{
    Micros,
    time::{DAY, MINUTE},
};
use futures::{StreamExt, TryStreamExt, stream};
use simulator::{
    array::{Air, Modules, SensorType},
    booth::{Booth, BoothSpec},
    frames::{self, BusValues, MODULES},
    rotor::{self, Rotor},
};

/// Every site has the same hardware, so that one model of each kind fits them all.
const HARDWARE_SEED: u64 = 1;

pub fn id(site: usize) -> String {
    format!("site-{site}")
}

pub fn has_plant(site: usize) -> bool {
    site.is_multiple_of(10)
}

pub fn rotor() -> Rotor {
    Rotor::new(HARDWARE_SEED)
}

/// The time, true concentration and bus of a duct whose fan never stops.
pub fn duct(start: Micros, step: Micros, seed: u64) -> impl Iterator<Item = (Micros, f64, BusValues)> {
    let mut booth = Booth::new(BoothSpec { inlet: 30.0, shift: (0, 24), days: 7, ..Default::default() }, start, seed);
    let mut modules = Modules::new(MODULES, HARDWARE_SEED);
    (start..).step_by(step as usize).map(move |time| {
        let day = (time % DAY) as f64 / DAY as f64 * std::f64::consts::TAU;
        let air = Air {
            ppm: booth.step(step).concentration,
            temperature: 22.0 + 4.0 * day.sin(),
            humidity: 50.0 + 12.0 * day.cos(),
        };
        let samples = modules.sample(step, air);
        let modules = std::array::from_fn(|module| Some(samples[module]));
        (time, air.ppm, BusValues { modules, fan_current: Some(6.0), diff_pressure: Some(420.0) })
    })
}

fn calibration_model(trained_at: Micros) -> anyhow::Result<Vec<u8>> {
    let array = |kind: SensorType| {
        let channels = (1..=MODULES).map(|module| format!("{}_{module}", kind.name())).collect();
        ranfis::Array { name: kind.name().to_owned(), channels }
    };
    let layout =
        ranfis::Layout { arrays: SensorType::ALL.map(array).into(), ambients: vec!["temp_1".into(), "rh_1".into()] };
    let place = |name: &str| frames::channels().iter().position(|channel| channel.name == name);
    let places: Vec<_> = layout.channels().filter_map(place).collect();
    let (mut times, mut values, mut reference) = (Vec::new(), Vec::new(), Vec::new());
    for (time, ppm, bus) in duct(trained_at - 3 * DAY, MINUTE, 0).take_while(|(time, ..)| *time < trained_at) {
        let heard = bus.heard();
        times.push(time);
        values.extend(places.iter().map(|place| heard[*place]));
        reference.push(ppm);
    }
    let recording = ranfis::Recording::new(layout, &times, &values, &reference)?;
    Ok(ranfis::train(&recording, &ranfis::Method::Auto, &|_| ())?.to_file().into())
}

fn surrogate_model() -> anyhow::Result<Vec<u8>> {
    let (plant, mut rotor) = (rotor::plant(), rotor());
    let records = surrogate::Records::new(&plant, (0..169).flat_map(|_| rotor.trial().values()).collect())?;
    Ok(surrogate::train(&plant, &records, &Default::default())?.model.to_bytes())
}

fn description(site: usize) -> String {
    let plant = if has_plant(site) { rotor::site_tables("rotor", "") } else { String::new() };
    let (id, group) = (id(site), site / 100);
    format!(
        r#"id = "{id}"
group = "group-{group}"
simulated = true
gateway = [{{ id = "box" }}]
point = [{{ id = "stack", airflow = 6000, limit = [{{ value = 40 }}] }}]
bed = [{{ id = "main", outlet = "stack", carbon_kg = 1200, usual_inlet = 120 }}]
{plant}"#
    )
}

pub async fn set_up(hub: Connection, sites: usize, trained_at: Micros) -> anyhow::Result<()> {
    let models = [calibration_model(trained_at)?, surrogate_model()?];
    let set_up_one = async |site| {
        SiteServiceClient::new(hub.clone()).apply_site(ApplySiteRequest { description: description(site) }).await?;
        let mut client = ModelServiceClient::new(hub.clone());
        for file in &models[..1 + usize::from(has_plant(site))] {
            let uploaded = client.upload_model(UploadModelRequest { site_id: id(site), file: file.clone() }).await?;
            let model_id = uploaded.into_inner().model.unwrap_or_default().model_id;
            client.activate_model(ActivateModelRequest { site_id: id(site), model_id, ..Default::default() }).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(0..sites).map(set_up_one).buffer_unordered(6).try_collect().await
}
