//! Finds the setpoints at which a plant costs least within its limits.
//!
//! A [`Planner`] joins a plant to its model. Its [`Planner::advise`] gives the next setpoints for one plant state. A
//! [`supervisor::Supervisor`] follows a running plant, and decides when advice is made and whether it is applied.

mod advice;
mod cautious;
#[cfg(test)]
mod fixture;
mod limit;
mod objective;
mod paper;
mod planner;
mod solver;
pub mod supervisor;

pub use advice::{Advice, Verdict};
pub use planner::Planner;
