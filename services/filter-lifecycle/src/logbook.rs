//! From a bed's events to its logbook.

use api::v1::{Event, event::Kind};
use carbon::{Deed, Logbook, Note};
use domain::Micros;

/// Gives the note that the event adds or takes back. An answer to the bed's status applies to the readings that had
/// been `seen` by then, and not to a backlog that is still to come.
pub fn enter(logbook: &mut Logbook, event: &Event, seen: Option<Micros>) -> Option<Note> {
    let time = api::micros(event.effective_time);
    let answered = seen.unwrap_or(time).max(logbook.current().times.start);
    let (time, deed) = match event.kind.as_ref()? {
        Kind::FilterChanged(change) => (time, Deed::Change { carbon_kg: change.carbon_kg }),
        Kind::EfficiencyMeasured(spot) => (time, Deed::Measurement { efficiency: spot.efficiency }),
        Kind::VerdictCleared(_) => {
            (logbook.notes().last().map_or(answered, |last| last.time.max(answered)), Deed::Clearance)
        }
        Kind::FilterChangeDenied(_) => (answered, Deed::Denial),
        Kind::FilterEventUndone(undone) => return logbook.withdraw(undone.event_id),
        _ => return None,
    };
    let note = Note { event_id: event.event_id, time, deed };
    logbook.add(note);
    Some(note)
}
