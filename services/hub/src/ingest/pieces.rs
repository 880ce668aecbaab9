//! Puts a call into the journal: at once if it is live, and otherwise in pieces that each wait for their turn.

use api::v1::{PlantState, PushScansRequest, Scan, ScanCursor, ScanRun};
use domain::{Site, site::Subject};
use pipeline::{PIECE_WORK, Turn};
use tonic::Status;

use super::{
    Ingest,
    backlog::LIVE_RECORDS,
    writer::{Data, Job, Receipt},
};

/// About half a megabyte.
const PIECE_VALUES: usize = 65_536;
/// Each pushed state is answered with a solve, which takes as long as this many readings.
const WORK_PER_STATE: usize = PIECE_WORK / LIVE_RECORDS;

pub(super) fn behind() -> Status {
    Status::resource_exhausted("the centre is behind with backlogs; send this again")
}

/// How many points, beds and plants each of a gateway's scans has to pass through.
pub(super) fn work_per_scan(site: &Site, gateway_id: &str) -> usize {
    let is_fed = |gateway: &str| site.subject(Subject::Gateway, gateway) == Ok(gateway_id);
    let points = site.points.iter().filter(|point| is_fed(&point.gateway)).count();
    points.max(site.beds.len()).max(site.plants.len()).max(1)
}

pub(super) fn scans_in_a_piece(work_per_scan: usize, channels: usize) -> usize {
    (PIECE_WORK / work_per_scan).min(PIECE_VALUES / channels.max(1)).max(1)
}

impl Ingest {
    /// Gives the scan that the centre wants next.
    pub(super) async fn store_scans(
        &self,
        mut push: PushScansRequest,
        site: &Site,
    ) -> Result<Option<ScanCursor>, Status> {
        let run = push.run.get_or_insert_default();
        let per_scan = work_per_scan(site, &run.gateway_id);
        let work = run.scans.len().max(1) * per_scan;
        if self.backlog.admits_as_live(&site.id, run.scans.len(), work) {
            return Ok(self.write(site, Data::Scans(Box::new(push)), work, None).await?.next);
        }

        let piece_scans = scans_in_a_piece(per_scan, run.channels.len());
        let mut rest = Rest::of(push);
        let mut has_missed_turn = false;
        loop {
            let mut count = rest.scans.len().min(piece_scans);
            let mut turn = None;
            if !has_missed_turn {
                turn = self.backlog.wait_for_turn(&site.id, count.max(1) * per_scan).await;
                has_missed_turn = turn.is_none();
            }
            // A few scans and the status still go in, so that the gateway is not taken for silent.
            if has_missed_turn {
                count = count.min(LIVE_RECORDS);
            }
            let receipt = self.write(site, Data::Scans(Box::new(rest.take(count))), count * per_scan, turn).await?;
            if !rest.goes_on_to(receipt.next) {
                return Ok(receipt.next);
            }
            if has_missed_turn && receipt.position.is_some() {
                return Err(behind());
            }
        }
    }

    pub(super) async fn store_states(&self, states: Vec<PlantState>, site: &Site) -> Result<(), Status> {
        let work = states.len() * WORK_PER_STATE;
        if self.backlog.admits_as_live(&site.id, states.len(), work) {
            return self.write(site, Data::States(states), work, None).await.map(drop);
        }
        for (index, piece) in states.chunks(PIECE_WORK / WORK_PER_STATE).enumerate() {
            let work = piece.len() * WORK_PER_STATE;
            let turn = self.backlog.wait_for_turn(&site.id, work).await;
            // States have no numbers to tell a repeat by, so a call that has begun is not refused.
            if turn.is_none() && index == 0 {
                return Err(behind());
            }
            self.write(site, Data::States(piece.to_vec()), work, turn).await?;
        }
        Ok(())
    }

    pub(super) async fn write(
        &self,
        site: &Site,
        data: Data,
        work: usize,
        turn: Option<Turn>,
    ) -> Result<Receipt, Status> {
        self.writer.write(Job { site_id: site.id.clone(), data, work, turn }).await
    }
}

/// What is left of a call.
struct Rest {
    /// The next piece, without its scans.
    head: PushScansRequest,
    scans: std::vec::IntoIter<Scan>,
}

impl Rest {
    fn of(mut push: PushScansRequest) -> Self {
        let scans = std::mem::take(&mut push.run.get_or_insert_default().scans).into_iter();
        Self { head: push, scans }
    }

    fn run(&mut self) -> &mut ScanRun {
        self.head.run.get_or_insert_default()
    }

    fn take(&mut self, count: usize) -> PushScansRequest {
        let mut piece = self.head.clone();
        piece.run.get_or_insert_default().scans = self.scans.by_ref().take(count).collect();
        self.run().first_sequence += count as u64;
        // These speak of the call as a whole, or of what came before it.
        self.head.status = None;
        self.head.previous_epoch_end = None;
        self.head.earlier_scans_lost = false;
        piece
    }

    /// Whether there is more that the centre wants. Of scans that it has, only the last is kept, to be compared.
    fn goes_on_to(&mut self, wanted: Option<ScanCursor>) -> bool {
        let ScanRun { epoch, first_sequence, .. } = *self.run();
        let Some(wanted) = wanted.filter(|wanted| wanted.epoch == epoch && wanted.sequence >= first_sequence) else {
            return false;
        };
        let repeated = (wanted.sequence - first_sequence).saturating_sub(1).min(self.scans.len() as u64);
        self.scans.by_ref().take(repeated as usize).for_each(drop);
        self.run().first_sequence += repeated;
        self.scans.len() > 0
    }
}
