use serde::Deserialize;

use super::{Problems, Site};

/// A plant with setpoints, such as a rotor concentrator.
#[derive(Clone, Debug, Deserialize)]
pub struct Plant {
    pub id: String,
}

impl Plant {
    pub(super) fn check(&self, _site: &Site, _problems: &mut Problems) {}
}
