//! What people have recorded about a bed.

use std::ops::Range;

use domain::Micros;
use serde::{Deserialize, Serialize};

use crate::Hour;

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
    pub times: Range<Micros>,
    pub carbon_kg: Option<f64>,
}

impl Filling {
    pub fn change(&self) -> Option<Micros> {
        Some(self.times.start).filter(|start| *start > Micros::MIN)
    }

    /// The hour in which the carbon is changed stays with the campaign that it began in.
    pub fn hours_among<'a>(&self, hours: &'a [Hour]) -> &'a [Hour] {
        let before = |time: Micros| hours.partition_point(|hour| hour.start < time);
        &hours[before(self.times.start)..before(self.times.end)]
    }
}

/// In the order in which they took effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logbook(Vec<Note>);

impl Logbook {
    pub fn add(&mut self, note: Note) {
        let place = self.0.partition_point(|other| other.time <= note.time);
        self.0.insert(place, note);
    }

    pub fn withdraw(&mut self, event_id: i64) -> Option<Note> {
        let place = self.0.iter().position(|note| note.event_id == event_id)?;
        Some(self.0.remove(place))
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
        self.filling_at(Micros::MAX)
    }

    pub fn filling_at(&self, time: Micros) -> Filling {
        self.fillings().into_iter().rfind(|filling| filling.times.start <= time).expect("the first has no beginning")
    }

    pub fn next_change_after(&self, time: Micros) -> Option<Micros> {
        let is_later_change = |note: &&Note| note.time > time && matches!(note.deed, Deed::Change { .. });
        self.0.iter().find(is_later_change).map(|note| note.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_count_in_the_order_they_happened_until_undone() {
        let changes = |logbook: &Logbook| logbook.fillings().iter().filter_map(Filling::change).collect::<Vec<_>>();
        let mut logbook = Logbook::default();
        for (event_id, time) in [(1, 900), (2, 500)] {
            logbook.add(Note { event_id, time, deed: Deed::Change { carbon_kg: None } });
        }
        assert_eq!(changes(&logbook), [500, 900]);
        assert_eq!(logbook.filling_at(500).times, 500..900);
        logbook.withdraw(1);
        assert_eq!(changes(&logbook), [500]);
    }
}
