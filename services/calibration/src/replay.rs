//! Works a point's readings out again, a bounded step at a time.
//!
//! A replay starts from the snapshot before its span, and is silent until the first hour that changes. It ends where
//! its engine has come back to the snapshot of a later day, or else at the latest scan.

use std::{collections::BTreeSet, ops::RangeInclusive};

use api::v1::{Reading, Restatement};
use domain::{
    Micros,
    time::{CLOCK_SET, HOUR},
};
use emissions::Span;
use pipeline::{
    STEP_RECORDS, Topic,
    by_time::{self, Memo, StoredScan, Window},
    history::Query,
};
use ranfis::Estimate;
use readings::{Engine, Setup};
use serde::{Deserialize, Serialize};

use crate::{
    channels::gateway_of,
    dirty::{Dirty, DirtySpan},
    events::Subject,
    reader::{Reader, Record},
    snapshots::Snapshots,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Replay {
    pub span: DirtySpan,
    pub engine: Engine,
    /// The scans from this time on are still to be read.
    pub next: Micros,
    /// The end of the last hour that it has read any of.
    pub reached: Micros,
    /// The end of the last hour whose earlier readings it has withdrawn. `None` while it is silent.
    pub withdrawn_until: Option<Micros>,
    /// Retention has removed scans from before this time, so the readings of those hours must stay.
    pub floor: Micros,
    pub has_converged: bool,
    /// The point's only gateway, or empty if it has had several.
    pub gateway_id: String,
    #[serde(skip)]
    memo: Memo,
}

/// What one step works with.
pub struct Sources<'a> {
    pub record: Record<'a>,
    pub snapshots: &'a mut Snapshots,
    /// The replay takes over each span that it comes to.
    pub dirty: &'a mut Dirty,
    pub up_to_position: Option<i64>,
    /// Later scans wait for their time.
    pub horizon: Micros,
}

#[derive(Default)]
pub struct Step {
    /// It comes before the readings.
    pub restatement: Option<Restatement>,
    pub readings: Vec<Reading>,
    /// The times of first scans that turned out to be strays.
    pub strays: Option<RangeInclusive<Micros>>,
    /// What the last scan was read with, and what the model in force made of it.
    pub last: Option<(Setup, Option<Estimate>)>,
    pub progress: Progress,
    withdrawn: Option<Span>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    UnderWay,
    /// The readings that follow stay as they are.
    Rejoined,
    AtLatestScan,
}

impl Replay {
    pub async fn begin(record: Record<'_>, snapshots: &Snapshots, span: DirtySpan) -> anyhow::Result<Self> {
        let Subject { context, site_id, .. } = record.subject;
        let floor = by_time::whole_since(context, Topic::Scans, site_id).await?.unwrap_or(Micros::MIN);
        // The span's first hour, or a first scan that it follows, may lie on the day before.
        let start = span.times.start.max(floor).max(CLOCK_SET) - 2 * HOUR;
        let (next, engine) = snapshots.before(record.subject, start).await?.unwrap_or((CLOCK_SET, Engine::default()));
        Ok(Self {
            span,
            engine,
            next,
            reached: next,
            withdrawn_until: None,
            floor,
            has_converged: false,
            gateway_id: only_gateway(record).await?,
            memo: Memo::default(),
        })
    }

    /// What is left to do if it is given up.
    pub fn rest(mut self) -> DirtySpan {
        if let Some(until) = self.withdrawn_until {
            // Up to there the snapshots are its own, so coming back to one proves nothing.
            self.span.times = self.next.min(until - 1)..self.span.times.end.max(until);
            self.span.scans_since = None;
        }
        self.span
    }

    pub async fn step(&mut self, sources: &mut Sources<'_>) -> anyhow::Result<Step> {
        let record = sources.record;
        let Window { records: scans, end } = self.next_scans(sources).await?;
        let mut step = Step::default();
        let mut reader = Reader::default();
        for (index, (hour, stored)) in scans.iter().enumerate() {
            let time = stored.time();
            self.pass_to(sources, *hour, time, &mut step).await?;
            if self.engine.watch.last.is_none() {
                reader = Reader::default();
                if let Some((_, second)) = scans.get(index + 1) {
                    self.expect_second_scan(time, second.time());
                }
            }
            if hour.start >= self.reached {
                let has_passed = hour.start >= self.span.times.end;
                if has_passed && (self.has_converged || self.withdrawn_until.is_none()) {
                    step.progress = Progress::Rejoined;
                    break;
                }
                let of_hour = scans[index..].iter().take_while(|(own, _)| own == hour).map(|(_, stored)| stored);
                let is_whole = hour.end <= end || end > sources.horizon;
                self.begin_hour(*hour, of_hour, is_whole, &mut step);
            }

            if !self.engine.admit(time, stored.run.epoch, &stored.scan.values) {
                continue;
            }
            let stretch = reader.find_stored(record, stored).await?.expect("the scan was found to be the point's");
            let made = stretch.read(record, &mut self.engine, &stored.run, &stored.scan).await?;
            if self.withdrawn_until.is_some() {
                step.readings.push(made.reading.clone());
            }
            if index + 1 == scans.len() {
                step.last = Some((made.setup.clone(), made.estimate));
            }
        }
        self.next = end;
        if end > sources.horizon && step.progress == Progress::UnderWay {
            step.progress = Progress::AtLatestScan;
        }
        step.restatement = step.withdrawn.map(|hours| restatement(record.subject.point_id, hours, &self.span));
        Ok(step)
    }

    /// The point's next scans, each with its hour. They end with a whole hour unless one alone is too much.
    async fn next_scans(&mut self, sources: &Sources<'_>) -> anyhow::Result<Window<(Span, StoredScan)>> {
        let Sources { record, up_to_position, horizon, .. } = *sources;
        let query = Query {
            subject_id: self.gateway_id.clone(),
            times: self.next..horizon + 1,
            up_to_position,
            ..Query::site(record.subject.site_id)
        };
        let Window { records, mut end } =
            by_time::next_scans(record.subject.context, &query, STEP_RECORDS, &mut self.memo).await?;
        let mut reader = Reader::default();
        let mut scans: Vec<(Span, StoredScan)> = Vec::with_capacity(records.len());
        for stored in records {
            let time = stored.time();
            if let Some(stretch) = reader.find_stored(record, &stored).await? {
                let known = scans.last().map(|(hour, _)| *hour).filter(|hour| hour.contains(time));
                scans.push((known.unwrap_or_else(|| stretch.hour(time)), stored));
            }
        }
        if let Some(&(last, _)) = scans.last()
            && end <= horizon
            && end < last.end
            && self.next < last.start
        {
            end = last.start;
            scans.retain(|(_, stored)| stored.time() < end);
        }
        Ok(Window { records: scans, end })
    }

    /// All that comes before a scan: other dirty spans, the end of a false start, and the day's snapshot.
    async fn pass_to(
        &mut self,
        sources: &mut Sources<'_>,
        hour: Span,
        time: Micros,
        step: &mut Step,
    ) -> anyhow::Result<()> {
        while let Some(span) = sources.dirty.take_before(hour.end) {
            self.span.join(span);
            self.has_converged = false;
        }
        if let Some(strays) = sources.record.strays_before(&self.engine, time) {
            self.engine = Engine::default();
            if let Some(until) = self.withdrawn_until {
                step.readings.clear();
                step.withdraw(Span { start: hours_around(&strays).start, end: until });
                step.strays = Some(strays);
            }
        }
        if Snapshots::is_due(&self.engine, time) {
            if time >= self.span.times.end {
                self.has_converged = !sources.snapshots.differs(sources.record.subject, &self.engine, time).await?;
            }
            sources.snapshots.take(&self.engine, time);
        }
        Ok(())
    }

    /// A slow source's first reading stands for the period that its second scan shows, so it changes with that scan.
    fn expect_second_scan(&mut self, first: Micros, second: Micros) {
        self.engine.expect_step(second - first);
        if first < self.span.times.start && self.span.times.contains(&second) && self.engine.period() > Some(0) {
            self.span.times.start = first;
            self.span.scans_since = None;
        }
    }

    fn begin_hour<'a>(
        &mut self,
        hour: Span,
        mut scans: impl Iterator<Item = &'a StoredScan>,
        is_whole: bool,
        step: &mut Step,
    ) {
        self.reached = hour.end;
        let may_change = hour.end > self.span.times.start && hour.start >= self.floor;
        let are_repeats = |since: i64| {
            is_whole && !scans.any(|stored| stored.position >= since && self.span.times.contains(&stored.time()))
        };
        if self.withdrawn_until.is_some() || (may_change && !self.span.scans_since.is_some_and(are_repeats)) {
            let start = self.withdrawn_until.replace(hour.end).unwrap_or(hour.start);
            step.withdraw(Span { start, end: hour.end });
        }
    }
}

impl Step {
    fn withdraw(&mut self, hours: Span) {
        let known = self.withdrawn.unwrap_or(hours);
        self.withdrawn = Some(Span { start: known.start.min(hours.start), end: known.end.max(hours.end) });
    }
}

pub fn restatement(point_id: &str, hours: Span, cause: &DirtySpan) -> Restatement {
    Restatement {
        point_id: point_id.to_owned(),
        start_time: api::timestamp(hours.start),
        end_time: api::timestamp(hours.end),
        reason: cause.reason(),
        imported: cause.is_imported(),
    }
}

/// Covers the whole hours of some strays on any clock. No other scans lie near them.
pub fn hours_around(strays: &RangeInclusive<Micros>) -> Span {
    Span { start: strays.start() / HOUR * HOUR - HOUR, end: strays.end() / HOUR * HOUR + 2 * HOUR }
}

async fn only_gateway(record: Record<'_>) -> anyhow::Result<String> {
    let Subject { context, site_id, point_id } = record.subject;
    let mut gateways = BTreeSet::new();
    for revision in record.timeline.revisions().map(|(_, revision)| revision).chain([record.held_revision]) {
        let site = context.sites.revision(site_id, revision).await?;
        gateways.extend(site.point(point_id).map(|point| gateway_of(&site, point).to_owned()));
    }
    Ok(gateways.pop_first().filter(|_| gateways.is_empty()).unwrap_or_default())
}
