//! A neural ensemble that predicts a plant's outcomes from its setpoints and ambients, and knows how far to trust itself.
//!
//! [`train`] turns [`Records`] into a [`Model`]. [`Model::surface`] fixes the ambients, which leaves the function of
//! the setpoints that an optimizer searches.

mod baselines;
mod bend;
mod challenge;
mod fit;
mod model;
mod network;
mod records;
mod report;
mod statistics;
mod train;
mod trials;

pub use baselines::Comparison;
pub use bend::Bend;
pub use challenge::{Challenge, challenge};
pub use fit::Trainer;
pub use model::{Axis, Card, Estimate, HeldOut, Model, Region, ResponseMap, Support, Surface, Unsupported};
pub use records::Records;
pub use statistics::{Scale, Score};
pub use train::{MIN_RECORDS, Method, Options, Trained, train};
pub use trials::TrialPlan;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("training needs at least {needed} usable records, and there are {found}")]
    TooFewRecords { needed: usize, found: usize },
    #[error("outcome {name:?} has a value in {found} usable records, and training needs {needed}")]
    TooFewValues { name: String, needed: usize, found: usize },
    #[error("there are more than {0} records; train on fewer, such as the latest")]
    TooManyRecords(usize),
    #[error("{values} values do not make whole records of {width}")]
    Ragged { values: usize, width: usize },
    #[error("the model does not fit the plant: {0}")]
    OtherPlant(String),
    #[error("training was cancelled")]
    Cancelled,
    #[error("training failed: {0}")]
    Failed(String),
    #[error(transparent)]
    File(#[from] modelfile::Error),
}
