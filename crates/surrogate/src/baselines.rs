//! The paper's three yardsticks, with scikit-learn's defaults: ridge regression, five nearest neighbours and a forest.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Score, Trained,
    statistics::{mean, squared_distance},
};

/// The yardsticks learn from at most this many records, evenly spaced.
const ROWS: usize = 3000;
const TREES: usize = 100;

/// One outcome's held-out errors, on the same rows and folds.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub outcome: String,
    pub ensemble: Score,
    pub ridge: Score,
    pub neighbours: Score,
    pub forest: Score,
}

/// Standardised inputs, and an outcome.
type Sample<'a> = (&'a [f64], f64);

impl Trained {
    pub fn compare(&self) -> Vec<Comparison> {
        let card = self.model.card();
        let inputs = self.records.standardised(&card.scales[..card.shape.inputs]);
        let compare = |(output, name): (usize, &String)| {
            let actual = |row: usize| self.records.row(row)[card.shape.inputs + output];
            let rows: Vec<usize> = (0..inputs.len()).filter(|&row| !actual(row).is_nan()).collect();
            let rows = rows.iter().copied().step_by(rows.len().div_ceil(ROWS));
            let in_fold = |fold: usize| {
                let (unseen, seen): (Vec<usize>, Vec<usize>) =
                    rows.clone().partition(|&row| self.folds.of_row[row] == fold);
                let seen: Vec<Sample> = seen.iter().map(|&row| (inputs.row(row), actual(row))).collect();
                let asked: Vec<&[f64]> = unseen.iter().map(|&row| inputs.row(row)).collect();
                let [ridge, neighbours, forest] = [ridge, neighbours, forest]
                    .map(|method| if seen.is_empty() { vec![f64::NAN; asked.len()] } else { method(&seen, &asked) });
                let predicted =
                    |(i, &row)| (actual(row), [self.held_out[output][row], ridge[i], neighbours[i], forest[i]]);
                unseen.iter().enumerate().map(predicted).collect::<Vec<_>>()
            };
            let results: Vec<(f64, [f64; 4])> = (0..self.folds.count).into_par_iter().flat_map(in_fold).collect();
            let [ensemble, ridge, neighbours, forest] = [0, 1, 2, 3]
                .map(|method| Score::of(results.iter().map(|(actual, predicted)| (*actual, predicted[method]))));
            Comparison { outcome: name.clone(), ensemble, ridge, neighbours, forest }
        };
        card.outcome_names().iter().enumerate().map(compare).collect()
    }
}

fn ridge(seen: &[Sample], asked: &[&[f64]]) -> Vec<f64> {
    let width = seen[0].0.len();
    let centre: Vec<f64> = (0..width).map(|input| mean(seen.iter().map(|sample| sample.0[input]))).collect();
    let level = mean(seen.iter().map(|sample| sample.1));
    let design = DMatrix::from_fn(width, seen.len(), |input, row| seen[row].0[input] - centre[input]);
    let targets = DVector::from_iterator(seen.len(), seen.iter().map(|sample| sample.1 - level));
    let gram = (&design * design.transpose() + DMatrix::identity(width, width)).cholesky();
    let slopes = gram.expect("the ridge makes it positive definite").solve(&(design * targets));
    asked.iter().map(|row| level + (0..width).map(|i| slopes[i] * (row[i] - centre[i])).sum::<f64>()).collect()
}

fn neighbours(seen: &[Sample], asked: &[&[f64]]) -> Vec<f64> {
    let count = seen.len().min(5);
    let predict = |row: &&[f64]| {
        let mut near: Vec<(f64, f64)> = seen.iter().map(|sample| (squared_distance(sample.0, row), sample.1)).collect();
        near.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0));
        mean(near[..count].iter().map(|neighbour| neighbour.1))
    };
    asked.iter().map(predict).collect()
}

fn forest(seen: &[Sample], asked: &[&[f64]]) -> Vec<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut sums = vec![0.0; asked.len()];
    for _ in 0..TREES {
        // Only the predictions are wanted, so the asked rows go down each tree as it grows, and no tree is kept.
        let drawn: Vec<Sample> = seen.iter().map(|_| seen[rng.random_range(0..seen.len())]).collect();
        let mut nodes = vec![(drawn, (0..asked.len()).collect::<Vec<_>>())];
        while let Some((mut samples, rows)) = nodes.pop() {
            if rows.is_empty() {
                continue;
            }
            if let Some((input, threshold)) = best_split(&mut samples) {
                let samples: (Vec<_>, Vec<_>) = samples.into_iter().partition(|sample| sample.0[input] <= threshold);
                let rows: (Vec<_>, Vec<_>) = rows.into_iter().partition(|&row| asked[row][input] <= threshold);
                nodes.extend([(samples.0, rows.0), (samples.1, rows.1)]);
            } else {
                let leaf = mean(samples.iter().map(|sample| sample.1));
                rows.into_iter().for_each(|row| sums[row] += leaf / TREES as f64);
            }
        }
    }
    sums
}

/// The input and threshold that lower the squared error most, if any does.
fn best_split(samples: &mut [Sample]) -> Option<(usize, f64)> {
    let (level, count) = (mean(samples.iter().map(|sample| sample.1)), samples.len());
    let (mut most, mut best) = (1e-20 * level * level, None);
    for input in 0..samples[0].0.len() {
        samples.sort_unstable_by(|a, b| a.0[input].total_cmp(&b.0[input]));
        let mut left = 0.0;
        for (taken, pair) in (1..).zip(samples.windows(2)) {
            left += pair[0].1 - level;
            let gain = left * left * count as f64 / (taken * (count - taken)) as f64;
            let threshold = pair[0].0[input].midpoint(pair[1].0[input]);
            if gain > most && threshold < pair[1].0[input] {
                (most, best) = (gain, Some((input, threshold)));
            }
        }
    }
    best
}
