//! The fleet's sites, and what is the matter with each.

use domain::{
    Micros,
    time::{DAY, HOUR},
};
use simulator::{bed::BedSpec, booth::BoothSpec, campaign::Shop, rotor};

/// How far back the story's sites have records.
pub const HISTORY: Micros = 28 * DAY;
pub const STORY_SITES: usize = STORY.len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plot {
    /// Its plant has run in closed loop since [`Plot::began`].
    Saving,
    /// A rush order keeps the booth spraying without a pause, into ageing carbon.
    Exceeding,
    NearlySpent,
    StuckSensor,
    /// Its uplink has died.
    Silent,
    InOrder,
}

impl Plot {
    /// How long before the demo's start.
    pub fn began(self) -> Micros {
        match self {
            Self::Saving => 14 * DAY,
            Self::StuckSensor => 9 * HOUR,
            Self::Exceeding | Self::Silent => 3 * HOUR,
            Self::NearlySpent | Self::InOrder => 0,
        }
    }
}

/// Name, group, time zone, plot, and the bed's true efficiency at the demo's start.
const STORY: [(&str, &str, &str, Plot, f64); 6] = [
    ("Harbour Coatings", "coast", "Asia/Seoul", Plot::Saving, 0.92),
    ("Eastgate Body Shop", "coast", "Asia/Seoul", Plot::Exceeding, 0.84),
    ("Millbrook Joinery", "inland", "Europe/Rome", Plot::NearlySpent, 0.74),
    ("Riverside Print", "inland", "Europe/Rome", Plot::StuckSensor, 0.93),
    ("Hilltop Metalworks", "inland", "Europe/Rome", Plot::Silent, 0.92),
    ("Canal Street Cabinets", "coast", "Asia/Seoul", Plot::InOrder, 0.94),
];

#[derive(Clone, Debug)]
pub struct Script {
    pub id: String,
    name: String,
    group: String,
    timezone: &'static str,
    pub plot: Plot,
    pub efficiency: f64,
    pub history: Micros,
    pub seed: u64,
}

pub fn script(number: usize) -> Script {
    let (name, group, timezone, plot, efficiency, history) = match STORY.get(number) {
        Some(&(name, group, zone, plot, efficiency)) => {
            (name.to_owned(), group.to_owned(), zone, plot, efficiency, HISTORY)
        }
        None => (
            format!("Workshop {:04}", number + 1),
            format!("region-{}", number / 100 + 1),
            "UTC",
            Plot::InOrder,
            1.0,
            2 * HOUR,
        ),
    };
    Script {
        id: name.to_lowercase().replace(' ', "-"),
        name,
        group,
        timezone,
        plot,
        efficiency,
        history,
        seed: number as u64,
    }
}

/// Every site has the same booth and bed, and works round the clock, so that there is something to see at any hour.
pub fn shop() -> Shop {
    Shop {
        booth: BoothSpec { shift: (0, 24), days: 7, ..BoothSpec::default() },
        bed: BedSpec { carbon_kg: 4500.0, ..BedSpec::default() },
    }
}

impl Script {
    /// The site's TOML file.
    pub fn description(&self) -> String {
        let Self { id, name, group, timezone, .. } = self;
        let BedSpec { carbon_kg, airflow, usual_inlet, .. } = shop().bed;
        let limit = match self.plot {
            Plot::Exceeding => 200,
            Plot::NearlySpent => 550,
            _ => 330,
        };
        let lead_days = if self.plot == Plot::NearlySpent { 7 } else { 2 };
        let plant = rotor::site_tables("rotor", "gateway = \"box\"");
        format!(
            r#"id = "{id}"
name = "{name}"
group = "{group}"
timezone = "{timezone}"
simulated = true

[[gateway]]
id = "box"

[[point]]
id = "stack"
airflow = {airflow:?}
modules = 8
arrays = {{ mq135 = "mq135_{{n}}", mq138 = "mq138_{{n}}", pid = "pid_{{n}}" }}
ambients = ["temp_1", "rh_1"]
running = {{ by = "fan_current", channel = "fan_current" }}

[[point.limit]]
value = {limit}
unit = "ppmC"

[[bed]]
id = "main"
outlet = "stack"
carbon_kg = {carbon_kg:?}
usual_inlet = {usual_inlet:?}
lead_days = {lead_days}

{plant}"#
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_site_is_valid_and_marked_as_simulated() {
        for number in 0..10 {
            assert!(domain::Site::from_toml(&super::script(number).description()).unwrap().simulated);
        }
    }
}
