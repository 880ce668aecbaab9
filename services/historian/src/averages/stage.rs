//! Readings to averages, and to the alarms of points.

use std::time::Duration;

use api::v1;
use chart::number;
use domain::{
    Micros, OperatingState,
    site::{Period, Point, Subject},
    time::{CLOCK_SET, END_OF_TIME},
};
use emissions::{
    Additions, Averager, Ended, LimitWatch,
    alarm::{LIMIT_EXCEEDED, Observation, SENSOR_FAILED, Timing},
};
use pipeline::{BySubject, Commit, Entry, Kind, Output, Record, SiteState, Spec, Stage, Tick, Topic};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};
use store::Transaction;

use super::writer::{self, Backlog};
use crate::alarms::{Desk, Recorder};

pub const STAGE: &str = "averages";

/// Writing a change of an alarm takes about as long as so many rows of averages.
const ROWS_PER_ALARM_CHANGE: usize = 16;

pub struct Averaging {
    pub context: Context,
    pub recorder: Recorder,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    points: BySubject<PointState>,
    desk: Desk,
}

#[derive(Default, Serialize, Deserialize)]
struct PointState {
    averager: Averager,
    limits: LimitWatch,
    backlog: Backlog,
    analyser_down: bool,
}

impl PointState {
    fn judge(&mut self, ended: &Ended, site: &AppliedSite, point: &Point, desk: &mut Desk, now: Micros) {
        for finding in self.limits.judge(ended, &self.averager, site, point) {
            let period = finding.period.as_str();
            let describe = |mean| {
                let (unit, limit) = (point.unit.label(&point.solvent), point.limit(finding.period).unwrap_or_default());
                let at_least = if finding.at_least { "at least " } else { "" };
                format!(
                    "the {period}'s mean is {at_least}{} {unit}, above the limit of {}",
                    number(mean),
                    number(limit)
                )
            };
            let observation = Observation {
                kind: LIMIT_EXCEEDED,
                subject: &point.id,
                part: period,
                time: finding.time,
                active: finding.above.is_some(),
                message: &finding.above.map(describe).unwrap_or_default(),
                timing: match finding.period {
                    Period::Minute => Timing::Delayed(site.alarms.delay()),
                    Period::Hour | Period::Day => Timing::AtOnce,
                },
            };
            desk.observe(site, observation, now);
        }
    }
}

impl State {
    fn follow_revision(&mut self, before: &AppliedSite, after: &AppliedSite) {
        for point in &before.points {
            let Some(held) = self.points.get_mut(&point.id) else { continue };
            match after.point(&point.id) {
                // It gets no more ticks, so its open periods end here.
                None => _ = held.averager.give_up_waiting(END_OF_TIME, held.backlog.additions(before, point)),
                Some(revised) if revised.measure() != point.measure() => {
                    let factor = point.measure().factor_to(revised.measure());
                    held.averager.scale(factor);
                    held.limits.scale(factor);
                }
                Some(_) => {}
            }
        }
    }

    /// Gives how many more periods there are to store.
    fn add(&mut self, site: &AppliedSite, reading: &v1::Reading, arrived: Micros) -> usize {
        let sample = reading.sample(&site.permit);
        let Some(point) = site.point(&reading.point_id).filter(|_| sample.time >= CLOCK_SET) else { return 0 };
        let state = match self.points.get_mut(&point.id) {
            Some(state) => state,
            None => self.points.entry(point.id.clone()).or_default(),
        };
        let additions = state.backlog.additions(site, point);
        let periods_before = additions.len();
        let ended = state.averager.add(&sample, &site.timezone, arrived, additions);
        let new_periods = additions.len() - periods_before;
        if let Some(ended) = ended {
            state.judge(&ended, site, point, &mut self.desk, arrived);
        }
        // Calibration reports on sensors, but passes an analyser's values through as they are.
        let down = point.analyser.is_some() && sample.value.is_none() && sample.state != OperatingState::Maintenance;
        if std::mem::replace(&mut state.analyser_down, down) != down {
            let (kind, subject, message) = (SENSOR_FAILED, point.id.as_str(), reading.reason.as_str());
            let timing = Timing::of(kind, site.alarms.delay());
            let observation = Observation { kind, subject, part: "", time: sample.time, active: down, message, timing };
            self.desk.observe(site, observation, arrived);
        }
        state.backlog.model_id.clone_from(&reading.model_id);
        self.desk.advance(sample.time, arrived);
        new_periods
    }
}

impl Stage for Averaging {
    type State = State;

    fn spec(&self) -> Spec {
        let reads = &[Kind::Reading, Kind::Condition, Kind::Event];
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
        if let Record::Event(v1::Event { kind: Some(v1::event::Kind::SiteApplied(applied)), .. }) = &record
            && !state.points.is_empty()
        {
            let before = self.context.sites.revision(&site.id, applied.revision - 1).await?;
            state.follow_revision(&before, &*self.context.sites.revision(&site.id, applied.revision).await?);
        }
        let changes_before = state.desk.unsaved_changes();
        match record {
            Record::Reading(reading) => {
                let periods = state.add(site, &reading, output.arrived());
                output.add_rows(periods);
            }
            record => state.desk.take_in(site, &[Subject::Point], &record, output.arrived()),
        }
        output.add_rows((state.desk.unsaved_changes() - changes_before) * ROWS_PER_ALARM_CHANGE);
        output.commit(state.desk.urgency());
        Ok(())
    }

    fn tick(&self, site: &AppliedSite, state: &mut State, tick: Tick) -> Option<Commit> {
        let mut changed = false;
        for point in site.points.iter().filter(|_| !tick.behind) {
            let Some(held) = state.points.get_mut(&point.id) else { continue };
            let mut additions = Additions::default();
            let ended = held.averager.give_up_waiting(tick.now, &mut additions);
            if !additions.is_empty() {
                held.backlog.additions(site, point).merge(additions);
                held.judge(&ended, site, point, &mut state.desk, tick.now);
                changed = true;
            }
        }
        changed.then(|| state.desk.urgency())
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<State>]) -> anyhow::Result<()> {
        let (mut backlogs, mut desks) = (Vec::new(), Vec::new());
        for SiteState { site, state, .. } in sites {
            backlogs
                .extend(state.points.iter_mut().map(|(id, point)| (site.id.as_str(), id.as_str(), &mut point.backlog)));
            desks.push((&**site, &mut state.desk));
        }
        writer::write(tx, backlogs).await?;
        Ok(self.recorder.record(tx, desks).await?)
    }

    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<State> {
        let mut state = State::default();
        for point in &site.points {
            let backlog = Backlog::of_stored(&context.db, &site.id, &point.id).await?;
            state.points.insert(point.id.clone(), Box::new(PointState { backlog, ..PointState::default() }));
        }
        Ok(state)
    }
}
