//! Minute, hour and day averages: made by a stage, kept as rows, and listed.

mod analyser;
pub mod calls;
pub mod derived;
mod derived_alarms;
mod derived_page;
mod point;
mod rejudge;
mod rows;
mod stage;
mod state;
mod writer;

pub use emissions::Revision;
pub use rows::{Selection, StoredAverage, first_stored, monitored_since};
pub use stage::{Averaging, STAGE};
