use domain::{site::Period, time::HOUR};
use jiff::tz::TimeZone;

use crate::{Average, Span, tally::States};

/// Whether an average is valid and, if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Valid,
    Idle,
    StartUp,
    Maintenance,
    NoData,
    BadReadings,
    UnknownState,
    /// Maintenance or a check while the plant ran has left too few valid points.
    Checks,
    /// A day or month with too small a share of valid hours.
    TooFewHours,
}

impl Status {
    /// Hours that are no operating hours.
    pub const LEFT_OUT: [Self; 3] = [Self::Idle, Self::StartUp, Self::Maintenance];
    /// Operating hours that are not valid.
    pub const DOWNTIME: [Self; 4] = [Self::NoData, Self::BadReadings, Self::UnknownState, Self::Checks];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Idle => "idle",
            Self::StartUp => "start_up",
            Self::Maintenance => "maintenance",
            Self::NoData => "no_data",
            Self::BadReadings => "bad_readings",
            Self::UnknownState => "unknown_state",
            Self::Checks => "checks",
            Self::TooFewHours => "too_few_hours",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Valid, Self::TooFewHours].into_iter().chain(Self::LEFT_OUT).chain(Self::DOWNTIME);
        all.find(|status| status.as_str() == name)
    }

    /// Of a minute or a quarter, which needs one valid point.
    pub(crate) fn of(states: &States) -> Self {
        match states {
            States { valid: 1.., .. } => Self::Valid,
            States { running: 1.., .. } => Self::BadReadings,
            States { unknown: 1.., .. } => Self::UnknownState,
            States { maintenance: 1.., .. } => Self::Maintenance,
            States { start_up: 1.., .. } => Self::StartUp,
            States { idle: 1.., .. } => Self::Idle,
            _ => Self::NoData,
        }
    }
}

/// A count of hours by status.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hours([u32; Status::TooFewHours as usize + 1]);

impl Hours {
    pub fn with(&self, status: Status) -> u32 {
        self.0[status as usize]
    }

    pub fn downtime(&self) -> u32 {
        Status::DOWNTIME.iter().map(|cause| self.with(*cause)).sum()
    }

    pub fn operating(&self) -> u32 {
        self.with(Status::Valid) + self.downtime()
    }

    /// `hours` in percent of the operating hours, if there were any.
    pub fn percent(&self, hours: u32) -> Option<f64> {
        (self.operating() > 0).then(|| 100.0 * f64::from(hours) / f64::from(self.operating()))
    }

    pub fn availability(&self) -> Option<f64> {
        self.percent(self.with(Status::Valid))
    }

    /// Counts `stored` hours, oldest first, and those of `monitored` that are missing as hours without data.
    pub fn count(stored: &[Average], monitored: Span, zone: &TimeZone) -> Self {
        Self::count_in_service(stored, monitored, &[], zone)
    }

    /// As [`Self::count`], but a missing hour that touches a span `out_of_service` is no operating hour.
    pub fn count_in_service(stored: &[Average], monitored: Span, out_of_service: &[Span], zone: &TimeZone) -> Self {
        let mut hours = Self::default();
        let mut gap_start = monitored.start;
        for hour in stored {
            hours.0[hour.status as usize] += 1;
            hours.count_gap(Span { start: gap_start, end: hour.span.start.min(monitored.end) }, out_of_service, zone);
            gap_start = gap_start.max(hour.span.end);
        }
        hours.count_gap(Span { start: gap_start, ..monitored }, out_of_service, zone);
        hours
    }

    /// The hours around a gap may be those of a zone that is half an hour off. Then only whole hours are missing.
    fn count_gap(&mut self, mut gap: Span, out_of_service: &[Span], zone: &TimeZone) {
        while gap.start < gap.end {
            let mut hour = Span::of(Period::Hour, gap.start, zone);
            if hour.start != gap.start {
                hour = Span { start: gap.start, end: gap.start.saturating_add(HOUR) };
            }
            if hour.end <= gap.end && !out_of_service.iter().any(|out| out.overlaps(hour)) {
                self.0[Status::NoData as usize] += 1;
            }
            gap.start = hour.end;
        }
    }
}
