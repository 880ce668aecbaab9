use domain::{
    Unit,
    site::{Period, Point, Site},
};
use serde::{Deserialize, Serialize};

use crate::{Hours, Span, Status, Tally};

/// What a period is judged by: the description of its first reading, whatever the site's says by now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub limit: Option<f64>,
    /// Kilograms that an hour at one unit of concentration emits.
    pub kg_per_unit_hour: Option<f64>,
    pub least_availability: f64,
}

impl Terms {
    pub fn of(site: &Site, point: &Point, period: Period) -> Self {
        let milligrams = point.unit.convert(1.0, Unit::MilligramsPerNormalCubicMetre, &point.solvent);
        Self {
            limit: point.limit(period),
            kg_per_unit_hour: point.airflow.map(|airflow| airflow * milligrams / 1e6),
            least_availability: site.permit.least_availability,
        }
    }
}

/// Every value of a period, in whatever operating state: what a chart draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    pub values: u32,
    pub mean: f64,
    /// The means of the ends of the readings' intervals.
    pub low: f64,
    pub high: f64,
    pub least: f64,
    pub most: f64,
}

impl Band {
    pub(crate) fn join(self, other: Self) -> Self {
        let values = self.values + other.values;
        let mix = |own: f64, theirs: f64| own + (theirs - own) * f64::from(other.values) / f64::from(values);
        Self {
            values,
            mean: mix(self.mean, other.mean),
            low: mix(self.low, other.low),
            high: mix(self.high, other.high),
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Average {
    pub span: Span,
    pub status: Status,
    /// Also given where the period is not valid, as far as there are values.
    pub mean: Option<f64>,
    /// The values behind the mean, and how many of them are uncertain.
    pub values: u32,
    pub uncertain: u32,
    /// Some of the values were lower bounds, so the mean is one too.
    pub at_least: bool,
    pub limit: Option<f64>,
    pub emitted_kg: Option<f64>,
    pub band: Option<Band>,
}

impl Average {
    pub fn of_minute(span: Span, tally: &Tally, terms: &Terms) -> Self {
        let band = || {
            let (least, most) = tally.extremes?;
            let (mean, low, high) = (tally.shown.mean()?, tally.low.mean()?, tally.high.mean()?);
            Some(Band { values: tally.shown.count, mean, low, high, least, most })
        };
        Self {
            span,
            status: Status::of(&tally.states),
            mean: tally.counted.mean(),
            values: tally.counted.count,
            uncertain: tally.uncertain,
            at_least: tally.at_least > 0,
            limit: terms.limit,
            emitted_kg: None,
            band: band(),
        }
    }

    /// A day or a month: the mean of its valid hours.
    pub fn of_hours(span: Span, stored: &[Average], hours: &Hours, terms: &Terms) -> Self {
        let valid = || stored.iter().filter(|hour| hour.status == Status::Valid);
        let status = match hours.availability() {
            _ if stored.is_empty() => Status::NoData,
            None => Status::LEFT_OUT.into_iter().rev().max_by_key(|status| hours.with(*status)).unwrap_or(Status::Idle),
            Some(share) if share > 0.0 && share >= terms.least_availability => Status::Valid,
            Some(_) => Status::TooFewHours,
        };
        let total = valid().filter_map(|hour| hour.mean).reduce(|sum, mean| sum + mean);
        Self {
            span,
            status,
            mean: total.map(|total| total / valid().count() as f64),
            values: valid().map(|hour| hour.values).sum(),
            uncertain: valid().map(|hour| hour.uncertain).sum(),
            at_least: valid().any(|hour| hour.at_least),
            limit: terms.limit,
            emitted_kg: stored.iter().filter_map(|hour| hour.emitted_kg).reduce(|sum, kg| sum + kg),
            band: stored.iter().filter_map(|hour| hour.band).reduce(Band::join),
        }
    }

    pub fn exceeds(&self) -> bool {
        self.mean.zip(self.limit).is_some_and(|(mean, limit)| mean > limit)
    }

    pub fn uncertain_share(&self) -> Option<f64> {
        (self.values > 0).then(|| f64::from(self.uncertain) / f64::from(self.values))
    }

    /// The same average in a unit that is `factor` times smaller.
    pub fn scaled(mut self, factor: f64) -> Self {
        let band = self.band.iter_mut().flat_map(|b| [&mut b.mean, &mut b.low, &mut b.high, &mut b.least, &mut b.most]);
        band.chain(&mut self.mean).chain(&mut self.limit).for_each(|value| *value *= factor);
        self
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::testing::{TERMS, hour_of};

    fn day(kinds: &[(usize, &str)]) -> (Average, Hours) {
        let mut stored: Vec<_> = kinds.iter().flat_map(|(count, steps)| vec![hour_of(steps); *count]).collect();
        let day = Span { start: 0, end: domain::time::DAY };
        for (hour, span) in stored.iter_mut().zip(day.periods(Period::Hour, &TimeZone::UTC)) {
            hour.span = span;
        }
        let hours = Hours::count(&stored, day, &TimeZone::UTC);
        (Average::of_hours(Span::default(), &stored, &hours, &TERMS), hours)
    }

    #[test]
    fn a_day_is_the_mean_of_its_valid_hours_and_needs_three_quarters_of_those_that_ran() {
        let (idle, low, high, broken) = ("--- --- --- ---", "111 111 111 111", "--- --- --- 444", "999 xxx xxx xxx");
        let (average, hours) = day(&[(16, idle), (4, low), (2, high), (2, broken)]);
        assert_eq!((average.status, average.mean, hours.availability()), (Status::Valid, Some(20.0), Some(75.0)));
        assert_eq!(average.band.unwrap().most, 90.0);

        // One of the idle hours is silent instead.
        let (average, hours) = day(&[(15, idle), (4, low), (2, high), (2, broken)]);
        assert_eq!((average.status, average.mean), (Status::TooFewHours, Some(20.0)));
        assert_eq!(Status::DOWNTIME.map(|cause| hours.with(cause)), [1, 2, 0, 0]);

        assert_eq!(day(&[(24, idle)]).0.status, Status::Idle);
        assert_eq!(day(&[]).0.status, Status::NoData);
    }

    #[test]
    fn an_average_at_its_limit_does_not_exceed_it() {
        assert!(!hour_of("555 555 555 555").exceeds());
        assert!(hour_of("555 555 555 556").exceeds());
    }
}
