use serde::Deserialize;

use super::{Problems, Site, Subject};

/// A bed of activated carbon.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bed {
    pub id: String,
    /// The point behind it.
    pub outlet: String,
    /// The point before it, where the site measures one.
    pub inlet: Option<String>,
}

impl Bed {
    pub(super) fn check(&self, site: &Site, problems: &mut Problems) {
        for point in self.inlet.iter().chain([&self.outlet]) {
            if let Err(problem) = site.subject(Subject::Point, point) {
                problems.add(format_args!("bed {:?}: {problem}", self.id));
            }
        }
    }
}
