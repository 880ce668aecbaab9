//! Judges a point's averages against its limits, as they come or again from the stored ones.

use domain::{Measure, Micros, Site, site::Period, time::HOUR};
use serde::{Deserialize, Serialize};

use crate::{
    Average, Counted, Grid, HourTally, Span, Status, Terms,
    alarm::{Alarms, Change, LIMIT_EXCEEDED, Observation, Timing},
    basis::{FurtherTerms, StoredMeasure, factor},
    calendar::local,
    hour::EarlyCall,
    tally::Sum,
};

#[derive(Clone, Debug)]
pub struct Measured {
    pub(crate) average: Average,
    pub(crate) measure: Measure,
}

#[derive(Clone, Debug)]
pub struct JudgedHour {
    pub(crate) measured: Measured,
    pub(crate) early_call: Option<EarlyCall>,
    pub(crate) further: FurtherTerms,
    least_availability: f64,
}

impl JudgedHour {
    pub(crate) fn new(span: Span, tally: &HourTally, terms: &Terms, measure: Measure) -> Self {
        Self {
            measured: Measured { average: tally.average(span, terms), measure },
            early_call: tally.early_call(),
            further: tally.further_terms().unwrap_or_default(),
            least_availability: terms.least_availability,
        }
    }
}

/// Something to judge. Steps of one moment come in this order.
#[derive(Clone, Debug)]
pub enum Step {
    MinuteEnded(Measured),
    HourEnded(JudgedHour),
    HourBegan(Micros),
    /// It can no longer end below its limit, so nobody need wait for the bad news.
    HourCalled(JudgedHour),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LimitWatch {
    pub(crate) day: Option<DaySoFar>,
    /// For each [`Period`].
    runs: [Run; 3],
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct DaySoFar {
    pub span: Span,
    pub terms: Terms,
    #[serde(with = "StoredMeasure")]
    pub measure: Measure,
    /// The valid hours, but for `last_hour`, which may be judged again.
    pub valid: Sum,
    pub last_hour: Option<(Span, f64)>,
    /// The hours in which the source stood still.
    pub stopped_hours: u32,
}

impl DaySoFar {
    fn valid_hours(&self) -> Sum {
        let mut hours = self.valid;
        if let Some((_, mean)) = self.last_hour {
            hours.add(mean);
        }
        hours
    }

    fn finding(&self, time: Micros, mean: Option<f64>) -> Finding {
        let Self { span, terms, measure, .. } = *self;
        Finding { period: Period::Day, span, time, mean, limit: terms.limit, measure, at_least: false, is_idle: false }
    }
}

/// The exceedances of one limit since its alarm was raised.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Run {
    latest: Option<Exceeded>,
    /// Of those before the latest, whose mean may yet change.
    worst: Option<Exceeded>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Exceeded {
    start: Micros,
    times_limit: f64,
    /// The mean with its unit.
    text: String,
}

struct Finding {
    period: Period,
    span: Span,
    time: Micros,
    /// `None` where it proves nothing.
    mean: Option<f64>,
    limit: Option<f64>,
    measure: Measure,
    at_least: bool,
    is_idle: bool,
}

impl Finding {
    fn of(period: Period, Measured { average, measure }: &Measured) -> Self {
        let Average { span, mean, limit, at_least, status, .. } = *average;
        let is_idle = Status::LEFT_OUT.contains(&status);
        Self { period, span, time: span.end, mean, limit, measure: *measure, at_least, is_idle }
    }
}

/// What judging takes besides the averages.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// As it is described today, and since when.
    pub site: &'a Site,
    pub applied: Micros,
    pub point_id: &'a str,
    pub grid: &'a Grid,
    /// Writes a number for people.
    pub number: fn(f64) -> String,
}

impl Setting<'_> {
    /// Whether today's description has such a limit in force.
    pub(crate) fn has_limit(&self, period: Period) -> bool {
        !self.site.retired && self.site.point(self.point_id).is_some_and(|point| point.limit(period).is_some())
    }
}

pub struct Judge<'a> {
    pub setting: Setting<'a>,
    pub watch: &'a mut LimitWatch,
    pub alarms: &'a mut Alarms,
    pub changes: &'a mut Vec<Change>,
}

impl Judge<'_> {
    pub fn take(&mut self, step: &Step) {
        match step {
            Step::MinuteEnded(minute) => self.find(Finding::of(Period::Minute, minute)),
            Step::HourEnded(hour) => {
                self.end_hour(hour);
                self.add_to_day(hour);
            }
            Step::HourBegan(time) => self.end_day_before(*time),
            Step::HourCalled(hour) => {
                let Some(EarlyCall { time, mean, at_least }) = hour.early_call else { return };
                self.find(Finding { time, mean: Some(mean), at_least, ..Finding::of(Period::Hour, &hour.measured) });
            }
        }
    }

    fn end_hour(&mut self, hour: &JudgedHour) {
        let average = &hour.measured.average;
        // An hour with gaps can raise the alarm, but is no evidence for clearing it.
        let mean = average.mean.filter(|_| average.status == Status::Valid || average.exceeds());
        self.find(Finding { mean, ..Finding::of(Period::Hour, &hour.measured) });
        if hour.further.minute_limit.is_none() {
            self.find(Finding { limit: None, ..Finding::of(Period::Minute, &hour.measured) });
        }
    }

    fn add_to_day(&mut self, hour: &JudgedHour) {
        let Measured { average, measure } = &hour.measured;
        let day = self.watch.day.get_or_insert_with(|| DaySoFar {
            span: self.setting.grid.span(Period::Day, average.span.start),
            terms: Terms {
                limit: hour.further.day_limit,
                least_availability: hour.least_availability,
                kg_per_unit_hour: None,
            },
            measure: *measure,
            ..DaySoFar::default()
        });
        if Status::LEFT_OUT.contains(&average.status) {
            day.stopped_hours += 1;
        }
        if let Some((_, mean)) = day.last_hour.filter(|(span, _)| *span != average.span) {
            day.valid.add(mean);
        }
        let mean = average.mean.filter(|_| average.status == Status::Valid);
        day.last_hour = mean.map(|mean| (average.span, mean * factor(*measure, day.measure)));

        let valid = day.valid_hours();
        let share = (Micros::from(valid.count) * HOUR) as f64 / day.span.duration() as f64;
        let is_certain = valid.mean().zip(day.terms.limit).is_some_and(|(mean, limit)| mean * share.min(1.0) > limit);
        if is_certain && average.span.end < day.span.end {
            let finding = day.finding(average.span.end, valid.mean());
            self.find(finding);
        }
    }

    fn end_day_before(&mut self, time: Micros) {
        let Some(day) = self.watch.day.take_if(|day| !day.span.contains(time)) else { return };
        // As with an hour, too few valid values can raise the alarm but not clear it.
        let valid = day.valid_hours();
        let operating = day.span.duration() / HOUR - Micros::from(day.stopped_hours);
        let is_valid = 100.0 * f64::from(valid.count) >= day.terms.least_availability * operating as f64;
        let mean = valid.mean().filter(|mean| is_valid || Some(*mean) > day.terms.limit);
        self.find(day.finding(day.span.end, mean));
    }

    fn find(&mut self, finding: Finding) {
        let Finding { period, time, .. } = finding;
        let Setting { site, applied, point_id, .. } = self.setting;
        // The period in which a limit is lifted still has it, but raises no alarm afterwards.
        let limit = finding.limit.filter(|_| time < applied || self.setting.has_limit(period));
        let message = match (finding.mean, limit) {
            (Some(mean), Some(limit)) if mean > limit => Some(self.describe(&finding, mean, limit)),
            (Some(mean), Some(limit)) if mean <= limit * (1.0 - site.alarms.hysteresis / 100.0) => None,
            (None, _) if finding.is_idle => None,
            (_, None) => None,
            _ => return,
        };
        let observation = Observation {
            kind: LIMIT_EXCEEDED,
            subject: point_id,
            part: period.as_str(),
            time,
            active: message.is_some(),
            message: &message.unwrap_or_default(),
            timing: if period == Period::Minute { Timing::Delayed(site.alarms.delay()) } else { Timing::AtOnce },
        };
        self.alarms.observe(observation, self.changes);
    }

    /// Adds an exceedance to its run, and tells the latest and the worst of that.
    fn describe(&mut self, finding: &Finding, mean: f64, limit: f64) -> String {
        let Setting { point_id, grid, number, .. } = self.setting;
        let period = finding.period.as_str();
        let run = &mut self.watch.runs[finding.period as usize];
        self.alarms.advance_subject(point_id, finding.time, self.changes);
        if !self.alarms.has_cause(LIMIT_EXCEEDED, point_id, period) {
            *run = Run::default();
        }
        let at_least = if finding.at_least { "at least " } else { "" };
        let text = format!("{at_least}{} {}", number(mean), finding.measure.label());
        let latest = Exceeded { start: finding.span.start, times_limit: mean / limit, text };
        if let Some(earlier) = run.latest.replace(latest.clone()).filter(|earlier| earlier.start != latest.start)
            && run.worst.as_ref().is_none_or(|worst| earlier.times_limit > worst.times_limit)
        {
            run.worst = Some(earlier);
        }

        let message = format!("the {period}'s mean is {}, above the limit of {}", latest.text, number(limit));
        let Some(earlier) = &run.worst else { return message };
        let worst = if latest.times_limit > earlier.times_limit { &latest } else { earlier };
        let when = |exceeded: &Exceeded| local(exceeded.start, grid.zone(exceeded.start));
        format!(
            "{message}, in the {period} from {}; the worst was {}, in the {period} from {}",
            when(&latest),
            worst.text,
            when(worst)
        )
    }
}
