//! One point's part of the stage. Scans at its frontier become readings at once; all else marks a span as dirty.

use std::ops::{Range, RangeInclusive};

use api::{
    micros,
    v1::{ConditionKind, Event, RestatementStatus, ScanRun},
};
use domain::{
    Micros,
    time::{CLOCK_SET, MINUTE, timestamp},
};
use pipeline::{
    Commit, Output, Topic,
    archive::{self, CLOCK_TOLERANCE},
};
use ranfis::Estimate;
use readings::{Engine, Setup, Timeline};
use serde::{Deserialize, Serialize};
use store::params;
use tonic::Status;

use crate::{
    dirty::{Dirty, DirtySpan},
    events::Subject,
    published::{Finding, Published, condition},
    reader::{Reader, Record},
    replay::{Replay, hours_around, restatement},
    snapshots::Snapshots,
};

/// A wrong clock is reported no more often than this.
const COMPLAIN_EVERY: Micros = 10 * MINUTE;

#[derive(Default)]
pub struct PointState {
    pub engine: Engine,
    pub published: Published,
    pub course: Course,
    /// Read from the events when first needed.
    pub timeline: Option<Timeline>,
    pub reader: Reader,
    pub snapshots: Snapshots,
    /// Its row in `restatements` is to be written.
    pub has_news: bool,
}

/// Where a point stands with its scans and events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Course {
    /// `None` for a state from 0.1.0, or one that was lost.
    pub last_event_id: Option<i64>,
    /// The engine is being made again, and until then every scan is left to the replay.
    pub is_lost: bool,
    /// The time of the latest scan that has been taken.
    pub frontier: Option<Micros>,
    /// That of the earliest scan that is dated in the future.
    pub waiting: Option<Micros>,
    /// First scans that were taken for strays. Later ones near them may clear them.
    pub strays: Option<Range<Micros>>,
    pub dirty: Dirty,
    pub replay: Option<Box<Replay>>,
    /// The journal's position at which readings were last restated.
    pub restated_at: i64,
    /// Why the last replay failed.
    pub failure: Option<String>,
    complained: Micros,
    /// What the last `RestatementStatus` said.
    was_pending: bool,
}

/// Where a record is being applied.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub subject: Subject<'a>,
    pub held_revision: i64,
    /// In the journal.
    pub position: i64,
}

impl<'a> At<'a> {
    pub fn record(self, timeline: &'a Timeline) -> Record<'a> {
        Record { subject: self.subject, timeline, held_revision: self.held_revision }
    }
}

impl Course {
    pub fn of_new_point(last_event_id: i64) -> Self {
        Self { last_event_id: Some(last_event_id), ..Self::default() }
    }

    pub fn of_lost_state(now: Micros) -> Self {
        let mut course = Self { is_lost: true, ..Self::default() };
        course.dirty.add_at_once(DirtySpan::new(now..Micros::MAX, "its stored state was given up"), now);
        course
    }

    /// The time up to which scans have readings, or are about to.
    pub fn horizon(&self, now: Micros) -> Micros {
        if self.is_lost { now + CLOCK_TOLERANCE } else { self.frontier.unwrap_or(now).max(now) }
    }

    fn is_late(&self, time: Micros) -> bool {
        self.is_lost || Some(time) <= self.frontier || self.replay.as_ref().is_some_and(|replay| time < replay.next)
    }

    /// A replay that has passed the span's start must go back.
    pub fn make_way_for(&mut self, span: &DirtySpan, now: Micros) {
        if let Some(replay) = self.replay.take_if(|replay| span.times.start < replay.reached) {
            self.dirty.add_when_quiet(replay.rest(), now);
        }
    }

    pub fn note_strays(&mut self, strays: &RangeInclusive<Micros>) {
        let known = self.strays.clone().unwrap_or(*strays.start()..*strays.end());
        self.strays = Some(known.start.min(*strays.start())..known.end.max(*strays.end()));
    }
}

impl PointState {
    /// Reads the timeline as it stood just before the record at hand.
    pub async fn load(&mut self, at: At<'_>, event_id: Option<i64>, arrived: Micros) -> Result<(), Status> {
        if self.course.last_event_id.is_none() {
            self.take_over(at, event_id, arrived).await?;
        }
        if self.timeline.is_none() {
            self.timeline = Some(at.subject.timeline(self.course.last_event_id.unwrap_or(0)).await?);
        }
        Ok(())
    }

    /// Finds out where a state stands that does not say so.
    async fn take_over(&mut self, at: At<'_>, event_id: Option<i64>, arrived: Micros) -> Result<(), Status> {
        let Subject { context, site_id, point_id } = at.subject;
        let sql = "SELECT MAX(event_id) FROM events WHERE site_id = $1 AND subject_id IN ('', $2) AND recorded < $3";
        let last_event_id = match event_id {
            Some(event_id) => Some(event_id - 1),
            None => context.db.fetch_one(sql, params![site_id, point_id, arrived]).await?,
        };
        self.course.last_event_id = Some(last_event_id.unwrap_or(0));
        if self.course.is_lost {
            return Ok(());
        }
        let latest = archive::latest_of(context, Topic::Readings, site_id, pipeline::Kind::Reading, point_id).await?;
        let latest = latest.filter(|entry| entry.cursor().position < at.position).map(|entry| entry.last_time);
        self.course.frontier = latest.filter(|time| (CLOCK_SET..arrived + CLOCK_TOLERANCE).contains(time));
        self.engine.watch.last = self.course.frontier;
        Ok(())
    }

    pub async fn take_event(&mut self, at: At<'_>, event: &Event, output: &mut Output<'_>) -> Result<(), Status> {
        self.load(at, Some(event.event_id), output.arrived()).await?;
        if self.course.last_event_id >= Some(event.event_id) {
            return Ok(());
        }
        let timeline = self.timeline.as_mut().expect("it was just loaded");
        let reach = at.subject.enter(timeline, event).await?;
        self.course.last_event_id = Some(event.event_id);
        self.reader = Reader::default();
        if let Some(times) = reach.filter(|times| self.course.is_late(times.start)) {
            let span = DirtySpan::new(times, &format!("{} {}", event.who, event.summary));
            self.course.make_way_for(&span, output.arrived());
            self.course.dirty.add_at_once(span, output.arrived());
            self.has_news = true;
            self.tell_if_pending(at, output);
        }
        Ok(())
    }

    /// Lets the beds know, whose status waits for it. A restatement that is held up is not waited for.
    pub fn tell_if_pending(&mut self, at: At<'_>, output: &mut Output<'_>) {
        let Course { dirty, replay, failure, was_pending, .. } = &mut self.course;
        let pending = (dirty.first().is_some() || replay.is_some()) && failure.is_none();
        if pending != *was_pending {
            *was_pending = pending;
            let time = api::timestamp(output.arrived());
            output.emit(&RestatementStatus { point_id: at.subject.point_id.to_owned(), time, pending });
        }
    }

    pub async fn take_run(&mut self, at: At<'_>, run: &ScanRun, output: &mut Output<'_>) -> Result<(), Status> {
        self.load(at, None, output.arrived()).await?;
        let snapshots_before = self.snapshots.unsaved();
        for (index, scan) in run.scans.iter().enumerate() {
            let time = micros(scan.time);
            let record = at.record(self.timeline.as_ref().expect("it was just loaded"));
            if self.reader.find(record, run, time).await?.is_none() {
                continue;
            }
            if time < CLOCK_SET || time > output.arrived() + CLOCK_TOLERANCE {
                self.put_off(at, time, output);
            } else if self.course.is_late(time) {
                self.take_late(at, time, run.imported, output);
            } else if let Some(replay) =
                self.course.replay.as_mut().filter(|replay| replay.withdrawn_until > Some(time))
            {
                // The replay is part of the way through this very hour, and will come to the scan.
                replay.span.times.end = Micros::MAX;
                self.course.frontier = Some(time);
            } else {
                self.take_next(at, run, index, output).await?;
            }
        }
        output.add_rows(self.snapshots.unsaved() - snapshots_before);
        Ok(())
    }

    fn put_off(&mut self, at: At<'_>, time: Micros, output: &mut Output<'_>) {
        let fate = if time < CLOCK_SET {
            "enters no result"
        } else {
            self.course.waiting = Some(self.course.waiting.unwrap_or(time).min(time));
            "waits for its time"
        };
        let now = output.arrived();
        if now - self.course.complained >= COMPLAIN_EVERY {
            self.course.complained = now;
            let message = format!("check the gateway's clock: a scan dated {:.0} {fate}", timestamp(time));
            output.emit(&condition(ConditionKind::ClockWrong, at.subject.point_id, now, true, message));
        }
    }

    fn take_late(&mut self, at: At<'_>, time: Micros, is_imported: bool, output: &mut Output<'_>) {
        let mut span = DirtySpan::of_late_scans(time..time + 1, is_imported);
        match self.course.strays.take() {
            // Whether they are strays depends on the scans that follow them.
            Some(strays) => span.times.start = strays.start.min(time),
            None => span.scans_since = Some(at.position),
        }
        self.mark_dirty(at, span, output);
    }

    fn mark_dirty(&mut self, at: At<'_>, span: DirtySpan, output: &mut Output<'_>) {
        self.course.make_way_for(&span, output.arrived());
        if self.course.dirty.first().is_none_or(|first| span.times.start < first.times.start) {
            self.has_news = true;
            output.commit(Commit::Soon);
        }
        self.course.dirty.add_when_quiet(span, output.arrived());
        self.tell_if_pending(at, output);
    }

    async fn take_next(
        &mut self,
        at: At<'_>,
        run: &ScanRun,
        index: usize,
        output: &mut Output<'_>,
    ) -> Result<(), Status> {
        let scan = &run.scans[index];
        let time = micros(scan.time);
        let record = at.record(self.timeline.as_ref().expect("it is loaded before any scan"));
        if let Some(strays) = record.strays_before(&self.engine, time) {
            let cause = DirtySpan::new(time..time, "scans dated by a wrong clock");
            output.emit(&restatement(at.subject.point_id, hours_around(&strays), &cause));
            self.course.note_strays(&strays);
            self.engine = Engine::default();
            self.reader = Reader::default();
        }
        if Snapshots::is_due(&self.engine, time) {
            self.snapshots.take(&self.engine, time);
        }
        self.course.frontier = Some(time);
        if !self.engine.admit(time, run.epoch, &scan.values) {
            return Ok(());
        }
        let second = run.scans.get(index + 1).map(|second| micros(second.time)).filter(|second| *second > time);
        let first = self.engine.watch.last.filter(|_| self.engine.awaits_period());
        if let (None, Some(second)) = (self.engine.watch.last, second) {
            self.engine.expect_step(second - time);
        }

        let stretch = self.reader.find(record, run, time).await?.expect("the scan was found to be the point's");
        let made = stretch.read(record, &mut self.engine, run, scan).await?;
        output.emit(made.reading);
        publish(&mut self.published, at, &self.engine, made.setup, made.estimate, output);

        // The first reading of a slow source stands for a period that only the second has shown.
        if let Some(first) = first.filter(|_| self.engine.period() > Some(0)) {
            self.mark_dirty(at, DirtySpan::new(first..time, "the source's period became known"), output);
        }
        Ok(())
    }
}

/// Says what has changed about the sensors with the engine's latest scan.
pub fn publish(
    published: &mut Published,
    at: At<'_>,
    engine: &Engine,
    setup: &Setup,
    estimate: Option<Estimate>,
    output: &mut Output<'_>,
) {
    if let (Some(calibrator), Some(fitted), Some(time)) = (&engine.calibrator, &setup.model, engine.watch.last) {
        let estimate = estimate.filter(|_| !setup.is_maintenance && setup.exclusion.is_none());
        published.update(Finding { point_id: at.subject.point_id, time, calibrator, fitted, estimate }, output);
    }
}
