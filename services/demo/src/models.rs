//! The three models, trained on simulated records when the demo starts.

use std::sync::Arc;

use domain::{
    Micros,
    time::{DAY, MINUTE},
};
use ranfis::{Array, Layout, Method, Recording};
use simulator::{
    array::{Modules, SensorType},
    booth::{Booth, BoothSpec},
    frames::MODULES,
    rotor::{self, Rotor},
};
use tokio::task::spawn_blocking;

use crate::{
    story,
    works::{self, BUILD},
};

/// The model files.
#[derive(Clone)]
pub struct Models(pub Arc<[Vec<u8>; 3]>);

impl Models {
    /// From records that end at `end`.
    pub async fn train(end: Micros) -> anyhow::Result<Self> {
        let trainings =
            (spawn_blocking(move || calibration(end)), spawn_blocking(move || filter(end)), spawn_blocking(surrogate));
        Ok(Self(Arc::new([trainings.0.await??, trainings.1.await??, trainings.2.await??])))
    }
}

/// Four days beside a reference analyser, behind a bed that lets much through.
fn calibration(end: Micros) -> anyhow::Result<Vec<u8>> {
    const STEP: Micros = 2 * MINUTE;
    let array = |kind: SensorType| Array {
        name: kind.name().to_owned(),
        channels: (1..=MODULES).map(|module| format!("{}_{module}", kind.name())).collect(),
    };
    let layout = Layout { arrays: SensorType::ALL.map(array).into(), ambients: vec!["temp_1".into(), "rh_1".into()] };
    let times: Vec<_> = (end - 4 * DAY..end).step_by(STEP as usize).collect();
    let mut booth = Booth::new(BoothSpec { inlet: 1.0, ..story::shop().booth }, times[0], BUILD);
    let mut modules = Modules::new(MODULES, BUILD);
    let (mut values, mut reference) = (Vec::new(), Vec::new());
    for (row, &time) in times.iter().enumerate() {
        let ppm = booth.step(STEP).concentration * [8.0, 80.0, 25.0, 55.0][row / 45 % 4];
        let samples = modules.sample(STEP, works::air(time, ppm));
        values.extend((0..SensorType::ALL.len()).flat_map(|kind| samples.iter().map(move |sample| sample.gas[kind])));
        values.extend([samples[0].temperature, samples[0].humidity]);
        reference.push(ppm);
    }
    let recording = Recording::new(layout, &times, &values, &reference)?;
    Ok(ranfis::train(&recording, &Method::Auto, &|_| ())?.to_file().into())
}

/// Three whole campaigns.
fn filter(end: Micros) -> anyhow::Result<Vec<u8>> {
    let campaign = |number: u64| {
        let rows = story::shop().campaign(end - 90 * DAY * number as Micros, 15 * MINUTE, number);
        let sample = |row: &simulator::campaign::CampaignRow| carbon::Sample {
            time: row.time,
            outlet: Some(row.outlet),
            inlet: Some(row.inlet),
            running: Some(row.running),
        };
        carbon::Campaign::new(format!("simulated campaign {number}"), &rows.iter().map(sample).collect::<Vec<_>>())
    };
    let campaigns = (1..=3).map(campaign).collect::<Result<Vec<_>, _>>()?;
    Ok(carbon::train(&campaigns, &carbon::Options::default())?.to_file().into())
}

/// A commissioning trial.
fn surrogate() -> anyhow::Result<Vec<u8>> {
    let (plant, mut rotor) = (rotor::plant(), Rotor::new(BUILD));
    let records = surrogate::Records::new(&plant, (0..169).flat_map(|_| rotor.trial().values()).collect())?;
    Ok(surrogate::train(&plant, &records, &surrogate::Options::default())?.model.to_bytes())
}
