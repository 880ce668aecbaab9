//! The one training loop: argmin's L-BFGS over one network's weights. A [`Trainer`] supplies only loss and gradient.

mod native;
#[cfg(feature = "torch")]
mod torch;

use std::cell::RefCell;

use argmin::{
    core::{CostFunction, Executor, Gradient},
    solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS},
};
use serde::{Deserialize, Serialize};

use crate::{Bend, Error, network::Shape};

/// Who computes loss and gradient. The default is libtorch where it is built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trainer {
    Native,
    Torch,
}

impl Default for Trainer {
    fn default() -> Self {
        if cfg!(feature = "torch") { Self::Torch } else { Self::Native }
    }
}

/// Training rows, a column after another, each padded to `stride` rows that have no weight.
pub(crate) struct Batch {
    rows: usize,
    stride: usize,
    /// A column of ones, then the inputs.
    inputs: Vec<f32>,
    /// The same, as the hidden units see them.
    bent: Vec<f32>,
    targets: Vec<f32>,
    /// How much each target counts. They add up to 1, which keeps the solver's first step in proportion.
    weights: Vec<f32>,
    /// What they added up to before.
    total_weight: f64,
}

impl Batch {
    /// `rows` hold inputs, then outputs. `noise` is each output's standard deviation, and `shake` is added to each
    /// target in units of it.
    pub(crate) fn new(
        shape: Shape,
        bends: &[Bend],
        rows: &[&[f64]],
        noise: &[f64],
        mut shake: impl FnMut() -> f64,
    ) -> Self {
        let stride = rows.len().next_multiple_of(native::LARGEST_TILE);
        let mut inputs = vec![1.0; stride * shape.hidden_row()];
        let mut bent = inputs.clone();
        let (mut targets, mut weights) = (vec![0.0; stride * shape.outputs], vec![0.0; stride * shape.outputs]);
        for (index, row) in rows.iter().enumerate() {
            for (input, (value, bend)) in row.iter().zip(bends).enumerate() {
                inputs[(1 + input) * stride + index] = *value as f32;
                bent[(1 + input) * stride + index] = bend.apply(*value) as f32;
            }
            for (output, value) in row[shape.inputs..].iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                targets[output * stride + index] = (value + noise[output] * shake()) as f32;
                weights[output * stride + index] = noise[output].powi(-2) as f32;
            }
        }
        let total_weight = weights.iter().copied().map(f64::from).sum::<f64>().max(1e-9);
        weights.iter_mut().for_each(|weight| *weight /= total_weight as f32);
        Self { rows: rows.len(), stride, inputs, bent, targets, weights, total_weight }
    }
}

/// Half the weighted sum of squared errors over a batch.
trait Loss {
    fn with_gradient(&mut self, weights: &[f32], gradient: &mut [f32]) -> Result<f64, Error>;
}

impl Trainer {
    fn loss<'a>(self, shape: Shape, batch: &'a Batch) -> Result<Box<dyn Loss + 'a>, Error> {
        match self {
            Self::Native => Ok(Box::new(native::Kernel::new(shape, batch))),
            #[cfg(feature = "torch")]
            Self::Torch => Ok(Box::new(torch::Autograd::new(shape, batch)?)),
            #[cfg(not(feature = "torch"))]
            Self::Torch => Err(Error::Failed("this build has no libtorch; build it with --features torch".into())),
        }
    }
}

/// One network to fit: the batch's loss plus `½ Σ decay · (weight − anchor)²`.
pub(crate) struct Fit {
    pub shape: Shape,
    pub bends: Vec<Bend>,
    pub batch: Batch,
    pub start: Vec<f32>,
    pub anchor: Vec<f32>,
    pub decay: Vec<f32>,
    pub iterations: u64,
}

const HISTORY: usize = 8;

impl Fit {
    /// The best weights found. `go_on` is asked now and then.
    pub(crate) fn run(&self, trainer: Trainer, go_on: &dyn Fn() -> bool) -> Result<Vec<f32>, Error> {
        let search = RefCell::new(Search::new(self, trainer, go_on)?);
        let solver = LBFGS::new(MoreThuenteLineSearch::new(), HISTORY).with_tolerance_cost(0.0);
        let solver = solver.and_then(|solver| solver.with_tolerance_grad(1e-7)).expect("the tolerances are valid");
        // The solver's own verdict says little: a line search that runs out of precision is the usual way to end, and
        // argmin reports it as success, as it does our errors. So `Search` keeps the best point and any error.
        let _ = Executor::new(Shared(&search), solver)
            .configure(|state| state.param(self.start.clone()).max_iters(self.iterations))
            .ctrlc(false)
            .run();
        let search = search.into_inner();
        match search.error {
            Some(error) => Err(error),
            None if search.best.0.is_finite() => Ok(search.best.1),
            None => Err(Error::Failed("the loss is not a number".into())),
        }
    }
}

/// argmin asks for the cost and the gradient of a point separately, and again; this computes both once.
struct Search<'a> {
    fit: &'a Fit,
    loss: Box<dyn Loss + 'a>,
    go_on: &'a dyn Fn() -> bool,
    evaluations: u64,
    at: Vec<f32>,
    cost: f64,
    gradient: Vec<f32>,
    best: (f64, Vec<f32>),
    error: Option<Error>,
}

impl<'a> Search<'a> {
    fn new(fit: &'a Fit, trainer: Trainer, go_on: &'a dyn Fn() -> bool) -> Result<Self, Error> {
        let (loss, gradient) = (trainer.loss(fit.shape, &fit.batch)?, vec![0.0; fit.start.len()]);
        let best = (f64::INFINITY, Vec::new());
        Ok(Self { fit, loss, go_on, evaluations: 0, at: Vec::new(), cost: 0.0, gradient, best, error: None })
    }

    fn visit(&mut self, weights: &[f32]) -> Result<(), argmin::core::Error> {
        if self.at != weights {
            self.error = self.evaluate(weights).err();
        }
        // argmin's line search has no limit of its own.
        let stop = self.error.is_some() || !self.cost.is_finite() || self.evaluations > 3 * self.fit.iterations;
        if stop { Err(argmin::core::Error::msg("stopped")) } else { Ok(()) }
    }

    fn evaluate(&mut self, weights: &[f32]) -> Result<(), Error> {
        if self.evaluations.is_multiple_of(16) && !(self.go_on)() {
            return Err(Error::Cancelled);
        }
        self.evaluations += 1;
        self.cost = self.loss.with_gradient(weights, &mut self.gradient)?;
        let Fit { anchor, decay, batch, .. } = self.fit;
        let share = batch.total_weight.recip() as f32;
        for (((slope, weight), anchor), decay) in self.gradient.iter_mut().zip(weights).zip(anchor).zip(decay) {
            let pull = share * decay * (weight - anchor);
            *slope += pull;
            self.cost += f64::from(0.5 * pull * (weight - anchor));
        }
        weights.clone_into(&mut self.at);
        if self.cost < self.best.0 {
            self.best.0 = self.cost;
            weights.clone_into(&mut self.best.1);
        }
        Ok(())
    }
}

struct Shared<'a, 'b>(&'a RefCell<Search<'b>>);

impl CostFunction for Shared<'_, '_> {
    type Param = Vec<f32>;
    type Output = f32;

    fn cost(&self, weights: &Vec<f32>) -> Result<f32, argmin::core::Error> {
        let mut search = self.0.borrow_mut();
        search.visit(weights).map(|()| search.cost as f32)
    }
}

impl Gradient for Shared<'_, '_> {
    type Param = Vec<f32>;
    type Gradient = Vec<f32>;

    fn gradient(&self, weights: &Vec<f32>) -> Result<Vec<f32>, argmin::core::Error> {
        let mut search = self.0.borrow_mut();
        search.visit(weights).map(|()| search.gradient.clone())
    }
}

#[cfg(test)]
mod tests;
