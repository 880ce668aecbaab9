//! What running away from the manual setting has saved, by the model's estimate.

use domain::{
    Micros,
    site::Plant,
    time::{HOUR, MINUTE, hours},
};
use serde::{Deserialize, Serialize};

use crate::Planner;

/// The plant is looked at this often, and a silence longer than the second is not counted.
const EVERY: Micros = MINUTE;
const LONGEST_GAP: Micros = 30 * MINUTE;

/// An addition to one hour's account, in the unit of [`saving_unit`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    pub hour: Micros,
    pub hours: f64,
    /// What the manual setting would have used.
    pub baseline: f64,
    pub saved: f64,
    /// Half the width of a 90% interval. A model's error persists, so these add up and do not average out.
    pub doubt: f64,
}

/// Such as `kWh`, where the one priced outcome is in `kW`.
pub fn saving_unit(plant: &Plant) -> String {
    match plant.priced_outcome() {
        Some(outcome) => match &outcome.unit {
            Some(unit) if unit.ends_with('W') => format!("{unit}h"),
            unit => format!("{} × h", unit.as_ref().unwrap_or(&outcome.name)),
        },
        None => "cost × h".to_owned(),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Stands in for a manual setting that the plant's description does not give.
    first_setting: Vec<f64>,
    counted_until: Option<Micros>,
}

impl Ledger {
    pub(super) fn interrupt(&mut self) {
        self.counted_until = None;
    }

    pub(super) fn take(
        &mut self,
        plant: &Plant,
        planner: Option<&Planner>,
        time: Micros,
        inputs: &[f64],
    ) -> Option<Saving> {
        let (setpoints, ambients) = inputs.split_at(plant.setpoints.len());
        if self.first_setting.is_empty() {
            self.first_setting = setpoints.to_vec();
        }
        let elapsed = time - *self.counted_until.get_or_insert(time);
        if elapsed < EVERY {
            return None;
        }
        self.counted_until = Some(time);
        let manual =
            plant.setpoints.iter().zip(&self.first_setting).map(|(known, first)| known.manual.unwrap_or(*first));
        let manual: Vec<f64> = manual.collect();
        let model = planner.filter(|_| elapsed <= LONGEST_GAP)?.model();
        if !(model.supports(inputs) && model.supports(&[&manual, ambients].concat())) {
            return None;
        }

        let mut surface = model.surface(ambients);
        let [(baseline, baseline_doubt), (cost, cost_doubt)] = [&manual, setpoints].map(|setting| {
            surface.visit(setting);
            let doubts = plant.outcomes.iter().zip(surface.doubt()).map(|(outcome, doubt)| outcome.cost.abs() * doubt);
            (plant.cost(surface.mean()), doubts.sum::<f64>())
        });
        let to_unit = hours(elapsed) / plant.priced_outcome().map_or(1.0, |outcome| outcome.cost.abs());
        let away = if plant.moved(&manual, setpoints) { to_unit } else { 0.0 };
        Some(Saving {
            hour: (time - elapsed / 2).div_euclid(HOUR) * HOUR,
            hours: hours(elapsed),
            baseline: to_unit * baseline,
            saved: away * (baseline - cost),
            doubt: away * 1.645 * baseline_doubt.hypot(cost_doubt),
        })
    }
}
