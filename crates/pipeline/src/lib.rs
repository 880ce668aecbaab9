//! Each shard's ordered journal, and the stages that work through it.
//!
//! All that comes in for a shard's sites is appended to its journal as numbered batches. A stage turns batch N into
//! its own batch N on another topic, so every topic has the same positions. Each batch names the one before it by a
//! random link, which lets a reader take batches from the bus without trusting it.
//!
//! A site that makes a stage fail is set aside, and later catches up from its history.

mod activation;
mod append;
pub mod archive;
mod batch;
pub mod by_time;
mod catch_up;
mod checkpoint;
mod follow;
pub mod history;
mod journal;
mod lane;
mod members;
mod progress;
mod record;
mod restating;
mod schedule;
mod set_aside;
mod shard;
mod site_work;
mod stage;
#[cfg(test)]
mod tests;
mod wait;
mod worker;

pub use activation::activate_model;
pub use append::{Append, NewEvent, record_event};
pub use batch::{Batch, Cursor, Entry, Place};
pub use checkpoint::{checkpointed_state, decode_grown};
pub use follow::follow;
pub use journal::shard_of;
pub use lane::{Lane, PIECE_WORK, Turn};
pub use members::run;
use progress::{Progress, ProgressReports};
pub use record::{Kind, Payload, Record, Topic};
pub use restating::Restating;
pub use set_aside::{SetAside, cause_of};
use stage::Demand;
pub use stage::{BySubject, Commit, Output, STEP_RECORDS, SiteState, Spec, Stage, Tick};
pub use wait::{wait_for_events, wait_for_scans};
