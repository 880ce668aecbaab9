//! All members evaluated at once, four to a vector, with the gradient of their mean and variance.

use pulp::Arch;

use crate::network::{Link, Shape, tanh};

const LANES: usize = 4;
/// One number for each of four members.
type Lanes = [f64; LANES];
const ZERO: Lanes = [0.0; LANES];

#[derive(Clone, Debug)]
pub(crate) struct Ensemble {
    arch: Arch,
    shape: Shape,
    members: f64,
    /// For each group of four members: 1 for a member, 0 for padding.
    present: Vec<Lanes>,
    /// The constant's and each input's weights on the sums: per group the hidden units', then the outputs'.
    from_inputs: Vec<Vec<Lanes>>,
    /// By group, output and hidden unit.
    from_units: Vec<Lanes>,
}

impl Ensemble {
    pub(crate) fn new(shape: Shape, members: &[&[f32]]) -> Self {
        let groups = || members.chunks(LANES);
        let gather = |group: &[&[f32]], link: Link| -> Lanes {
            let absent = matches!(link, Link::Direct { .. }) && !shape.direct;
            let weight = |weights: &&[f32]| f64::from(weights[shape.position(link)]);
            std::array::from_fn(|lane| group.get(lane).filter(|_| !absent).map_or(0.0, weight))
        };
        let from_input = |input: Option<usize>| {
            let units = (0..shape.hidden)
                .map(move |unit| input.map_or(Link::HiddenBias { unit }, |input| Link::Hidden { unit, input }));
            let outputs = (0..shape.outputs)
                .map(move |output| input.map_or(Link::OutputBias { output }, |input| Link::Direct { output, input }));
            groups().flat_map(|group| units.clone().chain(outputs.clone()).map(|link| gather(group, link))).collect()
        };
        let output_links = shape.links().filter(|link| matches!(link, Link::Output { .. }));
        Self {
            arch: Arch::new(),
            shape,
            members: members.len() as f64,
            present: groups()
                .map(|group| std::array::from_fn(|lane| f64::from(u8::from(lane < group.len()))))
                .collect(),
            from_inputs: [None].into_iter().chain((0..shape.inputs).map(Some)).map(from_input).collect(),
            from_units: groups().flat_map(|group| output_links.clone().map(|link| gather(group, link))).collect(),
        }
    }

    /// A pass with the last inputs held at `fixed`.
    pub(crate) fn pass(&self, fixed: &[f64]) -> Pass<'_> {
        let mut base = self.from_inputs[0].clone();
        for (weights, value) in self.from_inputs[self.from_inputs.len() - fixed.len()..].iter().zip(fixed) {
            add_scaled(base.as_flattened_mut(), weights.as_flattened(), *value);
        }
        let (sums, outputs) = (vec![ZERO; base.len()], vec![0.0; self.shape.outputs]);
        Pass { ensemble: self, base, slopes: sums.clone(), sums, variance: outputs.clone(), mean: outputs }
    }
}

/// The state of one evaluation, which can be used again and again.
pub(crate) struct Pass<'a> {
    ensemble: &'a Ensemble,
    base: Vec<Lanes>,
    /// Per group, the hidden units' activations, then the outputs' deviations from the mean.
    sums: Vec<Lanes>,
    slopes: Vec<Lanes>,
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
}

impl Pass<'_> {
    /// Evaluates at these values of the inputs that are not fixed.
    pub(crate) fn forward(&mut self, inputs: &[f64]) {
        self.ensemble.arch.dispatch(
            #[inline(always)]
            || self.forward_vectorised(inputs),
        );
    }

    /// The gradient over those inputs of `Σ by_mean · mean + by_variance · variance`, at the last evaluation.
    pub(crate) fn backward(&mut self, by_mean: &[f64], by_variance: &[f64], gradient: &mut [f64]) {
        self.ensemble.arch.dispatch(
            #[inline(always)]
            || self.backward_vectorised(by_mean, by_variance, gradient),
        );
    }

    #[inline(always)]
    fn forward_vectorised(&mut self, inputs: &[f64]) {
        let Ensemble { shape: Shape { hidden, outputs, .. }, members, .. } = *self.ensemble;
        self.sums.copy_from_slice(&self.base);
        for (weights, value) in self.ensemble.from_inputs[1..].iter().zip(inputs) {
            add_scaled(self.sums.as_flattened_mut(), weights.as_flattened(), *value);
        }
        let weights = self.ensemble.from_units.chunks_exact(outputs * hidden);
        for (group, weights) in self.sums.chunks_exact_mut(hidden + outputs).zip(weights) {
            let (units, outputs) = group.split_at_mut(hidden);
            for value in units.as_flattened_mut() {
                *value = tanh(*value);
            }
            for (output, weights) in outputs.iter_mut().zip(weights.chunks_exact(hidden)) {
                *output = dot(*output, weights, units);
            }
        }
        for output in 0..outputs {
            let (mut total, mut squares) = (ZERO, ZERO);
            for group in self.sums.chunks_exact(hidden + outputs) {
                total = multiply_add(group[hidden + output], [1.0; LANES], total);
            }
            self.mean[output] = total.iter().sum::<f64>() / members;
            for (group, present) in self.sums.chunks_exact_mut(hidden + outputs).zip(&self.ensemble.present) {
                let value = &mut group[hidden + output];
                *value = multiply_add(*present, [-self.mean[output]; LANES], *value);
                squares = multiply_add(*value, *value, squares);
            }
            self.variance[output] = squares.iter().sum::<f64>() / (members - 1.0).max(1.0);
        }
    }

    #[inline(always)]
    fn backward_vectorised(&mut self, by_mean: &[f64], by_variance: &[f64], gradient: &mut [f64]) {
        let Ensemble { shape: Shape { hidden, outputs, .. }, members, .. } = *self.ensemble;
        let (per_mean, per_variance) = (members.recip(), 2.0 / (members - 1.0).max(1.0));
        self.slopes.fill(ZERO);
        let groups = self.slopes.chunks_exact_mut(hidden + outputs).zip(self.sums.chunks_exact(hidden + outputs));
        for ((slopes, sums), weights) in groups.zip(self.ensemble.from_units.chunks_exact(outputs * hidden)) {
            let (unit_slopes, output_slopes) = slopes.split_at_mut(hidden);
            for (output, weights) in weights.chunks_exact(hidden).enumerate() {
                // Most outcomes cost nothing and are far from their limits.
                if by_mean[output] != 0.0 || by_variance[output] != 0.0 {
                    let (constant, factor) = (by_mean[output] * per_mean, by_variance[output] * per_variance);
                    let slope = multiply_add(sums[hidden + output], [factor; LANES], [constant; LANES]);
                    output_slopes[output] = slope;
                    for (unit, weight) in unit_slopes.iter_mut().zip(weights) {
                        *unit = multiply_add(*weight, slope, *unit);
                    }
                }
            }
            for (slope, value) in unit_slopes.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *slope *= 1.0 - value * value;
            }
        }
        for (slope, weights) in gradient.iter_mut().zip(&self.ensemble.from_inputs[1..]) {
            *slope = dot(ZERO, weights, &self.slopes).iter().sum();
        }
    }
}

#[inline(always)]
fn multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes {
    [a[0] * b[0] + c[0], a[1] * b[1] + c[1], a[2] * b[2] + c[2], a[3] * b[3] + c[3]]
}

#[inline(always)]
fn dot(mut sum: Lanes, a: &[Lanes], b: &[Lanes]) -> Lanes {
    for (a, b) in a.iter().zip(b) {
        sum = multiply_add(*a, *b, sum);
    }
    sum
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], values: &[f64], factor: f64) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
