use api::{micros, v1};
use domain::{
    Micros, Site,
    site::{Period, Subject},
};
use emissions::alarm::{self, Alarms, Change, Observation, Timing};
use pipeline::{Commit, Record};
use serde::{Deserialize, Serialize};

/// The alarms of one site in one stage, and their changes since the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Desk {
    alarms: Alarms,
    /// Each with whether it was old news when it came.
    #[serde(skip)]
    pub(super) changes: Vec<(Change, bool)>,
    /// Old data has come since the checkpoint.
    #[serde(skip)]
    pub(super) draining: bool,
    #[serde(skip)]
    pub(super) urgent: bool,
}

impl Desk {
    pub fn observe(&mut self, site: &Site, observation: Observation, now: Micros) {
        if !site.retired {
            self.update(now, |alarms, changes| alarms.observe(observation, changes));
        }
    }

    /// Data of this time has come.
    pub fn advance(&mut self, time: Micros, now: Micros) {
        self.draining |= alarm::is_past(time, now);
        self.update(now, |alarms, changes| alarms.advance(time, changes));
    }

    /// Follows the conditions of the given kinds of subject, and the site's description. A condition of the whole
    /// site goes with those of gateways.
    pub fn take_in(&mut self, site: &Site, subjects: &[Subject], record: &Record, now: Micros) {
        let kind_of = |id: &str| {
            let known = site.subjects().find(|subject| subject.1 == id).map(|subject| subject.0);
            known.or(id.is_empty().then_some(Subject::Gateway))
        };
        match record {
            Record::Condition(condition)
                if kind_of(&condition.subject_id).is_some_and(|kind| subjects.contains(&kind)) =>
            {
                let kind = condition.kind().as_str_name().trim_start_matches("CONDITION_KIND_").to_lowercase();
                let observation = Observation {
                    kind: &kind,
                    subject: &condition.subject_id,
                    part: &condition.part,
                    time: micros(condition.time),
                    active: condition.active,
                    message: &crate::one_line(&condition.message),
                    timing: Timing::of(&kind, site.alarms.delay()),
                };
                self.observe(site, observation, now);
            }
            Record::Event(v1::Event { kind: Some(v1::event::Kind::SiteApplied(_)), .. }) => {
                let limited = |id: &str, part: &str| {
                    let period = Period::ALL.into_iter().find(|period| period.as_str() == part);
                    site.point(id).zip(period).is_some_and(|(point, period)| point.limit(period).is_some())
                };
                let applies = |kind: &str, subject: &str, part: &str| match kind {
                    _ if site.retired => false,
                    alarm::LIMIT_EXCEEDED => limited(subject, part),
                    alarm::SITE_SILENT => super::uplinks::is_source(site, part),
                    _ => kind_of(subject).is_some_and(|kind| subjects.contains(&kind)),
                };
                self.update(now, |alarms, changes| alarms.retain(now, applies, changes));
            }
            _ => {}
        }
    }

    pub fn unsaved_changes(&self) -> usize {
        self.changes.len()
    }

    pub fn urgency(&self) -> Commit {
        if self.urgent { Commit::Soon } else { Commit::InTurn }
    }

    fn update(&mut self, now: Micros, update: impl FnOnce(&mut Alarms, &mut Vec<Change>)) {
        let mut changes = Vec::new();
        update(&mut self.alarms, &mut changes);
        for change in changes {
            let past = alarm::is_past(change.time, now);
            self.urgent |= !past;
            self.changes.push((change, past));
        }
    }
}
