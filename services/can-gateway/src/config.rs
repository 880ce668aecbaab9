//! The gateway's one settings file.

use std::{
    collections::HashSet,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::Context;
use canbus::{Bus, DEFAULT_PERIOD, Dbc, Scanner};
use domain::{
    Micros,
    site::{DescriptionError, Problems},
    time::SECOND,
};
use serde::{Deserialize, Serialize};

use crate::plc::{PlcConfig, RegistersConfig};

pub const PERIOD_SECONDS: RangeInclusive<f64> = 0.01..=3600.0;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub site: String,
    /// May be left out where the site has one gateway.
    #[serde(default)]
    pub gateway: String,
    pub period_seconds: Option<f64>,
    #[serde(default)]
    pub spool: SpoolConfig,
    /// The first is the one whose clock is believed.
    #[serde(default, rename = "centre")]
    pub centres: Vec<CentreConfig>,
    #[serde(default)]
    pub can: Vec<CanConfig>,
    pub plc: Option<PlcConfig>,
    pub registers: Option<RegistersConfig>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SpoolConfig {
    pub folder: PathBuf,
    pub max_mib: u32,
}

impl Default for SpoolConfig {
    fn default() -> Self {
        Self { folder: "spool".into(), max_mib: 1024 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CentreConfig {
    pub url: String,
    pub token_file: PathBuf,
    /// The certificate authority that signed the centre's certificate, if the system does not trust it.
    pub ca_file: Option<PathBuf>,
    /// Whether its advice may be written to the PLC.
    #[serde(default)]
    pub commands: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CanConfig {
    pub interface: String,
    /// That of the reference module, if left out.
    pub dbc: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
}

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text, path).with_context(|| path.display().to_string())
    }

    /// Reports all problems at once. Paths in `text` are taken from the folder of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, DescriptionError> {
        let mut config: Self = toml::from_str(text)?;
        let of_centres =
            config.centres.iter_mut().flat_map(|centre| [Some(&mut centre.token_file), centre.ca_file.as_mut()]);
        let named = of_centres.chain(config.can.iter_mut().map(|can| can.dbc.as_mut())).flatten();
        named.chain([&mut config.spool.folder]).for_each(|named| *named = path.parent().unwrap_or(path).join(&*named));
        let mut problems = Problems::default();
        config.check(&mut problems);
        problems.into_result(config)
    }

    pub fn period(&self) -> Micros {
        self.period_seconds.map_or(DEFAULT_PERIOD, micros)
    }

    /// Loads the DBC files.
    pub fn scanner(&self) -> anyhow::Result<Scanner> {
        let bus = |can: &CanConfig| {
            let dbc = can.dbc.as_deref().map_or_else(|| Ok(Dbc::reference()), Dbc::open)?;
            anyhow::Ok(Bus { dbc, prefix: can.prefix.clone() })
        };
        let buses = self.can.iter().map(bus).collect::<Result<_, _>>()?;
        // The PLC is polled faster than scans are made, and must not be taken for a burst.
        let period = (self.period_seconds.is_some() || self.plc.is_some()).then(|| self.period());
        Ok(Scanner::new(buses, self.plc.as_ref().map_or_else(Vec::new, PlcConfig::channels), period)?)
    }

    fn check(&self, problems: &mut Problems) {
        problems.id("site", &self.site);
        if !self.gateway.is_empty() {
            problems.id("gateway", &self.gateway);
        }
        let period = self.period_seconds.is_none_or(|seconds| PERIOD_SECONDS.contains(&seconds));
        problems.require(period, "period_seconds must be from 0.01 to 3600");
        problems.require(self.spool.max_mib > 0, "the spool's max_mib must be at least 1");
        let mut seen = HashSet::new();
        for name in self.centres.iter().map(|centre| &centre.url).chain(self.can.iter().map(|can| &can.interface)) {
            problems.require(seen.insert(name), format_args!("{name} is listed twice"));
        }
        let commanding = self.centres.iter().filter(|centre| centre.commands).count();
        let controls = self.plc.as_ref().is_some_and(|plc| plc.control.is_some());
        problems.require(commanding <= 1, "only one centre may have commands = true");
        problems.require(commanding > 0 || !controls, "[plc.control] needs a centre with commands = true");
        self.plc.iter().for_each(|plc| plc.check(problems));
        self.registers.iter().for_each(|registers| registers.check(problems));
    }
}

pub fn micros(seconds: f64) -> Micros {
    (seconds * SECOND as f64).round() as Micros
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_example_loads_with_paths_beside_it() {
        let config = Config::parse(include_str!("../gateway.example.toml"), Path::new("/box/gateway.toml")).unwrap();
        assert_eq!(config.centres[0].token_file, Path::new("/box/centre-1.token"));
        let scanner = config.scanner().unwrap();
        assert!(scanner.channels().iter().any(|channel| channel.name == "rotor_speed"));
    }

    #[test]
    fn all_problems_are_reported_at_once() {
        let text = include_str!("../gateway.example.toml")
            .replace("commands = false", "commands = true")
            .replace("max_step = 0.2", "max_step = nan")
            .replace("heartbeat = 110", "heartbeat = 101");
        let message = Config::parse(&text, Path::new("gateway.toml")).unwrap_err().to_string();
        for cause in ["only one centre", "max_step", "register 101"] {
            assert!(message.contains(cause), "{message}");
        }
    }
}
