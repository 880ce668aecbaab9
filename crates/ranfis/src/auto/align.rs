//! Learns how each sensor of an array relates to the others, and how far a sound one strays.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    ambient::INPUTS_AN_AMBIENT,
    array::Array,
    folds::{BLOCKS, Folds, block_rows},
    pace::TREND_SCANS,
    sensor::{Repeats, Sensor},
};
use crate::{
    Error, Recording,
    linalg::dot,
    stats::{self, biweight, median},
};

/// Enough to fix a dozen coefficients a sensor.
pub const ALIGNMENT_ROWS: usize = 6000;
/// In standard deviations of the level: a smaller difference between sensors matters to nobody.
const LEAST_NOISE: f64 = 0.02;
const LEAST_GAIN_ERROR: f64 = 0.03;
const LEAST_BIAS_LIMIT: f64 = 3.0;

/// Columns scaled to a common size and turned to rise together. `None` for one that never changes.
fn standardised(columns: &[Vec<f64>]) -> Vec<Option<Vec<f64>>> {
    let scale = |column: &Vec<f64>| {
        let (centre, spread) = stats::centre_and_spread(column);
        (spread > 0.0).then(|| column.iter().map(|value| (value - centre) / spread).collect::<Vec<_>>())
    };
    let mut scaled: Vec<_> = columns.iter().map(scale).collect();
    let stride = (columns[0].len() / 2000).max(1);
    let sample = |column: &Vec<f64>| column.iter().step_by(stride).map(|value| value.clamp(-3.0, 3.0)).collect();
    let samples: Vec<Vec<_>> = scaled.iter().flatten().map(sample).collect();
    let correlations = |a: &Vec<f64>| samples.iter().map(|b| stats::correlation(a, b)).collect::<Vec<_>>();
    let closeness = |correlations: &Vec<f64>| correlations.iter().map(|value| value.abs()).sum::<f64>();
    let leader = samples.iter().map(correlations).max_by(|a, b| closeness(a).total_cmp(&closeness(b)));
    for (column, correlation) in scaled.iter_mut().flatten().zip(leader.unwrap_or_default()) {
        column.iter_mut().for_each(|value| *value *= correlation.signum());
    }
    scaled
}

fn row_medians(columns: &[Option<Vec<f64>>], rows: usize) -> Vec<f64> {
    let mut present = Vec::new();
    let row_median = |row| {
        present.clear();
        present.extend(columns.iter().flatten().map(|column| column[row]).filter(|value: &f64| value.is_finite()));
        median(&mut present)
    };
    (0..rows).map(row_median).collect()
}

/// An array's level at each scan, up to its sign, with nothing learnt beforehand.
pub fn rough_consensus(recording: &Recording, channels: Range<usize>) -> Vec<f64> {
    let columns: Vec<Vec<_>> = channels.map(|channel| recording.column(channel).collect()).collect();
    row_medians(&standardised(&columns), recording.rows())
}

/// The scans that the sensors are aligned on.
pub struct Sample<'a> {
    pub rows: &'a [usize],
    /// The ambient inputs at each of them.
    pub ambient: &'a [Vec<f64>],
    /// The reference at each of them.
    pub reference: &'a [f64],
    /// The longest time constant that the recording is long enough to show, in scans.
    pub longest_trend: f64,
}

/// Regresses a sensor on the level and the ambients, leaving out the stretches in which it was faulty.
fn fit_sensor(signals: &[f64], rough: &[f64], levels: &[f64], sample: &Sample) -> Option<Sensor> {
    let (centre, spread) = stats::centre_and_spread(signals);
    let rows: Vec<_> = (0..signals.len()).filter(|&row| signals[row].is_finite() && levels[row].is_finite()).collect();
    if rows.len() < 2 * BLOCKS {
        return None;
    }
    let terms = 2 + sample.ambient[0].len();
    let target = |row: usize| (signals[row] - centre) / spread;
    let residual =
        |row: usize, fit: &[f64]| target(row) - fit[0] - fit[1] * levels[row] - dot(&fit[2..], &sample.ambient[row]);
    let usual_level = stats::quantile(levels.iter().copied(), 0.5);
    // Errors grow with the level, and a burst of gas is no outlier.
    let size = |row: usize| (1.0 + (levels[row] - usual_level).powi(2)).sqrt();
    let trusted = |residuals: &[f64]| -> Vec<f64> {
        let relative = || rows.iter().zip(residuals).map(|(&row, residual)| residual.abs() / size(row));
        let reach = (12.0 * stats::quantile(relative(), 0.5)).max(0.2);
        relative().map(|distance| biweight(distance / reach)).collect()
    };

    let mut weights = trusted(&rows.iter().map(|&row| rough[row] - levels[row]).collect::<Vec<_>>());
    let (mut fit, mut held_out) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let folds = Folds::new(rows.len(), terms, |index, out| {
            let row = rows[index];
            (out[0], out[1], out[terms]) = (1.0, levels[row], target(row));
            out[2..terms].copy_from_slice(&sample.ambient[row]);
            out.iter_mut().for_each(|term| *term *= weights[index].sqrt());
        });
        let candidate = |penalty: f64| {
            let of_term = |term: usize| match term.checked_sub(2).map(|input| input % INPUTS_AN_AMBIENT) {
                None => 0.0,
                Some(trend) if trend > 0 && TREND_SCANS[trend - 1] > sample.longest_trend => f64::INFINITY,
                Some(_) => penalty * folds.mean_square(term).max(1e-9),
            };
            let penalties: Vec<_> = (0..terms).map(of_term).collect();
            let fits = folds.held_out_fits(&penalties)?;
            Some((folds.error(&fits), fits, folds.solve(&penalties, None)?))
        };
        let candidates = [f64::INFINITY, 1.0, 0.1, 0.01].into_iter().filter_map(candidate);
        let (_, fits, whole) = candidates.reduce(|best, next| if next.0 < 0.98 * best.0 { next } else { best })?;
        let in_block = |block| block_rows(block, rows.len()).map(move |index| (block, index));
        held_out = (0..BLOCKS).flat_map(in_block).map(|(block, index)| residual(rows[index], &fits[block])).collect();
        weights = trusted(&rows.iter().map(|&row| residual(row, &whole)).collect::<Vec<_>>());
        fit = whole;
    }
    if fit[1].abs() < 0.05 {
        return None;
    }

    let height = |index: usize| (levels[rows[index]] - usual_level).abs();
    let far = stats::quantile((0..rows.len()).map(height), 0.8);
    let sound = |is_far: bool| {
        (0..rows.len()).filter(|&index| weights[index] > 0.0).filter(move |&index| (height(index) > far) == is_far)
    };
    let error = |is_far| stats::rms(sound(is_far).map(|index| held_out[index] / fit[1]));
    let noise = error(false).max(LEAST_NOISE);
    let gain_error = (error(true).powi(2) - noise.powi(2)).max(0.0).sqrt() / stats::rms(sound(true).map(height));
    Some(Sensor {
        offset: centre + spread * fit[0],
        gain: spread * fit[1],
        ambient: fit[2..].iter().map(|coefficient| coefficient * spread).collect(),
        noise,
        gain_error: gain_error.max(LEAST_GAIN_ERROR),
        ceiling: None,
    })
}

/// Runs of one value: the value, turned so that higher is more gas, and how often it was repeated.
fn runs(recording: &Recording, channel: usize, sign: f64) -> Vec<(f64, f64)> {
    let values: Vec<_> = recording.column(channel).filter(|value| value.is_finite()).collect();
    values.chunk_by(|a, b| a == b).map(|run| (sign * run[0], run.len() as f64 - 1.0)).collect()
}

/// Finds each sensor's ceiling, and how the median sensor repeats itself: one that stuck in training sets no limit.
fn learn_repeats(recording: &Recording, channels: Range<usize>, sensors: &mut [Option<Sensor>]) -> Repeats {
    let [mut longest, mut longest_high, mut shares] = [(); 3].map(|()| Vec::new());
    for (channel, sensor) in channels.zip(sensors).filter_map(|(channel, sensor)| Some((channel, sensor.as_mut()?))) {
        let sign = sensor.gain.signum();
        let runs = runs(recording, channel, sign);
        let [middle, top] = stats::quantiles(runs.iter().map(|run| run.0), [0.5, 1.0]);
        let most =
            |keep: &dyn Fn(f64) -> bool| runs.iter().filter(|run| keep(run.0)).map(|run| run.1).fold(0.0, f64::max);
        let high = most(&|value| value > middle && value < top);
        sensor.ceiling = (most(&|value| value == top) > 2.0 * high + 2.0).then_some(sign * top);
        longest.push(most(&|value| value < top));
        longest_high.push(high);
        shares.push(stats::mean(runs.iter().map(|run| run.1.min(1.0))));
    }
    let [longest, longest_high, share] = [longest, longest_high, shares].map(|mut values| median(&mut values));
    Repeats {
        pinned: (longest_high + 1.0) as u32,
        still: (2.0 * longest + 5.0) as u32,
        frozen: (share < 0.2).then_some((5.0 * longest + 60.0) as u32),
    }
}

pub fn fit(recording: &Recording, name: &str, channels: Range<usize>, sample: &Sample) -> Result<Array, Error> {
    let pick = |channel| sample.rows.iter().map(|&row| recording.scan(row)[channel]).collect();
    let signals: Vec<Vec<f64>> = channels.clone().map(pick).collect();
    if signals.iter().flatten().all(|signal| signal.is_nan()) {
        return Err(Error::Empty(format!("the array {name:?}")));
    }
    let mut own_levels = standardised(&signals);
    let mut sensors = Vec::new();
    let mut levels = row_medians(&own_levels, sample.rows.len());
    for _ in 0..2 {
        let (centre, spread) = stats::centre_and_spread(&levels);
        let pulled_in: Vec<_> = levels.iter().map(|level| ((level - centre) / spread).clamp(-4.0, 4.0)).collect();
        let scale = stats::correlation(&pulled_in, sample.reference).signum() / spread;
        let columns = own_levels.iter_mut().flatten().chain([&mut levels]);
        columns.flatten().for_each(|level| *level = (*level - centre) * scale);

        let fit = |(signals, own): (&Vec<f64>, &Option<Vec<f64>>)| fit_sensor(signals, own.as_ref()?, &levels, sample);
        sensors = signals.par_iter().zip(&own_levels).map(fit).collect();
        let level = |(sensor, signals): (&Option<Sensor>, &Vec<f64>)| {
            let sensor = sensor.as_ref()?;
            Some(signals.iter().zip(sample.ambient).map(|(&signal, ambient)| sensor.level(signal, ambient)).collect())
        };
        own_levels = sensors.iter().zip(&signals).map(level).collect();
        levels = row_medians(&own_levels, sample.rows.len());
    }
    if sensors.iter().all(Option::is_none) {
        return Err(Error::Constant(format!("the array {name:?}")));
    }
    let usual_noise = stats::quantile(sensors.iter().flatten().map(|sensor| sensor.noise), 0.5);
    Ok(Array {
        repeats: learn_repeats(recording, channels, &mut sensors),
        sensors,
        usual_level: stats::quantile(levels, 0.5),
        seen: None,
        usual_noise,
        bias_limit: LEAST_BIAS_LIMIT,
    })
}
