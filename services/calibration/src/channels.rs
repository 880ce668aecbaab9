//! Which of a scan's channels feed which of a model's inputs.

use anyhow::{bail, ensure};
use api::{Places, v1::ScanRun};
use domain::{
    Micros, Site,
    site::{Point, Subject},
};
use pipeline::history::{self, Query};
use ranfis::{Array, Layout};
use runtime::Context;
use tonic::Status;

const MAX_SCANS: usize = 300_000;
/// Begins the name of a model's input for which the point has no channel.
const ABSENT: &str = "(absent) ";

pub fn is_absent(channel: &str) -> bool {
    channel.starts_with(ABSENT)
}

pub fn gateway_of<'a>(site: &'a Site, point: &Point) -> &'a str {
    site.subject(Subject::Gateway, &point.gateway).unwrap_or_default()
}

/// Our channel for each of the model's: the one of the same name, or else the next of those that are left.
fn rename(theirs: &[String], ours: &[String]) -> Vec<String> {
    let mut unmatched = ours.iter().filter(|name| !theirs.contains(name));
    let ours_for = |name: &String| match ours.iter().find(|own| *own == name).or_else(|| unmatched.next()) {
        Some(own) => own.clone(),
        None => format!("{ABSENT}{name}"),
    };
    theirs.iter().map(ours_for).collect()
}

/// A model's layout under the point's own channel names, so that one model can serve points that are wired
/// differently. Where the point describes no arrays, the model's names are the channels.
pub fn bound(point: &Point, layout: &Layout) -> Layout {
    let mut bound = layout.clone();
    if !point.arrays.is_empty() {
        for array in &mut bound.arrays {
            array.channels = rename(&array.channels, &point.array(&array.name).unwrap_or_default());
        }
    }
    if !point.ambients.is_empty() {
        bound.ambients = rename(&layout.ambients, &point.ambients);
    }
    bound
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
        Some(layout) => bound(point, layout),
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
    let mut query = Query { subject_id, times: times.clone(), ..Query::site(&site.id) };
    let (mut found, mut values) = (Vec::new(), Vec::new());
    loop {
        let page = history::page::<ScanRun>(context, &query).await?;
        for (_, run) in &page.records {
            let places = Places::new(run, layout.channels());
            for scan in run.scans.iter().filter(|scan| times.contains(&api::micros(scan.time))) {
                found.push(api::micros(scan.time));
                values.extend(places.values(scan));
            }
        }
        api::request::at_most("scans within that time", found.len(), MAX_SCANS)?;
        let Some(next) = page.next else { return Ok((found, values)) };
        query.after = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_are_matched_by_name_before_position() {
        let names = |list: &str| list.split(',').map(str::to_owned).collect::<Vec<_>>();
        for (ours, expected) in [("x,y,z", "x,y,z"), ("c,b,a", "a,b,c"), ("a,c", "a,(absent) b,c"), ("x,a,c", "a,x,c")]
        {
            assert_eq!(rename(&names("a,b,c"), &names(ours)), names(expected));
        }
    }
}
