//! Jang's adaptive neuro-fuzzy inference system: first-order Sugeno rules on a grid of generalised bells.

mod hybrid;
mod least_squares;

use serde::{Deserialize, Serialize};

pub use hybrid::Samples;

use crate::linalg::dot;

pub(crate) const MAX_BELLS: usize = 8;
/// With these, a membership stays above 1e-240, so no input is out of every bell's reach.
const MAX_DISTANCE: f64 = 1e6;
const MAX_STEEPNESS: f64 = 20.0;

/// The membership function `1 / (1 + |(x - c) / a|^2b)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bell {
    pub a: f64,
    pub b: f64,
    pub c: f64,
}

impl Bell {
    fn distance(&self, x: f64) -> f64 {
        ((x - self.c) / self.a).abs().min(MAX_DISTANCE)
    }

    fn membership(&self, x: f64) -> f64 {
        let distance = self.distance(x);
        1.0 / (1.0 + if self.b == 2.0 { distance.powi(4) } else { distance.powf(2.0 * self.b) })
    }
}

/// One axis of the grid: the bells over one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Premise {
    pub input: usize,
    pub bells: Vec<Bell>,
    /// The input is held within these. Far outside, all bells fade alike and the wrong rules would speak.
    pub limits: [f64; 2],
}

impl Premise {
    /// Bells around ascending `centres`, each crossing its neighbours at about a half.
    pub fn around(input: usize, centres: &[f64]) -> Self {
        let last = centres.len() - 1;
        let bells = centres.iter().enumerate().map(|(index, &c)| {
            let (before, after) = (index.saturating_sub(1), last.min(index + 1));
            let spacing = (centres[after] - centres[before]) / (after - before).max(1) as f64;
            Bell { a: (spacing / 2.0).max(1e-6), b: 2.0, c }
        });
        Self { input, bells: bells.collect(), limits: [f64::MIN, f64::MAX] }
    }

    /// `count` bells spread evenly from `low` to `high`.
    pub fn even(input: usize, count: usize, low: f64, high: f64) -> Self {
        let step = (high - low) / (count - 1).max(1) as f64;
        Self::around(input, &(0..count).map(|index| low + step * index as f64).collect::<Vec<_>>())
    }

    fn memberships(&self, inputs: &[f64]) -> [f64; MAX_BELLS] {
        let x = inputs[self.input].max(self.limits[0]).min(self.limits[1]);
        let mut memberships = [0.0; MAX_BELLS];
        memberships.iter_mut().zip(&self.bells).for_each(|(membership, bell)| *membership = bell.membership(x));
        memberships
    }

    /// Memberships that sum to one. On a grid, their products are the normalised firing strengths, so nothing
    /// underflows however many inputs there are.
    fn shares(&self, inputs: &[f64]) -> [f64; MAX_BELLS] {
        normalised(self.memberships(inputs))
    }
}

fn normalised(memberships: [f64; MAX_BELLS]) -> [f64; MAX_BELLS] {
    let scale = 1.0 / memberships.iter().sum::<f64>();
    memberships.map(|membership| membership * scale)
}

/// Replaces `products` with its Kronecker product with `factors`, whose index then runs fastest.
fn extend_products(products: &mut Vec<f64>, factors: &[f64]) {
    let count = products.len();
    products.resize(count * factors.len(), 0.0);
    for index in (0..count).rev() {
        let product = products[index];
        let extended = &mut products[index * factors.len()..][..factors.len()];
        extended.iter_mut().zip(factors).for_each(|(extended, factor)| *extended = product * factor);
    }
}

/// Each rule's normalised firing strength, the last premise running fastest.
pub(crate) fn firing_strengths(premises: &[Premise], inputs: &[f64], strengths: &mut Vec<f64>) {
    strengths.clear();
    strengths.push(1.0);
    for premise in premises {
        extend_products(strengths, &premise.shares(inputs)[..premise.bells.len()]);
    }
}

pub(crate) fn rule_count(premises: &[Premise]) -> usize {
    premises.iter().fold(1, |count, premise| count.saturating_mul(premise.bells.len()))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anfis {
    pub premises: Vec<Premise>,
    /// For each rule, a coefficient for each input and then a constant.
    pub consequents: Vec<f64>,
}

impl Anfis {
    pub fn rules(&self) -> usize {
        rule_count(&self.premises)
    }

    /// `strengths` is working room, kept by the caller so that nothing is allocated.
    pub fn predict(&self, inputs: &[f64], strengths: &mut Vec<f64>) -> f64 {
        firing_strengths(&self.premises, inputs, strengths);
        self.rule_outputs(inputs).zip(strengths.iter()).map(|(output, strength)| output * strength).sum()
    }

    fn rule_outputs(&self, inputs: &[f64]) -> impl Iterator<Item = f64> {
        self.consequents.chunks_exact(inputs.len() + 1).map(|rule| dot(rule, inputs) + rule[inputs.len()])
    }

    /// Whether its parts fit together for this many inputs.
    pub(crate) fn takes(&self, inputs: usize) -> bool {
        let fits = |premise: &Premise| premise.input < inputs && (1..=MAX_BELLS).contains(&premise.bells.len());
        self.premises.iter().all(fits) && self.consequents.len() == self.rules().saturating_mul(inputs + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_rules_worked_out_by_hand() {
        // At x = 0.25 the bells give 1 / (1 + 0.5^4) and 1 / (1 + 1.5^4); the rules say 2x and 1 - x.
        let anfis = Anfis { premises: vec![Premise::even(0, 2, 0.0, 1.0)], consequents: vec![2.0, 0.0, -1.0, 1.0] };
        let (first, second) = (16.0 / 17.0, 16.0 / 97.0);
        let expected = (first * 0.5 + second * 0.75) / (first + second);
        assert!((anfis.predict(&[0.25], &mut Vec::new()) - expected).abs() < 1e-15);
    }

    #[test]
    fn strengths_do_not_underflow_far_from_the_data() {
        let premises: Vec<_> = (0..12).map(|input| Premise::even(input, 2, 0.0, 1.0)).collect();
        let mut strengths = Vec::new();
        firing_strengths(&premises, &[1e200; 12], &mut strengths);
        assert!((strengths.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
