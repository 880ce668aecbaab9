//! Says when a bed of activated carbon must be changed.
//!
//! A [`Meter`] sums readings into [`Hour`]s. A [`Tracker`] follows one campaign hour by hour: it keeps a belief about
//! the bed's breakthrough [`Curve`], learns the working week, asks the decision [`Tree`] and forecasts the due date.
//! An [`Assessor`] joins the two. What they start from is a [`Setup`], which comes from a [`Model`]: [`train`]ed on
//! campaigns, or a [`Model::cold_start`] from the bed's description.
//!
//! In service a [`Feed`] pairs the readings of a bed's two points, and [`Campaigns`] replays its hours and [`Logbook`].

mod assessor;
mod belief;
mod campaign;
mod campaigns;
mod curve;
mod error;
mod feed;
mod forecast;
mod lesson;
mod logbook;
mod meter;
mod model;
mod pairing;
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
pub use campaigns::{Basis, Campaigns, Measures, Progress, outlet_measure, settings};
pub use curve::{Curve, CurvePoint};
pub use error::{Error, check_efficiency};
pub use feed::{Arrival, Feed};
pub use forecast::{Cause, Due, Range};
pub use lesson::Lesson;
pub use logbook::{Deed, Filling, Logbook, Note};
pub use meter::{Flow, Hour, Meter, Sample};
pub use model::{Check, FORMAT, Limit, Method, Model, Options, Peer, Setup};
pub use pairing::{INLET_HOLD, INLET_PATIENCE, Inlet, Outlet};
pub use tracker::Tracker;
pub use train::train;
pub use tree::{Example, Tree};
