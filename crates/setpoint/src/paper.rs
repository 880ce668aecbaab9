//! The paper's optimizer: L-BFGS-B on J from the current setpoints, with SciPy's tolerances. It knows no margins.

use crate::{
    objective::{Goal, Objective},
    solver::{Bounds, Tolerances, minimise},
};

const SCIPY: Tolerances = Tolerances { gtol: 1e-5, ftol: 1e7 * f64::EPSILON };

pub(crate) fn solve(objective: &mut Objective, bounds: &Bounds) -> Option<Vec<f64>> {
    let start = objective.current;
    minimise(|setpoints, gradient| objective.value(&Goal::Paper, setpoints, gradient), start, bounds, SCIPY)
}
