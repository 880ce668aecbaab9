use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The compound that a concentration is stated as. Files name it; its constants come from the table here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solvent {
    pub name: &'static str,
    /// Grams a mole.
    pub molar_mass: f64,
    pub carbon_atoms: u8,
}

const fn solvent(name: &'static str, molar_mass: f64, carbon_atoms: u8) -> Solvent {
    Solvent { name, molar_mass, carbon_atoms }
}

const KNOWN: &[Solvent] = &[
    solvent("toluene", 92.14, 7),
    solvent("m-xylene", 106.17, 8),
    solvent("ethylbenzene", 106.17, 8),
    solvent("benzene", 78.11, 6),
    solvent("butyl acetate", 116.16, 6),
    solvent("ethyl acetate", 88.11, 4),
    solvent("butanol", 74.12, 4),
    solvent("isopropanol", 60.10, 3),
    solvent("acetone", 58.08, 3),
    solvent("methyl ethyl ketone", 72.11, 4),
    solvent("isobutylene", 56.11, 4),
    solvent("propane", 44.10, 3),
    solvent("carbon monoxide", 28.01, 1),
];

impl Default for Solvent {
    fn default() -> Self {
        KNOWN[0]
    }
}

impl std::str::FromStr for Solvent {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim())).copied().ok_or_else(|| {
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
