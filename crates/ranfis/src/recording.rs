use std::ops::Range;

use domain::{Micros, time::SECOND};

use serde::{Deserialize, Serialize};

use crate::{Error, Layout, anfis::Samples, stats};

const MIN_ROWS: usize = 30;
const LEAD_IN: usize = 1000;
/// Squares of larger values, summed over a file, would overflow.
const LARGEST_VALUE: f64 = 1e100;

/// A reference value, and the scans over which it was taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub rows: Range<usize>,
    pub value: f64,
}

/// Scans in time order, some of them beside a reference analyser.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    layout: Layout,
    pub(crate) times: Vec<Micros>,
    values: Vec<f64>,
    /// In time order, and never overlapping.
    pub(crate) targets: Vec<Target>,
}

impl Recording {
    /// `values` holds a scan for each time, in the layout's order, and `reference` a value for each time or for none.
    /// NaN is missing. The rows may come in any order.
    pub fn new(layout: Layout, times: &[Micros], values: &[f64], reference: &[f64]) -> Result<Self, Error> {
        layout.check()?;
        let width = layout.width();
        assert_eq!(values.len(), times.len() * width, "a scan for each time");
        let too_large = |value: &&f64| value.abs() > LARGEST_VALUE;
        if let Some((index, &value)) = values.iter().enumerate().find(|(_, value)| too_large(value)) {
            let name = format!("{:?}", layout.channels().nth(index % width).unwrap_or_default());
            return Err(Error::TooLarge { name, value });
        }
        if let Some(&value) = reference.iter().find(too_large) {
            return Err(Error::TooLarge { name: "the reference".to_owned(), value });
        }
        let mut order: Vec<_> = (0..times.len()).collect();
        order.sort_by_key(|&row| times[row]);
        let target = |(row, &source): (usize, &usize)| {
            reference.get(source).filter(|value| value.is_finite()).map(|&value| Target { rows: row..row + 1, value })
        };
        Ok(Self {
            layout,
            times: order.iter().map(|&row| times[row]).collect(),
            values: order.iter().flat_map(|&row| &values[row * width..][..width]).copied().collect(),
            targets: order.iter().enumerate().filter_map(target).collect(),
        })
    }

    /// The same from a column for each channel, with the reference, if it is there, as the last.
    pub fn from_columns(layout: Layout, times: &[Micros], columns: &[Vec<f64>]) -> Result<Self, Error> {
        let (channels, reference) = columns.split_at(layout.width());
        let values: Vec<_> = (0..times.len()).flat_map(|row| channels.iter().map(move |column| column[row])).collect();
        Self::new(layout, times, &values, reference.first().map_or(&[], Vec::as_slice))
    }

    /// Puts the reference in a unit that is `factor` times smaller.
    pub fn scale_reference(&mut self, factor: f64) {
        for target in &mut self.targets {
            target.value *= factor;
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn rows(&self) -> usize {
        self.times.len()
    }

    /// The number of reference values that have scans beside them.
    pub fn pairs(&self) -> usize {
        self.targets.len()
    }

    pub fn scans(&self) -> impl Iterator<Item = (Micros, &[f64])> {
        self.times.iter().copied().zip(self.values.chunks_exact(self.layout.width()))
    }

    pub(crate) fn scan(&self, row: usize) -> &[f64] {
        &self.values[row * self.layout.width()..][..self.layout.width()]
    }

    pub(crate) fn column(&self, channel: usize) -> impl Iterator<Item = f64> {
        self.scans().map(move |(_, values)| values[channel])
    }

    /// The usual time from one scan to the next.
    pub(crate) fn period(&self) -> Micros {
        usual_step(self.times.iter().copied())
    }

    /// The scans before and from the reference value that lies `share` of the way through.
    pub fn split(&self, share: f64) -> (Self, Self) {
        let first_late = (share * self.targets.len() as f64) as usize;
        let cut = self.targets.get(first_late).map_or(self.rows(), |target| target.rows.start);
        let mut parts = [(); 2].map(|()| Self::empty(self.layout.clone()));
        parts[0].extend(self, 0..cut);
        parts[1].extend(self, cut..self.rows());
        parts.into()
    }

    /// Recordings of one layout as one. Where they overlap in time, the one that began first counts.
    pub fn join<'a>(layout: Layout, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_by_key(|part| part.times.first().copied());
        let mut joined = Self::empty(layout);
        for part in parts {
            let start = joined.times.last().map_or(0, |last| part.times.partition_point(|time| time <= last));
            joined.extend(part, start..part.rows());
        }
        joined
    }

    /// The same recording with only the channels of `layout`. One that was not recorded is missing throughout.
    pub fn narrowed(&self, layout: Layout) -> Self {
        let position = |name| self.layout.channels().position(|known| known == name);
        let sources: Vec<_> = layout.channels().map(position).collect();
        let pick = |scan: &[f64], source: &Option<usize>| source.map_or(f64::NAN, |source| scan[source]);
        let values = self.scans().flat_map(|(_, scan)| sources.iter().map(move |source| pick(scan, source))).collect();
        Self { values, times: self.times.clone(), targets: self.targets.clone(), layout }
    }

    /// Without the arrays and ambients that never had a value, or the modules beyond the last that had one.
    /// `None` if no sensor is left.
    pub fn without_silent_channels(&self) -> Option<Self> {
        let heard = |(channel, name)| self.column(channel).any(f64::is_finite).then_some(name);
        let heard: Vec<_> = self.layout.channels().enumerate().filter_map(heard).collect();
        let mut layout = self.layout.clone();
        for array in &mut layout.arrays {
            let last = array.channels.iter().rposition(|name| heard.contains(&name.as_str()));
            array.channels.truncate(last.map_or(0, |last| last + 1));
        }
        layout.arrays.retain(|array| !array.channels.is_empty());
        layout.ambients.retain(|name| heard.contains(&name.as_str()));
        (!layout.arrays.is_empty()).then(|| self.narrowed(layout))
    }

    fn reference_rows(&self) -> Range<usize> {
        self.targets.first().zip(self.targets.last()).map_or(0..0, |(first, last)| first.rows.start..last.rows.end)
    }

    /// The times of the first and the last scan that have a reference.
    pub fn reference_span(&self) -> Range<Micros> {
        let times = &self.times[self.reference_rows()];
        times.first().zip(times.last()).map_or(0..0, |(&first, &last)| first..last)
    }

    /// Only the scans beside the reference, and enough before them for the trends to settle.
    pub fn around_reference(&self) -> Self {
        let (rows, mut kept) = (self.reference_rows(), Self::empty(self.layout.clone()));
        kept.extend(self, rows.start.saturating_sub(LEAD_IN)..rows.end);
        kept
    }

    /// Drops what a channel recorded before `time`, as when another sensor stood there.
    pub fn forget_before(&mut self, channel: &str, time: Micros) {
        if let Some(channel) = self.layout.channels().position(|known| known == channel) {
            let rows = self.times.partition_point(|&scan| scan < time);
            self.values.chunks_exact_mut(self.layout.width()).take(rows).for_each(|scan| scan[channel] = f64::NAN);
        }
    }

    fn empty(layout: Layout) -> Self {
        Self { layout, times: Vec::new(), values: Vec::new(), targets: Vec::new() }
    }

    fn extend(&mut self, other: &Self, rows: Range<usize>) {
        let (width, base) = (self.layout.width(), self.rows());
        let within =
            other.targets.iter().filter(|target| rows.start <= target.rows.start && target.rows.end <= rows.end);
        let moved = |row| row - rows.start + base;
        self.targets
            .extend(within.map(|target| Target { rows: moved(target.rows.start)..moved(target.rows.end), ..*target }));
        self.values.extend(&other.values[rows.start * width..rows.end * width]);
        self.times.extend(&other.times[rows]);
    }

    /// Runs `derive` over every scan in order, and averages the `width` numbers that it writes over each of up to
    /// `limit` reference values. An average needs three quarters of its scans.
    pub(crate) fn examples(
        &self,
        limit: usize,
        width: usize,
        mut derive: impl FnMut(usize, Micros, &[f64], &mut [f64]),
    ) -> Examples {
        let mut examples = Examples { width, ..Examples::default() };
        let mut targets = self.targets.iter().step_by(self.targets.len().div_ceil(limit).max(1)).peekable();
        let (mut derived, mut sums) = (vec![0.0; width], vec![(0.0, 0.0); width]);
        for (row, (time, values)) in self.scans().enumerate() {
            let Some(&target) = targets.peek() else { break };
            derive(row, time, values, &mut derived);
            if row < target.rows.start {
                continue;
            }
            for (sum, value) in sums.iter_mut().zip(&derived).filter(|(_, value)| value.is_finite()) {
                *sum = (sum.0 + value, sum.1 + 1.0);
            }
            if row + 1 == target.rows.end {
                let needed = 0.75 * target.rows.len() as f64;
                examples
                    .inputs
                    .extend(sums.iter().map(|&(sum, count)| if count >= needed { sum / count } else { f64::NAN }));
                examples.targets.push(target.value);
                examples.times.push(self.times[target.rows.start]);
                sums.fill((0.0, 0.0));
                targets.next();
            }
        }
        examples
    }
}

/// The median of the steps between ascending times.
pub(crate) fn usual_step(times: impl Iterator<Item = Micros> + Clone) -> Micros {
    let steps = times.clone().skip(1).zip(times).map(|(next, time)| (next - time) as f64);
    let step = stats::quantile(steps.filter(|&step| step > 0.0), 0.5);
    if step.is_nan() { SECOND } else { step as Micros }
}

pub(crate) fn require_rows(found: usize) -> Result<(), Error> {
    if found < MIN_ROWS { Err(Error::TooFewRows { found, needed: MIN_ROWS }) } else { Ok(()) }
}

/// What was derived from the scans, a row for each reference value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Examples {
    pub width: usize,
    pub inputs: Vec<f64>,
    pub targets: Vec<f64>,
    pub times: Vec<Micros>,
}

impl Examples {
    pub fn samples(&self) -> Samples<'_> {
        Samples { inputs: &self.inputs, targets: &self.targets, width: self.width }
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.inputs[row * self.width..][..self.width]
    }

    pub fn column(&self, input: usize) -> Vec<f64> {
        self.inputs.chunks_exact(self.width).map(|row| row[input]).collect()
    }

    pub fn pick(&self, rows: &[usize], inputs: &[usize]) -> Self {
        Self {
            width: inputs.len(),
            inputs: rows.iter().flat_map(|&row| inputs.iter().map(move |&input| self.row(row)[input])).collect(),
            targets: rows.iter().map(|&row| self.targets[row]).collect(),
            times: rows.iter().map(|&row| self.times[row]).collect(),
        }
    }

    pub fn has(&self, row: usize, inputs: &[usize]) -> bool {
        inputs.iter().all(|&input| self.row(row)[input].is_finite())
    }

    /// These inputs, in the rows that have them all.
    pub fn complete(&self, inputs: Range<usize>) -> Result<Self, Error> {
        let inputs: Vec<_> = inputs.collect();
        let rows: Vec<_> = (0..self.targets.len()).filter(|&row| self.has(row, &inputs)).collect();
        require_rows(rows.len())?;
        Ok(self.pick(&rows, &inputs))
    }
}
