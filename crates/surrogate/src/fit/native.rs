//! Loss and gradient without libtorch: a tile of rows at a time, forwards and back while it is in the cache.

use pulp::{Arch, Simd, WithSimd};

use super::{Batch, Loss};
use crate::{
    Error,
    network::{Activation, PADE_P, PADE_Q, Shape},
};

/// Vectors in a tile: enough independent sums to hide the latency of each.
const VECTORS: usize = 4;
/// Rows in a tile of the widest vectors there are.
pub(super) const LARGEST_TILE: usize = VECTORS * 16;

type Tile<S> = [<S as Simd>::f32s; VECTORS];

pub(super) struct Kernel<'a> {
    arch: Arch,
    shape: Shape,
    batch: &'a Batch,
}

impl<'a> Kernel<'a> {
    pub(super) fn new(shape: Shape, batch: &'a Batch) -> Self {
        Self { arch: Arch::new(), shape, batch }
    }
}

impl Loss for Kernel<'_> {
    fn with_gradient(&mut self, weights: &[f32], gradient: &mut [f32]) -> Result<f64, Error> {
        Ok(self.arch.dispatch(Pass { shape: self.shape, batch: self.batch, weights, gradient }))
    }
}

struct Pass<'a> {
    shape: Shape,
    batch: &'a Batch,
    weights: &'a [f32],
    gradient: &'a mut [f32],
}

impl WithSimd for Pass<'_> {
    type Output = f64;

    // Plain loops throughout: a closure that is not inlined loses the instruction set chosen at run time.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self { shape, batch, weights, gradient } = self;
        let (hidden, hidden_row, output_row) = (shape.hidden, shape.hidden_row(), shape.output_row());
        let (hidden_weights, output_weights) = weights.split_at(shape.hidden_weights());
        let [inputs, bent, targets, importance] =
            [&batch.inputs, &batch.bent, &batch.targets, &batch.weights].map(|all| tiles::<S>(all));
        let stride = tiles::<S>(&batch.inputs[..batch.stride]).len();

        let (zero, one) = (simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        let mut activations = vec![[zero; VECTORS]; hidden + hidden_row];
        let mut seen = vec![[zero; VECTORS]; hidden_row];
        let mut errors = vec![[zero; VECTORS]; shape.outputs];
        let mut sums = vec![zero; weights.len()];
        let (hidden_sums, output_sums) = sums.split_at_mut(hidden_weights.len());
        let mut loss = 0.0;
        for tile in 0..batch.rows.div_ceil(batch.stride / stride) {
            let (units, given) = activations.split_at_mut(hidden);
            for (column, (given, seen)) in given.iter_mut().zip(&mut seen).enumerate() {
                (*given, *seen) = (inputs[column * stride + tile], bent[column * stride + tile]);
            }
            for (unit, row) in units.iter_mut().zip(hidden_weights.chunks_exact(hidden_row)) {
                *unit = combine(simd, row.iter(), &seen);
                for value in unit {
                    *value = match shape.activation {
                        Activation::Tanh => tanh(simd, *value),
                        Activation::Squareplus => {
                            simd.add_f32s(*value, simd.sqrt_f32s(simd.mul_add_e_f32s(*value, *value, one)))
                        }
                    };
                }
            }

            let mut squares = zero;
            let rows = output_weights.chunks_exact(output_row).zip(output_sums.chunks_exact_mut(output_row));
            for (output, (error, (row, sums))) in errors.iter_mut().zip(rows).enumerate() {
                let (predicted, at) = (combine(simd, row.iter(), &activations), output * stride + tile);
                for v in 0..VECTORS {
                    let residual = simd.sub_f32s(predicted[v], targets[at][v]);
                    error[v] = simd.mul_f32s(residual, importance[at][v]);
                    squares = simd.mul_add_e_f32s(error[v], residual, squares);
                }
                accumulate(simd, sums, *error, &activations);
            }
            loss += f64::from(simd.reduce_sum_f32s(squares));

            for (unit, sums) in hidden_sums.chunks_exact_mut(hidden_row).enumerate() {
                let mut error = combine(simd, output_weights[unit..].iter().step_by(output_row), &errors);
                for (error, value) in error.iter_mut().zip(activations[unit]) {
                    let square = simd.mul_f32s(value, value);
                    let slope = match shape.activation {
                        Activation::Tanh => simd.sub_f32s(one, square),
                        Activation::Squareplus => {
                            simd.div_f32s(simd.add_f32s(square, square), simd.add_f32s(one, square))
                        }
                    };
                    *error = simd.mul_f32s(*error, slope);
                }
                accumulate(simd, sums, error, &seen);
            }
        }
        for (slope, sum) in gradient.iter_mut().zip(sums) {
            *slope = simd.reduce_sum_f32s(sum);
        }
        0.5 * loss
    }
}

fn tiles<S: Simd>(values: &[f32]) -> &[Tile<S>] {
    S::as_simd_f32s(values).0.as_chunks().0
}

/// Σ weight · tile.
#[inline(always)]
fn combine<'a, S: Simd>(simd: S, weights: impl Iterator<Item = &'a f32>, tiles: &[Tile<S>]) -> Tile<S> {
    let mut sum = [simd.splat_f32s(0.0); VECTORS];
    for (weight, tile) in weights.zip(tiles) {
        let weight = simd.splat_f32s(*weight);
        for v in 0..VECTORS {
            sum[v] = simd.mul_add_e_f32s(weight, tile[v], sum[v]);
        }
    }
    sum
}

/// Adds error · tile to each tile's sum.
#[inline(always)]
fn accumulate<S: Simd>(simd: S, sums: &mut [S::f32s], error: Tile<S>, tiles: &[Tile<S>]) {
    for (sum, tile) in sums.iter_mut().zip(tiles) {
        let mut total = *sum;
        for v in 0..VECTORS {
            total = simd.mul_add_e_f32s(error[v], tile[v], total);
        }
        *sum = total;
    }
}

/// As in `network`, with the two doublings that single precision needs.
#[inline(always)]
fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = simd.max_f32s(simd.min_f32s(x, simd.splat_f32s(10.0)), simd.splat_f32s(-10.0));
    let y = simd.mul_f32s(x, simd.splat_f32s(0.25));
    let square = simd.mul_f32s(y, y);
    let (mut p, mut q) = (simd.mul_f32s(y, quadratic(simd, PADE_P, square)), quadratic(simd, PADE_Q, square));
    for _ in 0..2 {
        (p, q) = (simd.mul_f32s(simd.add_f32s(p, p), q), simd.mul_add_e_f32s(p, p, simd.mul_f32s(q, q)));
    }
    simd.div_f32s(p, q)
}

#[inline(always)]
fn quadratic<S: Simd>(simd: S, [first, second]: [f64; 2], x: S::f32s) -> S::f32s {
    let slope = simd.mul_add_e_f32s(x, simd.splat_f32s(second as f32), simd.splat_f32s(first as f32));
    simd.mul_add_e_f32s(x, slope, simd.splat_f32s(1.0))
}
