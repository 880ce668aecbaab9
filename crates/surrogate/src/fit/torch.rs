//! Loss and gradient by libtorch's autograd.

use tch::{Kind, TchError, Tensor};

use super::{Batch, Loss};
use crate::{
    Error,
    network::{Activation, Shape},
};

/// Rows in one graph: few enough that its intermediate tensors stay in the cache and off the system's allocator.
const CHUNK: usize = 8192;

struct Chunk {
    inputs: Tensor,
    bent: Tensor,
    targets: Tensor,
    weights: Tensor,
}

pub(super) struct Autograd {
    shape: Shape,
    chunks: Vec<Chunk>,
}

impl From<TchError> for Error {
    fn from(error: TchError) -> Self {
        Self::Failed(format!("libtorch: {error}"))
    }
}

impl Autograd {
    pub(super) fn new(shape: Shape, batch: &Batch) -> Result<Self, Error> {
        // The members of an ensemble train side by side, a thread each.
        tch::set_num_threads(1);
        let matrix = |values: &[f32]| Tensor::f_from_slice(values)?.f_view([-1, batch.stride as i64]);
        let (inputs, bent) = (matrix(&batch.inputs)?, matrix(&batch.bent)?);
        let (targets, weights) = (matrix(&batch.targets)?, matrix(&batch.weights)?);
        let chunks = (0..batch.rows).step_by(CHUNK).map(|start| {
            let part =
                |all: &Tensor| all.f_narrow(1, start as i64, CHUNK.min(batch.rows - start) as i64)?.f_contiguous();
            Ok(Chunk { inputs: part(&inputs)?, bent: part(&bent)?, targets: part(&targets)?, weights: part(&weights)? })
        });
        Ok(Self { shape, chunks: chunks.collect::<Result<_, TchError>>()? })
    }

    fn loss(&self, weights: &Tensor, chunk: &Chunk) -> Result<Tensor, TchError> {
        let shape = self.shape;
        let (hidden, split) = (shape.hidden as i64, shape.hidden_weights() as i64);
        let first = weights.f_narrow(0, 0, split)?.f_view([hidden, -1])?;
        let second = weights.f_narrow(0, split, shape.weights() as i64 - split)?.f_view([shape.outputs as i64, -1])?;
        // The constant, and the inputs where they reach the outputs directly.
        let passed = shape.output_row() as i64 - hidden;
        let linear = second.f_narrow(1, hidden, passed)?.f_mm(&chunk.inputs.f_narrow(0, 0, passed)?)?;
        let from_units = second.f_narrow(1, 0, hidden)?;
        let predicted = match shape.activation {
            // tanh x = 2·sigmoid 2x − 1, and libtorch's sigmoid is several times faster than its tanh.
            Activation::Tanh => {
                let units = first.f_mul_scalar(2.0)?.f_mm(&chunk.bent)?.f_sigmoid_()?;
                let offset = from_units.f_sum_dim_intlist(1, true, Kind::Float)?;
                linear.f_sub(&offset)?.f_addmm_(&from_units.f_mul_scalar(2.0)?, &units)?
            }
            Activation::Squareplus => {
                let sums = first.f_mm(&chunk.bent)?;
                linear.f_addmm(&from_units, &sums.f_mul(&sums)?.f_add_scalar_(1.0)?.f_sqrt_()?.f_add(&sums)?)?
            }
        };
        let squares = predicted.f_mse_loss(&chunk.targets, tch::Reduction::None)?;
        squares.f_view([-1])?.f_dot(&chunk.weights.f_view([-1])?)?.f_mul_scalar(0.5)
    }
}

impl Loss for Autograd {
    fn with_gradient(&mut self, weights: &[f32], gradient: &mut [f32]) -> Result<f64, Error> {
        let weights = Tensor::f_from_slice(weights)?.f_set_requires_grad(true)?;
        let mut total = 0.0;
        for chunk in &self.chunks {
            let loss = self.loss(&weights, chunk)?;
            loss.f_backward()?;
            total += loss.f_double_value(&[])?;
        }
        weights.f_grad()?.f_copy_data(gradient, gradient.len())?;
        Ok(total)
    }
}
