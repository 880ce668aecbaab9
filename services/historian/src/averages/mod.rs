//! Minute, hour and day averages: made by a stage, kept as rows, and listed.

pub mod calls;
mod rows;
mod stage;
mod writer;

pub use rows::{COLUMNS, Revision, Selection, monitored_since};
pub use stage::{Averaging, STAGE};
