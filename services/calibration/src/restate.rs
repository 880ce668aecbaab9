//! A point's work in the background: its dirty spans, and its scans whose time has come.

use domain::{Micros, time::MINUTE};
use pipeline::{Output, by_time, history::Query};
use runtime::is_transient;

use crate::{
    dirty::DirtySpan,
    point::{At, PointState, publish},
    reader::Reader,
    replay::{Progress, Replay, Sources},
};

/// As when an old model cannot be read. Live readings go on meanwhile.
const RETRY_AFTER: Micros = MINUTE;

impl PointState {
    pub fn work_due(&self) -> Option<Micros> {
        match &self.course.replay {
            Some(_) => Some(0),
            None => self.course.dirty.due().or(self.course.waiting),
        }
    }

    /// Takes one step.
    pub async fn work(&mut self, at: At<'_>, output: &mut Output<'_>) -> anyhow::Result<()> {
        let now = output.arrived();
        self.load(at, None, now).await?;
        self.has_news = true;
        self.wake_waiting_scans(at, now).await?;
        let mut replay = match self.course.replay.take() {
            Some(replay) => replay,
            None => {
                let Some(span) = self.course.dirty.begin(now) else { return Ok(()) };
                let record = at.record(self.timeline.as_ref().expect("it was just loaded"));
                Box::new(Replay::begin(record, &self.snapshots, span).await?)
            }
        };

        let mut before = replay.clone();
        match self.step(at, &mut replay, output).await {
            Ok(progress) => {
                self.course.failure = None;
                self.course.replay = (progress == Progress::UnderWay).then_some(replay);
            }
            Err(error) if is_transient(&error) => return Err(error),
            Err(error) => {
                let cause = pipeline::cause_of(&error);
                tracing::error!(site_id = at.subject.site_id, point_id = at.subject.point_id, cause, "cannot restate");
                self.course.failure = Some(cause);
                // It may have taken over other spans.
                before.span = replay.span;
                let mut rest = before.rest();
                rest.scans_since = None;
                self.course.dirty.add_at_once(rest, now + RETRY_AFTER);
            }
        }
        Ok(())
    }

    async fn wake_waiting_scans(&mut self, at: At<'_>, now: Micros) -> anyhow::Result<()> {
        let is_idle = self.course.replay.is_none() && self.course.dirty.due().is_none();
        let Some(first) = self.course.waiting.filter(|first| is_idle && *first <= now) else { return Ok(()) };
        let mut query =
            Query { times: now + 1..Micros::MAX, up_to_position: Some(at.position), ..Query::site(at.subject.site_id) };
        self.course.waiting = None;
        while self.course.waiting.is_none() && !query.times.is_empty() {
            let window = by_time::scans(at.subject.context, &query, domain::site::MAX_GATEWAYS).await?;
            self.course.waiting = window.records.first().map(|stored| stored.time());
            query.times.start = window.end;
        }
        self.course.dirty.add_when_quiet(DirtySpan::new(first..now + 1, "scans that had waited for their time"), now);
        Ok(())
    }

    async fn step(&mut self, at: At<'_>, replay: &mut Replay, output: &mut Output<'_>) -> anyhow::Result<Progress> {
        let horizon = self.course.horizon(output.arrived());
        let mut sources = Sources {
            record: at.record(self.timeline.as_ref().expect("it is loaded before any work")),
            snapshots: &mut self.snapshots,
            dirty: &mut self.course.dirty,
            up_to_position: Some(at.position),
            horizon,
        };
        let step = replay.step(&mut sources).await?;
        if let Some(restatement) = &step.restatement {
            output.emit(restatement);
        }
        for reading in &step.readings {
            output.emit(reading);
        }
        if step.restatement.is_some() || !step.readings.is_empty() {
            self.course.restated_at = at.position;
            self.course.frontier = self.course.frontier.max(replay.engine.watch.last);
        }
        if let Some(strays) = &step.strays {
            self.course.note_strays(strays);
        }

        if step.progress == Progress::AtLatestScan {
            self.course.dirty.clear();
            if replay.withdrawn_until.is_some() || self.course.is_lost {
                self.course.is_lost = false;
                self.course.frontier = self.course.frontier.max(replay.engine.watch.last);
                self.engine = std::mem::take(&mut replay.engine);
                self.reader = Reader::default();
                if let Some((setup, estimate)) = step.last {
                    publish(&mut self.published, at, &self.engine, &setup, estimate, output);
                }
            }
        }
        Ok(step.progress)
    }
}
