//! Judges stored averages again, which gives the limit alarms that readings in the order of time would have raised.

use domain::{Micros, site::Period};

use crate::{
    Basis, Edge, Judge, LimitWatch, Revision, Setting, Span, Status, Step,
    alarm::{Alarms, Change},
    limits::{JudgedHour, Measured},
};

pub struct Replay<'a> {
    setting: Setting<'a>,
    today: &'a Basis,
    edge: Edge,
    watch: LimitWatch,
    alarms: Alarms,
    /// The last change of each alarm, oldest first.
    found: Vec<Change>,
}

/// Some stored hours in a row.
pub struct Window {
    /// From the end of the window before.
    pub span: Span,
    /// It reaches the latest reading.
    pub is_last: bool,
    hours: Vec<JudgedHour>,
    has_minute_limit: bool,
}

impl Window {
    /// The span of the minutes that are to be judged with it, if any are.
    pub fn minutes(&self) -> Option<Span> {
        self.has_minute_limit.then_some(self.span)
    }
}

/// What a replay has found.
pub struct Outcome {
    /// Oldest first. The last may be open.
    pub found: Vec<Change>,
    pub watch: LimitWatch,
    pub alarms: Alarms,
}

impl<'a> Replay<'a> {
    pub fn new(setting: Setting<'a>, today: &'a Basis, edge: Edge) -> Self {
        Self { setting, today, edge, watch: LimitWatch::default(), alarms: Alarms::default(), found: Vec::new() }
    }

    /// Where to begin in order to be right from `time` on, at which no alarm is open. The span ends with the last
    /// hour that is closed.
    pub fn hours_for(&self, time: Micros) -> Span {
        let earliest_cause = time.min(self.edge.hour_start) - self.setting.site.alarms.delay() - 1;
        Span { start: self.setting.grid.span(Period::Day, earliest_cause).start, end: self.edge.hour_start }
    }

    /// Takes the current hours from `start` on: all that are closed if `is_last`, and otherwise at least one.
    pub fn window(&self, start: Micros, stored: &[Revision], is_last: bool) -> Window {
        let hours: Vec<_> = stored.iter().map(|hour| hour.judged(self.today)).collect();
        let end = match stored.last() {
            Some(last) if !is_last => last.average.span.end,
            _ => self.edge.minute_start,
        };
        let has_minute_limit = hours.iter().chain(&self.edge.hour).any(|hour| hour.further.minute_limit.is_some());
        Window { span: Span { start, end }, is_last, hours, has_minute_limit }
    }

    pub fn judge(&mut self, window: Window, minutes: Vec<Revision>) {
        let mut steps = Vec::new();
        for Revision { average, measure, .. } in minutes {
            if average.limit.is_some() {
                steps.push(Step::MinuteEnded(Measured { average, measure }));
            }
        }
        for hour in window.hours {
            push_steps(hour, true, &mut steps);
        }
        if let Some(hour) = self.edge.hour.clone().filter(|_| window.is_last) {
            let has_ended = self.edge.is_given_up && hour.measured.average.status == Status::Valid;
            push_steps(hour, has_ended, &mut steps);
        }
        steps.sort_by_key(place);

        let mut changes = Vec::new();
        let Self { setting, watch, alarms, .. } = self;
        let mut judge = Judge { setting: *setting, watch, alarms, changes: &mut changes };
        for step in &steps {
            judge.take(step);
        }
        keep_last_changes(&mut self.found, changes);
    }

    /// Whether no alarm is open or about to be raised.
    pub fn is_calm(&self) -> bool {
        self.alarms.is_empty()
    }

    /// Lets delays run out up to the latest reading, and ends what today's description no longer limits.
    pub fn reach_present(&mut self, latest_reading: Micros) {
        let mut changes = Vec::new();
        self.alarms.advance(latest_reading, &mut changes);
        let is_limited = |part: &str| Period::ALL.into_iter().any(|p| p.as_str() == part && self.setting.has_limit(p));
        self.alarms.retain(self.setting.applied, |_, _, part| is_limited(part), &mut changes);
        keep_last_changes(&mut self.found, changes);
    }

    pub fn finish(self) -> Outcome {
        Outcome { found: self.found, watch: self.watch, alarms: self.alarms }
    }
}

/// Adds the `changes` of one subject's alarms of one kind to `found`, which keeps the last of each alarm.
pub fn keep_last_changes(found: &mut Vec<Change>, changes: Vec<Change>) {
    for change in changes {
        found.pop_if(|last| last.cleared.is_none());
        found.push(change);
    }
}

fn push_steps(hour: JudgedHour, has_ended: bool, steps: &mut Vec<Step>) {
    steps.push(Step::HourBegan(hour.measured.average.span.start));
    if hour.early_call.is_some() {
        steps.push(Step::HourCalled(hour.clone()));
    }
    if has_ended {
        steps.push(Step::HourEnded(hour));
    }
}

/// Where a step comes among those of live readings.
fn place(step: &Step) -> (Micros, u8) {
    match step {
        Step::MinuteEnded(minute) => (minute.average.span.end, 0),
        Step::HourEnded(hour) => (hour.measured.average.span.end, 1),
        Step::HourBegan(time) => (*time, 2),
        Step::HourCalled(hour) => (hour.early_call.map_or(0, |call| call.time), 3),
    }
}

/// For each alarm that a replay has `found`, which of the `recorded` ones it is, if any. Both lists are oldest first,
/// and an open alarm has no end. An alarm that is still open stays the one that people know.
pub fn pair(found: &[Span], recorded: &[Span]) -> Vec<Option<usize>> {
    let is_same = |a: Span, b: Span| a.overlaps(b) || a.start == b.start;
    let is_open = |alarms: &[Span]| alarms.last().is_some_and(|last| last.end == Micros::MAX);
    let mut pairs = vec![None; found.len()];
    let (mut found, mut recorded) = (found, recorded);
    if is_open(found) && is_open(recorded) {
        found = &found[..found.len() - 1];
        recorded = &recorded[..recorded.len() - 1];
        pairs[found.len()] = Some(recorded.len());
    }
    let mut next = 0;
    for (alarm, pair) in found.iter().zip(&mut pairs) {
        while recorded.get(next).is_some_and(|old| old.start < alarm.start && !is_same(*old, *alarm)) {
            next += 1;
        }
        if recorded.get(next).is_some_and(|old| is_same(*old, *alarm)) {
            *pair = Some(next);
            next += 1;
        }
    }
    pairs
}
