//! Examples for the tree.
//!
//! Two campaigns cross their target twice, and a tree would split on whatever happened to be true at those two
//! moments. So each is rehearsed many times: its own jobs and noise, begun at another point, on a bed that differs as
//! fillings do.

use crate::{Campaign, Curve, Example, Hour, Lesson, Setup, Tracker, meter::Flow};

const REHEARSALS: usize = 48;
/// Examples are taken from this part of a life; before and after it, there is nothing to decide.
const DOUBTFUL: std::ops::Range<f64> = 0.6..1.4;

/// Evenly spread values with a standard deviation of about 1, another sequence for each `axis`.
fn deviate(index: usize, axis: usize) -> f64 {
    let uniform = (0.5 + index as f64 * [2.0_f64, 3.0, 5.0, 7.0][axis].sqrt()).fract().clamp(0.02, 0.98);
    0.6 * (uniform / (1.0 - uniform)).ln()
}

pub fn examples(setup: &Setup, campaigns: &[(&Campaign, &Lesson)], late_cost: f64) -> Vec<Example<4>> {
    let (prior, doubt) = (&setup.prior, &setup.prior.doubt);
    let mut examples = Vec::new();
    for (index, (campaign, lesson)) in campaigns.iter().cycle().take(REHEARSALS).enumerate() {
        // Pairs of opposites keep the rehearsals centred on the prior.
        let (pair, side) =
            (index / campaigns.len() / 2, if (index / campaigns.len()).is_multiple_of(2) { 1.0 } else { -1.0 });
        let vary = |axis: usize, spread: f64| {
            (side * deviate(pair * campaigns.len() + index % campaigns.len(), axis) * spread).exp()
        };
        let curve = Curve {
            load: prior.curve.load * vary(0, doubt.life),
            steepness: prior.curve.steepness * vary(1, doubt.steepness),
            ..lesson.curve
        };
        let strength = prior.booth.level / lesson.booth.level * vary(2, doubt.level);
        // Far beyond the target, a real bed and its fitted curve part ways.
        let usable = campaign.loads.partition_point(|load| *load < 1.15 * lesson.curve.load).max(1);
        let first = (usable as f64 * (index as f64 * 0.618_034).fract()) as usize;
        let mut tracker = Tracker::new(setup, 0);
        let mut load = 0.0;
        for (number, at) in (0..usable).cycle().skip(first).take(20 * usable).enumerate() {
            let hour = &campaign.hours[at];
            let taken = campaign.loads[at] - at.checked_sub(1).map_or(0.0, |before| campaign.loads[before]);
            let (Some(inlet), Some(outlet), true) = (hour.inlet, hour.outlet, taken > 0.0 || hour.running > Some(0.0))
            else {
                continue;
            };
            let (was, is) =
                (lesson.curve.passed(campaign.loads[at] - taken / 2.0), curve.passed(load + taken * strength / 2.0));
            let outlet = transplant(inlet, outlet, was, is * strength, lesson.booth.noise);
            load += inlet.mean.min(taken) * strength;
            let running = Some(hour.running.unwrap_or(1.0).min(0.999));
            let hour =
                Hour { start: number as i64 * domain::time::HOUR, running, outlet: Some(outlet), ..Hour::default() };
            tracker.skip_to(hour.number());
            let job = tracker.learn(setup, &hour).is_some_and(|finding| finding.job > 0.5);
            let used = load / curve.load;
            if job && DOUBTFUL.contains(&used) {
                let replace = used > 1.0;
                examples.push(Example {
                    features: tracker.features(setup),
                    replace,
                    weight: if replace { late_cost } else { 1.0 },
                });
            }
            if used >= DOUBTFUL.end {
                break;
            }
        }
    }
    examples
}

/// The outlet that an hour would have had if the share `is` had passed where `was` did.
fn transplant(inlet: Flow, outlet: Flow, was: f64, is: f64, noise: f64) -> Flow {
    // An outlet near the noise says nothing of how that hour differed from the curve.
    let clear = was * inlet.level > 3.0 * noise;
    let (level, loaded) = if clear { (outlet.level / was, outlet.loaded()) } else { (inlet.level, inlet.loaded()) };
    let level = (level * is).hypot(noise * 0.7);
    Flow { mean: level * loaded, level }
}
