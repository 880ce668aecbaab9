use domain::site::Plant;

/// One side of an outcome's allowed range.
#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub outcome: usize,
    pub value: f64,
    /// 1 for `at_most`, −1 for `at_least`.
    pub sign: f64,
    pub penalty: f64,
    /// Such as `exhaust_voc at most 5`.
    pub words: String,
}

impl Limit {
    pub(crate) fn all(plant: &Plant) -> Vec<Self> {
        let limits = plant.outcomes.iter().enumerate().flat_map(|(index, outcome)| {
            [(outcome.at_least, -1.0, "least"), (outcome.at_most, 1.0, "most")].into_iter().filter_map(
                move |(value, sign, side)| {
                    let (value, penalty) = (value?, outcome.penalty);
                    Some(Self {
                        outcome: index,
                        value,
                        sign,
                        penalty,
                        words: format!("{} at {side} {value}", outcome.name),
                    })
                },
            )
        });
        limits.collect()
    }

    /// How far these outcomes are past the limit. Negative where it holds.
    pub(crate) fn excess(&self, outcomes: &[f64]) -> f64 {
        self.sign * (outcomes[self.outcome] - self.value)
    }
}

/// The chance that a standard normal variable is below `z`.
pub(crate) fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / std::f64::consts::SQRT_2)
}

/// The `z` at which [`normal_cdf`] is `chance`, by bisection.
pub(crate) fn normal_quantile(chance: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if normal_cdf(middle) < chance { (middle, high) } else { (low, middle) }
    };
    (0..50).fold((-8.0, 8.0), halve).1
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantiles_are_those_of_the_tables() {
        assert!((super::normal_quantile(0.975) - 1.959_964).abs() < 1e-6);
        assert!(super::normal_quantile(0.5).abs() < 1e-9);
    }
}
