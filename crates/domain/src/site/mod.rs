//! A site's description: the one TOML file that says what stands there.

mod bed;
mod limit;
mod operation;
mod plant;
mod point;
mod problems;

use std::collections::HashSet;

use jiff::tz::TimeZone;
use serde::Deserialize;

pub use bed::*;
pub use limit::*;
pub use operation::*;
pub use plant::*;
pub use point::*;
pub use problems::{DescriptionError, Problems, is_valid_id};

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
    "default".to_owned()
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

impl Site {
    /// Reads and checks a description, reporting all of its problems at once.
    pub fn from_toml(text: &str) -> Result<Self, DescriptionError> {
        let mut site: Self = toml::from_str(text)?;
        if site.name.is_empty() {
            site.name.clone_from(&site.id);
        }
        let mut problems = Problems::default();
        site.check(&mut problems);
        problems.into_result(site)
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
        let mut matches = ids().filter(|known| id.is_empty() || *known == id);
        if let (Some(only), None) = (matches.next(), matches.next()) {
            return Ok(only);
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
        problems.require(self.name.chars().count() <= 200, "the site's name is longer than 200 characters");
        let mut seen = HashSet::new();
        for (kind, id) in self.subjects() {
            problems.id(kind.as_str(), id);
            problems.require(seen.insert(id), format_args!("the ID {id:?} is used twice"));
        }
        self.points.iter().for_each(|point| point.check(self, problems));
        self.beds.iter().for_each(|bed| bed.check(self, problems));
        self.plants.iter().for_each(|plant| plant.check(self, problems));
        self.permit.check(problems);
        self.alarms.check(problems);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_site_gets_its_defaults() {
        let site = Site::from_toml("\u{feff}id = 'north'\r\n[[gateway]]\nid = 'box'\n[[point]]\nid = 'stack'").unwrap();
        assert_eq!((site.name.as_str(), site.group.as_str()), ("north", "default"));
        assert_eq!(site.subject(Subject::Point, ""), Ok("stack"));
        assert_eq!(site.subject(Subject::Bed, "").unwrap_err(), "site \"north\" has no bed");
        assert!(site.subject(Subject::Point, "box").unwrap_err().contains("it has stack"));
    }

    #[test]
    fn all_problems_are_reported_at_once() {
        let text = "id = 'a b'\n[[point]]\nid = 'x'\ngateway = 'gone'\n[[bed]]\nid = 'x'\noutlet = 'nowhere'";
        let message = Site::from_toml(text).unwrap_err().to_string();
        for cause in ["\"a b\"", "used twice", "no gateway", "nowhere"] {
            assert!(message.contains(cause), "{message}");
        }
    }
}
