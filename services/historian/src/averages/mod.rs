//! Minute, hour and day averages: made by a stage, kept as rows, and listed.

mod analyser;
pub mod calls;
mod point;
mod rejudge;
mod rows;
mod stage;
mod state;
mod writer;

pub use emissions::Revision;
pub use rows::{Selection, StoredAverage, monitored_since};
pub use stage::{Averaging, STAGE};
