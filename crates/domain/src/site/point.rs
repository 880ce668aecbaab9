use serde::Deserialize;

use super::{Limit, Problems, Site, Subject};
use crate::{Solvent, Unit};

/// A place where concentration is measured.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub id: String,
    #[serde(default)]
    pub side: Side,
    /// The gateway whose scans hold its sensors. May be left out where the site has one.
    #[serde(default)]
    pub gateway: String,
    /// The unit of its reference analyser, and so of its readings.
    #[serde(default)]
    pub unit: Unit,
    /// The compound that readings are stated as.
    #[serde(default)]
    pub solvent: Solvent,
    /// Normal cubic metres an hour while the plant runs.
    pub airflow: Option<f64>,
    #[serde(default, rename = "limit")]
    pub limits: Vec<Limit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Inlet,
    #[default]
    Outlet,
}

impl Point {
    pub(super) fn check(&self, site: &Site, problems: &mut Problems) {
        if let Err(problem) = site.subject(Subject::Gateway, &self.gateway) {
            problems.add(format_args!("point {:?}: {problem}", self.id));
        }
        if let Some(airflow) = self.airflow {
            problems.positive(format_args!("the airflow of point {:?}", self.id), airflow);
        }
        self.limits.iter().for_each(|limit| limit.check(self, problems));
    }
}
