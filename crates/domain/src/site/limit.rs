use serde::Deserialize;

use super::{Point, Problems};
use crate::Unit;

/// An emission limit on a point's averages.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub value: f64,
    /// The point's own unit, if left out.
    pub unit: Option<Unit>,
    #[serde(default)]
    pub period: Period,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Minute,
    #[default]
    Hour,
    Day,
}

impl Limit {
    /// The limit in the unit of the point's readings.
    pub fn at(&self, point: &Point) -> f64 {
        self.unit.unwrap_or(point.unit).convert(self.value, point.unit, &point.solvent)
    }

    pub(super) fn check(&self, point: &Point, problems: &mut Problems) {
        problems.positive(format_args!("a limit of point {:?}", point.id), self.value);
    }
}
