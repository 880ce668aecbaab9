//! Between the logic's types and the API's.

use std::collections::BTreeMap;

use api::v1::{self, ControlPath, PlantMode};
use domain::site::Plant;
use setpoint::{
    Advice, Verdict,
    supervisor::{Mode, Path},
};

/// The plant's first variables by name, without those that have no value.
pub fn named(plant: &Plant, values: &[f64]) -> BTreeMap<String, f64> {
    let known = plant.names().zip(values).filter(|(_, value)| !value.is_nan());
    known.map(|(name, value)| (name.to_owned(), *value)).collect()
}

pub fn advice(plant: &Plant, model_id: &str, assumed: &[f64], advice: Advice) -> v1::Advice {
    let verdict = match advice.verdict {
        Verdict::Move => v1::Verdict::Move,
        Verdict::Hold => v1::Verdict::Hold,
        Verdict::Infeasible => v1::Verdict::Infeasible,
        Verdict::AskOperator => v1::Verdict::AskOperator,
    };
    let outcomes =
        plant.outcomes.iter().zip(advice.outcomes).map(|(outcome, surrogate::Estimate { mean, low, high })| {
            (outcome.name.clone(), v1::OutcomeEstimate { mean, low, high })
        });
    v1::Advice {
        plant_id: plant.id.clone(),
        verdict: verdict.into(),
        setpoints: named(plant, &advice.setpoints),
        assumed_state: named(plant, assumed),
        reason: advice.reason,
        model_id: model_id.to_owned(),
        outcomes: outcomes.collect(),
        expected_saving: advice.saving,
        binding_limits: advice.binding,
        ..Default::default()
    }
}

pub fn path(path: ControlPath) -> Option<Path> {
    match path {
        ControlPath::Unspecified => None,
        ControlPath::Gateway => Some(Path::Gateway),
        ControlPath::Scada => Some(Path::Scada),
    }
}

pub fn control_path(path: Option<Path>) -> ControlPath {
    match path {
        None => ControlPath::Unspecified,
        Some(Path::Gateway) => ControlPath::Gateway,
        Some(Path::Scada) => ControlPath::Scada,
    }
}

/// Nothing for no mode, or for closed loop without a path.
pub fn mode(mode: PlantMode, through: ControlPath) -> Option<Mode> {
    match mode {
        PlantMode::Unspecified => None,
        PlantMode::Off => Some(Mode::Off),
        PlantMode::Advise => Some(Mode::Advise),
        PlantMode::ClosedLoop => path(through).map(Mode::ClosedLoop),
    }
}

pub fn plant_mode(mode: Mode) -> (PlantMode, ControlPath) {
    match mode {
        Mode::Off => (PlantMode::Off, ControlPath::Unspecified),
        Mode::Advise => (PlantMode::Advise, ControlPath::Unspecified),
        Mode::ClosedLoop(path) => (PlantMode::ClosedLoop, control_path(Some(path))),
    }
}
