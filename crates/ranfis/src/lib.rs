//! Turns arrays of cheap gas sensors into a concentration.
//!
//! [`train`] makes a [`Model`] from a [`Recording`] of sensors beside a reference analyser. The model then takes one
//! scan at a time, with [`Model::step`], and keeps all that it remembers in a [`State`] of fixed size.

pub mod anfis;
mod auto;
mod compare;
mod error;
mod estimate;
mod health;
mod layout;
mod linalg;
mod model;
mod paper;
mod recalibrate;
mod recording;
mod reference;
mod report;
mod scores;
mod stats;

pub use auto::{Check, CheckOutcome};
pub use compare::{Comparison, Paired, Trial};
pub use error::Error;
pub use estimate::{Doubt, Estimate};
pub use health::{Condition, Health, Status};
pub use layout::{Array, Layout};
pub use model::{Conditions, FORMAT, Method, Model, State, Upkeep, train};
pub use paper::PaperSettings;
pub use recalibrate::{HeldOut, Recalibration, Rival, Verdict, recalibrate};
pub use recording::Recording;
pub use reference::{Alignment, LARGEST_OFFSET};
pub use report::report;
pub use scores::Scores;

/// Told the share of a training run that is done, from 0 to 1.
pub type Progress<'a> = &'a (dyn Fn(f64) + Sync);
