//! A breakthrough curve from a bed's description alone: Wheeler-Jonas, with Wood's (1994) capacity correlation.

use domain::{Unit, site::BedDescription};

use crate::Curve;

// One set of constants, those of an ordinary vapour-phase carbon, serves every bed and solvent.
/// Cubic centimetres a gram.
const MICROPORE_VOLUME: f64 = 0.45;
/// Kilograms a cubic metre.
const BULK_DENSITY: f64 = 450.0;
/// The adsorption rate coefficient, a second.
const RATE: f64 = 90.0;
/// Wood's b′, for energies in calories.
const WOOD: f64 = 3.56e-5;
const GAS_CONSTANT: f64 = 1.987;

/// Kilograms of solvent that a kilogram of carbon holds at the usual inlet (Dubinin-Radushkevich).
fn capacity(bed: &BedDescription) -> Option<f64> {
    let liquid = bed.solvent.liquid?;
    let potential = GAS_CONSTANT * bed.kelvin() * (liquid.saturation_ppm(bed.kelvin()) / bed.inlet_ppm()).ln();
    let filled = (-WOOD * MICROPORE_VOLUME * liquid.polarisability.powf(-1.8) * potential.powi(2)).exp();
    Some(MICROPORE_VOLUME * liquid.density * filled)
}

/// The curve pinned at `share`, with load in the bed's unit times hours. `None` if fresh carbon passes more.
pub fn curve(bed: &BedDescription, share: f64) -> Option<Curve> {
    let milligrams = bed.unit.convert(1.0, Unit::MilligramsPerNormalCubicMetre, &bed.solvent);
    let load = capacity(bed)? * bed.carbon_kg / (milligrams * 1e-6 * bed.airflow);
    let contact_seconds = bed.carbon_kg / BULK_DENSITY / (bed.airflow * bed.kelvin() / 273.15 / 3600.0);
    Curve { share: 0.5, load, steepness: RATE * contact_seconds, baseline: 0.0, plateau: 1.0, skew: 1.0 }
        .pinned_at(share)
}
