//! What has been recorded of one point, by when it took effect.

use std::{collections::BTreeMap, ops::Range};

use domain::{Measure, Micros};

/// Something done to a point's sensors, or found out about them.
#[derive(Clone, Debug, PartialEq)]
pub enum Upkeep {
    Replaced {
        channel: String,
    },
    /// A known gas flowed, and each channel settled on a value.
    Checked {
        concentration: f64,
        measure: Measure,
        values: BTreeMap<String, f64>,
    },
    /// A reference analyser bore the model out.
    Confirmed {
        model_id: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    /// Holds until the next. Scans from before the first have the one that was in force when they arrived.
    Described {
        revision: i64,
    },
    /// Holds until the next that is recorded. The first also holds for all earlier time.
    Activated {
        model_id: String,
        measure: Measure,
    },
    Upkeep(Upkeep),
    /// It also ends a declared window that is open at its start.
    DeclaredMaintenance {
        end: Micros,
    },
    /// Recorded afterwards, or the time of a check.
    Maintenance {
        end: Micros,
    },
    Excluded {
        end: Micros,
        reason: String,
    },
    /// With another model or description, or with those of the time.
    Restated {
        end: Micros,
        model: Option<(String, Measure)>,
        revision: Option<i64>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub event_id: i64,
    /// When it took effect.
    pub time: Micros,
    pub act: Act,
}

/// What holds for a stretch of time in which nothing is done.
#[derive(Clone, Debug, Default)]
pub struct InForce {
    pub times: Range<Micros>,
    /// Of the site's description. `None` before the first.
    pub revision: Option<i64>,
    pub model_id: Option<String>,
    /// The model that a restatement puts in its place.
    pub stand_in_id: Option<String>,
    /// Why the time is excluded.
    pub exclusion: Option<String>,
    pub is_maintenance: bool,
}

/// In the order recorded.
#[derive(Clone, Debug, Default)]
pub struct Timeline(Vec<Entry>);

impl InForce {
    /// Narrows the stretch around `time` so that `span` neither begins nor ends in it. Says whether it lies within.
    fn meet(&mut self, time: Micros, span: Range<Micros>) -> bool {
        for edge in [span.start, span.end] {
            if edge <= time {
                self.times.start = self.times.start.max(edge);
            } else {
                self.times.end = self.times.end.min(edge);
            }
        }
        span.contains(&time)
    }
}

impl Timeline {
    pub fn add(&mut self, entry: Entry) {
        self.0.push(entry);
    }

    pub fn withdraw(&mut self, event_id: i64) {
        self.0.retain(|entry| entry.event_id != event_id);
    }

    /// The times for which an event changes what is in force.
    pub fn reach_of(&self, event_id: i64) -> Option<Range<Micros>> {
        let reaches = self.0.iter().filter(|entry| entry.event_id == event_id).map(|entry| self.reach(entry));
        reaches.reduce(|all, reach| all.start.min(reach.start)..all.end.max(reach.end))
    }

    fn reach(&self, entry: &Entry) -> Range<Micros> {
        let mut earlier = self.0.iter().take_while(|other| other.event_id != entry.event_id);
        match entry.act {
            Act::Activated { .. } if !earlier.any(|other| matches!(other.act, Act::Activated { .. })) => {
                Micros::MIN..Micros::MAX
            }
            Act::Described { .. } | Act::Activated { .. } | Act::Upkeep(_) => entry.time..Micros::MAX,
            Act::DeclaredMaintenance { end } => {
                let cut_short = earlier.filter_map(|other| match other.act {
                    Act::DeclaredMaintenance { end } => Some(end),
                    _ => None,
                });
                entry.time..cut_short.fold(end, Micros::max)
            }
            Act::Maintenance { end } | Act::Excluded { end, .. } | Act::Restated { end, .. } => entry.time..end,
        }
    }

    pub fn in_force(&self, time: Micros) -> InForce {
        let mut found = InForce { times: Micros::MIN..Micros::MAX, ..InForce::default() };
        let mut restated_revision = None;
        let mut is_declared = false;
        for entry in &self.0 {
            let from_then = entry.time..Micros::MAX;
            match &entry.act {
                Act::Described { revision } => {
                    if found.meet(time, from_then) {
                        found.revision = Some(*revision);
                    }
                }
                Act::Activated { model_id, .. } => {
                    if found.model_id.is_none() || found.meet(time, from_then) {
                        found.model_id = Some(model_id.clone());
                    }
                }
                Act::Upkeep(_) => _ = found.meet(time, from_then),
                Act::DeclaredMaintenance { end } => {
                    if found.meet(time, from_then) {
                        is_declared = found.meet(time, entry.time..*end);
                    }
                }
                Act::Maintenance { end } => found.is_maintenance |= found.meet(time, entry.time..*end),
                Act::Excluded { end, reason } => {
                    if found.meet(time, entry.time..*end) {
                        found.exclusion = Some(reason.clone());
                    }
                }
                Act::Restated { end, model, revision } => {
                    if found.meet(time, entry.time..*end) {
                        found.stand_in_id = model.as_ref().map(|(id, _)| id.clone()).or(found.stand_in_id);
                        restated_revision = revision.or(restated_revision);
                    }
                }
            }
        }
        found.is_maintenance |= is_declared;
        found.revision = restated_revision.or(found.revision);
        found.stand_in_id = found.stand_in_id.filter(|id| found.model_id.as_ref() != Some(id));
        found
    }

    /// Each revision of the description with its time, oldest first.
    pub fn revisions(&self) -> impl Iterator<Item = (Micros, i64)> {
        self.0.iter().filter_map(|entry| match entry.act {
            Act::Described { revision } => Some((entry.time, revision)),
            _ => None,
        })
    }

    /// The revision that was in force at `time`, or else the first, and the times at which that is so.
    pub fn revision_at(&self, time: Micros) -> (Option<i64>, Range<Micros>) {
        let mut found = InForce { times: Micros::MIN..Micros::MAX, ..InForce::default() };
        for (applied, revision) in self.revisions() {
            if found.revision.is_none() || found.meet(time, applied..Micros::MAX) {
                found.revision = Some(revision);
            }
        }
        (found.revision, found.times)
    }

    pub fn revision_before_event(&self, event_id: i64) -> Option<i64> {
        self.0.iter().rev().find_map(|entry| match entry.act {
            Act::Described { revision } if entry.event_id < event_id => Some(revision),
            _ => None,
        })
    }

    /// The point's measure when it was first given the model, which is that of a model that states none.
    pub fn measure_for(&self, wanted_id: &str) -> Option<Measure> {
        self.0.iter().find_map(|entry| match &entry.act {
            Act::Activated { model_id, measure } | Act::Restated { model: Some((model_id, measure)), .. } => {
                Some(*measure).filter(|_| model_id == wanted_id)
            }
            _ => None,
        })
    }

    /// What was done after one time and up to another, in order.
    pub fn upkeep(&self, after: Micros, until: Micros) -> Vec<(Micros, &Upkeep)> {
        let mut found = Vec::new();
        for entry in self.0.iter().filter(|entry| after < entry.time && entry.time <= until) {
            if let Act::Upkeep(upkeep) = &entry.act {
                found.push((entry.time, upkeep));
            }
        }
        found.sort_by_key(|(time, _)| *time);
        found
    }

    /// What still tells at `time`, in order: the latest swap of each sensor, the latest zero and the latest span.
    pub fn lasting_upkeep(&self, time: Micros) -> Vec<(Micros, &Upkeep)> {
        let mut lasting: Vec<(Micros, &Upkeep)> = Vec::new();
        for (time, upkeep) in self.upkeep(Micros::MIN, time) {
            lasting.retain(|(_, earlier)| !upkeep.outdates(earlier));
            if !matches!(upkeep, Upkeep::Confirmed { .. }) {
                lasting.push((time, upkeep));
            }
        }
        lasting
    }
}

impl Upkeep {
    fn outdates(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Replaced { channel: a }, Self::Replaced { channel: b }) => a == b,
            (Self::Checked { concentration: a, .. }, Self::Checked { concentration: b, .. }) => {
                (*a == 0.0) == (*b == 0.0)
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(acts: Vec<(Micros, Act)>) -> Timeline {
        Timeline((1..).zip(acts).map(|(event_id, (time, act))| Entry { event_id, time, act }).collect())
    }

    fn activated(model_id: &str) -> Act {
        Act::Activated { model_id: model_id.to_owned(), measure: Measure::default() }
    }

    #[test]
    fn each_window_of_maintenance_holds_at_its_own_time() {
        let mut timeline = timeline(vec![
            (10, Act::DeclaredMaintenance { end: 20 }),
            (30, Act::DeclaredMaintenance { end: 90 }),
            (40, Act::DeclaredMaintenance { end: 40 }),
            (35, Act::Maintenance { end: 45 }),
        ]);
        let windows = |timeline: &Timeline| {
            (0..100).step_by(5).filter(|time| timeline.in_force(*time).is_maintenance).collect::<Vec<_>>()
        };
        assert_eq!(windows(&timeline), [10, 15, 30, 35, 40]);
        assert_eq!(timeline.in_force(12).times, 10..20);
        timeline.withdraw(3);
        assert_eq!(windows(&timeline).last(), Some(&85));
    }

    #[test]
    fn the_first_model_reaches_back_and_a_later_one_holds_from_its_time() {
        let restated = Act::Restated { end: 60, model: Some(("b".to_owned(), Measure::default())), revision: None };
        let timeline = timeline(vec![(20, activated("a")), (70, activated("c")), (50, activated("b")), (40, restated)]);
        let models = |time| {
            let found = timeline.in_force(time);
            found.model_id.unwrap() + &found.stand_in_id.unwrap_or_default()
        };
        assert_eq!([0, 39, 40, 50, 80].map(models), ["a", "a", "ab", "b", "b"]);
    }
}
