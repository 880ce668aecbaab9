//! Judges means over half hours, rolling periods and years against the limits that their readings were made under.

use std::collections::{BTreeMap, BTreeSet};

use domain::{
    Measure, Micros,
    site::{DerivedPeriod, LimitPeriod, Point},
};
use serde::{Deserialize, Serialize};

use crate::{
    Average, Setting, Span, Status,
    alarm::{
        ANNUAL_LIMIT_EXCEEDED, Alarms, Change, HALF_HOUR_LIMIT_EXCEEDED, Observation, ROLLING_LIMIT_EXCEEDED, Timing,
    },
    basis::{StoredMeasure, factor},
    calendar::local,
};

/// What a limit is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limited {
    Mean(DerivedPeriod),
    AnnualMass,
}

impl Limited {
    pub fn alarm_kind(self) -> &'static str {
        match self {
            Self::Mean(DerivedPeriod::HalfHour) => HALF_HOUR_LIMIT_EXCEEDED,
            Self::Mean(DerivedPeriod::RollingHours(_) | DerivedPeriod::RollingDays(_)) => ROLLING_LIMIT_EXCEEDED,
            Self::Mean(DerivedPeriod::Year) | Self::AnnualMass => ANNUAL_LIMIT_EXCEEDED,
        }
    }

    /// Names it among the causes of its alarm.
    pub fn part(self) -> String {
        match self {
            Self::Mean(period) => LimitPeriod::from(period).to_string(),
            Self::AnnualMass => "year_emitted".to_owned(),
        }
    }
}

/// Those of one description of a point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DerivedLimits {
    values: BTreeMap<Limited, f64>,
    #[serde(with = "StoredMeasure")]
    measure: Measure,
}

impl DerivedLimits {
    pub fn of(point: &Point) -> Self {
        let mut values = BTreeMap::new();
        for period in point.derived_periods() {
            values.extend(point.limit(period).map(|limit| (Limited::Mean(period), limit)));
        }
        values.extend(point.mass_limit().map(|limit| (Limited::AnnualMass, limit)));
        if values.is_empty() { Self::default() } else { Self { values, measure: point.measure() } }
    }

    pub fn has(&self, part: &str) -> bool {
        self.values.keys().any(|limited| limited.part() == part)
    }
}

/// Each set of limits holds from its time until the next. There are none before the first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LimitHistory(BTreeMap<Micros, DerivedLimits>);

impl LimitHistory {
    pub fn holds(&self, time: Micros, limits: &DerivedLimits) -> bool {
        self.at(time).map_or(limits.values.is_empty(), |known| known == limits)
    }

    pub fn set(&mut self, span: Span, limits: &DerivedLimits) {
        let afterwards = self.at(span.end).cloned().unwrap_or_default();
        self.0.retain(|since, _| !(span.start..=span.end).contains(since));
        if self.at(span.start) != Some(limits) {
            self.0.insert(span.start, limits.clone());
        }
        if span.end < Micros::MAX && afterwards != *limits {
            self.0.insert(span.end, afterwards);
        }
    }

    /// `None` if there never was a limit.
    pub fn start(&self) -> Option<Micros> {
        self.0.keys().next().copied()
    }

    /// All that has ever had a limit.
    pub fn limited(&self) -> BTreeSet<Limited> {
        self.0.values().flat_map(|limits| limits.values.keys().copied()).collect()
    }

    fn at(&self, time: Micros) -> Option<&DerivedLimits> {
        self.0.range(..=time).next_back().map(|(_, limits)| limits)
    }

    /// That of a period that ends at `end`.
    fn limit(&self, limited: Limited, end: Micros, measure: Measure) -> Option<f64> {
        let limits = self.at(end - 1)?;
        let scale = if limited == Limited::AnnualMass { 1.0 } else { factor(limits.measure, measure) };
        Some(limits.values.get(&limited)? * scale)
    }
}

/// A figure at the end of its period.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub limited: Limited,
    pub time: Micros,
    /// `None` where there is nothing to keep a limit on, which ends the alarm.
    value: Option<f64>,
    at_least: bool,
    /// One that is not can raise the alarm, but is no evidence for clearing it.
    is_valid: bool,
}

impl Finding {
    /// `None` for a mean that proves nothing.
    pub fn of_mean(period: DerivedPeriod, average: &Average) -> Option<Self> {
        let Average { span, status, mean, at_least, .. } = *average;
        let is_idle = Status::LEFT_OUT.contains(&status);
        let is_too_short = status == Status::TooFewHours && period != DerivedPeriod::Year;
        if is_too_short || (mean.is_none() && !is_idle) {
            return None;
        }
        let is_valid = status == Status::Valid;
        Some(Self { limited: Limited::Mean(period), time: span.end, value: mean, at_least, is_valid })
    }

    /// The year's mean has an alarm only from the year's end until the next day's.
    pub fn of_unfinished_year(time: Micros) -> Self {
        Self { limited: Limited::Mean(DerivedPeriod::Year), time, value: None, at_least: false, is_valid: true }
    }

    pub fn of_mass(time: Micros, kilograms: f64) -> Self {
        Self { limited: Limited::AnnualMass, time, value: Some(kilograms), at_least: false, is_valid: true }
    }
}

/// For each limit, the worst mean since its alarm was raised.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WorstMeans(BTreeMap<Limited, Worst>);

#[derive(Debug, Serialize, Deserialize)]
struct Worst {
    time: Micros,
    times_limit: f64,
    text: String,
}

impl WorstMeans {
    /// Takes over those of `other`, which has judged some of the limits again.
    pub fn update(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

pub struct DerivedJudge<'a> {
    pub setting: Setting<'a>,
    pub history: &'a LimitHistory,
    /// Of the findings' means.
    pub measure: Measure,
    pub worst: &'a mut WorstMeans,
}

impl DerivedJudge<'_> {
    /// `findings` are oldest first.
    pub fn take(&mut self, findings: &[Finding], alarms: &mut Alarms, changes: &mut Vec<Change>) {
        let Setting { site, applied, point_id, .. } = self.setting;
        let today = site.point(point_id).filter(|_| !site.retired).map(DerivedLimits::of).unwrap_or_default();
        for finding in findings {
            let Finding { limited, time, .. } = *finding;
            let (kind, part) = (limited.alarm_kind(), &limited.part());
            if !alarms.has_cause(kind, point_id, part) {
                self.worst.0.remove(&limited);
            }
            // The period in which a limit is lifted still has it, but raises no alarm afterwards.
            let is_lifted = time >= applied && !today.values.contains_key(&limited);
            let limit = self.history.limit(limited, time, self.measure).filter(|_| !is_lifted);
            // Mass only grows, so it cannot flicker around its limit.
            let hysteresis = if limited == Limited::AnnualMass { 0.0 } else { site.alarms.hysteresis / 100.0 };
            let message = match finding.value.zip(limit) {
                Some((value, limit)) if value > limit => Some(self.describe(finding, value, limit)),
                Some((value, limit)) if !finding.is_valid || value > limit * (1.0 - hysteresis) => continue,
                _ => None,
            };
            let observation = Observation {
                kind,
                subject: point_id,
                part,
                time,
                active: message.is_some(),
                message: &message.unwrap_or_default(),
                timing: Timing::AtOnce,
            };
            alarms.observe(observation, changes);
        }
    }

    fn describe(&mut self, finding: &Finding, value: f64, limit: f64) -> String {
        let Setting { grid, number, .. } = self.setting;
        let until = local(finding.time, grid.zone(finding.time));
        let above = format!("above the limit of {}", number(limit));
        let Limited::Mean(period) = finding.limited else {
            return format!("the mass emitted in the year until {until} is {} kg, {above}", number(value));
        };
        let at_least = if finding.at_least { "at least " } else { "" };
        let mean = format!("{at_least}{} {}", number(value), self.measure.label());
        let period = LimitPeriod::from(period).in_words();
        let message = format!("the mean of the {period} until {until} is {mean}, {above}");
        let latest = Worst { time: finding.time, times_limit: value / limit, text: format!("{mean}, until {until}") };
        match self.worst.0.get(&finding.limited) {
            Some(worst) if worst.time != latest.time && worst.times_limit > latest.times_limit => {
                format!("{message}; the worst was {}", worst.text)
            }
            _ => {
                self.worst.0.insert(finding.limited, latest);
                message
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(value: f64) -> DerivedLimits {
        DerivedLimits { values: BTreeMap::from([(Limited::AnnualMass, value)]), ..DerivedLimits::default() }
    }

    #[test]
    fn a_restated_span_has_its_own_limits_and_can_get_the_old_ones_back() {
        let mut history = LimitHistory::default();
        let values = |history: &LimitHistory| {
            [10, 20, 30, 40, 50].map(|end| history.limit(Limited::AnnualMass, end, Measure::default()))
        };
        assert!(history.holds(0, &DerivedLimits::default()));
        history.set(Span { start: 10, end: Micros::MAX }, &limits(5.0));
        history.set(Span { start: 20, end: 30 }, &limits(9.0));
        history.set(Span { start: 30, end: 40 }, &limits(9.0));
        assert_eq!(values(&history), [None, Some(5.0), Some(9.0), Some(9.0), Some(5.0)]);
        history.set(Span { start: 20, end: 40 }, &limits(5.0));
        assert_eq!(values(&history), [None, Some(5.0), Some(5.0), Some(5.0), Some(5.0)]);
        assert_eq!(history.0.len(), 1);
    }
}
