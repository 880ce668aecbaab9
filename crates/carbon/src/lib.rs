//! Says when a bed of activated carbon must be changed.
//!
//! A [`Meter`] sums readings into [`Hour`]s. A [`Tracker`] follows one campaign hour by hour: it keeps a belief about
//! the bed's breakthrough [`Curve`], learns the working week, asks the decision [`Tree`] and forecasts the due date.
//! An [`Assessor`] joins the two. What they start from is a [`Setup`], which comes from a [`Model`]: [`train`]ed on
//! campaigns, or a [`Model::cold_start`] from the bed's description.

mod assessor;
mod belief;
mod campaign;
mod curve;
mod error;
mod forecast;
mod lesson;
mod meter;
mod model;
mod prior;
mod rehearsal;
mod stats;
mod tracker;
mod train;
mod tree;
mod week;
mod wheeler_jonas;

pub use assessor::{Assessment, Assessor};
pub use campaign::Campaign;
pub use curve::{Curve, CurvePoint};
pub use error::{Error, check_efficiency};
pub use forecast::{Cause, Due, Range};
pub use lesson::Lesson;
pub use meter::{Flow, Hour, Meter, Sample};
pub use model::{Check, FORMAT, Limit, Method, Model, Options, Peer, Setup};
pub use tracker::Tracker;
pub use train::train;
pub use tree::{Example, Tree};
