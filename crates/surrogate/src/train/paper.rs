//! The paper's ensemble: ten networks of ten tanh units, one for each fold, with scikit-learn's defaults.

use rand::RngExt;

use super::{Folds, Member, Session};
use crate::{
    Bend, Error,
    fit::{Batch, Fit},
    network::{Activation, Link, Shape},
};

pub(super) const FOLDS: usize = 10;
const HIDDEN: usize = 10;
const L2: f32 = 1e-4;
const ITERATIONS: u64 = 200;

pub(super) fn train(session: &Session, folds: &Folds) -> Result<Vec<Member>, Error> {
    let bends = vec![Bend::None; session.inputs];
    let shape = Shape {
        inputs: session.inputs,
        hidden: HIDDEN,
        outputs: session.outputs,
        direct: false,
        activation: Activation::Tanh,
    };
    session.fit_all(&session.rows, folds, FOLDS, 1.0, |rows, rng| {
        let (start, decay) = (shape.links())
            .map(|link| {
                let first_layer = matches!(link, Link::Hidden { .. } | Link::HiddenBias { .. });
                let glorot = (6.0 / (HIDDEN + if first_layer { shape.inputs } else { shape.outputs }) as f32).sqrt();
                let bias = matches!(link, Link::HiddenBias { .. } | Link::OutputBias { .. });
                (rng.random_range(-glorot..glorot), if bias { 0.0 } else { L2 })
            })
            .unzip();
        let batch = Batch::new(shape, &bends, rows, &vec![1.0; shape.outputs], || 0.0);
        Fit {
            shape,
            bends: bends.clone(),
            batch,
            start,
            anchor: vec![0.0; shape.weights()],
            decay,
            iterations: ITERATIONS,
        }
    })
}
