//! Alarms: raised by stages, kept as rows, listed and acknowledged.
//!
//! A stage waits for every topic that it reads, so three share the work: a stopped optimizer delays no alarm of a
//! point, and nothing but the hub delays one of a gateway.

pub mod calls;
mod desk;
mod equipment;
pub mod restore;
mod revisions;
mod rows;
pub mod set_aside;
mod survey;
mod uplinks;

pub use desk::Desk;
pub use equipment::Equipment;
pub use revisions::Revisions;
pub use rows::{Recorder, StoredAlarm};
pub use uplinks::Uplinks;
