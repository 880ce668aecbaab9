use domain::{Micros, OperatingState};
use serde::{Deserialize, Serialize};

use crate::{Average, Counted, Span, Status, Terms, pace::Pace};

/// What the averages need of a reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub time: Micros,
    /// None where the reading is bad.
    pub value: Option<f64>,
    /// The ends of its interval.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub uncertain: bool,
    /// The true value may be higher.
    pub at_least: bool,
    pub state: OperatingState,
    /// It was taken in maintenance or a check that is downtime of the monitor, as the plant ran or may have.
    pub is_check: bool,
    /// The time between its source's values. Zero if that is a minute or less.
    pub period: Micros,
    /// Normal cubic metres an hour, where that is measured.
    pub airflow: Option<f64>,
}

impl Sample {
    /// Its time or, where a slow source has stamped it a little early, the start of its quarter of an hour.
    pub fn counted_time(&self) -> Micros {
        self.pace().counted_time(self.time)
    }

    pub(crate) fn pace(&self) -> Pace {
        Pace::of(self.period)
    }

    /// The same sample in a unit that is `factor` times smaller.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        let scale = |value: Option<f64>| value.map(|value| value * factor);
        Self { value: scale(self.value), low: scale(self.low), high: scale(self.high), ..self }
    }

    pub(crate) fn finite_value(&self) -> Option<f64> {
        self.value.filter(|value| value.is_finite())
    }

    /// Whether its value belongs in an average. One taken in an unknown state does, so that a lost fan signal
    /// hides no exceedance.
    pub(crate) fn counts(&self) -> bool {
        matches!(self.state, OperatingState::Running | OperatingState::Unknown)
    }
}

/// A sum in billionths. Integers add to the same bits in any order, however a restart or late data splits them up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sum {
    pub count: u32,
    billionths: i128,
}

impl Sum {
    const SCALE: f64 = 1e9;

    pub fn add(&mut self, value: f64) {
        self.merge(&Self { count: 1, billionths: i128::from((value * Self::SCALE + 0.5f64.copysign(value)) as i64) });
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.billionths += other.billionths;
    }

    pub fn scale(&mut self, factor: f64) {
        self.billionths = (self.billionths as f64 * factor).round() as i128;
    }

    /// What is left without `part`.
    pub fn without(&self, part: &Self) -> Self {
        Self { count: self.count.saturating_sub(part.count), billionths: self.billionths - part.billionths }
    }

    pub fn total(&self) -> f64 {
        self.billionths as f64 / Self::SCALE
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.billionths as f64 / f64::from(self.count) / Self::SCALE)
    }
}

/// How many readings were taken in each operating state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct States {
    pub running: u32,
    pub idle: u32,
    pub start_up: u32,
    pub maintenance: u32,
    pub unknown: u32,
    /// Those of `running` that have a value.
    pub valid: u32,
}

impl States {
    pub fn add(&mut self, sample: &Sample) {
        *match sample.state {
            OperatingState::Running => &mut self.running,
            OperatingState::Idle => &mut self.idle,
            OperatingState::StartUp => &mut self.start_up,
            OperatingState::Maintenance => &mut self.maintenance,
            OperatingState::Unknown => &mut self.unknown,
        } += 1;
        self.valid += u32::from(sample.state == OperatingState::Running && sample.finite_value().is_some());
    }

    pub fn merge(&mut self, other: &Self) {
        self.running += other.running;
        self.idle += other.idle;
        self.start_up += other.start_up;
        self.maintenance += other.maintenance;
        self.unknown += other.unknown;
        self.valid += other.valid;
    }

    pub fn readings(&self) -> u32 {
        self.running + self.idle + self.start_up + self.maintenance + self.unknown
    }

    /// Whether the plant ran, or may have: silence is not idleness.
    pub fn operating(&self) -> bool {
        self.running + self.unknown > 0 || self.readings() == 0
    }
}

/// All that an average needs to know of the readings of one period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub(crate) states: States,
    /// The values that count towards the average.
    pub(crate) counted: Sum,
    pub(crate) uncertain: u32,
    pub(crate) at_least: u32,
    /// Left out of the average, but emitted all the same.
    pub(crate) start_up: Sum,
    /// Every value, in whatever state, for charts.
    pub(crate) shown: Sum,
    pub(crate) low: Sum,
    pub(crate) high: Sum,
    pub(crate) extremes: Option<(f64, f64)>,
}

impl Tally {
    pub fn add(&mut self, sample: &Sample) {
        self.states.add(sample);
        let Some(value) = sample.finite_value() else { return };
        if sample.counts() {
            self.counted.add(value);
            self.uncertain += u32::from(sample.uncertain);
            self.at_least += u32::from(sample.at_least);
        } else if sample.state == OperatingState::StartUp {
            self.start_up.add(value);
        }
        let end = |end: Option<f64>| end.filter(|end| end.is_finite()).unwrap_or(value);
        self.shown.add(value);
        self.low.add(end(sample.low));
        self.high.add(end(sample.high));
        self.widen((value, value));
    }

    pub fn merge(&mut self, other: &Self) {
        self.states.merge(&other.states);
        self.counted.merge(&other.counted);
        self.uncertain += other.uncertain;
        self.at_least += other.at_least;
        self.start_up.merge(&other.start_up);
        self.shown.merge(&other.shown);
        self.low.merge(&other.low);
        self.high.merge(&other.high);
        if let Some(extremes) = other.extremes {
            self.widen(extremes);
        }
    }

    /// Restates it in a unit that is `factor` times smaller.
    pub fn scale(&mut self, factor: f64) {
        for sum in [&mut self.counted, &mut self.start_up, &mut self.shown, &mut self.low, &mut self.high] {
            sum.scale(factor);
        }
        self.extremes = self.extremes.map(|(least, most)| (least * factor, most * factor));
    }

    fn widen(&mut self, (least, most): (f64, f64)) {
        self.extremes = Some(self.extremes.map_or((least, most), |own| (own.0.min(least), own.1.max(most))));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MinuteTally {
    pub(crate) tally: Tally,
    /// Readings for which [`Sample::is_check`] holds.
    pub(crate) checks: u32,
}

impl MinuteTally {
    pub(crate) fn add(&mut self, sample: &Sample) {
        self.tally.add(sample);
        self.checks += u32::from(sample.is_check);
    }
}

impl Counted for MinuteTally {
    fn merge(&mut self, later: &Self) {
        self.tally.merge(&later.tally);
        self.checks += later.checks;
    }

    fn scale(&mut self, factor: f64) {
        self.tally.scale(factor);
    }

    fn average(&self, span: Span, terms: &Terms) -> Average {
        let mut average = Average::of_minute(span, &self.tally, terms);
        if average.status == Status::Maintenance && self.checks > 0 {
            average.status = Status::Checks;
        }
        average
    }
}
