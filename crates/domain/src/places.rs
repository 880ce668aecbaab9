/// Where some channels lie among those of a scan.
pub struct Places(Vec<Option<usize>>);

impl Places {
    pub fn new<'a>(channels: &[String], wanted: impl IntoIterator<Item = &'a str>) -> Self {
        Self(wanted.into_iter().map(|name| channels.iter().position(|channel| channel == name)).collect())
    }

    /// NaN for a channel that the scan lacks.
    pub fn values(&self, scan: &[f64]) -> impl Iterator<Item = f64> {
        self.0.iter().map(|place| place.and_then(|place| scan.get(place).copied()).unwrap_or(f64::NAN))
    }

    /// The value of the one channel that is wanted, if there is one.
    pub fn only(&self, scan: &[f64]) -> Option<f64> {
        self.values(scan).next().filter(|value| value.is_finite())
    }
}
