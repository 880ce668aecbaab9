use nalgebra::{DMatrix, DVector};

/// A dot product in four lanes, which the compiler can keep in vector registers.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<4>(), b[..length].as_chunks::<4>());
    let mut lanes = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).fold((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]), |sum, (a, b)| sum + a * b)
}

/// Solves a positive definite system, reading only the lower triangle.
///
/// nalgebra's Cholesky works a column at a time. Taking the matrix in panels leaves it the small diagonal blocks and
/// turns the rest into matrix products, which are many times faster on a grid's thousands of consequents.
pub fn solve(mut matrix: DMatrix<f64>, mut right: DVector<f64>) -> Option<DVector<f64>> {
    const PANEL: usize = 96;
    let size = matrix.nrows();
    for start in (0..size).step_by(PANEL) {
        let width = PANEL.min(size - start);
        let (done, mut rest) = matrix.columns_range_pair_mut(..start, start..);
        let mut panel = rest.view_mut((start, 0), (size - start, width));
        if start > 0 {
            panel.gemm(-1.0, &done.rows_range(start..), &done.rows(start, width).transpose(), 1.0);
        }
        let factor = panel.rows(0, width).into_owned().cholesky()?.unpack();
        if start + width < size {
            let inverse = factor.solve_lower_triangular(&DMatrix::identity(width, width))?;
            let below = panel.rows_range(width..) * inverse.transpose();
            panel.rows_range_mut(width..).copy_from(&below);
        }
        panel.rows_mut(0, width).copy_from(&factor);
    }
    let solved = matrix.solve_lower_triangular_mut(&mut right) && matrix.tr_solve_lower_triangular_mut(&mut right);
    (solved && right.iter().all(|value| value.is_finite())).then_some(right)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panels_give_the_same_solution_as_nalgebra() {
        let basis = DMatrix::from_fn(250, 300, |row, column| ((row * column + row) as f64).sin());
        let matrix = &basis * basis.transpose() + DMatrix::identity(250, 250);
        let right = DVector::from_fn(250, |row, _| row as f64);
        let expected = matrix.clone().cholesky().unwrap().solve(&right);
        assert!((solve(matrix.lower_triangle(), right.clone()).unwrap() - expected).amax() < 1e-9);
        assert!(solve(-matrix, right).is_none());
    }
}
