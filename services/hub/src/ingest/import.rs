//! Stores history from a file: only what is new or differs, and paced like any backlog.

use std::{mem, time::Duration};

use api::{
    request::{self, invalid},
    v1::{ImportScansRequest, ImportScansResponse, ImportedSpan, ScansImported},
};
use domain::{Site, time::timestamp};
use pipeline::{
    Topic, by_time,
    history::{self, Query},
};
use tokio::{sync::Mutex, time::timeout};
use tonic::Status;

use super::{
    Ingest,
    changes::{Change, Comparer, merged_run},
    pieces::{behind, scans_in_a_piece, work_per_scan},
    units::UnitChange,
    writer::{Data, ImportEvent, ImportedPiece},
};

const IMPORTS_AT_ONCE: usize = 8;
const WAIT_FOR_SLOT: Duration = Duration::from_secs(20);
/// How many values of stored scans a call reads at a time, and about how many it gathers before it writes: 8 MiB.
const HELD_VALUES: usize = 1 << 20;
/// What a stored scan takes beside its values, counted in values.
const SCAN_OVERHEAD: usize = 12;
/// The first read is short, as it is yet unknown how many channels the stored scans have.
const FIRST_READ_SCANS: usize = 4096;

/// A site always takes the same slot, so that one call does not compare with scans that another is about to replace.
#[derive(Default)]
pub struct ImportSlots([Mutex<()>; IMPORTS_AT_ONCE]);

pub fn check(rows: &ImportScansRequest) -> Result<(), Status> {
    let times = &rows.unix_micros;
    if !times.is_sorted_by(|earlier, later| earlier < later) {
        return Err(invalid("each row's time must be later than the one before"));
    }
    for &time in times.first().into_iter().chain(times.last()) {
        request::time("a row's time", api::timestamp(time))?;
    }
    if rows.channels.is_empty() {
        return Err(invalid("the rows have no channels"));
    }
    for channel in &rows.channels {
        let name = &channel.name;
        if channel.values.len() != times.len() || ![0, times.len()].contains(&channel.absent.len()) {
            return Err(invalid(format_args!("the channel {name:.64} does not have one value for each row")));
        }
        if channel.values.iter().any(|value| value.is_infinite()) {
            return Err(invalid(format_args!("the channel {name:.64} has an infinite value")));
        }
    }
    Ok(())
}

/// One call on its way.
struct Call<'a> {
    ingest: &'a Ingest,
    rows: &'a ImportScansRequest,
    site: &'a Site,
    who: &'a str,
    has_stored: bool,
}

impl Ingest {
    pub(super) async fn import(
        &self,
        rows: &ImportScansRequest,
        site: &Site,
        who: &str,
    ) -> Result<ImportScansResponse, Status> {
        let slot = &self.import_slots.0[crc32fast::hash(site.id.as_bytes()) as usize % IMPORTS_AT_ONCE];
        let _slot = timeout(WAIT_FOR_SLOT, slot.lock()).await.map_err(|_| behind())?;
        Call { ingest: self, rows, site, who, has_stored: false }.run().await
    }
}

impl Call<'_> {
    async fn run(mut self) -> Result<ImportScansResponse, Status> {
        let times = &self.rows.unix_micros;
        let whole_since = by_time::whole_since(&self.ingest.context, Topic::Scans, &self.site.id).await?;
        let mut counts = ImportScansResponse {
            without_readings: times.partition_point(|time| Some(*time) < whole_since) as u64,
            restated_since_time: whole_since.and_then(api::timestamp),
            ..ImportScansResponse::default()
        };
        let unit_change = UnitChange::latest(&self.ingest.context, self.site, self.rows).await?;
        let mut comparer = Comparer::new(self.rows);
        let mut changes = Vec::new();
        let mut held_values = 0;
        let mut most_scans = FIRST_READ_SCANS;
        let mut row = 0;
        while row < times.len() {
            let query = Query {
                subject_id: self.rows.gateway_id.clone(),
                times: times[row]..times[times.len() - 1] + 1,
                ..Query::site(&self.site.id)
            };
            let window = by_time::scans(&self.ingest.context, &query, most_scans).await.map_err(history::status_of)?;
            if let Some(widest) = window.records.iter().map(|stored| stored.scan.values.len()).max() {
                most_scans = HELD_VALUES / (widest + SCAN_OVERHEAD);
            }
            let mut scans = window.records.into_iter().peekable();
            while let Some(&time) = times.get(row).filter(|time| **time < window.end) {
                while scans.next_if(|stored| stored.time() < time).is_some() {}
                match scans.next_if(|stored| stored.time() == time) {
                    None => {
                        counts.added += 1;
                        changes.push(Change { row, stored: None });
                    }
                    Some(stored) if comparer.differs(row, &stored) => {
                        counts.replaced += 1;
                        held_values += stored.scan.values.len() + SCAN_OVERHEAD;
                        changes.push(Change { row, stored: Some(Box::new(stored)) });
                    }
                    Some(_) => counts.unchanged += 1,
                }
                row += 1;
            }
            if held_values >= HELD_VALUES || row == times.len() {
                if let Some(unit_change) = &unit_change {
                    for change in &changes {
                        unit_change.require_later(times[change.row], change)?;
                    }
                }
                self.store(&mem::take(&mut changes)).await?;
                held_values = 0;
            }
        }
        Ok(counts)
    }

    async fn store(&mut self, changes: &[Change]) -> Result<(), Status> {
        if changes.is_empty() || self.rows.dry_run {
            return Ok(());
        }
        let per_scan = work_per_scan(self.site, &self.rows.gateway_id);
        let widest_stored = changes.iter().map(|change| change.stored_channels().len()).max().unwrap_or(0);
        let mut event = Some(self.event(changes));
        for piece in changes.chunks(scans_in_a_piece(per_scan, widest_stored + self.rows.channels.len())) {
            let alike = piece.chunk_by(|change, next| change.stored_channels() == next.stored_channels());
            let runs: Vec<_> = alike.map(|changes| merged_run(self.rows, changes)).collect();
            for run in &runs {
                super::check_channels(run.channels.iter())?;
            }
            let work = piece.len() * per_scan;
            let turn = self.wait_for_turn(work).await?;
            let data = Data::Imported(Box::new(ImportedPiece { event: event.take(), span: self.span(piece), runs }));
            self.ingest.write(self.site, data, work, Some(turn)).await?;
            self.has_stored = true;
        }
        Ok(())
    }

    /// A call that has begun is not refused, or its caller would never learn what it changed.
    async fn wait_for_turn(&self, work: usize) -> Result<pipeline::Turn, Status> {
        loop {
            if let Some(turn) = self.ingest.backlog.wait_for_turn(&self.site.id, work).await {
                return Ok(turn);
            }
            if !self.has_stored {
                return Err(behind());
            }
        }
    }

    fn span(&self, changes: &[Change]) -> ImportedSpan {
        let time_of = |change: &Change| api::timestamp(self.rows.unix_micros[change.row]);
        ImportedSpan {
            gateway_id: self.rows.gateway_id.clone(),
            first_time: changes.first().and_then(time_of),
            last_time: changes.last().and_then(time_of),
        }
    }

    fn event(&self, changes: &[Change]) -> ImportEvent {
        let ImportedSpan { gateway_id, first_time, last_time } = self.span(changes);
        let replaced = changes.iter().filter(|change| change.stored.is_some()).count() as u64;
        let added = changes.len() as u64 - replaced;
        let [first, last] = [first_time, last_time].map(|time| timestamp(api::micros(time)));
        ImportEvent {
            who: self.who.to_owned(),
            summary: format!(
                "imported scans of gateway {gateway_id} from {first} to {last}: {added} added, {replaced} replaced"
            ),
            imported: ScansImported { first_time, last_time, added, replaced },
        }
    }
}
