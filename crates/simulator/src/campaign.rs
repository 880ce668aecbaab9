//! A shop's whole campaigns, as a logger with noisy instruments would record them.

use std::fmt::Write;

use domain::{
    Micros,
    time::{DAY, timestamp},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::{
    bed::{Bed, BedSpec},
    booth::{Booth, BoothSpec, scatter},
};

/// A booth and the bed behind it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shop {
    pub booth: BoothSpec,
    pub bed: BedSpec,
}

#[derive(Clone, Copy, Debug)]
pub struct CampaignRow {
    pub time: Micros,
    pub inlet: f64,
    pub outlet: f64,
    pub running: bool,
    /// From 0 to 1.
    pub true_efficiency: f64,
}

/// A campaign is logged until its bed is this far gone.
const LAST_EFFICIENCY: f64 = 0.28;

impl Shop {
    /// One of many unlike shops: they differ in size, hours, paint and carbon.
    pub fn random(seed: u64) -> Self {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (inlet, airflow) = (110.0 * scatter(random, 0.4), 6000.0 * scatter(random, 0.4));
        let booth = BoothSpec {
            inlet,
            duty: random.random_range(0.45..0.75),
            shift: (random.random_range(6..10), random.random_range(8..13)),
            days: random.random_range(5..7),
        };
        let bed = BedSpec {
            carbon_kg: (inlet * airflow / 500.0 * scatter(random, 0.25)).round(),
            airflow,
            usual_inlet: inlet,
            capacity: 0.34 * scatter(random, 0.25),
            transfer_units: 5.5 * scatter(random, 0.25),
            leak: 0.015 * scatter(random, 0.5),
            light_share: random.random_range(0.05..0.35),
        };
        Self { booth, bed }
    }

    /// A row every `step` from fresh carbon at `start`. Trade and paint differ from one campaign to the next.
    pub fn campaign(&self, start: Micros, step: Micros, seed: u64) -> Vec<CampaignRow> {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (duty, inlet) = (self.booth.duty * scatter(random, 0.12), self.booth.inlet * scatter(random, 0.04));
        let mut booth = Booth::new(BoothSpec { duty: duty.min(0.95), inlet, ..self.booth }, start, random.random());
        let mut bed = Bed::new(self.bed, random.random());
        let mut measure = |value: f64| {
            let noise = 0.01 * self.booth.inlet * random.sample::<f64, _>(StandardNormal);
            (value * scatter(random, 0.05) + noise).max(0.0)
        };
        let mut rows = Vec::new();
        let mut time = start;
        let mut true_efficiency = bed.efficiency();
        while true_efficiency > LAST_EFFICIENCY && time < start + 730 * DAY {
            let exhaust = booth.step(step);
            let (inlet, outlet) = (measure(exhaust.concentration), measure(bed.step(exhaust, step)));
            if exhaust.running {
                true_efficiency = bed.efficiency();
            }
            rows.push(CampaignRow { time, inlet, outlet, running: exhaust.running, true_efficiency });
            time += step;
        }
        rows
    }
}

/// The rows as a campaign file, with the true efficiency last.
pub fn campaign_csv(rows: &[CampaignRow]) -> String {
    rows.iter().fold("time,inlet,outlet,running,true_efficiency\n".to_owned(), |mut text, row| {
        let (time, running) = (timestamp(row.time), u8::from(row.running));
        let _ = writeln!(text, "{time},{},{},{running},{}", row.inlet, row.outlet, row.true_efficiency);
        text
    })
}
