//! What is expected of a fresh filling, before its first reading.

use domain::site::BedDescription;

use crate::{
    Curve, Lesson, Peer,
    lesson::Booth,
    stats::{mean, shrunk_variance},
    week, wheeler_jonas,
};

#[derive(Clone, Debug)]
pub struct Prior {
    /// Pinned at the target, so that its load is the bed's life.
    pub curve: Curve,
    pub booth: Booth,
    pub doubt: Doubt,
    /// The weeks of evidence that the working pattern counts as.
    pub weeks: f32,
}

/// Standard deviations: of the baseline itself, and of the logarithms of the rest.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    pub life: f64,
    pub steepness: f64,
    pub baseline: f64,
    pub level: f64,
    pub duty: f64,
}

/// How much campaigns of one bed usually differ. Two or three campaigns cannot show that themselves.
const BETWEEN_CAMPAIGNS: Doubt = Doubt { life: 0.12, steepness: 0.14, baseline: 0.01, level: 0.05, duty: 0.16 };
/// How far a bed usually is from its description: humidity, mixed solvents, the carbon's grade, a guessed inlet.
const FROM_DESCRIPTION: Doubt = Doubt { life: 0.45, steepness: 0.5, baseline: 0.02, level: 0.2, duty: 0.3 };
/// Only the latest campaigns count: shops change.
const REMEMBERED: usize = 12;

/// The mean of `values`, and how far the next one is expected to lie from it.
fn next_of(values: &[f64], usual: f64) -> (f64, f64) {
    let variance = shrunk_variance(values, usual * usual, 3.0) * (1.0 + 1.0 / values.len() as f64);
    (mean(values.iter().copied()).unwrap_or(0.0), variance.sqrt())
}

impl Prior {
    /// From a bed's own campaigns, for a filling of `carbon_kg`.
    pub fn learnt(lessons: &[Lesson], share: f64, carbon_kg: Option<f64>) -> Option<Self> {
        let pinned = lessons.iter().rev().filter_map(|lesson| Some((lesson.curve.pinned_at(share)?, lesson)));
        let lessons: Vec<_> = pinned.take(REMEMBERED).collect();
        if lessons.is_empty() {
            return None;
        }
        let each = |value: &dyn Fn(&Curve, &Lesson) -> f64| -> Vec<f64> {
            lessons.iter().map(|(curve, lesson)| value(curve, lesson)).collect()
        };
        let average =
            |value: &dyn Fn(&Curve, &Booth) -> f64| next_of(&each(&|curve, lesson| value(curve, &lesson.booth)), 0.0).0;
        let more_carbon = |lesson: &Lesson| carbon_kg.zip(lesson.carbon_kg).map_or(1.0, |(now, then)| now / then);
        let usual = BETWEEN_CAMPAIGNS;
        let life = next_of(&each(&|curve, lesson| (curve.load * more_carbon(lesson)).ln()), usual.life);
        let steepness = next_of(&each(&|curve, _| curve.steepness.ln()), usual.steepness);
        let baseline = next_of(&each(&|curve, _| curve.baseline), usual.baseline);
        let level = next_of(&each(&|_, lesson| lesson.booth.level.ln()), usual.level);
        let duty = next_of(&each(&|_, lesson| lesson.booth.duty.ln()), usual.duty);
        Some(Self {
            curve: Curve {
                share,
                load: life.0.exp(),
                steepness: steepness.0.exp(),
                baseline: baseline.0,
                plateau: average(&|curve, _| curve.plateau),
                skew: average(&|curve, _| curve.skew),
            },
            booth: Booth {
                level: level.0.exp(),
                level_variance: average(&|_, booth| booth.level_variance),
                noise: average(&|_, booth| booth.noise),
                duty: duty.0.exp(),
                work_variance: average(&|_, booth| booth.work_variance),
                peaks: std::array::from_fn(|period| average(&|_, booth| booth.peaks[period])),
                week: (0..week::HOURS).map(|slot| average(&|_, booth| booth.week[slot].into()) as f32).collect(),
            },
            doubt: Doubt { life: life.1, steepness: steepness.1, baseline: baseline.1, level: level.1, duty: duty.1 },
            weeks: 1.0,
        })
    }

    /// From a description, corrected by how other shops' beds turned out against theirs.
    pub fn described(bed: &BedDescription, share: f64, peers: &[Peer]) -> Option<Self> {
        let ideal = wheeler_jonas::curve(bed, share)?;
        let peers: Vec<_> = peers.iter().filter_map(|peer| Some((peer.bed, peer.curve.pinned_at(share)?))).collect();
        let against_ideal = |(bed, curve): &(Option<BedDescription>, Curve)| {
            Some((curve.load / wheeler_jonas::curve(bed.as_ref()?, share)?.load).ln())
        };
        // The description counts as one more shop. Shops stay unlike however many are known.
        let among = |own: f64, others: Vec<f64>, doubt: f64| {
            let centre = (own + others.iter().sum::<f64>()) / (others.len() + 1) as f64;
            (centre, if others.is_empty() { doubt } else { next_of(&others, 0.7 * doubt).1.max(0.6 * doubt) })
        };
        let of_peers = |value: fn(&Curve) -> f64| peers.iter().map(|peer| value(&peer.1)).collect();
        let usual = FROM_DESCRIPTION;
        let life = among(0.0, peers.iter().filter_map(against_ideal).collect(), usual.life);
        // Uneven flow and mixed solvents flatten a large bed's front far below what Wheeler-Jonas gives.
        let flattened = (3.0 * ideal.steepness.min(8.0)).sqrt();
        let steepness = among(flattened.ln(), of_peers(|curve| curve.steepness.ln()), usual.steepness);
        let baseline = among(0.015, of_peers(|curve| curve.baseline), usual.baseline);
        Some(Self {
            curve: Curve {
                load: ideal.load * life.0.exp(),
                steepness: steepness.0.exp(),
                baseline: baseline.0,
                skew: among(1.0, of_peers(|curve| curve.skew), 0.0).0,
                ..ideal
            },
            booth: Booth::described(bed),
            doubt: Doubt { life: life.1, steepness: steepness.1, baseline: baseline.1, ..usual },
            weeks: 0.3,
        })
    }
}
