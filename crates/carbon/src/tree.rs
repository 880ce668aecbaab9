//! A decision tree for two classes (CART, weighted Gini impurity) that prints its rules.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tree {
    Keep,
    Replace,
    Split { feature: usize, threshold: f64, at_most: Box<Tree>, above: Box<Tree> },
}

#[derive(Clone, Copy, Debug)]
pub struct Example<const FEATURES: usize> {
    pub features: [f64; FEATURES],
    pub replace: bool,
    pub weight: f64,
}

/// The weights of "keep" and "replace".
fn weights<const N: usize>(examples: &[Example<N>]) -> [f64; 2] {
    let mut sums = [0.0; 2];
    examples.iter().for_each(|example| sums[usize::from(example.replace)] += example.weight);
    sums
}

/// Gini impurity times weight.
fn impurity([keep, replace]: [f64; 2]) -> f64 {
    if keep + replace > 0.0 { 2.0 * keep * replace / (keep + replace) } else { 0.0 }
}

impl Tree {
    /// A split must remove `least_gain` of impurity, as a share of all weight. Of equal splits, the earliest feature
    /// and the lowest threshold win, so the same examples always give the same tree.
    pub fn fit<const N: usize>(examples: &mut [Example<N>], depth: usize, least_gain: f64) -> Self {
        Self::grow(examples, depth, least_gain.max(1e-12) * weights(examples).iter().sum::<f64>())
    }

    fn grow<const N: usize>(examples: &mut [Example<N>], depth: usize, least_gain: f64) -> Self {
        let all = weights(examples);
        let (mut best, mut lowest) = (None, impurity(all) - least_gain);
        let sort = |examples: &mut [Example<N>], feature: usize| {
            examples.sort_by(|a, b| a.features[feature].total_cmp(&b.features[feature]));
        };
        for feature in (0..N).filter(|_| depth > 0) {
            sort(examples, feature);
            let mut left = [0.0; 2];
            for (index, pair) in examples.windows(2).enumerate() {
                left[usize::from(pair[0].replace)] += pair[0].weight;
                let (here, next) = (pair[0].features[feature], pair[1].features[feature]);
                let after = impurity(left) + impurity([all[0] - left[0], all[1] - left[1]]);
                if here < next && after < lowest {
                    (best, lowest) = (Some((feature, index + 1, here.midpoint(next).min(next.next_down()))), after);
                }
            }
        }
        let Some((feature, count, threshold)) = best else {
            return if all[1] > all[0] { Self::Replace } else { Self::Keep };
        };
        sort(examples, feature);
        let (left, right) = examples.split_at_mut(count);
        match (Self::grow(left, depth - 1, least_gain), Self::grow(right, depth - 1, least_gain)) {
            (at_most, above) if at_most == above => above,
            (at_most, above) => Self::Split { feature, threshold, at_most: at_most.into(), above: above.into() },
        }
    }

    pub fn says_replace(&self, features: &[f64]) -> bool {
        match self {
            Self::Keep => false,
            Self::Replace => true,
            Self::Split { feature, threshold, at_most, above } => {
                (if features[*feature] <= *threshold { at_most } else { above }).says_replace(features)
            }
        }
    }

    /// How many features it reads.
    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Split { feature, at_most, above, .. } => {
                feature.saturating_add(1).max(at_most.width()).max(above.width())
            }
            _ => 0,
        }
    }

    /// A sentence for each way to "replace". `names` holds each feature's name and what follows its numbers.
    pub fn rules(&self, names: &[(&str, &str)]) -> Vec<String> {
        let mut rules = Vec::new();
        self.collect_rules(names, vec![(None, None); names.len()], &mut rules);
        rules
    }

    fn collect_rules(&self, names: &[(&str, &str)], spans: Vec<(Option<f64>, Option<f64>)>, rules: &mut Vec<String>) {
        match self {
            Self::Keep => {}
            Self::Replace => {
                let clauses = names.iter().zip(spans).filter_map(|((name, unit), span)| match span {
                    (None, None) => None,
                    (Some(low), None) => Some(format!("{name} is above {}{unit}", short(low))),
                    (None, Some(high)) => Some(format!("{name} is at most {}{unit}", short(high))),
                    (Some(low), Some(high)) => {
                        Some(format!("{name} is between {} and {}{unit}", short(low), short(high)))
                    }
                });
                let clauses = clauses.collect::<Vec<_>>().join(" and ");
                rules.push(if clauses.is_empty() {
                    "Always replace.".into()
                } else {
                    format!("Replace when {clauses}.")
                });
            }
            Self::Split { feature, threshold, at_most, above } => {
                let (mut left, mut right) = (spans.clone(), spans);
                (left[*feature].1, right[*feature].0) = (Some(*threshold), Some(*threshold));
                at_most.collect_rules(names, left, rules);
                above.collect_rules(names, right, rules);
            }
        }
    }
}

/// To three significant digits.
fn short(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected verdicts are those of scikit-learn's
    /// `DecisionTreeClassifier(max_depth=4, min_impurity_decrease=0.004).fit(features, replace, weight)`.
    #[test]
    fn it_agrees_with_scikit_learn_on_weighted_examples() {
        let features = |n: u32| [n * 37 % 101, n * 53 % 211, n * n % 89].map(f64::from);
        let example = |n: u32| {
            let [a, b, c] = features(n);
            let replace = (2.0 * a + b + f64::from(n * 29 % 97) > 250.0) ^ (c > 75.0);
            Example { features: [a, b, c], replace, weight: 1.0 + f64::from(n * 7 % 13) / 4.0 }
        };
        let tree = Tree::fit(&mut (0..600).map(example).collect::<Vec<_>>(), 4, 0.004);
        let verdict = |n| if tree.says_replace(&features(n).map(|value| value + 0.25)) { '1' } else { '0' };
        let expected = "011111011111010111010110110101100001001110010010100110011101\
                        100100111001101110110010100101111001000110001000100110011001";
        assert_eq!((600..720).map(verdict).collect::<String>(), expected);
        assert!(matches!(tree, Tree::Split { feature: 1, threshold: 83.5, .. }));
    }

    #[test]
    fn rules_read_as_sentences() {
        let example = |x: f64, y: f64| Example { features: [x, y], replace: x > 2.0 && y < 30.0, weight: 1.0 };
        let mut examples = [example(1.0, 20.0), example(3.0, 20.0), example(3.0, 40.0), example(1.0, 40.0)];
        let rules = Tree::fit(&mut examples, 3, 0.0).rules(&[("the outlet", ""), ("the efficiency", "%")]);
        assert_eq!(rules, ["Replace when the outlet is above 2.00 and the efficiency is at most 30.0%."]);
    }
}
