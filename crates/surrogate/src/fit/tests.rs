use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{Scale, network::Activation};

const NOISE: [f64; 2] = [0.5, 2.0];
const BENDS: [Bend; 3] =
    [Bend::None, Bend::Logarithm { gain: 2.0, offset: 5.0, scale: Scale { mean: 2.2, deviation: 0.9 } }, Bend::None];

/// Random weights, and rows of which one lacks an outcome.
fn case(direct: bool, rows: usize) -> (Shape, Vec<f32>, Vec<Vec<f64>>) {
    let activation = if direct { Activation::Squareplus } else { Activation::Tanh };
    let shape = Shape { inputs: 3, hidden: 4, outputs: 2, direct, activation };
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let weights = (0..shape.weights()).map(|_| rng.random_range(-1.5..1.5)).collect();
    let mut rows: Vec<Vec<f64>> = (0..rows).map(|_| (0..5).map(|_| rng.random_range(-2.0..2.0)).collect()).collect();
    rows[7][4] = f64::NAN;
    (shape, weights, rows)
}

fn batch(shape: Shape, rows: &[Vec<f64>]) -> Batch {
    Batch::new(shape, &BENDS, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>(), &NOISE, || 0.0)
}

/// The loss as it is defined, in double precision.
fn plain_loss(shape: Shape, weights: &[f64], rows: &[Vec<f64>]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (first, second) = weights.split_at(shape.hidden_weights());
    let mut loss = 0.0;
    for row in rows {
        let given = [&[1.0], &row[..3]].concat();
        let seen = [1.0, row[0], ((2.0 * row[1] + 5.0).asinh() - 2.2) / 0.9, row[2]];
        let activate = |x: f64| if shape.direct { x + x.hypot(1.0) } else { x.tanh() };
        let units: Vec<f64> = first.chunks(shape.hidden_row()).map(|unit| activate(dot(unit, &seen))).collect();
        for (output, weights) in second.chunks(shape.output_row()).enumerate() {
            let error = (dot(weights, &[&units[..], &given].concat()) - row[3 + output]) / NOISE[output];
            loss += if error.is_nan() { 0.0 } else { 0.5 * error * error };
        }
    }
    loss
}

#[test]
fn cost_and_gradient_agree_with_finite_differences() {
    for direct in [false, true] {
        let (shape, start, rows) = case(direct, 71);
        let (anchor, decay) = (vec![0.25; start.len()], vec![3.0; start.len()]);
        let fit = Fit { shape, bends: BENDS.into(), batch: batch(shape, &rows), start, anchor, decay, iterations: 1 };
        let mut search = Search::new(&fit, Trainer::default(), &|| true).unwrap();
        search.visit(&fit.start).unwrap();
        let cost = |nudged: usize, by: f64| {
            let mut weights: Vec<f64> = fit.start.iter().copied().map(f64::from).collect();
            weights[nudged] += by;
            let pull: f64 = weights.iter().map(|weight| 1.5 * (weight - 0.25).powi(2)).sum();
            (plain_loss(shape, &weights, &rows) + pull) / fit.batch.total_weight
        };
        assert!((search.cost - cost(0, 0.0)).abs() < 1e-5);
        for (index, slope) in search.gradient.iter().enumerate() {
            let expected = (cost(index, 1e-5) - cost(index, -1e-5)) / 2e-5;
            assert!((f64::from(*slope) - expected).abs() < 1e-5, "weight {index}: {slope} against {expected}");
        }
    }
}

#[cfg(feature = "torch")]
#[test]
fn libtorch_and_the_native_kernel_agree() {
    for (direct, rows) in [(false, 169), (true, 169), (true, 20_000)] {
        let (shape, weights, rows) = case(direct, rows);
        let batch = batch(shape, &rows);
        let [native, torch] = [Trainer::Native, Trainer::Torch].map(|trainer| {
            let mut gradient = vec![0.0; weights.len()];
            let loss = trainer.loss(shape, &batch).unwrap().with_gradient(&weights, &mut gradient).unwrap();
            gradient.push(loss as f32);
            gradient
        });
        assert!(native.iter().zip(&torch).all(|(a, b)| (a - b).abs() < 2e-5), "{native:?} against {torch:?}");
    }
}
