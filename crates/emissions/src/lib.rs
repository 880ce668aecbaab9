//! Valid averages, availability, limits and alarms.
//!
//! Readings are counted into [`Tally`]s, which add up exactly in any order. An [`Average`] is what the rules make of a
//! tally, so late readings only add to a stored tally and give its average a new revision.

pub mod alarm;
mod average;
mod averager;
pub mod calendar;
mod hour;
mod limits;
pub mod report;
pub mod silence;
mod status;
mod tally;
#[cfg(test)]
mod testing;

pub use average::{Average, Band, Terms};
pub use averager::{Additions, Averager, Ended};
pub use calendar::{Month, Span};
pub use hour::HourTally;
pub use limits::{LimitFinding, LimitWatch};
pub use status::{Hours, Status};
pub use tally::{Sample, Tally};
