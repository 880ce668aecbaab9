use domain::Micros;
use serde::{Deserialize, Serialize};

/// A device's status, as NAMUR NE 107 names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    MaintenanceRequired,
    OutOfSpecification,
    FunctionCheck,
    Failure,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::MaintenanceRequired => "maintenance_required",
            Self::OutOfSpecification => "out_of_specification",
            Self::FunctionCheck => "function_check",
            Self::Failure => "failure",
        }
    }
}

/// What is known to be the matter with a sensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    #[default]
    Sound,
    NoSignal,
    Stuck,
    NotCalibrated,
    WarmingUp,
    Aligning,
    Saturated,
    Drifted,
    LostGain,
    Erratic,
}

impl Condition {
    pub fn status(self) -> Status {
        match self {
            Self::Sound => Status::Ok,
            Self::NoSignal | Self::Stuck | Self::NotCalibrated => Status::Failure,
            Self::WarmingUp | Self::Aligning => Status::FunctionCheck,
            Self::Saturated => Status::OutOfSpecification,
            Self::Drifted | Self::LostGain | Self::Erratic => Status::MaintenanceRequired,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Sound => "",
            Self::NoSignal => "no signal",
            Self::Stuck => "stuck at one value",
            Self::NotCalibrated => "gave no usable signal in training",
            Self::WarmingUp => "warming up",
            Self::Aligning => "being aligned to its neighbours",
            Self::Saturated => "saturated",
            Self::Drifted => "drifted from its neighbours",
            Self::LostGain => "responds less than its neighbours",
            Self::Erratic => "erratic",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub condition: Condition,
    /// The time of the scan at which the condition began. `None` before the first scan.
    pub since: Option<Micros>,
}

impl Health {
    pub(crate) fn update(&mut self, condition: Condition, time: Micros) {
        if condition != self.condition || self.since.is_none() {
            *self = Self { condition, since: Some(time) };
        }
    }
}
