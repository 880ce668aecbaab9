//! Minute, hour and day averages: made by a stage, kept as rows, and listed.

pub mod calls;
mod rows;
mod stage;
mod writer;

pub use rows::{Revision, Selection, StoredAverage, monitored_since};
pub use stage::{Averaging, STAGE};
