//! A site's description: the one TOML file that says what stands there.

mod bed;
mod limit;
mod limit_period;
mod operation;
mod permit;
mod plant;
mod plant_check;
mod point;
mod problems;
#[cfg(test)]
mod tests;
mod texts;

use std::collections::HashSet;

use jiff::tz::TimeZone;
use serde::Deserialize;

pub use bed::*;
pub use limit::*;
pub use limit_period::*;
pub use operation::*;
pub use permit::*;
pub use plant::*;
pub use point::*;
pub use problems::{DescriptionError, Problems, is_valid_id};
pub use texts::MAX_TEXT_CHARACTERS;

pub const DEFAULT_GROUP: &str = "default";
pub const MAX_GATEWAYS: usize = 16;
pub const MAX_POINTS: usize = 100;
pub const MAX_BEDS: usize = 50;
pub const MAX_PLANTS: usize = 16;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    pub id: String,
    /// What people call it. The ID, if left out.
    #[serde(default)]
    pub name: String,
    /// The customer or region that the site belongs to.
    #[serde(default = "default_group")]
    pub group: String,
    /// Hours and days are averaged in this zone.
    #[serde(default = "utc", with = "jiff::fmt::serde::tz::required")]
    pub timezone: TimeZone,
    /// Marks everything shown of this site as simulated.
    #[serde(default)]
    pub simulated: bool,
    /// Out of service: its history stays, and it raises no alarm.
    #[serde(default)]
    pub retired: bool,
    #[serde(default, rename = "gateway")]
    pub gateways: Vec<Gateway>,
    #[serde(default, rename = "point")]
    pub points: Vec<Point>,
    #[serde(default, rename = "bed")]
    pub beds: Vec<Bed>,
    #[serde(default, rename = "plant")]
    pub plants: Vec<Plant>,
    #[serde(default)]
    pub permit: Permit,
    #[serde(default)]
    pub alarms: AlarmSettings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    pub id: String,
}

/// The kinds of thing at a site that readings, models, limits and alarms belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Gateway,
    Point,
    Bed,
    Plant,
}

impl Subject {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Point => "point",
            Self::Bed => "bed",
            Self::Plant => "plant",
        }
    }
}

fn default_group() -> String {
    DEFAULT_GROUP.to_owned()
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

impl Site {
    /// Reads and checks a description that is about to be applied, reporting all of its problems at once.
    pub fn from_toml(text: &str) -> Result<Self, DescriptionError> {
        let site = Self::from_stored(text)?;
        let mut problems = Problems::default();
        texts::check(text, &mut problems)?;
        site.check(&mut problems);
        problems.into_result(site)
    }

    /// Reads a description that was checked when it was applied, perhaps by a release with looser rules.
    pub fn from_stored(text: &str) -> Result<Self, DescriptionError> {
        let mut site: Self = toml::from_str(text)?;
        if site.name.is_empty() {
            site.name.clone_from(&site.id);
        }
        Ok(site)
    }

    /// What stands for a site whose stored description cannot be read, so that lists, scopes and alarms go on working.
    pub fn without_parts(id: String, name: String, group: String, simulated: bool) -> Self {
        let blank = Self::from_stored("id = ''").expect("an ID is all that a site needs");
        Self { id, name, group, simulated, ..blank }
    }

    /// An IANA name, or an offset.
    pub fn timezone_name(&self) -> String {
        jiff::fmt::temporal::DateTimePrinter::new().time_zone_to_string(&self.timezone).unwrap_or_default()
    }

    pub fn point(&self, id: &str) -> Option<&Point> {
        self.points.iter().find(|point| point.id == id)
    }

    pub fn bed(&self, id: &str) -> Option<&Bed> {
        self.beds.iter().find(|bed| bed.id == id)
    }

    pub fn plant(&self, id: &str) -> Option<&Plant> {
        self.plants.iter().find(|plant| plant.id == id)
    }

    /// Every gateway, point, bed and plant. No two share an ID.
    pub fn subjects(&self) -> impl Iterator<Item = (Subject, &str)> {
        (self.gateways.iter().map(|gateway| (Subject::Gateway, gateway.id.as_str())))
            .chain(self.points.iter().map(|point| (Subject::Point, point.id.as_str())))
            .chain(self.beds.iter().map(|bed| (Subject::Bed, bed.id.as_str())))
            .chain(self.plants.iter().map(|plant| (Subject::Plant, plant.id.as_str())))
    }

    /// Resolves an ID of the given kind. An empty one means the site's only subject of that kind.
    pub fn subject(&self, kind: Subject, id: &str) -> Result<&str, String> {
        let ids = || self.subjects().filter(|subject| subject.0 == kind).map(|subject| subject.1);
        let means_the_only_one = id.is_empty() && ids().count() == 1;
        if let Some(found) = ids().find(|known| means_the_only_one || *known == id) {
            return Ok(found);
        }
        let (site, known, kind) = (&self.id, ids().collect::<Vec<_>>().join(", "), kind.as_str());
        Err(match id {
            _ if known.is_empty() => format!("site {site:?} has no {kind}"),
            "" => format!("site {site:?} has several {kind}s; name one of {known}"),
            _ => format!("site {site:?} has no {kind} {id:?}; it has {known}"),
        })
    }

    fn check(&self, problems: &mut Problems) {
        problems.id("site", &self.id);
        problems.id("group", &self.group);
        self.permit.check(problems);
        self.alarms.check(problems);
        // Parts look each other up, so checking too many would take the square of their number.
        if !self.check_counts(problems) {
            return;
        }
        let mut seen = HashSet::new();
        for (kind, id) in self.subjects() {
            problems.id(kind.as_str(), id);
            problems.require(seen.insert(id), format_args!("the ID {id:?} is used twice"));
        }
        for point in &self.points {
            point.check(self, problems);
        }
        for bed in &self.beds {
            bed.check(self, problems);
        }
        for plant in &self.plants {
            plant.check(self, problems);
        }
    }

    /// False if the site has too many parts of some kind.
    fn check_counts(&self, problems: &mut Problems) -> bool {
        let mut fits = true;
        for (kind, count, most) in [
            (Subject::Gateway, self.gateways.len(), MAX_GATEWAYS),
            (Subject::Point, self.points.len(), MAX_POINTS),
            (Subject::Bed, self.beds.len(), MAX_BEDS),
            (Subject::Plant, self.plants.len(), MAX_PLANTS),
        ] {
            if count > most {
                problems.add(format_args!("the site has {count} {}s, and may have up to {most}", kind.as_str()));
                fits = false;
            }
        }
        fits
    }
}
