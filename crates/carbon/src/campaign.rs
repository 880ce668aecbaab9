//! A logged campaign, with its inlet: the efficiency that it shows, and where that crosses a target.

use domain::Micros;

use crate::{
    CurvePoint, Error, Hour, Meter, Sample,
    meter::{LOADED, usable},
    stats::{quantile, weighted_mean},
};

/// Efficiency is 1 − Σoutlet / Σinlet over this many loaded hours.
const WINDOW: f64 = 8.0;

/// One filling of a bed, from fresh carbon on.
#[derive(Clone, Debug)]
pub struct Campaign {
    pub name: String,
    pub(crate) hours: Vec<Hour>,
    /// The load taken by the end of each hour.
    pub(crate) loads: Vec<f64>,
    /// The inlet during a job.
    pub(crate) level: f64,
    /// The time and outlet of each loaded row, which the paper's tree learns from.
    pub(crate) loaded_rows: Vec<(Micros, f64)>,
    steps: Vec<Step>,
}

/// A loaded hour with a measured efficiency.
#[derive(Clone, Copy, Debug)]
struct Step {
    /// The load by the middle of the hour.
    load: f64,
    weight: f64,
    hours: f64,
    passed: f64,
    /// `passed` over the window around it.
    smoothed: f64,
}

impl Campaign {
    pub fn new(name: impl Into<String>, samples: &[Sample]) -> Result<Self, Error> {
        let mut meter = Meter::default();
        let mut hours: Vec<_> = samples.iter().filter_map(|sample| meter.push(*sample)).collect();
        hours.extend(meter.close());
        let mut campaign = Self::from_hours(name, hours)?;
        let loaded =
            |sample: &&Sample| sample.running != Some(false) && usable(sample.inlet) > Some(LOADED * campaign.level);
        let rows = samples.iter().filter(loaded).filter_map(|sample| Some((sample.time, usable(sample.outlet)?)));
        campaign.loaded_rows = rows.collect();
        Ok(campaign)
    }

    pub fn from_hours(name: impl Into<String>, hours: Vec<Hour>) -> Result<Self, Error> {
        let level = usual_level(&hours);
        let loads = loads(&hours, level);
        let step = |(hour, load): (&Hour, &f64)| {
            let (inlet, passed) = (hour.inlet.filter(|inlet| inlet.level > LOADED * level)?, hour.passed?.min(2.0));
            // One heavy job must not speak for the whole window.
            let weight = inlet.mean.min(2.0 * level);
            Some(Step { load: load - inlet.mean / 2.0, weight, hours: inlet.loaded(), passed, smoothed: passed })
        };
        let mut steps: Vec<_> = hours.iter().zip(&loads).filter_map(step).collect();
        let (name, loaded) = (name.into(), steps.iter().fold(0.0, |sum, step| sum + step.hours));
        if loaded < WINDOW || steps.len() < 8 {
            return Err(Error::TooLittleLoad { campaign: name, hours: loaded });
        }
        // The paper's campaigns last a day: their window is shortened in proportion.
        smooth(&mut steps, WINDOW.min(loaded / 6.0));
        let campaign = Self { name, hours, loads, level, loaded_rows: Vec::new(), steps };
        campaign.check_for_a_change()?;
        Ok(campaign)
    }

    fn check_for_a_change(&self) -> Result<(), Error> {
        let mut worst = 0.0;
        for step in &self.steps {
            worst = step.smoothed.max(worst);
            if worst - step.smoothed > 0.2 && step.smoothed < worst / 3.0 {
                let (from, to) = (100.0 * (1.0 - worst), 100.0 * (1.0 - step.smoothed));
                return Err(Error::Recovers { campaign: self.name.clone(), from, to });
            }
        }
        Ok(())
    }

    /// The share that passes at the start, and the most that ever does.
    pub(crate) fn passed_range(&self) -> (f64, f64) {
        (self.steps[0].smoothed, self.steps.iter().map(|step| step.smoothed).fold(0.0, f64::max))
    }

    /// The load at which more than `share` begins to pass. Where noise takes the efficiency back and forth across
    /// it, the hours on the wrong side cancel out.
    pub(crate) fn crossing(&self, share: f64) -> Option<f64> {
        self.steps.get(self.steps.iter().filter(|step| step.smoothed <= share).count()).map(|step| step.load)
    }

    /// When the bed had taken `load`.
    pub(crate) fn time_at(&self, load: f64) -> Micros {
        let index = self.loads.partition_point(|taken| *taken < load).min(self.hours.len() - 1);
        self.hours[index].start + domain::time::HOUR / 2
    }

    /// What to fit the curve to. It stops soon after `share`: the shoulders that mixed solvents give a curve later
    /// on would bend the part that matters.
    pub(crate) fn points(&self, share: f64) -> Vec<CurvePoint> {
        let end = self.crossing(share).map_or(f64::MAX, |crossing| 1.12 * crossing);
        let point = |step: &Step| {
            let error = 0.15 * (step.smoothed + 0.05) * (self.level / step.weight).sqrt();
            CurvePoint { load: step.load, passed: step.passed, error }
        };
        let count = self.steps.partition_point(|step| step.load <= end).max(8);
        self.steps[..count].iter().map(point).collect()
    }
}

fn usual_level(hours: &[Hour]) -> f64 {
    let flows = || hours.iter().filter_map(|hour| hour.inlet);
    // The cap keeps one wild reading from becoming the usual level.
    let cap = 3.0 * quantile(flows().map(|flow| flow.level).filter(|level| *level > 0.0), 0.98).unwrap_or(0.0);
    weighted_mean(flows().map(|flow| (flow.level.min(cap), flow.mean.min(cap)))).unwrap_or(0.0)
}

/// Sums the inlet. An hour without one, logged or not, takes the mean of its hour of the week, unless the gap is
/// longer than a week, which is taken for a shutdown.
fn loads(hours: &[Hour], level: f64) -> Vec<f64> {
    let taken = |hour: &Hour| {
        hour.inlet.map(|flow| if flow.level > LOADED * level { flow.mean.min(10.0 * level) } else { 0.0 })
    };
    let slot = |number: i64| number.rem_euclid(168) as usize;
    let mut sums = [(0.0, 0.0); 168];
    for (hour, load) in hours.iter().filter_map(|hour| Some((hour, taken(hour)?))) {
        let sum = &mut sums[slot(hour.number())];
        *sum = (sum.0 + load, sum.1 + 1.0);
    }
    let usual = |number: i64| sums[slot(number)].0 / f64::max(sums[slot(number)].1, 1.0);
    let (mut load, mut next) = (0.0, hours.first().map_or(0, Hour::number));
    let add = |hour: &Hour| {
        if hour.number() - next <= 168 {
            load += (next..hour.number()).map(usual).sum::<f64>();
        }
        load += taken(hour).unwrap_or_else(|| hour.running.unwrap_or(1.0).ceil() * usual(hour.number()));
        next = hour.number() + 1;
        load
    };
    hours.iter().map(add).collect()
}

/// A centred window, since one that trailed would put every crossing late.
fn smooth(steps: &mut [Step], window: f64) {
    for centre in 0..steps.len() {
        let half = (window - steps[centre].hours) / 2.0;
        let reach = |side: &mut dyn Iterator<Item = &Step>| {
            side.scan(0.0, |hours, step| (std::mem::replace(hours, *hours + step.hours) < half).then_some(())).count()
        };
        let (before, after) = (reach(&mut steps[..centre].iter().rev()), reach(&mut steps[centre + 1..].iter()));
        let around = steps[centre - before..=centre + after].iter().map(|step| (step.passed, step.weight));
        steps[centre].smoothed = weighted_mean(around).unwrap_or(steps[centre].passed);
    }
}
