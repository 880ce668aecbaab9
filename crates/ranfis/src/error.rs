#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Layout(String),
    #[error("{0}")]
    Setting(String),
    #[error("only {found} rows have both a reference value and sensor readings; training needs {needed} or more")]
    TooFewRows { found: usize, needed: usize },
    #[error("{0} never changes, so nothing can be learnt from it")]
    Constant(String),
    #[error("{0} has no values beside the reference")]
    Empty(String),
    #[error("the reference's column has no values")]
    NoReference,
    #[error("{name} holds the value {value:e}, which is too large to be a measurement")]
    TooLarge { name: String, value: f64 },
    #[error(
        "the reference covers {reference} and the sensors cover {sensors}: they do not overlap; check the time zone and the order of day and month"
    )]
    NoOverlap { reference: String, sensors: String },
    #[error("the data does not determine a model")]
    Singular,
    #[error("{0}")]
    Check(String),
    #[error("only a model trained with the method auto can {0}")]
    NeedsAuto(&'static str),
}
