//! One network: a hidden layer, and the order of its weights.

use serde::{Deserialize, Serialize};

/// A network's activations are its hidden units, a constant 1, then its inputs. Its weights are a row for each hidden
/// unit over the constant and the inputs, then a row for each output over the first [`Self::output_row`] activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub inputs: usize,
    pub hidden: usize,
    pub outputs: usize,
    /// Whether the inputs also reach the outputs directly, which leaves the hidden units only what is not linear.
    pub direct: bool,
    pub activation: Activation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Tanh,
    /// x + √(x² + 1), a smooth ramp. A plant's laws mostly curve one way, which one such unit follows where tanh takes
    /// several, and fewer units in use leave less to be learnt from the noise.
    Squareplus,
}

impl Activation {
    #[inline(always)]
    pub(crate) fn apply(self, sums: &mut [f64]) {
        match self {
            Self::Tanh => {
                for x in sums {
                    *x = tanh(*x);
                }
            }
            Self::Squareplus => {
                for x in sums {
                    *x += (*x * *x + 1.0).sqrt();
                }
            }
        }
    }

    /// Multiplies each slope by the derivative at which the activation has this value.
    #[inline(always)]
    pub(crate) fn chain(self, slopes: &mut [f64], values: &[f64]) {
        for (slope, y) in slopes.iter_mut().zip(values) {
            *slope *= match self {
                Self::Tanh => 1.0 - y * y,
                Self::Squareplus => 2.0 * y * y / (1.0 + y * y),
            };
        }
    }
}

/// What one weight connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    HiddenBias { unit: usize },
    Hidden { unit: usize, input: usize },
    Output { output: usize, unit: usize },
    OutputBias { output: usize },
    Direct { output: usize, input: usize },
}

impl Shape {
    pub(crate) fn hidden_row(self) -> usize {
        1 + self.inputs
    }

    pub(crate) fn output_row(self) -> usize {
        self.hidden + 1 + if self.direct { self.inputs } else { 0 }
    }

    pub(crate) fn hidden_weights(self) -> usize {
        self.hidden * self.hidden_row()
    }

    pub(crate) fn weights(self) -> usize {
        self.hidden_weights() + self.outputs * self.output_row()
    }

    /// Every weight, in order.
    pub(crate) fn links(self) -> impl Iterator<Item = Link> + Clone {
        let hidden = (0..self.hidden).flat_map(move |unit| {
            [Link::HiddenBias { unit }]
                .into_iter()
                .chain((0..self.inputs).map(move |input| Link::Hidden { unit, input }))
        });
        let output = (0..self.outputs).flat_map(move |output| {
            ((0..self.hidden).map(move |unit| Link::Output { output, unit }))
                .chain([Link::OutputBias { output }])
                .chain((0..self.inputs).map(move |input| Link::Direct { output, input }))
                .take(self.output_row())
        });
        hidden.chain(output)
    }

    pub(crate) fn position(self, link: Link) -> usize {
        let output_row = |output| self.hidden_weights() + output * self.output_row();
        match link {
            Link::HiddenBias { unit } => unit * self.hidden_row(),
            Link::Hidden { unit, input } => unit * self.hidden_row() + 1 + input,
            Link::Output { output, unit } => output_row(output) + unit,
            Link::OutputBias { output } => output_row(output) + self.hidden,
            Link::Direct { output, input } => output_row(output) + self.hidden + 1 + input,
        }
    }

    /// The same network with its last input held at `value`, which so becomes part of the biases.
    pub(crate) fn without_last_input(self, weights: &[f32], value: f32) -> Vec<f32> {
        let input = self.inputs - 1;
        let weight = |link| weights[self.position(link)];
        let folded = Self { inputs: input, ..self }.links().map(|link| match link {
            Link::HiddenBias { unit } => weight(link) + value * weight(Link::Hidden { unit, input }),
            Link::OutputBias { output } if self.direct => weight(link) + value * weight(Link::Direct { output, input }),
            _ => weight(link),
        });
        folded.collect()
    }
}

/// The [5/4] Padé approximant of tanh y is `y·P(y²) / Q(y²)`. These are the coefficients after the leading 1.
pub(crate) const PADE_P: [f64; 2] = [105.0 / 945.0, 1.0 / 945.0];
pub(crate) const PADE_Q: [f64; 2] = [420.0 / 945.0, 15.0 / 945.0];

/// tanh to 1e-11, without the branches and calls that keep a loop from being vectorised: the approximant at an eighth
/// of the argument, then three times tanh 2y = 2t / (1 + t²).
#[inline(always)]
fn tanh(x: f64) -> f64 {
    let x = if x > 20.0 { 20.0 } else { x };
    let y = 0.125 * if x < -20.0 { -20.0 } else { x };
    let square = y * y;
    let mut p = y * (1.0 + square * (PADE_P[0] + square * PADE_P[1]));
    let mut q = 1.0 + square * (PADE_Q[0] + square * PADE_Q[1]);
    for _ in 0..3 {
        (p, q) = (2.0 * p * q, p * p + q * q);
    }
    p / q
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tanh_agrees_with_the_standard_library() {
        for x in (-3000..3000).map(|step| f64::from(step) / 100.0).chain([1e300, -1e300]) {
            assert!((tanh(x) - x.tanh()).abs() < 1e-11, "{x}");
        }
    }

    #[test]
    fn links_come_in_the_order_of_their_positions() {
        for direct in [false, true] {
            let shape = Shape { inputs: 3, hidden: 4, outputs: 2, direct, activation: Activation::Tanh };
            assert!(shape.links().map(|link| shape.position(link)).eq(0..shape.weights()));
        }
    }
}
