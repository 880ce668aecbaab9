//! A trained ensemble, with what is known about it.

mod ensemble;
mod file;
mod map;
mod support;
mod surface;

use domain::site::Plant;
use serde::{Deserialize, Serialize};

pub(crate) use self::ensemble::Ensemble;
pub use self::{
    map::{Axis, ResponseMap},
    support::{Region, Support, Unsupported},
    surface::{Estimate, Surface},
};
use crate::{
    Bend, Error, Method, Records, Scale, Score, Trainer,
    network::{Link, Shape},
};

/// Everything about a model but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub method: Method,
    pub trainer: Trainer,
    /// Setpoints, ambients, then outcomes.
    pub names: Vec<String>,
    /// How many of those are setpoints.
    pub setpoints: usize,
    /// How many records it learnt from, and how many more were not usable.
    pub records: usize,
    pub left_out: usize,
    /// Whether the records were a log, and so held out in blocks of time.
    pub blocked: bool,
    pub shape: Shape,
    /// The regularisation that cross-validation chose: less is stronger. The paper's is fixed.
    pub flexibility: Option<f64>,
    pub scales: Vec<Scale>,
    /// For each input.
    pub bends: Vec<Bend>,
    pub errors: Vec<HeldOut>,
    pub support: Support,
}

/// One outcome's error on records that were held out, in its own unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldOut {
    pub score: Score,
    /// The part that the members' spread misses and that lasts from one record to the next: the plant really is off.
    pub lasting: f64,
    /// The part that does not last, as a meter's noise.
    pub scatter: f64,
    /// Half the width of a 90% interval, in standard deviations.
    pub interval: f64,
}

impl Card {
    pub fn input_names(&self) -> &[String] {
        &self.names[..self.shape.inputs]
    }

    pub fn outcome_names(&self) -> &[String] {
        &self.names[self.shape.inputs..]
    }

    pub fn outcome_scales(&self) -> &[Scale] {
        &self.scales[self.shape.inputs..]
    }
}

impl std::fmt::Display for Card {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let method = if self.method == Method::Paper { "The paper's ensemble" } else { "An ensemble" };
        write!(out, "{method} of {}-unit networks on {}", self.shape.hidden, self.input_names().join(", "))?;
        write!(out, ", from {} records", self.records)?;
        if self.left_out > 0 {
            write!(out, " ({} more were incomplete, wild or unsettled)", self.left_out)?;
        }
        let errors = self.outcome_names().iter().zip(&self.errors);
        let errors: Vec<_> =
            errors.map(|(name, error)| format!("{name} {}", chart::number(error.score.rmse))).collect();
        write!(out, ". Held-out RMSE: {}.", errors.join(", "))
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    card: Card,
    members: Vec<Vec<f32>>,
    /// A sample of what it learnt from, so that its successor need not start from nothing.
    memory: Records,
    ensemble: Ensemble,
}

impl Model {
    pub(crate) fn new(card: Card, members: Vec<Vec<f32>>, memory: Records) -> Self {
        let ensemble = Ensemble::new(card.shape, &card.bends, &members.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Self { card, members, memory, ensemble }
    }

    pub fn card(&self) -> &Card {
        &self.card
    }

    pub(crate) fn memory(&self) -> &Records {
        &self.memory
    }

    pub fn members(&self) -> usize {
        self.members.len()
    }

    /// The outcomes at these setpoints and ambients.
    pub fn predict(&self, inputs: &[f64]) -> Vec<Estimate> {
        let (setpoints, ambients) = inputs.split_at(self.card.setpoints);
        let mut surface = self.surface(ambients);
        surface.visit(setpoints);
        surface.estimates()
    }

    pub fn surface(&self, ambients: &[f64]) -> Surface<'_> {
        Surface::new(self, ambients)
    }

    /// The supported values of one input, taken alone.
    pub fn bounds(&self, input: usize) -> (f64, f64) {
        self.card.support.bounds(input, self.card.scales[input])
    }

    /// The combinations of setpoints that the data supports under these ambients.
    pub fn region(&self, ambients: &[f64]) -> Result<Region, Unsupported> {
        self.card.support.region(&self.card.names, &self.card.scales, ambients)
    }

    /// Whether the data supports these setpoints and ambients.
    pub fn supports(&self, inputs: &[f64]) -> bool {
        let (setpoints, ambients) = inputs.split_at(self.card.setpoints);
        let in_range = |(input, value)| (self.bounds(input).0..=self.bounds(input).1).contains(value);
        setpoints.iter().enumerate().all(in_range)
            && self.region(ambients).is_ok_and(|region| region.excess(setpoints, &mut []) <= 0.0)
    }

    /// This model with its variables in the plant's order. The plant may leave out outcomes, and nothing else.
    pub fn fitted_to(&self, plant: &Plant) -> Result<Self, Error> {
        let Card { names, setpoints, shape, .. } = &self.card;
        let kinds = [
            ("setpoints", 0..*setpoints, plant.setpoints.len()),
            ("ambients", *setpoints..shape.inputs, plant.ambients.len()),
            ("outcomes", shape.inputs..names.len(), plant.outcomes.len()),
        ];
        let (mut wanted, mut order) = (plant.names(), Vec::new());
        for (kind, known, count) in kinds {
            let wanted: Vec<&str> = wanted.by_ref().take(count).collect();
            let found: Vec<usize> =
                wanted.iter().filter_map(|name| known.clone().find(|&i| names[i] == *name)).collect();
            if found.len() < count || (kind != "outcomes" && count < known.len()) {
                return Err(Error::OtherPlant(format!(
                    "its {kind} are {:?}, and the plant's are {wanted:?}",
                    &names[known]
                )));
            }
            order.extend(found);
        }
        let (inputs, outputs) = order.split_at(shape.inputs);
        let outputs: Vec<usize> = outputs.iter().map(|column| column - shape.inputs).collect();
        let card = Card {
            names: plant.names().map(str::to_owned).collect(),
            shape: Shape { outputs: outputs.len(), ..*shape },
            scales: order.iter().map(|&column| self.card.scales[column]).collect(),
            bends: inputs.iter().map(|&input| self.card.bends[input]).collect(),
            errors: outputs.iter().map(|&output| self.card.errors[output]).collect(),
            support: self.card.support.reordered(inputs),
            ..self.card.clone()
        };
        let sources = card.shape.links().map(|link| match link {
            Link::HiddenBias { .. } => link,
            Link::Hidden { unit, input } => Link::Hidden { unit, input: inputs[input] },
            Link::Output { output, unit } => Link::Output { output: outputs[output], unit },
            Link::OutputBias { output } => Link::OutputBias { output: outputs[output] },
            Link::Direct { output, input } => Link::Direct { output: outputs[output], input: inputs[input] },
        });
        let members =
            self.members.iter().map(|weights| sources.clone().map(|link| weights[shape.position(link)]).collect());
        let members = members.collect();
        Ok(Self::new(card, members, self.memory.columns(&order)))
    }
}
