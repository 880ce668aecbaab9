//! One point's part of the stage.

use api::v1;
use chart::number;
use domain::{
    Micros, Site,
    site::{Period, Permit},
    time::END_OF_TIME,
};
use emissions::{
    Additions, Averager, Basis, Grid, Input, Judge, LimitWatch, Setting, Span, Step, derived_limits::DerivedLimits,
};
use pipeline::archive::CLOCK_TOLERANCE;
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};

use super::{analyser::AnalyserWatch, derived_alarms::DerivedWatch, rejudge::Unjudged, writer::Extent};
use crate::alarms::Desk;

#[derive(Serialize, Deserialize)]
pub struct PointState {
    pub averager: Averager,
    pub limits: LimitWatch,
    pub derived: DerivedWatch,
    pub grid: Grid,
    pub extent: Extent,
    pub analyser: AnalyserWatch,
    /// The time of the latest reading.
    pub latest: Micros,
    /// Under any description that its readings were made under.
    pub has_had_limits: bool,
    pub last_restated: Option<Restated>,
    pub unjudged: Option<Unjudged>,
    #[serde(skip)]
    pub additions: Additions,
    #[serde(skip)]
    described: Option<Box<Described>>,
}

#[derive(Serialize, Deserialize)]
pub struct Restated {
    pub span: Span,
    pub reason: String,
}

/// The description of the last reading that was counted.
struct Described {
    revision: i64,
    basis: Basis,
    derived_limits: DerivedLimits,
    permit: Permit,
    has_analyser: bool,
}

/// Where a record is being applied.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub site: &'a AppliedSite,
    pub point_id: &'a str,
    pub now: Micros,
}

impl<'a> At<'a> {
    pub fn setting(self, grid: &'a Grid) -> Setting<'a> {
        Setting { site: self.site, applied: self.site.applied, point_id: self.point_id, grid, number }
    }
}

impl PointState {
    pub fn new(site: &Site) -> Self {
        Self {
            averager: Averager::default(),
            limits: LimitWatch::default(),
            derived: DerivedWatch::default(),
            grid: Grid::new(&site.timezone),
            extent: Extent::default(),
            analyser: AnalyserWatch::default(),
            latest: 0,
            has_had_limits: false,
            last_restated: None,
            unjudged: None,
            additions: Additions::default(),
            described: None,
        }
    }

    /// The site's description has just come into force.
    pub fn follow_revision(&mut self, At { site, point_id, .. }: At) {
        let has_readings = self.extent.first_hour.is_some() || self.averager.hour().duration() > 0;
        self.grid.change_zone(&site.timezone, has_readings.then_some(site.applied.max(self.latest)));
        let is_described = site.point(point_id).is_some();
        if self.grid.set_service(is_described && !site.retired, site.applied) {
            self.averager.touch_day(site.applied);
        }
        if !is_described {
            self.averager.give_up_waiting(END_OF_TIME, &mut self.additions, &mut Vec::new());
        }
    }

    /// Counts a reading under the description of its own time.
    pub async fn add(
        &mut self,
        context: &Context,
        at: At<'_>,
        reading: &v1::Reading,
        desk: &mut Desk,
    ) -> anyhow::Result<()> {
        // Readings of 0.1.0 name no revision.
        let revision = if reading.site_revision == 0 { at.site.revision } else { reading.site_revision };
        if self.described.as_ref().is_none_or(|described| described.revision != revision) {
            self.described = Described::look_up(context, at, revision).await?;
        }
        let Some(described) = &self.described else { return Ok(()) };
        self.has_had_limits |= described.basis.has_limits();
        let has_analyser = described.has_analyser;
        let sample = reading.sample(&described.permit);
        let restated = self.last_restated.as_ref().map(|restated| restated.span);
        self.derived.note_limits(&described.derived_limits, sample.time, self.latest, restated, &self.grid);
        let input = Input { sample, basis: &described.basis, model_id: &reading.model_id };
        let mut steps = Vec::new();
        self.averager.add(&input, &self.grid, at.now, &mut self.additions, &mut steps);
        self.judge(at, &steps, desk);

        // 0.1.0 made readings of scans from the future.
        let is_latest = sample.time >= self.latest || self.latest > at.now + CLOCK_TOLERANCE;
        self.analyser.observe(at, reading, has_analyser, is_latest, desk);
        if is_latest {
            self.latest = sample.time;
            self.derived.reopen(sample.time);
            if !self.is_suspended() {
                desk.advance_subject(at.point_id, sample.time, at.now);
            }
        }
        desk.note_data(sample.time, at.now);
        Ok(())
    }

    /// Withdraws the readings of whole hours.
    pub fn restate(&mut self, hours: Span, reason: &str, now: Micros) {
        let reaches_present = hours.end > self.averager.hour().start;
        self.averager.restate(hours, reason, &mut self.additions);
        self.analyser.restate(hours);
        Unjudged::extend(&mut self.unjudged, hours, reaches_present, now);
        self.last_restated = Some(Restated { span: hours, reason: reason.to_owned() });
    }

    /// Gives whether there is anything to commit.
    pub fn tick(&mut self, at: At, desk: &mut Desk) -> bool {
        let periods_before = self.additions.len();
        let mut steps = Vec::new();
        self.averager.give_up_waiting(at.now, &mut self.additions, &mut steps);
        self.judge(at, &steps, desk);
        self.additions.len() > periods_before || self.is_due_to_be_judged(at.now)
    }

    pub fn is_due_to_be_judged(&self, now: Micros) -> bool {
        self.unjudged.as_ref().is_some_and(|unjudged| unjudged.is_due(now))
    }

    /// The whole hours that a span touches.
    pub fn hours_around(&self, span: Span) -> Span {
        let hour = |time| self.grid.span(Period::Hour, time);
        Span { start: hour(span.start).start, end: hour(span.end - 1).end }
    }

    /// While the latest readings are being restated, limits are judged from the stored averages alone.
    pub fn is_suspended(&self) -> bool {
        self.unjudged.as_ref().is_some_and(|unjudged| unjudged.reaches_present)
    }

    pub fn judge(&mut self, at: At, steps: &[Step], desk: &mut Desk) {
        if steps.is_empty() || self.is_suspended() || at.site.retired {
            return;
        }
        desk.update(at.now, |alarms, changes| {
            let mut judge = Judge { setting: at.setting(&self.grid), watch: &mut self.limits, alarms, changes };
            for step in steps {
                judge.take(step);
            }
        });
    }
}

impl Described {
    /// `None` if neither that revision nor today's has the point.
    async fn look_up(context: &Context, at: At<'_>, revision: i64) -> anyhow::Result<Option<Box<Self>>> {
        let of_its_time = context.sites.revision(&at.site.id, revision).await?;
        let site = if of_its_time.point(at.point_id).is_some() { &*of_its_time } else { at.site };
        let Some(point) = site.point(at.point_id) else { return Ok(None) };
        let has_analyser = point.analyser.is_some();
        Ok(Some(Box::new(Self {
            revision,
            basis: Basis::of(site, point),
            derived_limits: DerivedLimits::of(point),
            permit: site.permit,
            has_analyser,
        })))
    }
}
