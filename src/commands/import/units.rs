//! The units of concentration that files state.

use domain::Unit;
use table::names;

/// Each spelling without its punctuation, and how many of our unit one of it is.
const UNITS: [(&str, Unit, f64); 12] = [
    ("ppm", Unit::Ppm, 1.0),
    ("ppmv", Unit::Ppm, 1.0),
    ("ppb", Unit::Ppb, 1.0),
    ("ppbv", Unit::Ppb, 1.0),
    ("ppmc", Unit::PpmCarbon, 1.0),
    ("ugm3", Unit::MilligramsPerCubicMetre, 1e-3),
    ("mgm3", Unit::MilligramsPerCubicMetre, 1.0),
    ("gm3", Unit::MilligramsPerCubicMetre, 1e3),
    ("ugnm3", Unit::MilligramsPerNormalCubicMetre, 1e-3),
    ("mgnm3", Unit::MilligramsPerNormalCubicMetre, 1.0),
    ("gnm3", Unit::MilligramsPerNormalCubicMetre, 1e3),
    ("mgcnm3", Unit::MilligramsCarbonPerNormalCubicMetre, 1.0),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stated {
    pub unit: Unit,
    /// Turns the file's numbers into `unit`.
    pub scale: f64,
}

/// The unit that a cell of units states, or a name such as `THC (mg/m3)` or `thc_ppb`.
pub fn stated_unit(text: &str) -> Option<Stated> {
    // The micro sign, and the Greek letter that looks the same.
    let words = names::words(&text.replace('³', "3").replace(['\u{b5}', '\u{3bc}'], "u"));
    let stated = |start: usize| {
        let mut spellings = (start + 1..=words.len()).rev().map(|end| words[start..end].concat());
        spellings.find_map(|spelling| UNITS.iter().find(|(known, ..)| *known == spelling))
    };
    (0..words.len()).find_map(stated).map(|&(_, unit, scale)| Stated { unit, scale })
}

/// What a header has in brackets, if that looks like a unit of any kind.
pub fn in_brackets(header: &str) -> Option<&str> {
    let inside = header.split_once(['(', '['])?.1.trim_end_matches([')', ']']);
    (inside.contains(['/', '%']) || ["mA", "mV", "V"].contains(&inside)).then_some(inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_found_in_a_name_or_a_cell() {
        for (text, expected) in [
            ("THC (mg/m³)", Some((Unit::MilligramsPerCubicMetre, 1.0))),
            ("µg/m3", Some((Unit::MilligramsPerCubicMetre, 1e-3))),
            ("thc_ppb_avg", Some((Unit::Ppb, 1.0))),
            ("VOC [ppm C]", Some((Unit::PpmCarbon, 1.0))),
            ("mg C/Nm3", Some((Unit::MilligramsCarbonPerNormalCubicMetre, 1.0))),
            ("Stack 2", None),
        ] {
            assert_eq!(stated_unit(text).map(|stated| (stated.unit, stated.scale)), expected, "{text}");
        }
    }
}
