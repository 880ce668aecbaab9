use domain::Quality;
use serde::{Deserialize, Serialize};

/// Why a value is not good. Where several apply, the first one listed here is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    NoSensors,
    Frozen,
    Implausible,
    Saturated,
    AboveRange,
    LostGain,
    WarmingUp,
    TooFewSensors,
    SensorsDisagree,
    ArraysDisagree,
    BelowRange,
    AmbientMissing,
    Unverified,
    CheckOverdue,
}

impl Doubt {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSensors => "no working sensor",
            Self::Frozen => "sensors frozen",
            Self::Implausible => "sensors far below zero",
            Self::Saturated => "sensors saturated",
            Self::AboveRange => "above the calibrated range",
            Self::LostGain => "a fresh module shows lost gain",
            Self::WarmingUp => "warming up",
            Self::TooFewSensors => "too few sensors",
            Self::SensorsDisagree => "sensors disagree",
            Self::ArraysDisagree => "sensor types disagree",
            Self::BelowRange => "below the calibrated range",
            Self::AmbientMissing => "temperature or humidity missing",
            Self::Unverified => "these modules have had no span check",
            Self::CheckOverdue => "span check overdue",
        }
    }

    /// The weightiest of the doubts whose condition holds.
    pub(crate) fn first(doubts: impl IntoIterator<Item = (bool, Self)>) -> Option<Self> {
        doubts.into_iter().filter(|doubt| doubt.0).map(|doubt| doubt.1).min()
    }
}

/// A concentration with its 90% interval. The three numbers are NaN when the quality is bad.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub quality: Quality,
    pub doubt: Option<Doubt>,
}

impl Estimate {
    pub(crate) fn bad(doubt: Doubt) -> Self {
        Self { value: f64::NAN, low: f64::NAN, high: f64::NAN, quality: Quality::Bad, doubt: Some(doubt) }
    }

    pub(crate) fn new(value: f64, margin: f64, doubt: Option<Doubt>) -> Self {
        let quality = if doubt.is_some() { Quality::Uncertain } else { Quality::Good };
        Self { value, low: value - margin, high: value + margin, quality, doubt }
    }

    /// In a unit that is `factor` times smaller.
    pub fn scaled(self, factor: f64) -> Self {
        Self { value: self.value * factor, low: self.low * factor, high: self.high * factor, ..self }
    }

    /// Whether the true concentration may be anywhere above the value.
    pub fn at_least(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Saturated | Doubt::AboveRange))
    }

    pub fn reason(&self) -> &'static str {
        self.doubt.map_or("", Doubt::as_str)
    }
}
