//! Valid averages, availability, limits and alarms.
//!
//! Readings are counted into [`Tally`]s, which add up exactly in any order. An [`Average`] is what the rules make of a
//! tally, so further readings only add to a stored tally. A restatement has the tallies of its span start from
//! nothing. Either gives an average a new revision if it changes it.

mod additions;
pub mod alarm;
mod average;
mod averager;
mod basis;
pub mod calendar;
pub mod derived;
pub mod derived_limits;
mod grid;
mod hour;
mod hourly;
mod lane;
mod limits;
mod pace;
mod released;
pub mod replay;
pub mod report;
mod revision;
#[cfg(test)]
mod scenario;
pub mod silence;
mod status;
mod tally;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use additions::{Additions, Counted};
pub use average::{Average, Band, Terms};
pub use averager::{Averager, Edge};
pub use basis::Basis;
pub use calendar::{Month, Span};
pub use grid::Grid;
pub use hour::HourTally;
pub use hourly::Hourly;
pub use lane::Input;
pub use limits::{Judge, LimitWatch, Setting, Step};
pub use pace::MOST_EARLY;
pub use released::Released;
pub use revision::{Day, LATE_READINGS, Reviser, Revision, Stored, TALLY_VERSION};
pub use status::{Hours, Status};
pub use tally::{MinuteTally, Sample, Tally};
