//! From causes that come and go to alarms that people can act on.
//!
//! Delays run on the time of each subject's own data, so a backlog gives the alarms that live data would have, and a
//! dead uplink gives none of its own. All causes of one kind on one subject share an alarm.

mod gate;
mod kind;

use domain::{Micros, time::MINUTE};
use serde::{Deserialize, Serialize};

pub use gate::FloodGate;
pub use kind::*;

/// Causes named in an alarm's message.
const NAMED: usize = 5;

/// Whether something that happened at `time` is old news at `now`.
pub fn is_past(time: Micros, now: Micros) -> bool {
    now.saturating_sub(time) > 15 * MINUTE
}

/// Word that a cause has begun, goes on or has ended.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub kind: &'a str,
    pub subject: &'a str,
    /// Tells apart the causes of one alarm, such as a sensor's name.
    pub part: &'a str,
    pub time: Micros,
    pub active: bool,
    pub message: &'a str,
    pub timing: Timing,
}

/// An alarm as it stands after being raised, joined by another cause, reworded or cleared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub kind: String,
    pub subject: String,
    pub message: String,
    pub raised: Micros,
    pub cleared: Option<Micros>,
    /// When this change happened.
    pub time: Micros,
    #[serde(skip)]
    pub turn: Turn,
}

/// What has happened to an alarm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turn {
    #[default]
    Raised,
    Joined,
    /// A cause that stands has been repeated in other words. That is no news to anybody.
    Reworded,
    Cleared,
    /// It has come to light only after it cleared.
    Found,
}

#[derive(Debug, Serialize, Deserialize)]
struct Cause {
    part: String,
    message: String,
    /// Whether it holds its alarm open.
    standing: bool,
    /// When `standing` flips, unless the cause turns round first.
    flips_at: Option<Micros>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Watch {
    kind: String,
    subject: String,
    causes: Vec<Cause>,
    open: Option<Change>,
}

/// One site's open and pending alarms.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Alarms {
    watches: Vec<Watch>,
}

impl Alarms {
    pub fn observe(&mut self, seen: Observation, changes: &mut Vec<Change>) {
        let known = self.watches.iter().position(|watch| watch.kind == seen.kind && watch.subject == seen.subject);
        if known.is_none() && seen.active {
            let (kind, subject) = (seen.kind.to_owned(), seen.subject.to_owned());
            self.watches.push(Watch { kind, subject, causes: Vec::new(), open: None });
        }
        let Some(index) = known.or(seen.active.then(|| self.watches.len() - 1)) else { return };
        let watch = &mut self.watches[index];
        watch.advance(seen.time, changes);
        if watch.observe(seen) {
            watch.settle(seen.time, Some(Turn::Reworded), changes);
        }
        watch.advance(seen.time, changes);
        if seen.timing == Timing::Momentary {
            watch.observe(Observation { active: false, ..seen });
        }
        self.watches.retain(|watch| !watch.causes.is_empty());
    }

    /// Lets delays run out, as data of this time has arrived.
    pub fn advance(&mut self, time: Micros, changes: &mut Vec<Change>) {
        self.advance_where(|_| true, time, changes);
    }

    /// As [`Self::advance`], for one subject's data.
    pub fn advance_subject(&mut self, subject: &str, time: Micros, changes: &mut Vec<Change>) {
        self.advance_where(|watch| watch.subject == subject, time, changes);
    }

    fn advance_where(&mut self, is_meant: impl Fn(&Watch) -> bool, time: Micros, changes: &mut Vec<Change>) {
        self.watches.retain_mut(|watch| {
            if is_meant(watch) {
                watch.advance(time, changes);
            }
            !watch.causes.is_empty()
        });
    }

    /// Whether no alarm is open or about to be raised.
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn open(&self, kind: &str, subject: &str) -> Option<&Change> {
        self.watch(kind, subject)?.open.as_ref()
    }

    /// Whether a cause stands, or waits for its delay.
    pub fn has_cause(&self, kind: &str, subject: &str, part: &str) -> bool {
        self.watch(kind, subject).is_some_and(|watch| watch.causes.iter().any(|cause| cause.part == part))
    }

    /// Puts `other`, which knows of nothing else, in the place of what is known of one kind on one subject.
    pub fn replace(&mut self, kind: &str, subject: &str, other: Self) {
        self.watches.retain(|watch| watch.kind != kind || watch.subject != subject);
        self.watches.extend(other.watches);
    }

    fn watch(&self, kind: &str, subject: &str) -> Option<&Watch> {
        self.watches.iter().find(|watch| watch.kind == kind && watch.subject == subject)
    }

    /// Ends at once the causes for which `applies(kind, subject, part)` no longer holds, as when a point is removed.
    pub fn retain(&mut self, time: Micros, applies: impl Fn(&str, &str, &str) -> bool, changes: &mut Vec<Change>) {
        self.watches.retain_mut(|watch| {
            let before = watch.causes.len();
            watch.causes.retain(|cause| applies(&watch.kind, &watch.subject, &cause.part));
            if watch.causes.len() < before {
                watch.settle(time, None, changes);
            }
            !watch.causes.is_empty()
        });
    }
}

impl Watch {
    /// Gives whether a cause that stands has new words.
    fn observe(&mut self, seen: Observation) -> bool {
        let mut is_reworded = false;
        if seen.active && !self.causes.iter().any(|cause| cause.part == seen.part) {
            let part = seen.part.to_owned();
            self.causes.push(Cause { part, message: String::new(), standing: false, flips_at: None });
        }
        if let Some(cause) = self.causes.iter_mut().find(|cause| cause.part == seen.part) {
            let wait = if seen.active { seen.timing.to_raise() } else { seen.timing.to_clear() };
            let due = seen.time.saturating_add(wait);
            cause.flips_at = (cause.standing != seen.active).then(|| cause.flips_at.map_or(due, |at| at.min(due)));
            if seen.active && seen.message != cause.message {
                seen.message.clone_into(&mut cause.message);
                is_reworded = cause.standing;
            }
        }
        self.forget_ended();
        is_reworded
    }

    fn advance(&mut self, time: Micros, changes: &mut Vec<Change>) {
        while let Some(due) = self.causes.iter().filter_map(|cause| cause.flips_at).min().filter(|due| *due <= time) {
            let mut joined = false;
            for cause in self.causes.iter_mut().filter(|cause| cause.flips_at == Some(due)) {
                (cause.standing, cause.flips_at) = (!cause.standing, None);
                joined |= cause.standing;
            }
            self.forget_ended();
            self.settle(due, joined.then_some(Turn::Joined), changes);
        }
    }

    fn forget_ended(&mut self) {
        self.causes.retain(|cause| cause.standing || cause.flips_at.is_some());
    }

    /// Clears the alarm if no cause stands. Otherwise it changes only if there is a `turn`.
    fn settle(&mut self, time: Micros, turn: Option<Turn>, changes: &mut Vec<Change>) {
        let standing: Vec<_> = self.causes.iter().filter(|cause| cause.standing).map(|c| c.message.as_str()).collect();
        if standing.is_empty() {
            changes.extend(self.open.take().map(|alarm| Change {
                cleared: Some(time.max(alarm.raised)),
                time,
                turn: Turn::Cleared,
                ..alarm
            }));
        } else if let Some(turn) = turn {
            let turn = if self.open.is_some() { turn } else { Turn::Raised };
            let mut message = standing[..standing.len().min(NAMED)].join("; ");
            if standing.len() > NAMED {
                message += &format!("; and {} more", standing.len() - NAMED);
            }
            let alarm = self.open.get_or_insert_with(|| {
                let (kind, subject) = (self.kind.clone(), self.subject.clone());
                Change { kind, subject, raised: time, ..Change::default() }
            });
            alarm.message = message;
            alarm.time = time;
            alarm.turn = turn;
            changes.push(alarm.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen<'a>(kind: &'a str, part: &'a str, minute: i64, active: bool) -> Observation<'a> {
        let timing = Timing::of(kind, 5 * MINUTE);
        Observation { kind, subject: "stack", part, time: minute * MINUTE, active, message: part, timing }
    }

    /// Each change as the minute its alarm was raised, its own minute and whether it clears, once data up to minute `until` has come.
    fn run(observations: &[Observation], until: i64) -> (Vec<(i64, i64, bool)>, Vec<Change>) {
        let (mut alarms, mut changes) = (Alarms::default(), Vec::new());
        for observation in observations {
            alarms.observe(*observation, &mut changes);
            alarms = postcard::from_bytes(&postcard::to_stdvec(&alarms).unwrap()).unwrap();
        }
        alarms.advance(until * MINUTE, &mut changes);
        (changes.iter().map(|c| (c.raised / MINUTE, c.time / MINUTE, c.cleared.is_some())).collect(), changes)
    }

    #[test]
    fn a_flicker_neither_raises_nor_clears() {
        let turns = [(0, true), (4, false), (10, true), (12, true), (20, false), (24, true), (30, false), (40, true)];
        let observations = turns.map(|(minute, active)| seen("sensor_failed", "pid1", minute, active));
        assert_eq!(run(&observations, 45).0, [(15, 15, false), (15, 35, true), (45, 45, false)]);
    }

    #[test]
    fn a_delay_does_not_run_out_while_no_data_comes() {
        assert_eq!(run(&[seen("sensor_failed", "pid1", 0, true)], 4).0, []);
    }

    #[test]
    fn a_dead_bus_is_one_alarm_that_lasts_until_its_last_sensor_is_back() {
        let names: Vec<_> = (1..=24).map(|sensor| format!("s{sensor}")).collect();
        let mut observations: Vec<_> = names.iter().map(|name| seen("sensor_failed", name, 0, true)).collect();
        observations.extend(names.iter().zip(10..).map(|(name, minute)| seen("sensor_failed", name, minute, false)));
        let (summary, changes) = run(&observations, 60);
        assert_eq!(summary, [(5, 5, false), (5, 38, true)]);
        assert_eq!(changes[0].message, "s1; s2; s3; s4; s5; and 19 more");
    }

    #[test]
    fn a_second_cause_is_news_but_a_repeat_is_not() {
        let turns = [("hour", 0), ("hour", 60), ("day", 90)];
        let (summary, changes) = run(&turns.map(|(part, minute)| seen(LIMIT_EXCEEDED, part, minute, true)), 90);
        assert_eq!(summary, [(0, 0, false), (0, 90, false)]);
        assert_eq!((changes[1].message.as_str(), changes[1].raised), ("hour; day", 0));
    }

    #[test]
    fn a_repeat_in_other_words_rewords_the_open_alarm() {
        let first = seen("order_carbon", "", 0, true);
        let (_, changes) = run(&[first, Observation { message: "by May", time: MINUTE, ..first }], 1);
        let told: Vec<_> = changes.iter().map(|change| (change.turn, change.raised, &*change.message)).collect();
        assert_eq!(told, [(Turn::Raised, 0, ""), (Turn::Reworded, 0, "by May")]);
    }

    #[test]
    fn another_subject_s_data_lets_no_delay_run_out() {
        let (mut alarms, mut changes) = (Alarms::default(), Vec::new());
        alarms.observe(seen(SENSOR_FAILED, "pid1", 0, true), &mut changes);
        alarms.advance_subject("inlet", 60 * MINUTE, &mut changes);
        assert_eq!(changes, []);
        alarms.advance_subject("stack", 5 * MINUTE, &mut changes);
        assert_eq!(changes.len(), 1);
    }

    #[test]
    fn repeated_losses_are_one_alarm() {
        let losses = [0, 20, 40, 200].map(|minute| seen("scans_lost", "", minute, true));
        assert_eq!(run(&losses, 200).0, [(0, 0, false), (0, 100, true), (200, 200, false)]);
    }

    #[test]
    fn a_cause_that_no_longer_applies_clears_its_alarm() {
        let (mut alarms, mut changes) = (Alarms::default(), Vec::new());
        alarms.observe(seen(LIMIT_EXCEEDED, "hour", 0, true), &mut changes);
        alarms.retain(MINUTE, |_, _, part| part != "hour", &mut changes);
        assert_eq!((changes[1].cleared, alarms.watches.len()), (Some(MINUTE), 0));
    }
}
