//! Summaries that pass over missing values.

/// The values below which these shares of the finite values lie. NaN if there are none.
pub fn quantiles<const N: usize>(values: impl IntoIterator<Item = f64>, shares: [f64; N]) -> [f64; N] {
    let mut values: Vec<_> = values.into_iter().filter(|value| value.is_finite()).collect();
    let Some(last) = values.len().checked_sub(1) else { return [f64::NAN; N] };
    shares.map(|share| *values.select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp).1)
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    quantiles(values, [share])[0]
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (sum, count) = finite.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

pub fn rms(values: impl IntoIterator<Item = f64>) -> f64 {
    mean(values.into_iter().map(|value| value * value)).sqrt()
}
