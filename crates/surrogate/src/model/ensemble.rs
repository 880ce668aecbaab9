//! All members evaluated at once, four to a vector, with the gradient of their mean and variance.

use pulp::Arch;

use crate::{
    Bend,
    network::{Link, Shape},
};

const LANES: usize = 4;
/// One number for each of four members.
type Lanes = [f64; LANES];
const ZERO: Lanes = [0.0; LANES];

#[derive(Clone, Debug)]
pub(crate) struct Ensemble {
    arch: Arch,
    shape: Shape,
    bends: Vec<Bend>,
    members: f64,
    /// For each group of four members: 1 for a member, 0 for padding.
    present: Vec<Lanes>,
    /// The constant's and each input's weights on the sums: per group the hidden units', then the outputs'.
    from_inputs: Vec<Vec<Lanes>>,
    /// By group, output and hidden unit.
    from_units: Vec<Lanes>,
}

impl Ensemble {
    pub(crate) fn new(shape: Shape, bends: &[Bend], members: &[&[f32]]) -> Self {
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
            bends: bends.to_vec(),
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
        for (input, value) in (self.shape.inputs - fixed.len()..).zip(fixed) {
            self.add_input(&mut base, input, *value);
        }
        let (sums, outputs) = (vec![ZERO; base.len()], vec![0.0; self.shape.outputs]);
        let inputs = vec![0.0; self.shape.inputs - fixed.len()];
        Pass { ensemble: self, base, inputs, slopes: sums.clone(), sums, variance: outputs.clone(), mean: outputs }
    }

    #[inline(always)]
    fn add_input(&self, sums: &mut [Lanes], input: usize, value: f64) {
        let (Shape { hidden, outputs, .. }, bent) = (self.shape, self.bends[input].apply(value));
        let weights = self.from_inputs[1 + input].chunks_exact(hidden + outputs);
        for (sums, weights) in sums.chunks_exact_mut(hidden + outputs).zip(weights) {
            add_scaled(&mut sums[..hidden], weights, bent);
            add_scaled(&mut sums[hidden..], &weights[hidden..], value);
        }
    }
}

/// The state of one evaluation, which can be used again and again.
pub(crate) struct Pass<'a> {
    ensemble: &'a Ensemble,
    base: Vec<Lanes>,
    inputs: Vec<f64>,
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
        let Ensemble { shape: Shape { hidden, outputs, activation, .. }, members, .. } = *self.ensemble;
        self.sums.copy_from_slice(&self.base);
        self.inputs.copy_from_slice(inputs);
        for (input, value) in inputs.iter().enumerate() {
            self.ensemble.add_input(&mut self.sums, input, *value);
        }
        let weights = self.ensemble.from_units.chunks_exact(outputs * hidden);
        for (group, weights) in self.sums.chunks_exact_mut(hidden + outputs).zip(weights) {
            let (units, outputs) = group.split_at_mut(hidden);
            activation.apply(units.as_flattened_mut());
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
        let Ensemble { shape: Shape { hidden, outputs, activation, .. }, members, .. } = *self.ensemble;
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
            activation.chain(unit_slopes.as_flattened_mut(), sums.as_flattened());
        }
        for (input, slope) in gradient.iter_mut().enumerate() {
            let (mut by_units, mut direct) = (ZERO, ZERO);
            let weights = self.ensemble.from_inputs[1 + input].chunks_exact(hidden + outputs);
            for (weights, slopes) in weights.zip(self.slopes.chunks_exact(hidden + outputs)) {
                by_units = dot(by_units, &weights[..hidden], slopes);
                direct = dot(direct, &weights[hidden..], &slopes[hidden..]);
            }
            let stretch = self.ensemble.bends[input].slope(self.inputs[input]);
            *slope = multiply_add(by_units, [stretch; LANES], direct).iter().sum();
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
fn add_scaled(sums: &mut [Lanes], values: &[Lanes], factor: f64) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = multiply_add(*value, [factor; LANES], *sum);
    }
}
