//! Readings to averages, and to the alarms of points.

use std::time::Duration;

use api::{micros, v1};
use domain::{
    Micros,
    site::Subject,
    time::{CLOCK_SET, now},
};
use emissions::{MOST_EARLY, Span};
use pipeline::{
    Commit, Entry, Kind, Output, PIECE_WORK, Record, SiteState, Spec, Stage, Tick, Topic, by_time, history::Query,
};
use runtime::{AppliedSite, Context};
use store::Transaction;

use super::{
    point::{At, PointState},
    state::State,
    writer::{self, Extent, Job},
};
use crate::alarms::Recorder;

pub const STAGE: &str = "averages";

/// Writing a change of an alarm takes about as long as so many rows of averages.
const ROWS_PER_ALARM_CHANGE: usize = 16;

pub struct Averaging {
    pub context: Context,
    pub recorder: Recorder,
}

impl State {
    fn follow_revision(&mut self, site: &AppliedSite, now: Micros) {
        for point in &site.points {
            self.points.entry(point.id.clone()).or_insert_with(|| Box::new(PointState::new(site)));
        }
        for (point_id, point) in &mut self.points {
            point.follow_revision(At { site, point_id, now });
        }
    }
}

impl Averaging {
    /// Takes a reading or a restatement, and gives how many more periods there are to store.
    async fn take(&self, at: At<'_>, state: &mut State, record: &Record, position: i64) -> anyhow::Result<usize> {
        let State { points, desk, .. } = state;
        let point = match points.get_mut(at.point_id) {
            Some(point) => point,
            None => points.entry(at.point_id.to_owned()).or_insert(Box::new(PointState::new(at.site))),
        };
        let periods_before = point.additions.len();
        match record {
            Record::Reading(reading) if micros(reading.time) >= CLOCK_SET => {
                point.add(&self.context, at, reading, desk).await?;
            }
            Record::Restatement(restatement) => {
                let withdrawn = Span { start: micros(restatement.start_time), end: micros(restatement.end_time) };
                let early_by = if point.averager.has_early_readings() { MOST_EARLY } else { 0 };
                let hours = point.hours_around(Span { end: withdrawn.end + early_by, ..withdrawn });
                if restatement.imported {
                    desk.note_import(hours, at.now);
                }
                point.restate(hours, &crate::one_line(&restatement.reason), at.now);
                // These hours hold more than was withdrawn where a new zone has moved them, or readings come early.
                for times in [hours.start - early_by..withdrawn.start, withdrawn.end..hours.end] {
                    let subject_id = at.point_id.to_owned();
                    let query = Query { subject_id, times, up_to_position: Some(position), ..Query::site(&at.site.id) };
                    for reading in self.standing_readings(query).await? {
                        if hours.contains(reading.sample(&at.site.permit).counted_time()) {
                            point.add(&self.context, at, &reading, desk).await?;
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(point.additions.len().saturating_sub(periods_before))
    }

    async fn standing_readings(&self, mut query: Query) -> anyhow::Result<Vec<v1::Reading>> {
        let mut readings = Vec::new();
        while !query.times.is_empty() {
            let window = by_time::readings(&self.context, &query, PIECE_WORK).await?;
            readings.extend(window.records);
            query.times.start = window.end;
        }
        Ok(readings)
    }
}

fn applied_revision(record: &Record) -> Option<i64> {
    match record {
        Record::Event(v1::Event { kind: Some(v1::event::Kind::SiteApplied(applied)), .. }) => Some(applied.revision),
        _ => None,
    }
}

impl Stage for Averaging {
    type State = State;

    fn spec(&self) -> Spec {
        let reads = &[Kind::Reading, Kind::Restatement, Kind::ImportedSpan, Kind::Condition, Kind::Event];
        Spec { tick: Some(Duration::from_secs(3)), ..Spec::new(STAGE, &[Topic::Scans, Topic::Readings], reads) }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        state: &mut State,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        let record = entry.record()?;
        let now = output.arrived();
        let applied = applied_revision(&record);
        if state.needs_upgrade() {
            let held = applied.map_or(site.revision, |revision| revision - 1);
            let held = self.context.sites.revision(&site.id, held).await?;
            state.upgrade(&held, held.applied);
        }
        if applied.is_some() {
            state.follow_revision(site, now);
        }
        let changes_before = state.desk.unsaved_changes();
        match &record {
            Record::Reading(_) | Record::Restatement(_) => {
                let at = At { site, point_id: &entry.subject_id, now };
                output.add_rows(self.take(at, state, &record, entry.cursor().position).await?);
            }
            Record::ImportedSpan(_) => {
                state.desk.note_import(Span { start: entry.first_time, end: entry.last_time + 1 }, now);
            }
            record => state.desk.take_in(site, &[Subject::Point], record, now),
        }
        if entry.is(Kind::Restatement) {
            output.commit(Commit::Soon);
        }
        output.add_rows((state.desk.unsaved_changes() - changes_before) * ROWS_PER_ALARM_CHANGE);
        output.commit(state.desk.urgency());
        Ok(())
    }

    fn tick(&self, site: &AppliedSite, state: &mut State, tick: Tick) -> Option<Commit> {
        if tick.behind {
            let is_due = state.points.values().any(|point| point.is_due_to_be_judged(tick.now));
            return is_due.then_some(Commit::Soon);
        }
        state.upgrade(site, site.applied);
        let mut commit = None;
        for (point_id, point) in &mut state.points {
            if point.tick(At { site, point_id, now: tick.now }, &mut state.desk) {
                let urgency = if point.unjudged.is_some() { Commit::Soon } else { state.desk.urgency() };
                commit = commit.max(Some(urgency));
            }
        }
        commit
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<State>]) -> anyhow::Result<()> {
        let mut jobs = Vec::new();
        for SiteState { site, state, .. } in sites.iter_mut() {
            jobs.extend(state.points.iter_mut().filter_map(|(id, point)| Job::take(site, id, point)));
        }
        writer::write(tx, jobs).await?;
        let now = now();
        for SiteState { site, state, .. } in sites.iter_mut() {
            for (point_id, point) in &mut state.points {
                point.judge_derived(tx, At { site, point_id, now }, &mut state.desk).await?;
            }
        }
        self.record_alarms(tx, sites).await?;

        for SiteState { site, state, .. } in sites.iter_mut() {
            for (point_id, point) in state.points.iter_mut().filter(|(_, point)| point.is_due_to_be_judged(now)) {
                point.rejudge(tx, At { site, point_id, now }, &mut state.desk).await?;
            }
        }
        Ok(self.record_alarms(tx, sites).await?)
    }

    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<State> {
        let mut state = State::default();
        state.follow_revision(site, now());
        for (point_id, point) in &mut state.points {
            point.extent = Extent::of_stored(&context.db, &site.id, point_id).await?;
        }
        Ok(state)
    }
}

impl Averaging {
    async fn record_alarms(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<State>]) -> store::Result<()> {
        let desks = sites.iter_mut().map(|held| (&*held.site, &mut held.state.desk)).collect();
        self.recorder.record(tx, desks).await
    }
}
