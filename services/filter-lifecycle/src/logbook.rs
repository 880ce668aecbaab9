//! What people have recorded about a bed.

use api::v1::{Event, event::Kind};
use domain::Micros;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    Change { carbon_kg: Option<f64> },
    Measurement { efficiency: f64 },
    Clearance,
    Denial,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub event_id: i64,
    pub time: Micros,
    pub deed: Deed,
}

/// One filling of the bed.
#[derive(Clone, Debug, PartialEq)]
pub struct Filling {
    /// Begins at `Micros::MIN` for the carbon that was there before any recorded change.
    pub times: std::ops::Range<Micros>,
    pub carbon_kg: Option<f64>,
}

impl Filling {
    pub fn change(&self) -> Option<Micros> {
        Some(self.times.start).filter(|start| *start > Micros::MIN)
    }
}

/// In the order in which they took effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logbook(Vec<Note>);

impl Logbook {
    /// Says whether the event is one of a bed's. An answer to the bed's status applies to the readings that had been
    /// `seen` by then, and not to a backlog that is still to come.
    pub fn enter(&mut self, event: &Event, seen: Option<Micros>) -> bool {
        let time = api::micros(event.effective_time);
        let answered = seen.unwrap_or(time).max(self.current().times.start);
        let (time, deed) = match &event.kind {
            Some(Kind::FilterChanged(change)) => (time, Deed::Change { carbon_kg: change.carbon_kg }),
            Some(Kind::EfficiencyMeasured(spot)) => (time, Deed::Measurement { efficiency: spot.efficiency }),
            Some(Kind::VerdictCleared(_)) => {
                (answered.max(self.0.last().map_or(answered, |last| last.time)), Deed::Clearance)
            }
            Some(Kind::FilterChangeDenied(_)) => (answered, Deed::Denial),
            Some(Kind::FilterEventUndone(undone)) => {
                self.0.retain(|note| note.event_id != undone.event_id);
                return true;
            }
            _ => return false,
        };
        let place = self.0.partition_point(|note| note.time <= time);
        self.0.insert(place, Note { event_id: event.event_id, time, deed });
        true
    }

    pub fn notes(&self) -> &[Note] {
        &self.0
    }

    pub fn during(&self, filling: &Filling) -> impl Iterator<Item = &Note> {
        self.0.iter().filter(|note| filling.times.contains(&note.time))
    }

    /// Oldest first; never empty.
    pub fn fillings(&self) -> Vec<Filling> {
        let mut fillings = vec![Filling { times: Micros::MIN..Micros::MAX, carbon_kg: None }];
        for note in &self.0 {
            if let (Deed::Change { carbon_kg }, Some(last)) = (note.deed, fillings.last_mut()) {
                last.times.end = note.time;
                fillings.push(Filling { times: note.time..Micros::MAX, carbon_kg });
            }
        }
        fillings
    }

    pub fn current(&self) -> Filling {
        self.fillings().pop().expect("there is always a filling")
    }
}

#[cfg(test)]
mod tests {
    use api::v1::{FilterChanged, FilterEventUndone};

    use super::*;

    #[test]
    fn changes_count_in_the_order_they_happened_until_undone() {
        let mut logbook = Logbook::default();
        let mut enter = |event_id, time, kind| {
            logbook.enter(
                &Event { event_id, effective_time: api::timestamp(time), kind: Some(kind), ..Event::default() },
                None,
            );
            logbook.fillings().iter().filter_map(Filling::change).collect::<Vec<_>>()
        };
        let change = || Kind::FilterChanged(FilterChanged::default());
        assert_eq!(enter(1, 900, change()), [900]);
        assert_eq!(enter(2, 500, change()), [500, 900]);
        assert_eq!(
            enter(3, 999, Kind::FilterEventUndone(FilterEventUndone { event_id: 1, ..Default::default() })),
            [500]
        );
    }
}
