//! Which rows are held out together.

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::{Records, statistics::squared_distance};

/// The fold of each row.
#[derive(Clone, Debug)]
pub(crate) struct Folds {
    pub count: usize,
    pub of_row: Vec<usize>,
}

impl Folds {
    /// Rows of a log are near copies of their neighbours, so they are held out in blocks. The rest are dealt at random.
    pub(crate) fn new(count: usize, logged: &[bool], seed: u64) -> Self {
        let (blocked, mut dealt): (Vec<usize>, Vec<usize>) = (0..logged.len()).partition(|&row| logged[row]);
        dealt.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let mut of_row = vec![0; logged.len()];
        blocked.iter().enumerate().for_each(|(rank, &row)| of_row[row] = rank * count / blocked.len());
        dealt.iter().enumerate().for_each(|(rank, &row)| of_row[row] = rank % count);
        Self { count, of_row }
    }

    /// The rows outside a fold, then the rows in it.
    pub(crate) fn split(&self, fold: usize) -> (Vec<usize>, Vec<usize>) {
        (0..self.of_row.len()).partition(|&row| self.of_row[row] != fold)
    }
}

/// Which rows are part of a log: those around which the standardised `columns` mostly change little from row to row.
/// Trials and a log can follow each other in one set of records.
pub(crate) fn logged(rows: &Records, columns: std::ops::Range<usize>) -> Vec<bool> {
    // Between independent rows the squared distance is 2 a column on average.
    let near = 0.25 * columns.len() as f64;
    let follows =
        |row: usize| squared_distance(&rows.row(row)[columns.clone()], &rows.row(row - 1)[columns.clone()]) < near;
    let follows: Vec<bool> = (1..rows.len()).map(follows).collect();
    let mostly = |steps: &[bool]| 3 * steps.iter().filter(|follows| **follows).count() > 2 * steps.len();
    (0..rows.len()).map(|row| mostly(&follows[row.saturating_sub(12)..follows.len().min(row + 12)])).collect()
}
