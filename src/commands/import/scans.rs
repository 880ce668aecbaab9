//! Joins a gateway's sorted rows into one scan for each time, and cuts those into requests.

use std::io;

use api::v1::{ImportScansRequest, ImportedChannel};
use domain::Micros;

use super::{
    channels::Stored,
    plan::GatewayImport,
    spool::{Sorted, Spool},
};

/// Leaves room for the channels' names in gRPC's 4 MiB.
const CALL_BYTES: usize = 3_900_000;
/// A value, and whether it is absent.
const CELL_BYTES: usize = size_of::<f64>() + 1;

/// What only shows once the rows are sorted.
#[derive(Default)]
pub struct Tally {
    pub file_rows: u64,
    pub scans: u64,
    /// Rows that took the place of an earlier row of the file with other values, and the time of the first.
    pub conflicts: u64,
    pub first_conflict: Option<Micros>,
    /// Scans of a long table that have some of its sensors' tags missing.
    pub partial_scans: u64,
}

#[derive(Clone, Copy)]
struct Value {
    time: Micros,
    number: f64,
}

/// A gateway's rows, joined by time.
pub struct Scans<'a> {
    import: &'a GatewayImport,
    rows: Sorted<'a>,
    stored: Vec<&'a Stored>,
    /// The place in `stored` of each of the source's channels.
    places: Vec<usize>,
    /// One for each of `stored`.
    latest: Vec<Option<Value>>,
    pub tally: Tally,
}

impl<'a> Scans<'a> {
    pub fn new(spool: &'a Spool, import: &'a GatewayImport) -> io::Result<Self> {
        let stored: Vec<_> = import.channels.iter().flatten().collect();
        let stored_before = |index: usize| import.channels[..index].iter().flatten().count();
        Ok(Self {
            import,
            rows: spool.sorted(import.source)?,
            places: (0..import.channels.len()).map(stored_before).collect(),
            latest: vec![None; stored.len()],
            stored,
            tally: Tally::default(),
        })
    }

    /// Moves to the next scan, and gives its time.
    pub fn advance(&mut self) -> io::Result<Option<Micros>> {
        while let Some(time) = self.rows.peek().map(|row| row.time()) {
            let mut is_scan = false;
            while self.rows.peek().is_some_and(|row| row.time() == time) {
                is_scan |= self.take_row();
                self.rows.advance()?;
            }
            if is_scan {
                self.tally.scans += 1;
                if self.stored.iter().zip(self.values(time)).any(|(stored, value)| stored.is_sensor && value.is_none())
                {
                    self.tally.partial_scans += 1;
                }
                return Ok(Some(time));
            }
        }
        Ok(None)
    }

    /// Says whether the row's time becomes a scan.
    fn take_row(&mut self) -> bool {
        let row = self.rows.peek().expect("the caller has seen a row");
        let time = row.time();
        let mut is_scan = false;
        let mut is_conflict = false;
        for (index, value) in (row.first_channel()..).zip(row.values()) {
            let Some(stored) = &self.import.channels[index] else { continue };
            if value.is_nan() && self.import.skips_empty_cells {
                continue;
            }
            let number = value * stored.factor;
            if let Some(earlier) = self.latest[self.places[index]].replace(Value { time, number }) {
                is_conflict |= earlier.time == time && earlier.number.to_bits() != number.to_bits();
            }
            // Held tags go with the sensors' rows. Scans of their own would give readings that nobody measured.
            is_scan |= self.import.hold == 0 || stored.is_sensor || !self.stored.iter().any(|other| other.is_sensor);
        }
        self.tally.file_rows += 1;
        if is_conflict {
            self.tally.conflicts += 1;
            self.tally.first_conflict.get_or_insert(time);
        }
        is_scan
    }

    /// `None` for each channel of which the file says nothing at the scan's time.
    fn values(&self, time: Micros) -> impl Iterator<Item = Option<f64>> {
        let in_force = move |value: &Value| time - value.time <= self.import.hold;
        self.latest.iter().map(move |latest| latest.filter(in_force).map(|value| value.number))
    }

    /// As many of the scans that are left as fit in one call.
    pub fn next_request(&mut self) -> io::Result<Option<ImportScansRequest>> {
        let named = |stored: &&Stored| ImportedChannel {
            name: stored.name.clone(),
            in_current_unit: stored.states_unit,
            ..Default::default()
        };
        let mut channels: Vec<_> = self.stored.iter().map(named).collect();
        let most_scans = CALL_BYTES / (size_of::<Micros>() + channels.len() * CELL_BYTES);
        let mut unix_micros = Vec::new();
        while unix_micros.len() < most_scans
            && let Some(time) = self.advance()?
        {
            unix_micros.push(time);
            for (channel, value) in channels.iter_mut().zip(self.values(time)) {
                channel.values.push(value.unwrap_or(f64::NAN));
                channel.absent.push(value.is_none());
            }
        }
        if unix_micros.is_empty() {
            return Ok(None);
        }
        for channel in channels.iter_mut().filter(|channel| !channel.absent.contains(&true)) {
            channel.absent = Vec::new();
        }
        let GatewayImport { site_id, gateway_id, .. } = self.import;
        let site_id = site_id.clone();
        Ok(Some(ImportScansRequest { site_id, gateway_id: gateway_id.clone(), unix_micros, channels, dry_run: false }))
    }
}
