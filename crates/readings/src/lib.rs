//! One point's scans and events to its readings, in the order of time.
//!
//! A [`Timeline`] holds what people have recorded, by when it took effect. An [`Engine`] takes the scans, oldest
//! first. Neither knows when anything arrived, so live scans, a restatement and a file all give the same readings.

mod cadence;
mod engine;
mod fitted;
mod operation;
mod timeline;
mod transmitter;
mod wiring;

pub use engine::{Calibrator, Engine, Reading, Setup, Watch};
pub use fitted::{Fitted, bound_layout, is_absent};
pub use operation::Operation;
pub use timeline::{Act, Entry, InForce, Timeline, Upkeep};
pub use wiring::Wiring;
