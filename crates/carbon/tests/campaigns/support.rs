use std::{fmt, path::PathBuf, sync::LazyLock};

use carbon::{Assessment, Assessor, Campaign, Model, Options, Sample, Setup};
use domain::{
    Micros, Solvent, Unit,
    site::{BedDescription, Work},
    time::{DAY, MINUTE, hours},
};
use simulator::campaign::{CampaignRow, Shop};

/// Monday 2 March 2026.
pub const START: Micros = 20_514 * DAY;

pub type Rows = Vec<CampaignRow>;

pub fn simulate(shop: &Shop, seeds: std::ops::Range<u64>) -> Vec<Rows> {
    seeds.map(|seed| shop.campaign(START, 10 * MINUTE, seed)).collect()
}

pub fn data(path: &str) -> String {
    let directory = PathBuf::from(std::env::var_os("VOCFLEET_TEST_DATA").expect("VOCFLEET_TEST_DATA is set"));
    std::fs::read_to_string(directory.join(path)).unwrap()
}

/// All that `assess` usually sees.
pub fn outlet_only(row: &CampaignRow) -> Sample {
    Sample { inlet: None, ..with_inlet(row) }
}

pub fn with_inlet(row: &CampaignRow) -> Sample {
    Sample { time: row.time, outlet: Some(row.outlet), inlet: Some(row.inlet), running: Some(row.running) }
}

pub fn logged(rows: &[CampaignRow]) -> Campaign {
    Campaign::new("campaign", &rows.iter().map(with_inlet).collect::<Vec<_>>()).unwrap()
}

pub fn trained(campaigns: &[Rows], options: Options) -> Model {
    carbon::train(&campaigns.iter().map(|rows| logged(rows)).collect::<Vec<_>>(), &options).unwrap()
}

/// For the default shop at 70%.
pub static USUAL: LazyLock<Setup> =
    LazyLock::new(|| trained(&simulate(&Shop::default(), 0..2), Options::default()).setup(None).unwrap());

/// What the shop could say of itself: the shift and the duty are left at their defaults.
pub fn described(shop: &Shop) -> BedDescription {
    let (carbon_kg, airflow, usual_inlet) = (shop.bed.carbon_kg, shop.bed.airflow, shop.booth.inlet);
    BedDescription {
        carbon_kg,
        airflow,
        usual_inlet,
        solvent: Solvent::default(),
        unit: Unit::Ppm,
        work: Work::default(),
        utc_offset: 0,
    }
}

pub fn assess(setup: &Setup, samples: impl IntoIterator<Item = Sample>) -> Vec<Assessment> {
    let mut assessor = Assessor::default();
    samples.into_iter().map(|sample| assessor.assess(setup, sample).unwrap()).collect()
}

/// The first row whose true efficiency is below the target.
pub fn breakthrough(rows: &[CampaignRow], target: f64) -> usize {
    rows.iter().position(|row| row.true_efficiency < target / 100.0).unwrap()
}

pub fn life(rows: &[CampaignRow], target: f64) -> f64 {
    hours(rows[breakthrough(rows, target)].time - rows[0].time)
}

/// Sums over campaigns. The arrays are for a quarter, half and three quarters of the life.
#[derive(Default)]
pub struct Score {
    campaigns: f64,
    running: f64,
    right: f64,
    pub flips: usize,
    errors: [f64; 3],
    widths: [f64; 3],
    covered: [f64; 3],
    calendar: f64,
}

impl Score {
    /// `training` gives the fixed calendar: its mean life.
    pub fn add(&mut self, rows: &[CampaignRow], said: &[Assessment], target: f64, training: &[Rows]) {
        let (end, life) = (breakthrough(rows, target), life(rows, target));
        for (index, _) in rows.iter().enumerate().filter(|(_, row)| row.running) {
            self.running += 1.0;
            self.right += f64::from(said[index].replace == (index >= end));
        }
        self.flips += said.windows(2).filter(|pair| pair[0].replace && !pair[1].replace).count();
        for quarter in 0..3 {
            let at = end * (quarter + 1) / 4;
            let (left, said) = (hours(rows[end].time - rows[at].time), said[at].remaining);
            self.errors[quarter] += (said.middle - left).abs() / life;
            self.widths[quarter] += (said.high - said.low) / life;
            self.covered[quarter] += f64::from((said.low..=said.high).contains(&left));
        }
        let calendar: f64 = training.iter().map(|rows| self::life(rows, target) / training.len() as f64).sum();
        self.calendar += if training.is_empty() { 0.0 } else { (calendar - life).abs() / life };
        self.campaigns += 1.0;
    }

    pub fn accuracy(&self) -> f64 {
        100.0 * self.right / self.running
    }

    pub fn errors(&self) -> [f64; 3] {
        self.errors.map(|sum| 100.0 * sum / self.campaigns)
    }

    pub fn widths(&self) -> [f64; 3] {
        self.widths.map(|sum| 100.0 * sum / self.campaigns)
    }

    pub fn coverage(&self) -> [f64; 3] {
        self.covered.map(|sum| 100.0 * sum / self.campaigns)
    }

    pub fn calendar_error(&self) -> f64 {
        100.0 * self.calendar / self.campaigns
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cases: {:.1}% right, {} flips back; ", self.campaigns, self.accuracy(), self.flips)?;
        write!(f, "date off by {:.1?}% (calendar {:.1}%); ", self.errors(), self.calendar_error())?;
        write!(f, "interval {:.0?}% wide, covering {:.0?}%", self.widths(), self.coverage())
    }
}
