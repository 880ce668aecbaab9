use api::{micros, v1};
use domain::{
    Micros, Site,
    site::{Period, Subject},
};
use emissions::{
    Span,
    alarm::{self, Alarms, Change, FloodGate, Observation, Timing, Turn},
    derived_limits::DerivedLimits,
};
use pipeline::{Commit, Record};
use serde::{Deserialize, Serialize};

/// The alarms of one site in one stage, and their changes since the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Desk {
    pub alarms: Alarms,
    /// Only the alarms of points have one, and their stage stores it.
    #[serde(skip)]
    pub gate: Option<FloodGate>,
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
    pub fn gated(alarms: Alarms, gate: FloodGate) -> Self {
        Self { alarms, gate: Some(gate), ..Self::default() }
    }

    pub fn observe(&mut self, site: &Site, observation: Observation, now: Micros) {
        if !site.retired {
            self.update(now, |alarms, changes| alarms.observe(observation, changes));
        }
    }

    /// Data of this time has come. Old data holds back the digest of past alarms.
    pub fn note_data(&mut self, time: Micros, now: Micros) {
        self.draining |= alarm::is_past(time, now);
    }

    /// Lets every delay run up to `time`.
    pub fn advance(&mut self, time: Micros, now: Micros) {
        self.note_data(time, now);
        self.update(now, |alarms, changes| alarms.advance(time, changes));
    }

    /// Lets one subject's delays run up to the time of its latest data.
    pub fn advance_subject(&mut self, subject: &str, time: Micros, now: Micros) {
        self.update(now, |alarms, changes| alarms.advance_subject(subject, time, changes));
        let Some(gate) = &mut self.gate else { return };
        for change in gate.release(&self.alarms, subject, time, now) {
            self.queue(change, now);
        }
    }

    pub fn note_import(&mut self, span: Span, now: Micros) {
        if let Some(gate) = &mut self.gate {
            gate.note_import(span, now);
        }
    }

    /// See [`FloodGate::first_news`].
    pub fn first_news(&self, time: Micros, now: Micros) -> Micros {
        self.gate.as_ref().map_or(time, |gate| gate.first_news(time, now))
    }

    /// See [`Alarms::replace`]. The caller brings the recorded alarms into line.
    pub fn replace(&mut self, kind: &str, subject: &str, alarms: Alarms) {
        self.alarms.replace(kind, subject, alarms);
        if let Some(gate) = &mut self.gate {
            gate.forget(kind, subject);
        }
    }

    /// Records an alarm that a restatement has brought to light, which may have cleared already.
    pub fn raise_found(&mut self, alarm: Change, now: Micros) {
        if self.gate.as_mut().is_none_or(|gate| gate.admits(&alarm, now)) {
            let turn = if alarm.cleared.is_some() { Turn::Found } else { Turn::Raised };
            self.queue(Change { turn, ..alarm }, now);
        }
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
                    _ if alarm::DERIVED_LIMIT_KINDS.contains(&kind) => {
                        site.point(subject).is_some_and(|point| DerivedLimits::of(point).has(part))
                    }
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

    pub fn update(&mut self, now: Micros, update: impl FnOnce(&mut Alarms, &mut Vec<Change>)) {
        let mut changes = Vec::new();
        update(&mut self.alarms, &mut changes);
        for change in changes {
            if self.gate.as_mut().is_none_or(|gate| gate.passes(&change, now)) {
                self.queue(change, now);
            }
        }
    }

    fn queue(&mut self, change: Change, now: Micros) {
        let past = alarm::is_past(change.time, now);
        self.urgent |= !past;
        // A backlog rewords an alarm with every period, and only the last words need writing.
        let is_same_alarm = |other: &Change| other.kind == change.kind && other.subject == change.subject;
        let unsaved = self.changes.iter_mut().rfind(|(other, _)| is_same_alarm(other));
        match unsaved {
            Some((unsaved, _)) if change.turn == Turn::Reworded => unsaved.message = change.message,
            _ => self.changes.push((change, past)),
        }
    }
}
