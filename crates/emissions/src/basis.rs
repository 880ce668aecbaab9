//! What the averages take from a site's description.

use domain::{
    Measure, Solvent, Unit,
    site::{Period, Point, Site, ValidHour},
};
use serde::{Deserialize, Serialize};

use crate::Terms;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Measure")]
pub(crate) struct StoredMeasure {
    unit: Unit,
    solvent: Solvent,
}

/// A point under one revision of the description. A period has the basis of its first reading.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub(crate) measure: Measure,
    pub(crate) minute: Terms,
    pub(crate) hour: Terms,
    pub(crate) further: FurtherTerms,
    /// Grams that a normal cubic metre holds at one unit of concentration.
    pub(crate) grams_per_unit: f64,
    /// Minutes are stored however slow the source is.
    pub(crate) needs_minutes: bool,
}

/// What an hour keeps beside its own [`Terms`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FurtherTerms {
    pub minute_limit: Option<f64>,
    /// A day has that of its first hour.
    pub day_limit: Option<f64>,
    /// The percent of its expected readings that the hour needs. `None` where it needs one in each quarter.
    pub least_readings: Option<f64>,
}

impl Basis {
    pub fn of(site: &Site, point: &Point) -> Self {
        let permit = &site.permit;
        Self {
            measure: point.measure(),
            minute: Terms::of(site, point, Period::Minute),
            hour: Terms::of(site, point, Period::Hour),
            further: FurtherTerms {
                minute_limit: point.limit(Period::Minute),
                day_limit: point.limit(Period::Day),
                least_readings: (permit.valid_hour == ValidHour::Share).then_some(permit.least_readings),
            },
            grams_per_unit: point.unit.convert(1.0, Unit::MilligramsPerNormalCubicMetre, &point.solvent) / 1e3,
            needs_minutes: point.has_limit_on_minutes(),
        }
    }

    /// A point that the site no longer has is left without any terms.
    pub fn of_point(site: &Site, point_id: &str) -> Self {
        site.point(point_id).map(|point| Self::of(site, point)).unwrap_or_default()
    }

    pub fn has_limits(&self) -> bool {
        self.minute.limit.or(self.hour.limit).or(self.further.day_limit).is_some()
    }

    /// For an hour that was stored without any, in that hour's measure.
    pub(crate) fn further_in(&self, measure: Measure) -> FurtherTerms {
        let convert = |limit: Option<f64>| limit.map(|limit| limit * factor(self.measure, measure));
        FurtherTerms {
            minute_limit: convert(self.further.minute_limit),
            day_limit: convert(self.further.day_limit),
            least_readings: None,
        }
    }
}

/// [`Measure::factor_to`], without the work in the usual case.
pub(crate) fn factor(from: Measure, to: Measure) -> f64 {
    if from == to { 1.0 } else { from.factor_to(to) }
}
