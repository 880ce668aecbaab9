//! What imported rows change in the stored scans.

use std::sync::Arc;

use api::v1::{ClockQuality, ImportScansRequest, ImportedChannel, Scan, ScanRun};
use pipeline::by_time::StoredScan;

/// A row that is new, or that differs from the stored scan of its time.
pub struct Change {
    pub row: usize,
    pub stored: Option<Box<StoredScan>>,
}

impl Change {
    pub fn stored_channels(&self) -> &[String] {
        self.stored.as_ref().map_or(&[], |stored| &stored.run.channels)
    }
}

/// `None` if the row says nothing of the channel.
fn value_in(channel: &ImportedChannel, row: usize) -> Option<f64> {
    if channel.absent.get(row) == Some(&true) { None } else { Some(channel.values[row]) }
}

/// Where each of the rows' channels is among `stored`, if it is there.
fn places_in(stored: &[String], rows: &ImportScansRequest) -> Vec<Option<usize>> {
    rows.channels.iter().map(|channel| stored.iter().position(|name| *name == channel.name)).collect()
}

/// Compares rows with stored scans, most of which have the same channels as the one before.
pub struct Comparer<'a> {
    rows: &'a ImportScansRequest,
    run: Arc<ScanRun>,
    /// Of the rows' channels in `run`.
    places: Vec<Option<usize>>,
}

impl<'a> Comparer<'a> {
    pub fn new(rows: &'a ImportScansRequest) -> Self {
        Self { rows, run: Arc::default(), places: places_in(&[], rows) }
    }

    /// A channel that the scan lacks is the same as one without a value.
    pub fn differs(&mut self, row: usize, stored: &StoredScan) -> bool {
        if !Arc::ptr_eq(&self.run, &stored.run) {
            if self.run.channels != stored.run.channels {
                self.places = places_in(&stored.run.channels, self.rows);
            }
            self.run = stored.run.clone();
        }
        let is_same = |new: f64, old: f64| new == old || (new.is_nan() && old.is_nan());
        let old_values = self.places.iter().map(|place| place.map_or(f64::NAN, |place| stored.scan.values[place]));
        let mut pairs = self.rows.channels.iter().zip(old_values);
        pairs.any(|(channel, old)| value_in(channel, row).is_some_and(|new| !is_same(new, old)))
    }
}

/// The scans that take the place of stored ones, which must all have the same channels. A later scan replaces the whole
/// of an earlier one, so each also holds the stored values that its row says nothing of.
pub fn merged_run(rows: &ImportScansRequest, changes: &[Change]) -> ScanRun {
    let mut channels = changes[0].stored_channels().to_vec();
    let mut places = Vec::new();
    for (channel, place) in rows.channels.iter().zip(places_in(&channels, rows)) {
        places.push(place.unwrap_or(channels.len()));
        if place.is_none() {
            channels.push(channel.name.clone());
        }
    }
    let mut scans = Vec::with_capacity(changes.len());
    for Change { row, stored } in changes {
        let mut values = stored.as_ref().map_or_else(Vec::new, |stored| stored.scan.values.clone());
        values.resize(channels.len(), f64::NAN);
        for (channel, &place) in rows.channels.iter().zip(&places) {
            if let Some(value) = value_in(channel, *row) {
                values[place] = value;
            }
        }
        scans.push(Scan { time: api::timestamp(rows.unix_micros[*row]), clock: ClockQuality::Good.into(), values });
    }
    ScanRun {
        gateway_id: rows.gateway_id.clone(),
        channels,
        scans,
        arrival_time: api::timestamp(domain::time::now()),
        imported: true,
        ..ScanRun::default()
    }
}
