//! The outcomes as a function of the setpoints alone.

use super::{Card, Model, ensemble::Pass};

/// A model with its ambients fixed. [`Self::visit`] a setting, then read it.
pub struct Surface<'a> {
    card: &'a Card,
    pass: Pass<'a>,
    standardised: Vec<f64>,
    offsets: Vec<f64>,
    mean: Vec<f64>,
    doubt: Vec<f64>,
    by_mean: Vec<f64>,
    by_variance: Vec<f64>,
}

/// A predicted outcome, with the interval that nine in ten of its measurements fall into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl<'a> Surface<'a> {
    pub(super) fn new(model: &'a Model, ambients: &[f64]) -> Self {
        let card = &model.card;
        assert_eq!(ambients.len(), card.shape.inputs - card.setpoints, "a value for each ambient");
        let scales = &card.scales[card.setpoints..];
        let fixed: Vec<f64> = ambients.iter().zip(scales).map(|(value, scale)| scale.standardise(*value)).collect();
        let zeros = vec![0.0; card.shape.outputs];
        Self {
            card,
            pass: model.ensemble.pass(&fixed),
            standardised: vec![0.0; card.setpoints],
            offsets: zeros.clone(),
            mean: zeros.clone(),
            doubt: zeros.clone(),
            by_mean: zeros.clone(),
            by_variance: zeros,
        }
    }

    /// Adds these to the first outcomes from the next visit on, for a plant that is known to run off its model.
    pub fn shift(&mut self, offsets: &[f64]) {
        self.offsets.iter_mut().zip(offsets).for_each(|(own, offset)| *own = *offset);
    }

    pub fn visit(&mut self, setpoints: &[f64]) {
        for ((standardised, value), scale) in self.standardised.iter_mut().zip(setpoints).zip(&self.card.scales) {
            *standardised = scale.standardise(*value);
        }
        self.pass.forward(&self.standardised);
        for (output, (scale, error)) in self.card.outcome_scales().iter().zip(&self.card.errors).enumerate() {
            self.mean[output] = scale.restore(self.pass.mean[output]) + self.offsets[output];
            self.doubt[output] = (self.pass.variance[output] * scale.deviation.powi(2) + error.lasting.powi(2)).sqrt();
        }
    }

    /// The predicted outcomes.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The standard deviation of each true outcome about its prediction. A meter's scatter comes on top.
    pub fn doubt(&self) -> &[f64] {
        &self.doubt
    }

    pub fn estimates(&self) -> Vec<Estimate> {
        let outcomes = self.mean.iter().zip(&self.doubt).zip(&self.card.errors);
        let estimates = outcomes.map(|((&mean, doubt), error)| {
            let half = error.interval * doubt.hypot(error.scatter);
            Estimate { mean, low: mean - half, high: mean + half }
        });
        estimates.collect()
    }

    /// The gradient over the setpoints of `Σ by_mean · mean + by_doubt · doubt`.
    pub fn gradient(&mut self, by_mean: &[f64], by_doubt: &[f64], gradient: &mut [f64]) {
        for (output, scale) in self.card.outcome_scales().iter().enumerate() {
            self.by_mean[output] = by_mean[output] * scale.deviation;
            self.by_variance[output] =
                by_doubt[output] * scale.deviation.powi(2) / (2.0 * self.doubt[output]).max(1e-300);
        }
        self.pass.backward(&self.by_mean, &self.by_variance, gradient);
        gradient.iter_mut().zip(&self.card.scales).for_each(|(slope, scale)| *slope /= scale.deviation);
    }
}
