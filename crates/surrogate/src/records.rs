//! What a plant did: the rows that a model learns from.

use domain::{Micros, site::Plant};

use crate::{
    Error,
    statistics::{Scale, quantile, spread_out},
};

/// Rows of setpoints, ambients and outcomes, in the order of the plant's file. A missing value is NaN.
#[derive(Clone, Debug)]
pub struct Records {
    values: Vec<f64>,
    width: usize,
    /// Ascending. Empty where the rows have no times.
    times: Vec<Micros>,
}

impl Records {
    pub const MAX_ROWS: usize = 1_000_000;

    /// From values row after row.
    pub fn new(plant: &Plant, mut values: Vec<f64>) -> Result<Self, Error> {
        let width = plant.names().count();
        if !values.len().is_multiple_of(width) {
            return Err(Error::Ragged { values: values.len(), width });
        }
        if values.len() / width > Self::MAX_ROWS {
            return Err(Error::TooManyRecords(Self::MAX_ROWS));
        }
        // The largest floats are some loggers' way of saying "no value", and their squares overflow.
        values.iter_mut().filter(|value| value.abs() > 1e30).for_each(|value| *value = f64::NAN);
        Ok(Self { values, width, times: Vec::new() })
    }

    /// The same rows as a log, given each one's time.
    pub fn timed(mut self, times: Vec<Micros>) -> Self {
        assert_eq!(times.len(), self.len(), "a time for each row");
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by_key(|&row| times[row]);
        self.times = times;
        self.select(&order)
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> + Clone {
        self.values.chunks_exact(self.width)
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.rows().map(move |row| row[column])
    }

    pub fn median(&self, column: usize) -> f64 {
        quantile(self.column(column), 0.5)
    }

    pub(crate) fn from_parts(values: Vec<f64>, width: usize, times: Vec<Micros>) -> Self {
        Self { values, width, times }
    }

    /// With only these columns, in this order.
    pub(crate) fn columns(&self, columns: &[usize]) -> Self {
        let values = self.rows().flat_map(|row| columns.iter().map(|&column| row[column]));
        Self { values: values.collect(), width: columns.len(), times: self.times.clone() }
    }

    pub(crate) fn times(&self) -> &[Micros] {
        &self.times
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            values: rows.iter().flat_map(|&row| self.row(row)).copied().collect(),
            width: self.width,
            times: rows.iter().filter_map(|&row| self.times.get(row)).copied().collect(),
        }
    }

    /// The `latest` rows, and of those before them the `varied` that differ most. A plant in closed loop stays near
    /// its best setting, so its old trials are all that is known of the other settings.
    pub(crate) fn thinned(&self, plant: &Plant, latest: usize, varied: usize) -> Self {
        let older = self.len().saturating_sub(latest);
        let inputs = self.standardised(&self.scales(plant)[..plant.inputs()]);
        let stride = older.div_ceil(20_000).max(1);
        let mut rows = spread_out(&inputs.rows().take(older).step_by(stride).collect::<Vec<_>>(), varied);
        rows.iter_mut().for_each(|row| *row *= stride);
        rows.sort_unstable();
        rows.extend(older..self.len());
        self.select(&rows)
    }

    /// The rows that can be learnt from: settled, with every input and some outcome, and without wild values.
    pub fn usable(&self, plant: &Plant) -> Self {
        let mut clean = self.clone();
        for column in 0..self.width {
            let plausible = self.plausible(plant, column);
            let values = clean.values.iter_mut().skip(column).step_by(self.width);
            values.filter(|value| !plausible.contains(value)).for_each(|value| *value = f64::NAN);
        }
        let settling = clean.settling(plant);
        let complete = |row: &[f64]| {
            let (inputs, outcomes) = row.split_at(plant.inputs());
            inputs.iter().all(|value| value.is_finite()) && outcomes.iter().any(|value| value.is_finite())
        };
        clean.select(&(0..self.len()).filter(|&row| !settling[row] && complete(clean.row(row))).collect::<Vec<_>>())
    }

    /// Wide enough for any real excursion, and still shuts out a slipped decimal point or a 9999.
    fn plausible(&self, plant: &Plant, column: usize) -> std::ops::RangeInclusive<f64> {
        let (mut low, mut high) = (quantile(self.column(column), 0.02), quantile(self.column(column), 0.98));
        let mut reach = if high > low { 8.0 * (high - low) } else { f64::INFINITY };
        if let Some(setpoint) = plant.setpoints.get(column).filter(|setpoint| setpoint.span() > 0.0) {
            (low, high) = (low.min(setpoint.min), high.max(setpoint.max));
            reach = high - low;
        }
        low - reach..=high + reach
    }

    /// Which rows fall within the plant's stated settling time of a move.
    fn settling(&self, plant: &Plant) -> Vec<bool> {
        let mut settling = vec![false; self.len()];
        if plant.settle_minutes.is_some() {
            let (mut setting, mut settled_at) = (0, Micros::MIN);
            for (row, pair) in (1..).zip(self.times.windows(2)) {
                if plant.moved(self.row(setting), self.row(row)) {
                    // The move came after the row before, so rows far apart are taken to have settled.
                    (setting, settled_at) = (row, pair[0].saturating_add(plant.settle_time()));
                } else if self.row(setting)[..plant.setpoints.len()].iter().any(|value| value.is_nan()) {
                    setting = row;
                }
                settling[row] = pair[1] < settled_at;
            }
        }
        settling
    }

    pub(crate) fn scales(&self, plant: &Plant) -> Vec<Scale> {
        let least = |column| plant.setpoints.get(column).map_or(0.0, |s: &domain::site::Setpoint| 0.02 * s.span());
        (0..self.width).map(|column| Scale::of(self.column(column), least(column))).collect()
    }

    /// The first columns, one for each of `scales`, standardised.
    pub(crate) fn standardised(&self, scales: &[Scale]) -> Self {
        let values = self.rows().flat_map(|row| scales.iter().zip(row).map(|(scale, value)| scale.standardise(*value)));
        Self { values: values.collect(), width: scales.len(), times: self.times.clone() }
    }

    /// With one more column, before the one at `index`.
    pub(crate) fn with_column(&self, index: usize, column: impl Iterator<Item = f64>) -> Self {
        let values = self.rows().zip(column).flat_map(|(row, value)| [&row[..index], &[value], &row[index..]].concat());
        Self { values: values.collect(), width: self.width + 1, times: self.times.clone() }
    }
}
