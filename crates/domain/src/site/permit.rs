use serde::Deserialize;

use super::Problems;

/// What the site's permit asks of its monitoring. Shares are in percent.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permit {
    /// A day or a month needs this share of valid hours.
    pub least_availability: f64,
    /// This share of the operating hours above a limit calls for a full report.
    pub reportable_excess: f64,
    /// This share of monitor downtime calls for a full report.
    pub reportable_downtime: f64,
    pub valid_hour: ValidHour,
    /// The share that [`ValidHour::Share`] asks for.
    pub least_readings: f64,
    /// Maintenance and checks while the plant runs are operating time in which the monitor is down.
    pub maintenance_is_downtime: bool,
    /// Start-up is taken as running.
    pub start_up_counts: bool,
    /// If not, an uncertain reading is taken as a bad one, unless it is a lower bound.
    pub uncertain_counts: bool,
}

/// What makes an hour valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValidHour {
    /// A valid reading in each quarter in which the plant ran, as in 40 CFR 60.13(h)(2).
    Quarters,
    /// A share of the readings expected while the plant ran.
    Share,
}

impl Default for Permit {
    fn default() -> Self {
        Self {
            least_availability: 75.0,
            reportable_excess: 1.0,
            reportable_downtime: 5.0,
            valid_hour: ValidHour::Quarters,
            least_readings: 66.7,
            maintenance_is_downtime: true,
            start_up_counts: false,
            uncertain_counts: true,
        }
    }
}

impl Permit {
    pub(super) fn check(&self, problems: &mut Problems) {
        problems.within("permit.least_availability", self.least_availability, 0.0..=100.0);
        problems.within("permit.reportable_excess", self.reportable_excess, 0.0..=100.0);
        problems.within("permit.reportable_downtime", self.reportable_downtime, 0.0..=100.0);
        problems.within("permit.least_readings", self.least_readings, 0.0..=100.0);
    }
}
