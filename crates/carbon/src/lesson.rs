//! What one campaign teaches about its bed and its booth.

use std::collections::BTreeMap;

use domain::site::{BedDescription, Period};
use serde::{Deserialize, Serialize};

use crate::{
    Campaign, Curve, Error, Hour,
    meter::LOADED,
    stats::{blocks, quantile, shrunk_variance, weighted_mean},
    week::{self, Sighting, Week},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    pub curve: Curve,
    pub booth: Booth,
    /// The carbon in this filling, where that is known.
    pub carbon_kg: Option<f64>,
}

/// How a booth loads its bed, as the outlet's sensor sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Booth {
    /// The inlet during a job.
    pub level: f64,
    /// The variance of the outlet's log level, scaled to one loaded hour from stretches of many.
    pub level_variance: f64,
    /// The outlet's level with nothing passing.
    pub noise: f64,
    pub duty: f64,
    /// The variance of an active hour's work over the duty squared, scaled likewise.
    pub work_variance: f64,
    /// The inlet of a busy minute, hour and day, over `level`.
    pub peaks: [f64; 3],
    /// The active share of each hour of the week, from Monday 00:00 UTC.
    pub week: Vec<f32>,
}

// What a paint booth is taken to be like until campaigns show otherwise.
const LEVEL_VARIANCE: f64 = 0.25;
const WORK_VARIANCE: f64 = 1.3;

impl Booth {
    pub(crate) fn described(bed: &BedDescription) -> Self {
        Self {
            level: bed.usual_inlet,
            level_variance: LEVEL_VARIANCE,
            noise: 0.015 * bed.usual_inlet,
            duty: bed.work.duty,
            work_variance: WORK_VARIANCE,
            peaks: [2.0, 1.5, 1.4 * bed.work.duty],
            week: week::described(bed),
        }
    }

    pub(crate) fn peak(&self, period: Period) -> f64 {
        self.peaks[period as usize]
    }

    fn of(campaign: &Campaign, curve: &Curve) -> Self {
        let hours = &campaign.hours;
        let job = |hour: &Hour| hour.inlet.filter(|inlet| inlet.level > LOADED * campaign.level);
        let early = hours.iter().zip(&campaign.loads).take_while(|(_, load)| curve.passed(**load) < curve.share / 2.0);
        let quiet = hours.iter().take(early.count().max(72)).filter(|hour| hour.inlet.is_some() && job(hour).is_none());
        let noise = quantile(quiet.filter_map(|hour| hour.background.or(Some(hour.outlet?.level))), 0.7);
        let noise = noise.unwrap_or(0.0).clamp(0.003 * campaign.level, 0.1 * campaign.level);

        // The inlet that the outlet implies, read as the tracker will read it, so that the tracker's biases cancel.
        let implied = hours.iter().zip(&campaign.loads).filter_map(|(hour, load)| {
            let (inlet, outlet) = (job(hour)?, hour.outlet?);
            let passed = curve.passed(load - inlet.mean / 2.0);
            let level = (outlet.level.powi(2) - noise.powi(2)).max(0.0).sqrt() / passed;
            let clear = passed * campaign.level > 2.0 * noise && *load < 1.15 * curve.load;
            (clear && (0.25..3.0).contains(&(level / campaign.level)))
                .then(|| (level.ln(), inlet.level.ln(), outlet.loaded()))
        });
        let implied: Vec<_> = implied.collect();
        // Five hours' worth of "no bias" steadies a campaign whose outlet shows for only a short time.
        let bias =
            weighted_mean(implied.iter().map(|(implied, inlet, hours)| (implied - inlet, *hours)).chain([(0.0, 5.0)]));
        let ordinary =
            hours.iter().filter_map(job).filter(|inlet| (0.25..3.0).contains(&(inlet.level / campaign.level)));
        let typical = weighted_mean(ordinary.map(|inlet| (inlet.level.ln(), inlet.loaded())));
        let level = (typical.unwrap_or(campaign.level.ln()) + bias.unwrap_or(0.0)).exp();

        let mut week = Week::new(&[0.0; week::HOURS], 0.0, 0.0, 0.0);
        let (mut worked, mut days) = (Vec::new(), BTreeMap::new());
        for hour in hours.iter().filter(|hour| hour.inlet.is_some()) {
            let work = job(hour).map_or(0.0, |inlet| (inlet.mean / level).min(10.0));
            let active = week.learn(Sighting {
                hour: hour.number(),
                running: hour.running,
                job: work > 0.0,
                work,
                clarity: 1.0,
            });
            worked.push((work, active));
            let day = days.entry(hour.number().div_euclid(24)).or_insert((0.0, 0.0));
            *day = (day.0 + work, day.1 + active);
        }
        let duty = week.duty();
        let busy = |values: &mut dyn Iterator<Item = f64>, share| quantile(values, share).unwrap_or(1.0).max(0.01);
        Self {
            level,
            level_variance: long_run_variance(
                implied.iter().map(|(log, _, hours)| ((log - level.ln()) * hours, *hours)),
                LEVEL_VARIANCE,
            ),
            noise,
            duty,
            work_variance: long_run_variance(
                worked.iter().map(|(work, active)| (work / duty - active, *active)),
                WORK_VARIANCE,
            ),
            peaks: [
                1.1 * busy(&mut hours.iter().filter_map(job).map(|inlet| inlet.level / level), 0.96),
                busy(&mut hours.iter().filter_map(job).map(|inlet| inlet.mean / level), 0.96),
                busy(&mut days.values().filter(|day| day.1 >= 1.0).map(|day| day.0 / day.1), 0.85),
            ],
            week: week.shares_from(hours[0].number()..hours[hours.len() - 1].number() + 1),
        }
    }
}

/// The variance for each hour of sums of `(deviation, hours)`. Neighbouring hours share a job, so it is taken from
/// day-long stretches.
fn long_run_variance(deviations: impl Iterator<Item = (f64, f64)>, usual: f64) -> f64 {
    let scaled: Vec<_> = blocks(deviations, 10.0).iter().map(|(sum, hours)| sum / hours.sqrt()).collect();
    shrunk_variance(&scaled, usual, 4.0)
}

impl Lesson {
    /// From a campaign with a measured inlet, for a target that lets `share` pass. `None` if the campaign ended too
    /// far from the target to tell where that lies.
    pub fn of(campaign: &Campaign, share: f64, carbon_kg: Option<f64>) -> Result<Option<Self>, Error> {
        let (first, most) = campaign.passed_range();
        let spent = || Error::BeginsSpent {
            target: (1e4 * (1.0 - share)).round() / 100.0,
            first: 100.0 * (1.0 - first),
            campaign: campaign.name.clone(),
        };
        if first > share {
            return Err(spent());
        }
        if most < share / 2.0 {
            return Ok(None);
        }
        let mut curve = Curve::fit_campaign(&campaign.points(share), share)?.pinned_at(share).ok_or_else(spent)?;
        if let Some(crossing) = campaign.crossing(share) {
            // The fit averages the noise out, but the measured crossing has the last word.
            curve.load = curve.load.clamp(0.96 * crossing, 1.04 * crossing);
        }
        Ok(Some(Self { curve, booth: Booth::of(campaign, &curve), carbon_kg }))
    }

    pub(crate) fn is_sound(&self) -> bool {
        let booth = &self.booth;
        let sizes = [booth.level, booth.level_variance, booth.noise, booth.duty, booth.work_variance];
        sizes.iter().chain(&booth.peaks).chain(&self.carbon_kg).all(|size| (1e-15..1e18).contains(size))
            && self.curve.is_sound()
            && (booth.week.len() == week::HOURS && booth.week.iter().all(|share| (0.0..=1.0).contains(share)))
    }
}
