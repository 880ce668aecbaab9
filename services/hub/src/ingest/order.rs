//! Decides which of a run's scans are new, so that each is stored once and in its gateway's order.

use std::collections::HashMap;

use api::v1::{Condition, ConditionKind, Gap, PushScansRequest, Scan, ScanCursor, ScanRun};

/// How far the centre has got in one epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub next_sequence: u64,
    pub last_scan_checksum: Option<i64>,
}

pub fn epoch_key(site_id: &str, run: &ScanRun, epoch: u64) -> String {
    format!("{site_id}/{}/{epoch:016x}", run.gateway_id)
}

#[derive(Default)]
pub struct Decision {
    pub next: Option<ScanCursor>,
    pub gap: Option<Gap>,
    pub condition: Option<Condition>,
    /// The epoch's key and progress, if that has changed.
    pub progress: Option<(String, Progress)>,
}

/// Leaves in the push's run only the scans to store.
pub fn decide(push: &mut PushScansRequest, known: &HashMap<String, Progress>) -> Decision {
    let Some(run) = push.run.as_mut().filter(|run| run.epoch != 0) else { return Decision::default() };
    let key = epoch_key(&push.site_id, run, run.epoch);
    let before = known.get(&key).copied();
    let had = before.unwrap_or_default().next_sequence;
    let lacking_before = push.previous_epoch_end.filter(|_| before.is_none()).and_then(|end| {
        let sequence =
            known.get(&epoch_key(&push.site_id, run, end.epoch)).map_or(0, |progress| progress.next_sequence);
        (sequence < end.sequence).then_some(ScanCursor { sequence, ..end })
    });
    let lacking_here = (had < run.first_sequence && !push.earlier_scans_lost)
        .then_some(ScanCursor { epoch: run.epoch, sequence: had });
    if let Some(wanted) = lacking_before.or(lacking_here) {
        run.scans.clear();
        return Decision { next: Some(wanted), ..Decision::default() };
    }

    let mut decision = Decision::default();
    let (subject_id, time) = (run.gateway_id.clone(), run.arrival_time);
    let condition = |kind: ConditionKind, message| {
        Some(Condition {
            kind: kind.into(),
            subject_id: subject_id.clone(),
            part: String::new(),
            time,
            active: true,
            message,
        })
    };
    if had < run.first_sequence {
        let count = run.first_sequence - had;
        decision.gap = Some(Gap {
            gateway_id: subject_id.clone(),
            epoch: run.epoch,
            first_sequence: had,
            count,
            arrival_time: time,
        });
        decision.condition = condition(ConditionKind::ScansLost, format!("gateway {subject_id} lost {count} scans"));
    }
    let repeated = had.saturating_sub(run.first_sequence) as usize;
    let last_stored = repeated.checked_sub(1).and_then(|index| run.scans.get(index));
    if let (Some(again), Some(stored)) = (last_stored, before.and_then(|progress| progress.last_scan_checksum))
        && checksum(again) != stored
    {
        let message = format!("scan {} of gateway {subject_id} came again with other values", had - 1);
        decision.condition = condition(ConditionKind::ScanConflict, message);
    }

    run.scans.drain(..repeated.min(run.scans.len()));
    run.first_sequence = run.first_sequence.max(had);
    let next_sequence = run.first_sequence + run.scans.len() as u64;
    decision.next = Some(ScanCursor { epoch: run.epoch, sequence: next_sequence });
    let progress = Progress { next_sequence, last_scan_checksum: run.scans.last().map(checksum) };
    decision.progress = (next_sequence > had).then_some((key, progress));
    decision
}

/// Of the values alone: a gateway may date a scan anew once its clock is set.
fn checksum(scan: &Scan) -> i64 {
    let mut hasher = crc32fast::Hasher::new();
    scan.values.iter().filter(|value| !value.is_nan()).for_each(|value| hasher.update(&value.to_le_bytes()));
    hasher.finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Centre {
        known: HashMap<String, Progress>,
        stored: Vec<f64>,
        conditions: Vec<ConditionKind>,
    }

    impl Centre {
        /// Gives the epoch and sequence number wanted next.
        fn take(&mut self, mut push: PushScansRequest) -> (u64, u64) {
            let decision = decide(&mut push, &self.known);
            self.known.extend(decision.progress);
            self.stored.extend(push.run.unwrap().scans.iter().map(|scan| scan.values[0]));
            self.conditions.extend(decision.condition.map(|condition| condition.kind()));
            decision.next.map(|next| (next.epoch, next.sequence)).unwrap()
        }
    }

    fn push(epoch: u64, first_sequence: u64, values: &[f64]) -> PushScansRequest {
        let scans = values.iter().map(|value| Scan { values: vec![*value], ..Default::default() }).collect();
        PushScansRequest {
            run: Some(ScanRun { epoch, first_sequence, scans, ..Default::default() }),
            ..Default::default()
        }
    }

    #[test]
    fn repeats_are_dropped_and_holes_are_asked_for() {
        let mut centre = Centre::default();
        assert_eq!(centre.take(push(1, 0, &[0.0, 1.0])), (1, 2));
        assert_eq!(centre.take(push(1, 0, &[0.0])), (1, 2));
        assert_eq!(centre.take(push(1, 4, &[4.0])), (1, 2));
        assert_eq!(centre.take(push(1, 1, &[1.0, 2.0])), (1, 3));
        assert_eq!((centre.stored, centre.conditions), (vec![0.0, 1.0, 2.0], vec![]));
    }

    #[test]
    fn an_epoch_waits_for_the_one_before() {
        let mut centre = Centre::default();
        let second =
            PushScansRequest { previous_epoch_end: Some(ScanCursor { epoch: 1, sequence: 2 }), ..push(2, 0, &[2.0]) };
        centre.take(push(1, 0, &[0.0]));
        assert_eq!(centre.take(second.clone()), (1, 1));
        centre.take(push(1, 1, &[1.0]));
        assert_eq!(centre.take(second), (2, 1));
        assert_eq!(centre.stored, [0.0, 1.0, 2.0]);
    }

    #[test]
    fn a_loss_and_a_conflict_are_each_reported() {
        let mut centre = Centre::default();
        assert_eq!(centre.take(PushScansRequest { earlier_scans_lost: true, ..push(1, 5, &[5.0]) }), (1, 6));
        assert_eq!(centre.take(push(1, 5, &[-5.0, 6.0])), (1, 7));
        assert_eq!(centre.conditions, [ConditionKind::ScansLost, ConditionKind::ScanConflict]);
    }
}
