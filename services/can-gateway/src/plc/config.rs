//! Which of a PLC's registers mean what.

use std::collections::HashSet;

use canbus::Channel;
use domain::site::Problems;
use serde::Deserialize;

use super::codec::{Endian, Kind, Layout};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlcConfig {
    /// A host and a port.
    pub address: String,
    #[serde(default = "number::<_, 1>")]
    pub unit_id: u8,
    #[serde(default)]
    byte_order: Endian,
    #[serde(default)]
    word_order: Endian,
    #[serde(default = "number::<_, 2>")]
    pub timeout_seconds: f64,
    #[serde(default)]
    read: Vec<Variable>,
    pub control: Option<ControlConfig>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ControlConfig {
    pub plant: String,
    /// The PLC's switch, which is 0 for local.
    pub remote: Variable,
    /// A holding register.
    pub heartbeat: u16,
    #[serde(default = "number::<_, 120>")]
    pub max_age_seconds: f64,
    #[serde(default = "number::<_, 30>")]
    pub silence_seconds: f64,
    #[serde(default = "number::<_, 10>")]
    pub min_interval_seconds: f64,
    #[serde(rename = "setpoint")]
    pub setpoints: Vec<Variable>,
}

/// A number in the PLC: `raw * scale + offset`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub table: Table,
    pub register: u16,
    #[serde(default, rename = "type")]
    pub kind: Kind,
    /// One bit of a status word, 0 being the lowest.
    pub bit: Option<u8>,
    #[serde(default = "number::<_, 1>")]
    pub scale: f64,
    #[serde(default)]
    pub offset: f64,
    // A setpoint's limits. Nothing lies within limits that are NaN.
    #[serde(default = "unset")]
    pub min: f64,
    #[serde(default = "unset")]
    pub max: f64,
    #[serde(default = "unset")]
    pub max_step: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    #[default]
    Holding,
    Input,
    Coil,
    Discrete,
}

fn number<T: From<u8>, const N: u8>() -> T {
    N.into()
}

fn unset() -> f64 {
    f64::NAN
}

impl Variable {
    pub fn decode(&self, words: &[u16], layout: Layout) -> f64 {
        let raw = match (self.table, self.bit) {
            (Table::Coil | Table::Discrete, _) => words[0].into(),
            (_, Some(bit)) => (self.kind.decode(words, layout) as u16 >> bit & 1).into(),
            (_, None) => self.kind.decode(words, layout),
        };
        raw * self.scale + self.offset
    }

    pub fn encode(&self, value: f64, layout: Layout) -> Option<Vec<u16>> {
        self.kind.encode((value - self.offset) / self.scale, layout)
    }

    fn check(&self, name: &str, problems: &mut Problems) {
        let scaled = self.scale.is_normal() && self.offset.is_finite();
        problems.require(scaled, format_args!("{name}: scale must be a number other than 0, and offset a number"));
        let fits = self.register.checked_add(self.kind.registers() - 1).is_some();
        problems.require(fits, format_args!("{name} runs past register 65535"));
        problems.require(self.bit.is_none_or(|bit| bit < 16), format_args!("{name}: bit must be from 0 to 15"));
        let bit = self.bit.is_some() || matches!(self.table, Table::Coil | Table::Discrete);
        problems.require(!bit || self.kind == Kind::U16, format_args!("{name} is one bit, and takes no type"));
    }
}

impl PlcConfig {
    pub fn layout(&self) -> Layout {
        Layout { bytes: self.byte_order, words: self.word_order }
    }

    /// What is polled into scans.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.read.iter().chain(self.control.iter().flat_map(|control| &control.setpoints))
    }

    pub fn channels(&self) -> Vec<Channel> {
        self.variables().map(|variable| Channel { name: variable.name.clone(), unit: String::new() }).collect()
    }

    pub fn check(&self, problems: &mut Problems) {
        let port = self.address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        problems.require(port, format_args!("the PLC's address {:?} needs a port, usually :502", self.address));
        problems.positive("the PLC's timeout_seconds", self.timeout_seconds);
        problems.require(self.variables().next().is_some(), "[plc] needs a [[plc.read]] or a setpoint");
        for variable in self.variables() {
            problems.require(!variable.name.is_empty(), format_args!("register {} needs a name", variable.register));
            variable.check(&variable.name, problems);
        }
        for Variable { name, min, max, max_step, .. } in &self.read {
            let unlimited = min.is_nan() && max.is_nan() && max_step.is_nan();
            problems.require(unlimited, format_args!("{name} is only read, and takes no min, max or max_step"));
        }
        self.control.iter().for_each(|control| control.check(problems));
    }
}

impl ControlConfig {
    fn check(&self, problems: &mut Problems) {
        problems.id("plant", &self.plant);
        problems.positive("max_age_seconds", self.max_age_seconds);
        problems.positive("silence_seconds", self.silence_seconds);
        problems.positive("min_interval_seconds", self.min_interval_seconds);
        problems.require(!self.setpoints.is_empty(), "[plc.control] needs a setpoint");
        self.remote.check("remote", problems);
        for setpoint @ Variable { name, min, max, .. } in &self.setpoints {
            let whole = setpoint.table == Table::Holding && setpoint.bit.is_none();
            problems.require(whole, format_args!("{name} must be whole holding registers"));
            problems.positive(format_args!("the max_step of {name}"), setpoint.max_step);
            let held =
                [min, max].map(|limit| limit.is_finite() && setpoint.encode(*limit, Layout::default()).is_some());
            let problem =
                format_args!("{name} needs a min and a greater or equal max, which its type and scale can hold");
            problems.require(held == [true; 2] && min <= max, problem);
        }
        let holding = self.setpoints.iter().chain([&self.remote]).filter(|variable| variable.table == Table::Holding);
        let registers = holding.flat_map(|it| it.register..=it.register.saturating_add(it.kind.registers() - 1));
        let mut used = HashSet::from([self.heartbeat]);
        registers.for_each(|register| {
            problems.require(used.insert(register), format_args!("register {register} is used twice"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_a_scaled_number_or_one_bit() {
        let swapped = Layout { bytes: Endian::Little, ..Layout::default() };
        let decode = |keys: &str, word| {
            toml::from_str::<Variable>(&format!("register = 0\n{keys}")).unwrap().decode(&[word], swapped)
        };
        assert_eq!(decode("type = 'i16'\nscale = 0.5\noffset = 10", 0xFEFF), 9.0);
        assert_eq!(
            [decode("bit = 1", 0x0200), decode("bit = 1", 0xFDFF), decode("table = 'coil'", 1)],
            [1.0, 0.0, 1.0]
        );
    }
}
