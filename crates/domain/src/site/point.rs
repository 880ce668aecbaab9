use std::{
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
};

use serde::Deserialize;

use super::{Limit, MAX_TEXT_CHARACTERS, Problems, Running, Site, Subject};
use crate::{Measure, Solvent, Unit};

/// Normal cubic metres an hour, from a bench rig to beyond a power station's stack.
pub const AIRFLOWS: RangeInclusive<f64> = 0.01..=1e7;
pub const MAX_LIMITS: usize = 16;
const MAX_ARRAYS: usize = 8;
const MAX_ARRAY_CHANNELS: usize = 64;
const MAX_POINT_AMBIENTS: usize = 16;
/// Up to a week.
const WAITING_MINUTES: RangeInclusive<f64> = 0.0..=10_080.0;
/// Up to ten years.
const CHECK_DAYS: RangeInclusive<f64> = 1.0..=3650.0;
const FROZEN_HOURS: RangeInclusive<f64> = 0.0..=8760.0;
const PERIOD_SECONDS: RangeInclusive<f64> = 1.0..=3600.0;

/// A place where concentration is measured.
#[derive(Clone, Debug, Default, Deserialize)]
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
    /// A channel that holds the airflow, in the same unit. `airflow` stands in where it has no value.
    pub airflow_channel: Option<String>,
    /// How many modules an array's pattern stands for.
    pub modules: Option<u8>,
    /// Each sensor type's channels, a module at a time. If left out, those that the model in force names.
    #[serde(default)]
    pub arrays: BTreeMap<String, Channels>,
    /// The channels of temperature, humidity and the like.
    #[serde(default)]
    pub ambients: Vec<String>,
    /// A channel that already holds the concentration, in place of sensors and a model.
    pub analyser: Option<String>,
    /// The lowest and the highest value that the analyser can give.
    pub range: Option<[f64; 2]>,
    /// After so many hours of running on one value the analyser counts as frozen. Zero turns that off.
    pub frozen_hours: Option<f64>,
    /// The time between the source's values. If left out, it is taken from the scans' times.
    pub period_seconds: Option<u32>,
    pub running: Option<Running>,
    /// How long after standing idle the plant counts as starting up.
    #[serde(default)]
    pub start_up_minutes: u16,
    /// How long sensors need after a loss of power.
    pub warm_up_minutes: Option<u16>,
    /// How long readings stay good after a reference visit or a span check.
    pub check_days: Option<u16>,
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

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a list of channels, or a pattern such as \"pid_{n}\"")]
pub enum Channels {
    /// `{n}` stands for the module's position, counted from 1.
    Pattern(String),
    List(Vec<String>),
}

impl Channels {
    fn is_overlong_pattern(&self) -> bool {
        matches!(self, Self::Pattern(pattern) if pattern.chars().count() > MAX_TEXT_CHARACTERS)
    }
}

impl Point {
    /// That of its readings.
    pub fn measure(&self) -> Measure {
        Measure { unit: self.unit, solvent: self.solvent }
    }

    pub fn array(&self, name: &str) -> Option<Vec<String>> {
        Some(match self.arrays.get(name)? {
            Channels::List(channels) => channels.clone(),
            Channels::Pattern(pattern) => {
                (1..=self.modules.unwrap_or(0)).map(|module| pattern.replace("{n}", &module.to_string())).collect()
            }
        })
    }

    fn check_sensors(&self, problems: &mut Problems) {
        let mut require =
            |holds, problem: &str| problems.require(holds, format_args!("point {:?}: {problem}", self.id));
        require(self.analyser.is_none() || self.arrays.is_empty(), "it has both an analyser and arrays");
        let is_watched = self.range.is_some() || self.frozen_hours.is_some();
        require(self.analyser.is_some() || !is_watched, "`range` and `frozen_hours` are for an analyser");
        let is_range = |[low, high]: [f64; 2]| low < high && (high - low).is_finite();
        require(self.range.is_none_or(is_range), "`range` must be the lowest value and then the highest");
        if self.arrays.len() > MAX_ARRAYS || self.ambients.len() > MAX_POINT_AMBIENTS {
            require(false, &format!("it may have up to {MAX_ARRAYS} arrays and {MAX_POINT_AMBIENTS} ambients"));
            return;
        }
        // A pattern is spelled out once a module, so one that is already refused could fill the memory.
        if self.arrays.values().any(Channels::is_overlong_pattern) {
            return;
        }
        let mut channels = self.ambients.clone();
        for name in self.arrays.keys() {
            let array = self.array(name).unwrap_or_default();
            require(
                (1..=MAX_ARRAY_CHANNELS).contains(&array.len()),
                &format!("array {name:?} needs 1 to {MAX_ARRAY_CHANNELS} channels, or a pattern and `modules`"),
            );
            channels.extend(array);
        }
        let mut seen = HashSet::new();
        if let Some(twice) = channels.iter().find(|channel| !seen.insert(*channel)) {
            require(false, &format!("the channel {twice:?} is named twice"));
        }
    }

    pub(super) fn check(&self, site: &Site, problems: &mut Problems) {
        if let Err(problem) = site.subject(Subject::Gateway, &self.gateway) {
            problems.add(format_args!("point {:?}: {problem}", self.id));
        }
        for (key, value, allowed) in [
            ("airflow", self.airflow, AIRFLOWS),
            ("modules", self.modules.map(f64::from), 1.0..=MAX_ARRAY_CHANNELS as f64),
            ("start_up_minutes", Some(self.start_up_minutes.into()), WAITING_MINUTES),
            ("warm_up_minutes", self.warm_up_minutes.map(f64::from), WAITING_MINUTES),
            ("check_days", self.check_days.map(f64::from), CHECK_DAYS),
            ("frozen_hours", self.frozen_hours, FROZEN_HOURS),
            ("period_seconds", self.period_seconds.map(f64::from), PERIOD_SECONDS),
        ] {
            problems.within_if_given(format_args!("{key} of point {:?}", self.id), value, allowed);
        }
        self.check_sensors(problems);
        if let Some(running) = &self.running {
            running.check(&self.id, problems);
        }
        let count = self.limits.len();
        if count > MAX_LIMITS {
            problems.add(format_args!("point {:?} has {count} limits, and may have up to {MAX_LIMITS}", self.id));
        }
        for limit in &self.limits {
            limit.check(self, problems);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(keys: &str) -> Result<Site, String> {
        let text = format!("id = 's'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\n{keys}");
        Site::from_toml(&text).map_err(|error| error.to_string())
    }

    #[test]
    fn an_array_is_a_pattern_or_a_list() {
        let site = site("modules = 2\narrays = { pid = 'pid_{n}', mos = ['a'] }").unwrap();
        assert_eq!(site.points[0].array("pid").unwrap(), ["pid_1", "pid_2"]);
        assert_eq!(site.points[0].array("mos").unwrap(), ["a"]);
    }

    #[test]
    fn sensors_that_cannot_be_right_are_refused() {
        for (keys, cause) in [
            ("arrays = { pid = 'pid_{n}' }", "`modules`"),
            ("modules = 2\narrays = { pid = 'pid' }", "named twice"),
            ("analyser = 'fid'\narrays = { pid = ['a'] }", "both"),
            ("running = { by = 'plc', channel = 'on', above = 1 }", "above"),
            (
                "running = { by = 'fan_current', channel = 'fan', above = nan }",
                "fan current of point \"p\" must be from",
            ),
        ] {
            assert!(site(keys).unwrap_err().contains(cause), "{keys}");
        }
    }
}
