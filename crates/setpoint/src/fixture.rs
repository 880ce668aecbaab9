//! The simulated rotor's model, trained once for the unit tests.

use std::sync::LazyLock;

use simulator::rotor::{self, Rotor};
use surrogate::{Options, Records};

use crate::Planner;

pub(crate) const SEED: u64 = 1;

pub(crate) fn planner() -> &'static Planner {
    static PLANNER: LazyLock<Planner> = LazyLock::new(|| {
        let (plant, mut rotor) = (rotor::plant(), Rotor::new(SEED));
        let records = Records::new(&plant, (0..169).flat_map(|_| rotor.trial().values()).collect()).unwrap();
        Planner::new(&plant, &surrogate::train(&plant, &records, &Options::default()).unwrap().model).unwrap()
    });
    &PLANNER
}
