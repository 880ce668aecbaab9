use serde::{Deserialize, Serialize};

use crate::Solvent;

/// Litres that a mole of gas fills at one atmosphere.
const MOLAR_VOLUME_25C: f64 = 24.45;
const MOLAR_VOLUME_0C: f64 = 22.414;
const CARBON_MOLAR_MASS: f64 = 12.011;

/// A unit of concentration. All but the two carbon units need a solvent as their basis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[default]
    #[serde(rename = "ppm")]
    Ppm,
    #[serde(rename = "ppb")]
    Ppb,
    #[serde(rename = "ppmC")]
    PpmCarbon,
    /// At 25 °C.
    #[serde(rename = "mg/m3", alias = "mg/m³")]
    MilligramsPerCubicMetre,
    /// At 0 °C.
    #[serde(rename = "mg/Nm3", alias = "mg/Nm³")]
    MilligramsPerNormalCubicMetre,
    /// Carbon mass, at 0 °C.
    #[serde(rename = "mgC/Nm3", alias = "mgC/Nm³")]
    MilligramsCarbonPerNormalCubicMetre,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Ppm => "ppm",
            Self::Ppb => "ppb",
            Self::PpmCarbon => "ppmC",
            Self::MilligramsPerCubicMetre => "mg/m³",
            Self::MilligramsPerNormalCubicMetre => "mg/Nm³",
            Self::MilligramsCarbonPerNormalCubicMetre => "mgC/Nm³",
        }
    }

    /// The symbol with its basis where it needs one: "ppm as toluene", but "ppmC".
    pub fn label(self, solvent: &Solvent) -> String {
        match self {
            Self::PpmCarbon | Self::MilligramsCarbonPerNormalCubicMetre => self.symbol().to_owned(),
            _ => format!("{} as {}", self.symbol(), solvent.name),
        }
    }

    pub fn convert(self, value: f64, to: Unit, solvent: &Solvent) -> f64 {
        if self == to { value } else { value / self.per_ppm(solvent) * to.per_ppm(solvent) }
    }

    fn per_ppm(self, solvent: &Solvent) -> f64 {
        let carbons = f64::from(solvent.carbon_atoms);
        match self {
            Self::Ppm => 1.0,
            Self::Ppb => 1000.0,
            Self::PpmCarbon => carbons,
            Self::MilligramsPerCubicMetre => solvent.molar_mass / MOLAR_VOLUME_25C,
            Self::MilligramsPerNormalCubicMetre => solvent.molar_mass / MOLAR_VOLUME_0C,
            Self::MilligramsCarbonPerNormalCubicMetre => carbons * CARBON_MOLAR_MASS / MOLAR_VOLUME_0C,
        }
    }
}

/// A unit with its basis, such as ppm as toluene.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub unit: Unit,
    pub solvent: Solvent,
}

impl Measure {
    pub fn label(self) -> String {
        self.unit.label(&self.solvent)
    }

    /// The reverse of [`Self::label`]. A unit of carbon means the same with any solvent.
    pub fn from_label(label: &str) -> Option<Self> {
        let Some((unit, solvent)) = label.split_once(" as ") else {
            return Some(Self { unit: label.parse().ok()?, ..Self::default() });
        };
        Some(Self { unit: unit.parse().ok()?, solvent: solvent.parse().ok()? })
    }

    /// What turns a value in this measure into one in `other`. Between solvents the carbon is kept, which is what a
    /// flame ionisation analyser measures.
    pub fn factor_to(self, other: Self) -> f64 {
        if self == other {
            return 1.0;
        }
        if self.solvent == other.solvent {
            return self.unit.convert(1.0, other.unit, &self.solvent);
        }
        let carbon = self.unit.convert(1.0, Unit::PpmCarbon, &self.solvent);
        Unit::PpmCarbon.convert(carbon, other.unit, &other.solvent)
    }
}

impl std::str::FromStr for Unit {
    type Err = serde::de::value::Error;

    fn from_str(symbol: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(symbol))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_ppm_of_toluene_in_every_unit() {
        let toluene = Solvent::default();
        for (unit, expected) in [
            (Unit::PpmCarbon, 7.0),
            (Unit::MilligramsPerCubicMetre, 3.77),
            (Unit::MilligramsPerNormalCubicMetre, 4.11),
            (Unit::MilligramsCarbonPerNormalCubicMetre, 3.75),
        ] {
            let value = Unit::Ppm.convert(1.0, unit, &toluene);
            assert!((value - expected).abs() < 0.005, "{unit:?}: {value}");
            assert!((unit.convert(value, Unit::Ppb, &toluene) - 1000.0).abs() < 1e-9);
        }
    }
}
