use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The compound that a concentration is stated as. Files name it; its constants come from the table here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solvent {
    pub name: &'static str,
    /// Grams a mole.
    pub molar_mass: f64,
    pub carbon_atoms: u8,
    /// What decides how much of it carbon holds. `None` for a gas, which carbon beds are not built for.
    pub liquid: Option<Liquid>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Liquid {
    /// Grams a cubic centimetre.
    pub density: f64,
    /// Molar polarisability, in cubic centimetres a mole.
    pub polarisability: f64,
    /// Kilopascals at 25 °C.
    vapour_pressure: f64,
    /// Kilojoules a mole.
    heat_of_vaporisation: f64,
}

impl Liquid {
    /// The ppm that saturate air at one atmosphere, by Clausius-Clapeyron.
    pub fn saturation_ppm(&self, kelvin: f64) -> f64 {
        let change = self.heat_of_vaporisation * 1000.0 / 8.314 * (1.0 / 298.15 - 1.0 / kelvin);
        self.vapour_pressure * change.exp() / 101.325 * 1e6
    }
}

const fn gas(name: &'static str, molar_mass: f64, carbon_atoms: u8) -> Solvent {
    Solvent { name, molar_mass, carbon_atoms, liquid: None }
}

const fn solvent(name: &'static str, molar_mass: f64, carbon_atoms: u8, liquid: [f64; 4]) -> Solvent {
    let [density, polarisability, vapour_pressure, heat_of_vaporisation] = liquid;
    let liquid = Some(Liquid { density, polarisability, vapour_pressure, heat_of_vaporisation });
    Solvent { name, molar_mass, carbon_atoms, liquid }
}

const KNOWN: &[Solvent] = &[
    solvent("toluene", 92.14, 7, [0.867, 31.1, 3.79, 38.0]),
    solvent("m-xylene", 106.17, 8, [0.864, 36.0, 1.11, 42.7]),
    solvent("ethylbenzene", 106.17, 8, [0.867, 35.8, 1.28, 42.2]),
    solvent("benzene", 78.11, 6, [0.877, 26.2, 12.7, 33.8]),
    solvent("cumene", 120.19, 9, [0.862, 40.4, 0.61, 45.1]),
    solvent("mesitylene", 120.19, 9, [0.865, 40.8, 0.33, 47.5]),
    solvent("styrene", 104.15, 8, [0.906, 36.4, 0.85, 43.9]),
    solvent("hexane", 86.18, 6, [0.659, 29.9, 20.2, 31.6]),
    solvent("butyl acetate", 116.16, 6, [0.882, 31.6, 1.53, 43.9]),
    solvent("ethyl acetate", 88.11, 4, [0.901, 22.3, 12.6, 35.6]),
    solvent("butanol", 74.12, 4, [0.81, 22.1, 0.89, 52.4]),
    solvent("propanol", 60.1, 3, [0.803, 17.5, 2.8, 47.5]),
    solvent("isopropanol", 60.1, 3, [0.786, 17.6, 6.02, 45.4]),
    solvent("ethanol", 46.07, 2, [0.789, 12.9, 7.87, 42.3]),
    solvent("acetone", 58.08, 3, [0.791, 16.2, 30.8, 31.0]),
    solvent("methyl ethyl ketone", 72.11, 4, [0.805, 20.7, 12.1, 34.8]),
    solvent("methyl isobutyl ketone", 100.16, 6, [0.801, 30.0, 2.64, 40.6]),
    gas("isobutylene", 56.11, 4),
    gas("propane", 44.10, 3),
    gas("carbon monoxide", 28.01, 1),
];

impl Default for Solvent {
    fn default() -> Self {
        KNOWN[0]
    }
}

impl std::str::FromStr for Solvent {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let usual = match name.trim().to_ascii_lowercase().as_str() {
            "xylene" => "m-xylene".to_owned(),
            "n-butanol" | "1-butanol" => "butanol".to_owned(),
            "mek" => "methyl ethyl ketone".to_owned(),
            "mibk" => "methyl isobutyl ketone".to_owned(),
            other => other.to_owned(),
        };
        KNOWN.iter().find(|known| known.name == usual).copied().ok_or_else(|| {
            let names: Vec<_> = KNOWN.iter().map(|known| known.name).collect();
            format!("unknown solvent {name:?}; the known ones are {}", names.join(", "))
        })
    }
}

impl Serialize for Solvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Solvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
