//! Penalised least squares with time-blocked validation. Once each block's moments are summed, trying another set of
//! penalties costs one small solve a block, whatever the number of rows.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use crate::linalg;

pub const BLOCKS: usize = 6;
const ROWS_A_PRODUCT: usize = 256;

pub fn block_rows(block: usize, rows: usize) -> Range<usize> {
    block * rows / BLOCKS..(block + 1) * rows / BLOCKS
}

/// For each block of consecutive rows, the sums of products of the terms and, last, the target.
#[derive(Clone)]
pub struct Folds {
    blocks: Vec<DMatrix<f64>>,
    total: DMatrix<f64>,
    rows: usize,
}

impl Folds {
    /// `write` fills in a row's terms, followed by its target.
    pub fn new(rows: usize, terms: usize, mut write: impl FnMut(usize, &mut [f64])) -> Self {
        let mut design = DMatrix::zeros(terms + 1, ROWS_A_PRODUCT);
        let mut blocks = vec![DMatrix::zeros(terms + 1, terms + 1); BLOCKS];
        for (block, moments) in blocks.iter_mut().enumerate() {
            let range = block_rows(block, rows);
            for start in range.clone().step_by(ROWS_A_PRODUCT) {
                let count = ROWS_A_PRODUCT.min(range.end - start);
                let columns = design.as_mut_slice().chunks_exact_mut(terms + 1).take(count);
                columns.enumerate().for_each(|(row, column)| write(start + row, column));
                let filled = design.columns(0, count);
                moments.gemm(1.0, &filled, &filled.transpose(), 1.0);
            }
        }
        Self { total: blocks.iter().sum(), blocks, rows }
    }

    /// The same rows in both of two versions, each with half the weight.
    pub fn blend(&self, other: &Self) -> Self {
        let blocks = self.blocks.iter().zip(&other.blocks).map(|(a, b)| (a + b) / 2.0).collect();
        Self { blocks, total: (&self.total + &other.total) / 2.0, rows: self.rows }
    }

    pub fn mean_square(&self, term: usize) -> f64 {
        self.total[(term, term)] / self.rows as f64
    }

    /// The coefficients from all blocks but `without`. An infinite penalty leaves its term out.
    pub fn solve(&self, penalties: &[f64], without: Option<usize>) -> Option<Vec<f64>> {
        let kept: Vec<_> = (0..penalties.len()).filter(|&term| penalties[term].is_finite()).collect();
        let moment = |i, j| self.total[(i, j)] - without.map_or(0.0, |block| self.blocks[block][(i, j)]);
        let penalty = |i, j| if i == j { (penalties[kept[i]] + 1e-10) * self.rows as f64 } else { 0.0 };
        let gram = DMatrix::from_fn(kept.len(), kept.len(), |i, j| moment(kept[i], kept[j]) + penalty(i, j));
        let solution = linalg::solve(gram, DVector::from_fn(kept.len(), |i, _| moment(kept[i], penalties.len())))?;
        let mut coefficients = vec![0.0; penalties.len()];
        kept.iter().zip(&solution).for_each(|(&term, &coefficient)| coefficients[term] = coefficient);
        Some(coefficients)
    }

    /// For each block, the coefficients from the others.
    pub fn held_out_fits(&self, penalties: &[f64]) -> Option<Vec<Vec<f64>>> {
        (0..BLOCKS).map(|block| self.solve(penalties, Some(block))).collect()
    }

    /// Each block's root mean squared error under its own fit.
    pub fn errors(&self, fits: &[Vec<f64>]) -> [f64; BLOCKS] {
        std::array::from_fn(|block| {
            let signed = DVector::from_iterator(self.total.nrows(), fits[block].iter().copied().chain([-1.0]));
            let squares = signed.dot(&(&self.blocks[block] * &signed));
            (squares.max(0.0) / block_rows(block, self.rows).len().max(1) as f64).sqrt()
        })
    }

    /// The mean of the blocks' errors, which one odd block sways less than it would their pooled error.
    pub fn error(&self, fits: &[Vec<f64>]) -> f64 {
        self.errors(fits).iter().sum::<f64>() / BLOCKS as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_scored_by_a_fit_that_never_saw_it() {
        // y = 2x, but for the last block, which lies 3 higher.
        let folds = Folds::new(600, 2, |row, out| {
            let x = (row % 10) as f64;
            out.copy_from_slice(&[x, 1.0, 2.0 * x + if row >= 500 { 3.0 } else { 0.0 }]);
        });
        let errors = folds.errors(&folds.held_out_fits(&[0.0, 0.0]).unwrap());
        assert!((errors[5] - 3.0).abs() < 1e-6 && (errors[0] - 0.6).abs() < 1e-6, "{errors:?}");
        assert_eq!(folds.solve(&[0.0, f64::INFINITY], None).unwrap()[1], 0.0);
    }
}
