use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{AIRFLOWS, Problems, Site, Subject};
use crate::{Solvent, Unit};

/// The efficiency targets, in percent, that a bed may be held to.
pub const TARGETS: RangeInclusive<f64> = 30.0..=90.0;
/// From a laboratory column to a thousand tonnes.
const CARBON_KG: RangeInclusive<f64> = 0.001..=1e6;

/// A bed of activated carbon.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bed {
    pub id: String,
    /// The point behind it.
    pub outlet: String,
    /// The point before it, where the site measures one.
    pub inlet: Option<String>,
    /// The efficiency, in percent, below which it is changed. An active model's own target comes first.
    #[serde(default = "default_target")]
    pub target: f64,
    /// How many days it takes to get new carbon.
    #[serde(default = "default_lead_days")]
    pub lead_days: f64,
    /// What an hour on spent carbon costs, in hours of good carbon thrown away. For a bed without a model.
    #[serde(default = "default_late_cost")]
    pub late_cost: f64,
    pub carbon_kg: Option<f64>,
    /// The inlet during a job, in the outlet's unit. With `carbon_kg` and an airflow, the bed needs no model.
    pub usual_inlet: Option<f64>,
    /// Normal cubic metres an hour. The outlet's, if left out.
    pub airflow: Option<f64>,
    /// The main solvent. The outlet's, if left out.
    pub solvent: Option<Solvent>,
    #[serde(default)]
    pub work: Work,
}

fn default_target() -> f64 {
    70.0
}

fn default_lead_days() -> f64 {
    7.0
}

fn default_late_cost() -> f64 {
    1.0
}

/// How a booth is said to work, until its readings show better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Work {
    /// The local hour at which the shift starts.
    pub start: u8,
    pub hours: u8,
    /// Working days a week, counted from Monday.
    pub days: u8,
    /// The share of a shift that jobs fill.
    pub duty: f64,
    /// Of the air in the bed, in °C.
    pub temperature: f64,
}

impl Default for Work {
    fn default() -> Self {
        Self { start: 8, hours: 10, days: 5, duty: 0.6, temperature: 22.0 }
    }
}

impl Work {
    fn check(&self, problems: &mut Problems) {
        for (what, value, range) in [
            ("shift's start", self.start.into(), 0.0..=23.0),
            ("shift's hours", self.hours.into(), 1.0..=24.0),
            ("working days", self.days.into(), 1.0..=7.0),
            ("duty", self.duty, 0.01..=1.0),
            ("temperature", self.temperature, -20.0..=80.0),
        ] {
            problems.within(format_args!("the bed's {what}"), value, range);
        }
    }
}

/// All that a first estimate of a bed's life needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BedDescription {
    pub carbon_kg: f64,
    /// Normal cubic metres an hour.
    pub airflow: f64,
    pub solvent: Solvent,
    /// The inlet during a job, in `unit`, which is also the unit of the outlet's readings.
    pub usual_inlet: f64,
    pub unit: Unit,
    pub work: Work,
    /// Hours that the shop's clock is ahead of UTC.
    pub utc_offset: i8,
}

impl BedDescription {
    pub fn inlet_ppm(&self) -> f64 {
        self.unit.convert(self.usual_inlet, Unit::Ppm, &self.solvent)
    }

    pub fn kelvin(&self) -> f64 {
        self.work.temperature + 273.15
    }

    pub fn check(&self, problems: &mut Problems) {
        problems.within("the bed's carbon mass", self.carbon_kg, CARBON_KG);
        problems.within("the bed's airflow", self.airflow, AIRFLOWS);
        problems.within("the bed's usual inlet in ppm", self.inlet_ppm(), 0.001..=1e5);
        self.work.check(problems);
        let name = self.solvent.name;
        match self.solvent.liquid.map(|liquid| liquid.saturation_ppm(self.kelvin())) {
            None => problems.add(format_args!("{name} is a gas; name the solvent that the bed takes up")),
            Some(most) if self.inlet_ppm() > most => {
                problems.add(format_args!("the usual inlet is above the {most:.0} ppm of {name} that saturate air"));
            }
            Some(_) => {}
        }
    }
}

impl Bed {
    /// `None` unless the carbon's mass, the usual inlet and an airflow are all given.
    pub fn description(&self, site: &Site) -> Option<BedDescription> {
        let outlet = site.point(site.subject(Subject::Point, &self.outlet).ok()?)?;
        // A fixed moment, so that a description never changes by itself.
        let offset = site.timezone.to_offset(jiff::Timestamp::constant(1_767_225_600, 0));
        Some(BedDescription {
            carbon_kg: self.carbon_kg?,
            airflow: self.airflow.or(outlet.airflow)?,
            solvent: self.solvent.unwrap_or(outlet.solvent),
            usual_inlet: self.usual_inlet?,
            unit: outlet.unit,
            work: self.work,
            utc_offset: (offset.seconds() / 3600) as i8,
        })
    }

    pub(super) fn check(&self, site: &Site, problems: &mut Problems) {
        let id = &self.id;
        for point in self.inlet.iter().chain([&self.outlet]) {
            match site.subject(Subject::Point, point) {
                Err(problem) => problems.add(format_args!("bed {id:?}: {problem}")),
                Ok(_) => problems.require(!point.is_empty(), format_args!("bed {id:?} must name its points")),
            }
        }
        let same = self.inlet.as_ref() == Some(&self.outlet);
        problems.require(!same, format_args!("bed {id:?} has one point as its inlet and its outlet"));
        problems.within(format_args!("target of bed {id:?}"), self.target, TARGETS);
        problems.within(format_args!("lead_days of bed {id:?}"), self.lead_days, 0.0..=365.0);
        problems.within(format_args!("late_cost of bed {id:?}"), self.late_cost, 0.01..=100.0);
        match self.description(site) {
            Some(description) => description.check(problems),
            None => {
                let lacking = format_args!("bed {id:?} has a usual_inlet, so it needs carbon_kg and an airflow too");
                problems.require(self.usual_inlet.is_none(), lacking);
                problems.within_if_given(format_args!("carbon_kg of bed {id:?}"), self.carbon_kg, CARBON_KG);
                problems.within_if_given(format_args!("airflow of bed {id:?}"), self.airflow, AIRFLOWS);
                self.work.check(problems);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(keys: &str) -> Result<Site, String> {
        let head = "id = 's'\ntimezone = 'Asia/Seoul'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\nairflow = 6000";
        Site::from_toml(&format!("{head}\n[[bed]]\nid = 'b'\noutlet = 'p'\n{keys}")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_description_borrows_from_the_outlet() {
        let site = site("carbon_kg = 400\nusual_inlet = 80").unwrap();
        let description = site.beds[0].description(&site).unwrap();
        assert_eq!((description.airflow, description.solvent.name, description.utc_offset), (6000.0, "toluene", 9));
    }

    #[test]
    fn impossible_beds_are_refused() {
        for (keys, cause) in [
            ("target = 0.7", "target of bed \"b\" must be from 30 to 90, not 0.7"),
            ("usual_inlet = 80", "needs carbon_kg"),
            ("carbon_kg = 400\nusual_inlet = 80\nsolvent = 'propane'", "is a gas"),
            ("carbon_kg = 400\nusual_inlet = 80000", "saturate"),
            ("inlet = 'p'", "one point"),
        ] {
            assert!(site(keys).unwrap_err().contains(cause), "{keys}");
        }
    }
}
