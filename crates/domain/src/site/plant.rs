use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DescriptionError, Problems, texts};
use crate::time::{MINUTE, Micros, SECOND};

pub const MAX_SETPOINTS: usize = 16;
pub const MAX_AMBIENTS: usize = 32;
pub const MAX_OUTCOMES: usize = 32;

/// A plant with setpoints, such as a rotor concentrator: a plant file, or a site file's `[[plant]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plant {
    /// A plant file may leave it out.
    #[serde(default)]
    pub id: String,
    /// The gateway whose scans carry the plant's variables. If left out, any that does; SCADA can push them too.
    pub gateway: Option<String>,
    /// How sure advice must be, at the least, that each limit holds.
    #[serde(default = "default_confidence")]
    pub confidence: f64,
    /// Margins widen beyond `confidence` until they have cost about this percentage.
    #[serde(default = "default_safety_budget")]
    pub safety_budget_percent: f64,
    /// The least saving, in percent of the cost, that is worth a move.
    #[serde(default = "default_min_saving")]
    pub min_saving_percent: f64,
    /// How long outcomes take to follow a move.
    pub settle_minutes: Option<f64>,
    /// Plant state older than this gives no move, and advice expires after as long.
    #[serde(default = "default_stale_seconds")]
    pub stale_seconds: f64,
    /// Whether a better model, learnt from the plant's own records, may replace the one in force.
    #[serde(default = "yes")]
    pub learn: bool,
    /// For a simulated site that runs faster than the clock: its state is fresh when it arrives, whatever its time.
    #[serde(default)]
    pub accelerated: bool,
    #[serde(default, rename = "setpoint")]
    pub setpoints: Vec<Setpoint>,
    #[serde(default, rename = "ambient")]
    pub ambients: Vec<Ambient>,
    #[serde(default, rename = "outcome")]
    pub outcomes: Vec<Outcome>,
}

/// Something that can be set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setpoint {
    pub name: String,
    pub unit: Option<String>,
    /// Its channel in the gateway's scans, if that is not its name.
    pub channel: Option<String>,
    pub min: f64,
    pub max: f64,
    /// The most that one advice may change it by.
    pub max_step: Option<f64>,
    /// A change smaller than this is no change.
    pub dead_band: Option<f64>,
    /// The cost of a move, per squared unit.
    #[serde(default)]
    pub move_penalty: f64,
    /// Where it stands when run by hand. Savings are counted against this.
    pub manual: Option<f64>,
}

/// Something that affects the plant and cannot be set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ambient {
    pub name: String,
    pub unit: Option<String>,
    pub channel: Option<String>,
}

/// Something that follows from the setpoints and the ambients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    pub name: String,
    pub unit: Option<String>,
    pub channel: Option<String>,
    /// What one unit of it costs. Negative for something of which more is better.
    #[serde(default)]
    pub cost: f64,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    /// The harm of passing a limit, per squared unit.
    #[serde(default = "default_penalty")]
    pub penalty: f64,
}

fn yes() -> bool {
    true
}

fn default_confidence() -> f64 {
    0.95
}

fn default_safety_budget() -> f64 {
    3.5
}

fn default_min_saving() -> f64 {
    0.5
}

fn default_stale_seconds() -> f64 {
    120.0
}

fn default_penalty() -> f64 {
    10.0
}

impl Setpoint {
    pub fn span(&self) -> f64 {
        self.max - self.min
    }

    /// The stated dead band, or half a percent of the range, but never so much that it swallows a whole step.
    pub fn dead_band(&self) -> f64 {
        self.dead_band.unwrap_or((0.005 * self.span()).min(self.max_step.unwrap_or(f64::INFINITY) / 4.0))
    }
}

impl Plant {
    /// Reads and checks a plant file, reporting all of its problems at once.
    pub fn from_toml(text: &str) -> Result<Self, DescriptionError> {
        let plant: Self = toml::from_str(text)?;
        let mut problems = Problems::default();
        texts::check(text, &mut problems)?;
        plant.check_variables(&mut problems);
        problems.into_result(plant)
    }

    /// Setpoints, then ambients, then outcomes: the order of a record's values.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables().map(|(name, _)| name.as_str())
    }

    /// The scan channel of each variable, in the order of [`Self::names`].
    pub fn channels(&self) -> impl Iterator<Item = &str> {
        self.variables().map(|(name, channel)| channel.as_deref().unwrap_or(name))
    }

    /// How many of a record's values are setpoints and ambients.
    pub fn inputs(&self) -> usize {
        self.setpoints.len() + self.ambients.len()
    }

    /// The cost of these outcomes.
    pub fn cost(&self, outcomes: &[f64]) -> f64 {
        let priced = self.outcomes.iter().zip(outcomes).filter(|(outcome, _)| outcome.cost != 0.0);
        priced.map(|(outcome, value)| outcome.cost * value).sum()
    }

    /// The one outcome that has a cost, where there is just one: costs can then be given in its terms.
    pub fn priced_outcome(&self) -> Option<&Outcome> {
        let mut priced = self.outcomes.iter().filter(|outcome| outcome.cost != 0.0);
        priced.next().filter(|_| priced.next().is_none())
    }

    /// Values by name in the order of [`Self::names`], with NaN for what is left out.
    pub fn ordered(&self, named: &BTreeMap<String, f64>) -> Vec<f64> {
        self.names().map(|name| named.get(name).copied().unwrap_or(f64::NAN)).collect()
    }

    /// The values of the first `count` variables in order, from values by name. An error names what is wrong.
    pub fn arrange(&self, named: &BTreeMap<String, f64>, count: usize) -> Result<Vec<f64>, String> {
        if let Some(unknown) = named.keys().find(|key| self.names().all(|name| name != *key)) {
            return Err(format!(
                "the plant has no {unknown:.80}; it has {}",
                self.names().collect::<Vec<_>>().join(", ")
            ));
        }
        if let Some((name, value)) = named.iter().find(|(_, value)| !value.is_finite()) {
            return Err(format!("{name} is {value}, not a finite number"));
        }
        self.names()
            .take(count)
            .map(|name| named.get(name).copied().ok_or_else(|| format!("{name} is missing")))
            .collect()
    }

    /// Whether any setpoint differs between two settings by more than its dead band.
    pub fn moved(&self, from: &[f64], to: &[f64]) -> bool {
        self.setpoints.iter().zip(from).zip(to).any(|((setpoint, from), to)| (to - from).abs() > setpoint.dead_band())
    }

    pub fn settle_time(&self) -> Micros {
        (self.settle_minutes.unwrap_or(15.0) * MINUTE as f64) as Micros
    }

    pub fn stale_after(&self) -> Micros {
        (self.stale_seconds * SECOND as f64) as Micros
    }

    fn variables(&self) -> impl Iterator<Item = (&String, &Option<String>)> {
        (self.setpoints.iter().map(|setpoint| (&setpoint.name, &setpoint.channel)))
            .chain(self.ambients.iter().map(|ambient| (&ambient.name, &ambient.channel)))
            .chain(self.outcomes.iter().map(|outcome| (&outcome.name, &outcome.channel)))
    }
}

impl Outcome {
    /// Such as `energy (kW)`.
    pub fn label(&self) -> String {
        self.unit.as_ref().map_or(self.name.clone(), |unit| format!("{} ({unit})", self.name))
    }

    /// Whether a value is within the limits.
    pub fn allows(&self, value: f64) -> bool {
        self.at_least.is_none_or(|least| value >= least) && self.at_most.is_none_or(|most| value <= most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    const TABLES: &str = "[[setpoint]]\nname = 'fan'\nmin = 30\nmax = 55\nchannel = 'plc.fan'\n\
                          [[ambient]]\nname = 'voc'\n[[outcome]]\nname = 'energy'\ncost = 2\n";

    #[test]
    fn a_plant_file_and_a_site_file_hold_the_same_tables() {
        let file = Plant::from_toml(TABLES).unwrap();
        let site = format!("id = 'north'\n[[plant]]\nid = 'rotor'\n{}", TABLES.replace("[[", "[[plant."));
        assert_eq!(Site::from_toml(&site).unwrap().plants[0], Plant { id: "rotor".into(), ..file.clone() });
        assert_eq!(file.channels().collect::<Vec<_>>(), ["plc.fan", "voc", "energy"]);
        assert_eq!(file.cost(&[4.0]), 8.0);
    }

    #[test]
    fn every_problem_is_named() {
        let text =
            format!("confidence = 95\n{TABLES}at_least = 3\nat_most = 2").replace("55", "5").replace("voc", "fan");
        let message = Plant::from_toml(&text).unwrap_err().to_string();
        for cause in ["confidence", "min (30)", "twice", "at_least must be below"] {
            assert!(message.contains(cause), "{message}");
        }
        assert!(Plant::from_toml(&format!("{TABLES}at_mots = 1")).unwrap_err().to_string().contains("at_mots"));
        assert!(Plant::from_toml("").unwrap_err().to_string().contains("0 [[setpoint]]"));
    }
}
