//! For tests: one point's averages, stored as the historian stores them.

use domain::{Micros, Site, site::Period, time::END_OF_TIME};

use crate::{
    Additions, Averager, Basis, Day, Grid, Input, Judge, LimitWatch, Reviser, Revision, Sample, Setting, Span, Step,
    Stored,
    alarm::{Alarms, Change, Turn},
    replay::Replay,
};

pub fn site(top: &str, point: &str) -> Site {
    Site::from_toml(&format!("id = 'a'\n{top}\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{point}")).unwrap()
}

pub struct Scenario {
    site: Site,
    pub basis: Basis,
    grid: Grid,
    averager: Averager,
    additions: Additions,
    steps: Vec<Step>,
    latest: Micros,
    stored: [Stored; 3],
    /// Every revision, in the order written.
    pub written: Vec<(Period, Revision)>,
}

impl Scenario {
    pub fn new(site: Site) -> Self {
        Self {
            basis: Basis::of_point(&site, "p"),
            grid: Grid::new(&site.timezone),
            site,
            averager: Averager::default(),
            additions: Additions::default(),
            steps: Vec::new(),
            latest: 0,
            stored: Default::default(),
            written: Vec::new(),
        }
    }

    pub fn add(&mut self, samples: impl IntoIterator<Item = Sample>) {
        for sample in samples {
            self.latest = self.latest.max(sample.time);
            let input = Input { sample, basis: &self.basis, model_id: "" };
            self.averager.add(&input, &self.grid, self.latest, &mut self.additions, &mut self.steps);
        }
    }

    pub fn restate(&mut self, hours: Span, reason: &str) {
        self.averager.restate(hours, reason, &mut self.additions);
    }

    /// Readings stop for so long that every open period is stored.
    pub fn pause(&mut self) {
        self.averager.give_up_waiting(END_OF_TIME, &mut self.additions, &mut Vec::new());
        self.checkpoint();
    }

    /// Stores what there is, and goes on from the stored state as after a kill.
    pub fn checkpoint(&mut self) {
        self.averager.settle(&mut self.additions);
        self.averager = postcard::from_bytes(&postcard::to_stdvec(&self.averager).unwrap()).unwrap();
        let first_before = self.first_hour();
        let mut reviser = Reviser::new(std::mem::take(&mut self.additions), &self.grid, None);
        let minutes = reviser.revise(Period::Minute, &mut self.stored[Period::Minute as usize]);
        let hours = reviser.revise(Period::Hour, &mut self.stored[Period::Hour as usize]);
        let first = self.first_hour();
        let changed = hours.iter().map(|hour| hour.average.span.start).chain(first_before).chain(first);
        let mut days = Vec::new();
        for span in reviser.days(changed) {
            let is_open = span == self.averager.day();
            let day = Day { span, first_hour: first.unwrap_or(span.start), is_open, today: &self.basis };
            let [_, stored_hours, stored_days] = &mut self.stored;
            if let Some(revision) = reviser.revise_day(day, stored_hours, stored_days.get(&span.start)) {
                stored_days.insert(span.start, revision.clone());
                days.push(revision);
            }
        }
        for (period, revisions) in Period::ALL.into_iter().zip([minutes, hours, days]) {
            self.written.extend(revisions.into_iter().map(|revision| (period, revision)));
        }
    }

    /// The last revisions, without their numbers and reasons.
    pub fn standing(&self, period: Period) -> Vec<Revision> {
        let standing = self.stored[period as usize].values().filter(|last| !last.is_withdrawn);
        standing.map(|last| Revision { number: 0, reason: String::new(), ..last.clone() }).collect()
    }

    /// The last change of each alarm that was raised as the readings came.
    pub fn live_alarms(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut alarms = Alarms::default();
        let watch = &mut LimitWatch::default();
        let mut judge = Judge { setting: self.setting(), watch, alarms: &mut alarms, changes: &mut changes };
        for step in &self.steps {
            judge.take(step);
        }
        alarms.advance(self.latest, &mut changes);
        let alarms = changes.chunk_by(|_, next| next.turn != Turn::Raised);
        alarms.map(|changes| changes[changes.len() - 1].clone()).collect()
    }

    /// The same, from the stored averages.
    pub fn replayed_alarms(&self) -> Vec<Change> {
        let mut replay = Replay::new(self.setting(), &self.basis, self.averager.edge());
        let closed = replay.hours_for(self.first_hour().unwrap_or(self.latest));
        let mut hours = self.standing(Period::Hour);
        hours.retain(|hour| closed.contains(hour.average.span.start));
        let window = replay.window(closed.start, &hours, true);
        let mut minutes = self.standing(Period::Minute);
        minutes.retain(|minute| window.minutes().is_some_and(|span| span.contains(minute.average.span.start)));
        replay.judge(window, minutes);
        replay.reach_present(self.latest);
        replay.finish().found
    }

    fn setting(&self) -> Setting<'_> {
        Setting { site: &self.site, applied: 0, point_id: "p", grid: &self.grid, number: |value| format!("{value:.0}") }
    }

    fn first_hour(&self) -> Option<Micros> {
        self.stored[Period::Hour as usize].iter().find(|(_, hour)| !hour.is_withdrawn).map(|(start, _)| *start)
    }
}
