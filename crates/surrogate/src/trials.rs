//! How to learn a setpoint that never varied.

use domain::site::Plant;
use serde::Serialize;

use crate::Trained;

/// Small steps to either side of where a setpoint has always stood, with the others left alone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrialPlan {
    pub setpoint: String,
    pub usual: f64,
    /// In order. Each is within the setpoint's range, and within its `max_step` of the one before.
    pub settings: Vec<f64>,
}

impl Trained {
    /// A plan for each setpoint that could have varied and did not.
    pub fn trial_plans(&self, plant: &Plant) -> Vec<TrialPlan> {
        let varied = &self.model.card().support.varied;
        let unvaried = plant.setpoints.iter().enumerate().filter(|(i, setpoint)| !varied[*i] && setpoint.span() > 0.0);
        let plans = unvaried.map(|(column, setpoint)| {
            let usual = self.records.median(column);
            let step = (0.05 * setpoint.span()).min(setpoint.max_step.unwrap_or(f64::INFINITY) / 2.1);
            // Figures that a person can dial in.
            let places = 10_f64.powi(2 - step.log10().floor() as i32);
            let setting =
                |steps: f64| (((usual + steps * step) * places).round() / places).clamp(setpoint.min, setpoint.max);
            let mut settings = [1.0, 2.0, 0.0, -1.0, -2.0, 0.0].map(setting).to_vec();
            settings.dedup();
            TrialPlan { setpoint: setpoint.name.clone(), usual: setting(0.0), settings }
        });
        plans.collect()
    }
}

impl std::fmt::Display for TrialPlan {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let settings: Vec<String> = self.settings.iter().map(f64::to_string).collect();
        write!(
            out,
            "{} never varied from {}, so advice leaves it alone. To learn it, set it to {} in turn while every limit has \
             room to spare. Take five settled records at each, go back if an outcome nears its limit, and train again.",
            self.setpoint,
            self.usual,
            settings.join(", ")
        )
    }
}
