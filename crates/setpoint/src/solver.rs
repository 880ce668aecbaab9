//! L-BFGS-B, from basin.

use std::{cell::RefCell, convert::Infallible};

use basin::{
    BoxBounds, ConstraintDescription, ConstraintSet, Constraints, CostFunction, Executor, FirstOrderState, Gradient,
    Lbfgsb, Termination,
};

/// The least and the most of each variable. They may be equal.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
}

impl Bounds {
    pub(crate) fn clamp(&self, point: &[f64]) -> Vec<f64> {
        point.iter().zip(&self.lower).zip(&self.upper).map(|((value, low), high)| value.max(*low).min(*high)).collect()
    }
}

/// When to stop, by SciPy's names.
#[derive(Clone, Copy)]
pub(crate) struct Tolerances {
    pub gtol: f64,
    pub ftol: f64,
}

/// A local minimum of a function that returns its value and fills in its gradient, or nothing if the solver failed.
pub(crate) fn minimise(
    function: impl FnMut(&[f64], &mut [f64]) -> f64,
    start: &[f64],
    bounds: &Bounds,
    tolerances: Tolerances,
) -> Option<Vec<f64>> {
    let solver = Lbfgsb::new()
        .with_absolute_projected_gradient_tolerance(tolerances.gtol)
        .with_relative_cost_reduction_tolerance(tolerances.ftol);
    let problem = Problem { function: RefCell::new(function), bounds };
    let result = Executor::new(problem, solver, FirstOrderState::new(bounds.clamp(start))).max_iter(200).run().ok()?;
    // A line search that finds no way down has ended at a kink or at the limit of precision: that point stands.
    let sound = !matches!(result.report.termination, Termination::Cancelled)
        && result.current_record()?.cost.is_some_and(f64::is_finite)
        && result.param().iter().all(|value| value.is_finite());
    sound.then(|| bounds.clamp(result.param()))
}

struct Problem<'a, F> {
    function: RefCell<F>,
    bounds: &'a Bounds,
}

impl<F> Constraints for Problem<'_, F> {
    type Set = ConstraintSet<BoxBounds<Vec<f64>>>;

    fn constraints(&self) -> <Self::Set as ConstraintDescription>::Borrowed<'_> {
        ConstraintSet::new().with_bounds(BoxBounds::new(Some(&self.bounds.lower), Some(&self.bounds.upper)))
    }
}

impl<F: FnMut(&[f64], &mut [f64]) -> f64> CostFunction for Problem<'_, F> {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, Infallible> {
        Ok(self.cost_and_gradient(point)?.0)
    }
}

impl<F: FnMut(&[f64], &mut [f64]) -> f64> Gradient for Problem<'_, F> {
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, Infallible> {
        Ok(self.cost_and_gradient(point)?.1)
    }

    fn cost_and_gradient(&self, point: &Vec<f64>) -> Result<(f64, Vec<f64>), Infallible> {
        let mut gradient = Vec::new();
        Ok((self.cost_and_gradient_into(point, &mut gradient)?, gradient))
    }

    fn cost_and_gradient_into(&self, point: &Vec<f64>, gradient: &mut Vec<f64>) -> Result<f64, Infallible> {
        gradient.resize(point.len(), 0.0);
        Ok(self.function.borrow_mut()(point, gradient))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIGHT: Tolerances = Tolerances { gtol: 1e-9, ftol: 0.0 };

    fn bowl(point: &[f64], gradient: &mut [f64]) -> f64 {
        gradient.copy_from_slice(&[2.0 * (point[0] - 1.0), 2.0 * (point[1] - 5.0)]);
        (point[0] - 1.0).powi(2) + (point[1] - 5.0).powi(2)
    }

    #[test]
    fn equal_bounds_fix_a_variable() {
        let bounds = Bounds { lower: vec![-3.0, 2.0], upper: vec![3.0, 2.0] };
        let found = minimise(bowl, &[-9.0, 0.0], &bounds, TIGHT).unwrap();
        assert!((found[0] - 1.0).abs() < 1e-8 && found[1] == 2.0, "{found:?}");
        let fixed = Bounds { lower: vec![0.0, 2.0], upper: vec![0.0, 2.0] };
        assert_eq!(minimise(bowl, &[1.0, 1.0], &fixed, TIGHT), Some(vec![0.0, 2.0]));
    }

    #[test]
    fn a_cost_that_is_not_a_number_is_a_failure() {
        let bounds = Bounds { lower: vec![0.0], upper: vec![1.0] };
        assert_eq!(minimise(|_, _| f64::NAN, &[0.5], &bounds, TIGHT), None);
    }
}
