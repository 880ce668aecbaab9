//! Which of a scan's channels feed which of a model's inputs.

use anyhow::{bail, ensure};
use domain::{
    Micros, Places, Site,
    site::{Point, Subject},
};
use pipeline::{
    STEP_RECORDS, by_time,
    history::{self, Query},
};
use ranfis::{Array, Layout};
use runtime::Context;
use tonic::Status;

const MAX_SCANS: usize = 300_000;

pub fn gateway_of<'a>(site: &'a Site, point: &Point) -> &'a str {
    site.subject(Subject::Gateway, &point.gateway).unwrap_or_default()
}

pub fn check_fit(point: &Point, layout: &Layout) -> anyhow::Result<()> {
    ensure!(point.analyser.is_none(), "its concentration comes from an analyser, and needs no model");
    for Array { name, channels } in layout.arrays.iter().filter(|_| !point.arrays.is_empty()) {
        let Some(own) = point.array(name) else {
            bail!("it has no array {name:?}; it has {}", point.arrays.keys().cloned().collect::<Vec<_>>().join(", "));
        };
        ensure!(
            own.len() <= channels.len(),
            "its array {name:?} has {} sensors, and the model's {}",
            own.len(),
            channels.len()
        );
    }
    let (own, needed) = (point.ambients.len(), layout.ambients.len());
    ensure!(own == 0 || own >= needed, "it has {own} ambients, and the model takes {}", layout.ambients.join(", "));
    Ok(())
}

/// The point's sensors: as described, or else as the model in force has them, or else as the reference DBC has them.
pub fn layout_of(point: &Point, active: Option<&Layout>) -> Layout {
    let described = |name: &String| Array { name: name.clone(), channels: point.array(name).unwrap_or_default() };
    let usual = |name: &str| Array {
        name: name.to_owned(),
        channels: (1..=8).map(|module| format!("{name}_{module}")).collect(),
    };
    let mut layout = match active {
        Some(layout) => readings::bound_layout(point, layout),
        None => Layout {
            arrays: ["mq135", "mq138", "pid"].map(usual).into(),
            ambients: vec!["temp_1".into(), "rh_1".into()],
        },
    };
    if !point.arrays.is_empty() {
        layout.arrays = point.arrays.keys().map(described).collect();
    }
    if !point.ambients.is_empty() {
        layout.ambients.clone_from(&point.ambients);
    }
    layout
}

/// The times and values of a point's stored scans, in the order of `layout`.
pub async fn stored_scans(
    context: &Context,
    site: &Site,
    point: &Point,
    layout: &Layout,
    times: std::ops::Range<Micros>,
) -> Result<(Vec<Micros>, Vec<f64>), Status> {
    let subject_id = gateway_of(site, point).to_owned();
    let mut query = Query { subject_id, times, ..Query::site(&site.id) };
    let (mut found, mut values) = (Vec::new(), Vec::new());
    while !query.times.is_empty() {
        let window = by_time::scans(context, &query, STEP_RECORDS).await.map_err(history::status_of)?;
        for of_run in window.records.chunk_by(|a, b| a.run.channels == b.run.channels) {
            let places = Places::new(&of_run[0].run.channels, layout.channels());
            for stored in of_run {
                found.push(stored.time());
                values.extend(places.values(&stored.scan.values));
            }
        }
        api::request::at_most("scans within that time", found.len(), MAX_SCANS)?;
        query.times.start = window.end;
    }
    Ok((found, values))
}
