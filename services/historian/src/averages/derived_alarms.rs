//! The alarms of limits on half hours, rolling periods and the year. They are judged from the averages once stored.

use domain::{
    Measure, Micros,
    site::{DerivedPeriod, Period, Point},
    time::DAY,
};
use emissions::{
    Grid, Span,
    alarm::{Alarms, Change, DERIVED_LIMIT_KINDS, HALF_HOUR_LIMIT_EXCEEDED},
    derived::{half_hour_of, year_of},
    derived_limits::{DerivedJudge, DerivedLimits, Finding, LimitHistory, Limited, WorstMeans},
    replay::keep_last_changes,
};
use serde::{Deserialize, Serialize};
use store::Transaction;

use super::{
    derived::{Deriving, Reader},
    point::{At, PointState},
    rejudge::{LONGEST_LOOK_BACK, Scope, reconcile, span_of},
};
use crate::alarms::{Desk, Revisions};

/// So much is read and judged at a time. Half hours are made from minutes, and the others from hours or days.
const HALF_HOURS_WINDOW: Micros = 7 * DAY;
const LONG_WINDOW: Micros = 366 * DAY;

#[derive(Default, Serialize, Deserialize)]
pub struct DerivedWatch {
    history: LimitHistory,
    worst: WorstMeans,
    /// For each [`Period`], the end of the stored averages that have been judged.
    judged_until: [Micros; 3],
}

impl DerivedWatch {
    pub fn has_had_limits(&self) -> bool {
        self.history.start().is_some()
    }

    /// A reading of this `time` was made under `limits`. They hold from then on, or for the rest of its restatement.
    pub fn note_limits(
        &mut self,
        limits: &DerivedLimits,
        time: Micros,
        latest: Micros,
        restated: Option<Span>,
        grid: &Grid,
    ) {
        if self.history.holds(time, limits) {
            return;
        }
        let end = match restated {
            Some(restated) if time <= latest && restated.contains(time) => restated.end,
            _ if time >= latest => Micros::MAX,
            _ => return,
        };
        // Every period ends with a half hour, and has the limits of its end.
        self.history.set(Span { start: half_hour_of(time, grid.zone(time)).start, end }, limits);
    }

    /// A live reading has come. If its periods were stored without waiting for it, they are judged again.
    pub fn reopen(&mut self, time: Micros) {
        for until in &mut self.judged_until {
            *until = time.min(*until);
        }
    }
}

/// The stored period at whose end there may be something new to judge.
fn source(limited: Limited) -> Period {
    match limited {
        Limited::Mean(DerivedPeriod::HalfHour) => Period::Minute,
        Limited::Mean(DerivedPeriod::RollingHours(_)) => Period::Hour,
        Limited::Mean(DerivedPeriod::RollingDays(_) | DerivedPeriod::Year) | Limited::AnnualMass => Period::Day,
    }
}

impl PointState {
    /// Judges the periods that have been stored since the last call.
    pub async fn judge_derived(&mut self, tx: &mut Transaction, at: At<'_>, desk: &mut Desk) -> store::Result<()> {
        let Some(first_limit) = self.derived.history.start() else {
            self.derived.judged_until = [self.latest; 3];
            return Ok(());
        };
        if self.is_suspended() {
            return Ok(());
        }
        let mut findings = Vec::new();
        for limited in self.derived.history.limited().into_iter().filter(|_| !at.site.retired) {
            let start = self.derived.judged_until[source(limited) as usize].max(first_limit);
            findings.extend(self.findings(tx, at, limited, Span { start, end: Micros::MAX }).await?);
        }
        findings.sort_by_key(|finding| finding.time);
        self.mark_derived_judged(at);
        let DerivedWatch { history, worst, .. } = &mut self.derived;
        let mut judge = DerivedJudge { setting: at.setting(&self.grid), history, measure: measure(at), worst };
        desk.update(at.now, |alarms, changes| judge.take(&findings, alarms, changes));
        Ok(())
    }

    /// Brings the alarms into line with the averages of a span that has been restated.
    pub async fn rejudge_derived(
        &mut self,
        tx: &mut Transaction,
        at: At<'_>,
        restated: Span,
        revisions: &mut Revisions<'_>,
        desk: &mut Desk,
    ) -> store::Result<()> {
        let all_limited = self.derived.history.limited();
        for kind in DERIVED_LIMIT_KINDS {
            let limited: Vec<_> = all_limited.iter().copied().filter(|limited| limited.alarm_kind() == kind).collect();
            let mut recorded = revisions.recorded(tx, kind, restated.start).await?;
            if limited.is_empty() && recorded.is_empty() {
                continue;
            }
            let first_raised = recorded.first().map_or(Micros::MAX, |alarm| alarm.raised);
            let from = desk.first_news(restated.start, at.now).min(first_raised);
            let from = from.max(restated.start - LONGEST_LOOK_BACK);
            let first_judged = self.grid.span(Period::Day, from.min(self.latest) - 1).start;
            // An hour bears on rolling means and on the year for long after it.
            let (length, changed_until) = match kind {
                HALF_HOUR_LIMIT_EXCEEDED => (HALF_HOURS_WINDOW, restated.end + 1),
                _ => (LONG_WINDOW, Micros::MAX),
            };

            let mut alarms = Alarms::default();
            let mut worst = WorstMeans::default();
            let mut found: Vec<Change> = Vec::new();
            let mut start = first_judged;
            let present = Period::ALL.map(|period| self.ended_until(at, period)).into_iter().fold(0, Micros::max);
            let reaches_present = loop {
                let end = self.grid.span(Period::Day, start + length).start;
                let mut findings = Vec::new();
                for limited in &limited {
                    findings.extend(self.findings(tx, at, *limited, Span { start, end }).await?);
                }
                findings.sort_by_key(|finding| finding.time);
                let (setting, history) = (at.setting(&self.grid), &self.derived.history);
                let mut changes = Vec::new();
                let mut judge = DerivedJudge { setting, history, measure: measure(at), worst: &mut worst };
                judge.take(&findings, &mut alarms, &mut changes);
                keep_last_changes(&mut found, changes);
                if end >= present {
                    break true;
                }
                let was_alarmed = recorded.iter().any(|alarm| span_of(alarm.raised, alarm.cleared).contains(end));
                if end >= changed_until && alarms.is_empty() && !was_alarmed {
                    recorded.retain(|alarm| alarm.raised < end);
                    break false;
                }
                start = end;
            };

            if reaches_present {
                let today = at.site.point(at.point_id).filter(|_| !at.site.retired);
                let today = today.map(DerivedLimits::of).unwrap_or_default();
                let mut changes = Vec::new();
                alarms.retain(at.site.applied, |_, _, part| today.has(part), &mut changes);
                keep_last_changes(&mut found, changes);
                desk.replace(kind, at.point_id, alarms);
                self.derived.worst.update(worst);
            }
            found.retain(|alarm| alarm.cleared.is_none_or(|cleared| cleared > restated.start && cleared >= from));
            let scope = Scope { first_judged, changed: Span { end: changed_until, ..restated } };
            reconcile(tx, at, scope, found, recorded, revisions, desk).await?;
        }
        Ok(())
    }

    pub fn mark_derived_judged(&mut self, at: At) {
        self.derived.judged_until = Period::ALL.map(|period| self.ended_until(at, period));
    }

    /// The end of the last half hour, hour or day that has been stored.
    fn ended_until(&self, at: At, source: Period) -> Micros {
        let until = self.extent.until(source);
        match source {
            Period::Minute => half_hour_of(until.max(self.extent.until(Period::Hour)), &at.site.timezone).start,
            Period::Hour | Period::Day => until,
        }
    }

    /// Of the stored periods that end within `span`.
    async fn findings(
        &self,
        tx: &mut Transaction,
        at: At<'_>,
        limited: Limited,
        span: Span,
    ) -> store::Result<Vec<Finding>> {
        let end = span.end.min(self.ended_until(at, source(limited)));
        if span.start >= end {
            return Ok(Vec::new());
        }
        let zone = &at.site.timezone;
        let start = match source(limited) {
            Period::Minute => half_hour_of(span.start, zone).start,
            period => self.grid.span(period, span.start).start,
        };
        let span = Span { start, end };
        let reader = Reader::Transaction(tx);
        let mut deriving =
            Deriving { reader, site: at.site, point_id: at.point_id, measure: measure(at), out_of_service: &[] };
        match limited {
            Limited::AnnualMass => masses(&mut deriving, span).await,
            Limited::Mean(DerivedPeriod::Year) => ended_years(&mut deriving, span).await,
            Limited::Mean(period) => {
                let means = deriving.means(period, span).await?.means;
                Ok(means.iter().filter_map(|mean| Finding::of_mean(period, mean)).collect())
            }
        }
    }
}

fn measure(at: At) -> Measure {
    at.site.point(at.point_id).map(Point::measure).unwrap_or_default()
}

/// The year's mass at the end of each day of `span`. Summing days spares a checkpoint the year's hours.
async fn masses(deriving: &mut Deriving<'_>, span: Span) -> store::Result<Vec<Finding>> {
    let site = deriving.site;
    let mut year = year_of(span.start, &site.timezone);
    let mut kilograms = 0.0;
    let mut findings = Vec::new();
    for day in deriving.stored(Period::Day, Span { start: year.start, ..span }).await? {
        if !year.contains(day.span.start) {
            year = year_of(day.span.start, &site.timezone);
            kilograms = 0.0;
        }
        kilograms += day.emitted_kg.unwrap_or(0.0);
        if day.span.end > span.start {
            findings.push(Finding::of_mass(day.span.end, kilograms));
        }
    }
    Ok(findings)
}

/// The mean of each year that ends within `span`, and an end to its alarm after each other day.
async fn ended_years(deriving: &mut Deriving<'_>, span: Span) -> store::Result<Vec<Finding>> {
    let site = deriving.site;
    let mut findings = Vec::new();
    for day in deriving.stored(Period::Day, span).await? {
        if day.span.end < year_of(day.span.start, &site.timezone).end {
            findings.push(Finding::of_unfinished_year(day.span.end));
        }
    }
    let new_year = year_of(span.end, &site.timezone).start;
    if span.start < new_year {
        let years = deriving.means(DerivedPeriod::Year, Span { end: new_year, ..span }).await?.means;
        findings.extend(years.iter().filter_map(|year| Finding::of_mean(DerivedPeriod::Year, year)));
    }
    Ok(findings)
}
