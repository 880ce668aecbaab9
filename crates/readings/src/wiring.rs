//! Where a point's channels lie among a gateway's.

use domain::{
    Places,
    site::{FAN_RUNNING_AMPERES, Point, Running},
};

use crate::{Fitted, Setup};

pub struct Wiring {
    pub(crate) sensors: Places,
    pub(crate) stand_in_sensors: Places,
    pub(crate) analyser: Places,
    pub(crate) airflow: Places,
    pub(crate) running: Running,
    pub(crate) running_signal: Places,
    /// Room for a model's inputs.
    pub(crate) inputs: Vec<f64>,
}

impl Wiring {
    pub fn new(point: &Point, setup: &Setup, channels: &[String]) -> Self {
        let sensors_of =
            |fitted: &Option<Fitted>| Places::new(channels, fitted.iter().flat_map(|fitted| fitted.layout.channels()));
        let running = point.running.clone().unwrap_or_else(|| usual_running(channels));
        let signal = match &running {
            Running::FanCurrent { channel, .. } | Running::Plc { channel } => Some(channel.as_str()),
            Running::Schedule(_) | Running::Gas {} => None,
        };
        Self {
            sensors: sensors_of(&setup.model),
            stand_in_sensors: sensors_of(&setup.stand_in),
            analyser: Places::new(channels, point.analyser.as_deref()),
            airflow: Places::new(channels, point.airflow_channel.as_deref()),
            running_signal: Places::new(channels, signal),
            running,
            inputs: Vec::new(),
        }
    }
}

/// Where the description is silent: a channel `running`, then one `fan_current`, and then the gas.
fn usual_running(channels: &[String]) -> Running {
    let find = |name: &str| channels.iter().find(|channel| *channel == name).cloned();
    if let Some(channel) = find("running") {
        return Running::Plc { channel };
    }
    match find("fan_current") {
        Some(channel) => Running::FanCurrent { channel, above: FAN_RUNNING_AMPERES },
        None => Running::Gas {},
    }
}
