//! Keeps history from raising a flood of alarms. Reports list every exceedance all the same.

use domain::{
    Micros,
    time::{DAY, HOUR},
};
use serde::{Deserialize, Serialize};

use super::{Alarms, Change, Turn};
use crate::Span;

/// What imported data shows is news for this long.
const IMPORT_IS_NEWS_FOR: Micros = DAY;
/// An import is over once it has brought nothing for this long.
const IMPORT_LASTS: Micros = HOUR;
/// Of alarms older than this, a site gets only so many in a day.
const OLD_AFTER: Micros = 7 * DAY;
const MOST_OLD_ALARMS: u32 = 20;

/// Decides which of a site's alarms are recorded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FloodGate {
    imported: Span,
    import_ends: Micros,
    old_alarms: u32,
    count_ends: Micros,
    /// Open alarms that have not been recorded. They are, if fresh data finds them still open.
    held: Vec<Held>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Held {
    kind: String,
    subject: String,
}

impl FloodGate {
    pub fn note_import(&mut self, span: Span, now: Micros) {
        self.imported = if now < self.import_ends { self.imported.join(span) } else { span };
        self.import_ends = now + IMPORT_LASTS;
    }

    /// The first moment from `time` on that is not imported history.
    pub fn first_news(&self, time: Micros, now: Micros) -> Micros {
        // A period is judged at its end, which may lie a day after its last reading.
        let history = Span { end: (self.imported.end + DAY).min(now - IMPORT_IS_NEWS_FOR), ..self.imported };
        if now < self.import_ends && history.contains(time) { history.end } else { time }
    }

    /// Whether a change is to be recorded.
    pub fn passes(&mut self, change: &Change, now: Micros) -> bool {
        if change.turn == Turn::Raised {
            return self.admits(change, now);
        }
        let is_held = self.held.iter().any(|held| held.kind == change.kind && held.subject == change.subject);
        if change.turn == Turn::Cleared {
            self.forget(&change.kind, &change.subject);
        }
        !is_held
    }

    /// Whether an alarm that has just come to light is to be recorded.
    pub fn admits(&mut self, alarm: &Change, now: Micros) -> bool {
        if self.first_news(alarm.time, now) == alarm.time && self.has_room_for(alarm.time, now) {
            return true;
        }
        if alarm.cleared.is_none() {
            self.held.push(Held { kind: alarm.kind.clone(), subject: alarm.subject.clone() });
        }
        false
    }

    pub fn forget(&mut self, kind: &str, subject: &str) {
        self.held.retain(|held| held.kind != kind || held.subject != subject);
    }

    /// A subject's data of this `time` has come. Gives its held alarms, if that data is fresh.
    pub fn release(&mut self, alarms: &Alarms, subject: &str, time: Micros, now: Micros) -> Vec<Change> {
        if self.held.is_empty() || now - time > IMPORT_IS_NEWS_FOR {
            return Vec::new();
        }
        let released = self.held.extract_if(.., |held| held.subject == subject);
        let open = released.filter_map(|held| alarms.open(&held.kind, subject));
        open.map(|alarm| Change { time, turn: Turn::Raised, ..alarm.clone() }).collect()
    }

    fn has_room_for(&mut self, time: Micros, now: Micros) -> bool {
        if now - time <= OLD_AFTER {
            return true;
        }
        if now >= self.count_ends {
            self.count_ends = now + DAY;
            self.old_alarms = 0;
        }
        self.old_alarms = self.old_alarms.saturating_add(1);
        self.old_alarms <= MOST_OLD_ALARMS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alarm::{LIMIT_EXCEEDED, Observation, Timing};

    const NOW: Micros = 400 * DAY;

    /// The changes that pass when a limit is broken at each noon, and kept again an hour later but for the last.
    fn recorded(gate: &mut FloodGate, alarms: &mut Alarms, days: i64) -> Vec<Change> {
        let mut changes = Vec::new();
        for step in 0..2 * days - 1 {
            let observation = Observation {
                kind: LIMIT_EXCEEDED,
                subject: "stack",
                part: "hour",
                time: step / 2 * DAY + (12 + step % 2) * HOUR,
                active: step % 2 == 0,
                message: "",
                timing: Timing::AtOnce,
            };
            alarms.observe(observation, &mut changes);
        }
        changes.retain(|change| gate.passes(change, NOW));
        changes
    }

    #[test]
    fn an_import_raises_only_what_fresh_data_finds_still_open() {
        let mut gate = FloodGate::default();
        let mut alarms = Alarms::default();
        gate.note_import(Span { start: 0, end: NOW }, NOW);
        assert_eq!(recorded(&mut gate, &mut alarms, 390), []);
        assert_eq!(gate.release(&alarms, "stack", NOW - 2 * DAY, NOW), []);
        let released = gate.release(&alarms, "stack", NOW, NOW);
        assert_eq!(released.iter().map(|alarm| alarm.raised).collect::<Vec<_>>(), [389 * DAY + 12 * HOUR]);
    }

    #[test]
    fn an_old_backlog_raises_its_first_alarms_and_those_of_the_last_week() {
        let changes = recorded(&mut FloodGate::default(), &mut Alarms::default(), 400);
        let count = |turn| changes.iter().filter(|change| change.turn == turn).count();
        assert_eq!((count(Turn::Raised), count(Turn::Cleared)), (20 + 7, 20 + 6));
    }
}
