use serde::{Deserialize, Serialize};

/// How far a value can be trusted, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Good,
    /// There is a value and it counts, with a stated doubt.
    Uncertain,
    /// There is no value.
    Bad,
}

impl Quality {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Uncertain => "uncertain",
            Self::Bad => "bad",
        }
    }
}

/// What the plant behind a point is doing. A silent site is unknown, never idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperatingState {
    Running,
    Idle,
    StartUp,
    Maintenance,
    #[default]
    Unknown,
}

/// Where an operating state comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateSource {
    FanCurrent,
    Plc,
    Schedule,
    /// Declared by a person, as maintenance is.
    Operator,
    #[default]
    Inferred,
}
