//! Small statistics that several parts need.

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    weighted_mean(values.into_iter().map(|value| (value, 1.0)))
}

/// Of `(value, weight)` pairs.
pub fn weighted_mean(pairs: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, total) = pairs.into_iter().fold((0.0, 0.0), |(sum, total), (x, w)| (sum + x * w, total + w));
    (total > 0.0).then(|| sum / total)
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}

/// The variance of `values`, drawn towards `usual`, which counts as `weight` more values: a few say little.
pub fn shrunk_variance(values: &[f64], usual: f64, weight: f64) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or(0.0);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (usual * weight + squares) / (weight + values.len().saturating_sub(1) as f64)
}

/// Sums `(amount, length)` pairs into blocks of at least `length`. An unfinished last block is left out.
pub fn blocks(pairs: impl IntoIterator<Item = (f64, f64)>, length: f64) -> Vec<(f64, f64)> {
    let mut open = (0.0, 0.0);
    let close = |pair: (f64, f64)| {
        open = (open.0 + pair.0, open.1 + pair.1);
        (open.1 >= length).then(|| std::mem::take(&mut open))
    };
    pairs.into_iter().filter_map(close).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normal {
    pub mean: f64,
    pub variance: f64,
}

impl Normal {
    pub fn density(&self, at: f64) -> f64 {
        (-0.5 * (at - self.mean).powi(2) / self.variance).exp() / (std::f64::consts::TAU * self.variance).sqrt()
    }

    pub fn below(&self, at: f64) -> f64 {
        0.5 * libm::erfc((self.mean - at) / (2.0 * self.variance).sqrt().max(1e-12))
    }
}

/// The value below which `share` of a mixture lies. The weights sum to 1.
pub fn mixture_quantile(parts: &[(f64, Normal)], share: f64) -> f64 {
    let ends = |side: f64| parts.iter().map(move |(_, part)| part.mean + side * 2.0 * part.variance.sqrt());
    let (mut low, mut high) = (ends(-1.0).fold(f64::MAX, f64::min), ends(1.0).fold(f64::MIN, f64::max));
    // Newton's method, kept within a bracket.
    let (tolerance, mut at) = (1e-4 * (high - low), (low + high) / 2.0);
    for _ in 0..20 {
        let miss = parts.iter().map(|(weight, part)| weight * part.below(at)).sum::<f64>() - share;
        *(if miss < 0.0 { &mut low } else { &mut high }) = at;
        let next = at - miss / parts.iter().map(|(weight, part)| weight * part.density(at)).sum::<f64>();
        let next = if (low..=high).contains(&next) { next } else { (low + high) / 2.0 };
        if (std::mem::replace(&mut at, next) - next).abs() <= tolerance {
            break;
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixtures_quantiles_are_its_parts() {
        let part = |mean| (0.5, Normal { mean, variance: 4.0 });
        assert!((mixture_quantile(&[part(10.0), part(10.0)], 0.95) - 13.2897).abs() < 1e-3);
        assert!((mixture_quantile(&[part(0.0), part(100.0)], 0.75) - 100.0).abs() < 1e-3);
    }
}
