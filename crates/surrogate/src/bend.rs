//! How the hidden units see an input.
//!
//! Flows, speeds and loads act on a plant through products and powers, which are simple in their logarithms. So the
//! hidden units see such an input on a logarithmic scale, while the linear path sees it as it is.

use serde::{Deserialize, Serialize};

use crate::{Scale, statistics::quantile};

/// Below this share of its range an input is seen linearly, which keeps the scale defined at and below zero.
const KNEE: f64 = 0.1;
/// An input whose least value is below this share of its greatest is not taken to act through its logarithm.
const LEAST_SHARE: f64 = 0.05;

/// From a standardised input z to what the hidden units see.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bend {
    None,
    /// `asinh(gain · z + offset)`, standardised by `scale`.
    Logarithm {
        gain: f64,
        offset: f64,
        scale: Scale,
    },
}

impl Bend {
    /// For an input with this scale and these standardised values.
    pub(crate) fn of(input: Scale, values: impl Iterator<Item = f64> + Clone) -> Self {
        let [low, high] = [0.0, 1.0].map(|share| input.restore(quantile(values.clone(), share)));
        if low < LEAST_SHARE * high || high - low < input.deviation {
            return Self::None;
        }
        let knee = KNEE * (high - low);
        let (gain, offset) = (input.deviation / knee, input.mean / knee);
        Self::Logarithm { gain, offset, scale: Scale::of(values.map(|z| (gain * z + offset).asinh()), 0.0) }
    }

    pub(crate) fn apply(self, z: f64) -> f64 {
        match self {
            Self::None => z,
            Self::Logarithm { gain, offset, scale } => scale.standardise((gain * z + offset).asinh()),
        }
    }

    pub(crate) fn slope(self, z: f64) -> f64 {
        match self {
            Self::None => 1.0,
            Self::Logarithm { gain, offset, scale } => gain / (gain * z + offset).hypot(1.0) / scale.deviation,
        }
    }
}
