//! A bed of activated carbon, with physics that the filter forecast does not share.
//!
//! Air passes layers in series. Each takes up two solvents by a linear driving force towards a competitive Langmuir
//! equilibrium, so the heavy solvent pushes the light one out, and clean air strips a loaded bed. Some air passes
//! through a thin part of the bed, and some leaks around it.

use domain::{Micros, Solvent, Unit, time::hours};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::booth::{Exhaust, scatter};

#[derive(Clone, Copy, Debug)]
pub struct BedSpec {
    pub carbon_kg: f64,
    /// Normal cubic metres an hour.
    pub airflow: f64,
    /// The inlet, in ppm as toluene, at which the true efficiency is stated.
    pub usual_inlet: f64,
    /// Kilograms of solvent that fill a kilogram of carbon.
    pub capacity: f64,
    /// The bed's depth in transfer units: the more, the steeper its breakthrough.
    pub transfer_units: f64,
    /// The share of the air that leaks around the carbon.
    pub leak: f64,
    /// The share of the vapour that is the weakly held solvent.
    pub light_share: f64,
}

impl Default for BedSpec {
    /// Behind the default booth, this bed falls to 70% in about four weeks.
    fn default() -> Self {
        Self {
            carbon_kg: 1200.0,
            airflow: 6000.0,
            usual_inlet: 120.0,
            capacity: 0.36,
            transfer_units: 5.0,
            leak: 0.02,
            light_share: 0.2,
        }
    }
}

const LAYERS: usize = 8;
/// Langmuir constants of the heavy and the light solvent, times the usual inlet.
const AFFINITY: [f64; 2] = [16.0, 5.0];
/// The shares of the air and of the carbon in the bed's main part and in its thin part.
const PATHS: [(f64, f64); 2] = [(0.8, 0.87), (0.2, 0.13)];

/// The share of a layer's pores that each solvent fills.
type Layer = [f64; 2];

#[derive(Clone, Debug)]
pub struct Bed {
    spec: BedSpec,
    /// The spec as this filling turned out: no two deliveries of carbon, or packings of it, are alike.
    filling: BedSpec,
    random: ChaCha8Rng,
    paths: [[Layer; LAYERS]; 2],
}

impl Bed {
    /// A bed of fresh carbon.
    pub fn new(spec: BedSpec, seed: u64) -> Self {
        let mut bed = Self { spec, filling: spec, random: ChaCha8Rng::seed_from_u64(seed), paths: Default::default() };
        bed.refill();
        bed
    }

    /// A filter change.
    pub fn refill(&mut self) {
        self.paths = Default::default();
        self.filling = BedSpec {
            capacity: self.spec.capacity * scatter(&mut self.random, 0.14),
            transfer_units: self.spec.transfer_units * scatter(&mut self.random, 0.12),
            leak: self.spec.leak * scatter(&mut self.random, 0.4),
            ..self.spec
        };
    }

    /// The true efficiency, from 0 to 1: the share of the usual inlet that the bed would hold back now.
    pub fn efficiency(&self) -> f64 {
        1.0 - pass(&self.filling, &mut self.paths.clone(), 1.0, 0.0)
    }

    /// Passes the booth's exhaust for `duration`, and returns the outlet's mean in ppm.
    pub fn step(&mut self, exhaust: Exhaust, duration: Micros) -> f64 {
        if !exhaust.running {
            return 0.0;
        }
        let spec = &self.filling;
        let usual = Unit::Ppm.convert(spec.usual_inlet, Unit::MilligramsPerNormalCubicMetre, &Solvent::default());
        let dose = usual * 1e-6 * spec.airflow * hours(duration) / (spec.carbon_kg * spec.capacity);
        let inlet = exhaust.concentration / spec.usual_inlet;
        // The explicit scheme is stable only while a step adds little to a nearly full layer.
        let parts = (dose * inlet.max(1.0).powi(2) / 1e-3).ceil().max(1.0);
        let sum: f64 = (0..parts as usize).map(|_| pass(spec, &mut self.paths, inlet, dose / parts)).sum();
        sum / parts * spec.usual_inlet
    }
}

/// The outlet for `inlet`, both relative to the usual inlet. `dose` is the share of the bed that the usual inlet
/// would fill in the time that passes.
fn pass(spec: &BedSpec, paths: &mut [[Layer; LAYERS]; 2], inlet: f64, dose: f64) -> f64 {
    let mut outlet = spec.leak * inlet;
    for (layers, (air, carbon)) in paths.iter_mut().zip(PATHS) {
        let air = air * (1.0 - spec.leak);
        let mut gas = [inlet * (1.0 - spec.light_share), inlet * spec.light_share];
        for layer in layers {
            let free = (1.0 - layer[0] - layer[1]).max(1e-3);
            // Uptake slows as the outer pores fill.
            let units = spec.transfer_units * carbon / air / LAYERS as f64 * (0.25 + 0.75 * free);
            for ((gas, held), affinity) in gas.iter_mut().zip(layer).zip(AFFINITY) {
                let taken = (*gas - *held / (affinity * free)) * units / (1.0 + units / 2.0).max(units);
                *gas -= taken;
                *held = (*held + taken * dose * air / carbon * LAYERS as f64).max(0.0);
            }
        }
        outlet += air * (gas[0] + gas[1]);
    }
    outlet
}

#[cfg(test)]
mod tests {
    use domain::time::{HOUR, MINUTE};

    use super::*;

    const USUAL: Exhaust = Exhaust { running: true, concentration: 120.0 };

    #[test]
    fn a_bed_breaks_through_alike_at_any_step_and_holds_no_more_than_its_capacity() {
        let run = |step: Micros, total: Micros| {
            let mut bed = Bed::new(BedSpec::default(), 3);
            let held: f64 = (0..total / step).map(|_| (120.0 - bed.step(USUAL, step)) * hours(step)).sum();
            (bed.efficiency(), held * 4.11e-6 * 6000.0 / 1200.0 / bed.filling.capacity)
        };
        assert!(run(HOUR, 0).0 > 0.92);
        assert!((run(MINUTE, 100 * HOUR).0 - run(HOUR, 100 * HOUR).0).abs() < 0.002);
        let (efficiency, filled) = run(HOUR, 600 * HOUR);
        assert!(efficiency.abs() < 0.01 && (0.9..1.0).contains(&filled), "{efficiency} {filled}");
    }

    #[test]
    fn a_standing_fan_changes_nothing_and_a_refill_restores_the_bed() {
        let mut bed = Bed::new(BedSpec::default(), 3);
        bed.step(USUAL, 150 * HOUR);
        let spent = bed.efficiency();
        assert_eq!((bed.step(Exhaust::default(), 1000 * HOUR), bed.efficiency()), (0.0, spent));
        bed.refill();
        assert!(spent < 0.6 && bed.efficiency() > 0.9);
    }
}
