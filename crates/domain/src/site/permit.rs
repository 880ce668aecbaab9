use serde::Deserialize;

use super::Problems;

/// What the site's permit asks of its monitoring, in percent of operating hours.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permit {
    /// A day or a month needs this share of valid hours.
    pub least_availability: f64,
    /// This share above a limit calls for a full report.
    pub reportable_excess: f64,
    /// This share of monitor downtime calls for a full report.
    pub reportable_downtime: f64,
}

impl Default for Permit {
    fn default() -> Self {
        Self { least_availability: 75.0, reportable_excess: 1.0, reportable_downtime: 5.0 }
    }
}

impl Permit {
    pub(super) fn check(&self, problems: &mut Problems) {
        problems.within("permit.least_availability", self.least_availability, 0.0..=100.0);
        problems.within("permit.reportable_excess", self.reportable_excess, 0.0..=100.0);
        problems.within("permit.reportable_downtime", self.reportable_downtime, 0.0..=100.0);
    }
}
