//! What an averager hands over to be stored.

use std::collections::{BTreeMap, BTreeSet};

use domain::Measure;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Average, HourTally, MinuteTally, Span, Terms,
    basis::{StoredMeasure, factor},
};

/// The tally of a minute or of an hour.
pub trait Counted: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    fn merge(&mut self, later: &Self);

    /// Restates it in a unit that is `factor` times smaller.
    fn scale(&mut self, factor: f64);

    fn average(&self, span: Span, terms: &Terms) -> Average;
}

/// Some readings of one period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part<T> {
    /// These two are those of the first reading.
    pub(crate) terms: Terms,
    #[serde(with = "StoredMeasure")]
    pub(crate) measure: Measure,
    /// That of the last reading.
    pub(crate) model_id: String,
    pub(crate) tally: T,
}

impl<T: Counted> Part<T> {
    pub(crate) fn merge(&mut self, mut later: Self) {
        if later.measure != self.measure {
            later.tally.scale(factor(later.measure, self.measure));
        }
        self.tally.merge(&later.tally);
        self.model_id = later.model_id;
    }
}

/// A span whose readings have been withdrawn.
#[derive(Clone, Debug)]
pub(crate) struct Cleared {
    pub span: Span,
    pub reason: String,
}

/// What is to be added to the stored tallies. A period that is stored already gets a new revision if that changes it.
#[derive(Debug, Default)]
pub struct Additions {
    /// The stored periods that begin in these spans start from nothing.
    pub(crate) cleared: Vec<Cleared>,
    pub(crate) minutes: BTreeMap<Span, Part<MinuteTally>>,
    pub(crate) hours: BTreeMap<Span, Part<HourTally>>,
    /// Days that have ended. Others are worked out again as their hours change.
    pub(crate) days: BTreeSet<Span>,
}

impl Additions {
    /// How many periods there are to store, at least.
    pub fn len(&self) -> usize {
        self.cleared.len() + self.minutes.len() + self.hours.len() + self.days.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn clear(&mut self, span: Span, reason: &str) {
        let within = Span { start: span.start, end: span.start }..Span { start: span.end, end: span.end };
        self.minutes.extract_if(within.clone(), |_, _| true).for_each(drop);
        self.hours.extract_if(within, |_, _| true).for_each(drop);
        match self.cleared.last_mut() {
            Some(last) if last.span.end == span.start && last.reason == reason => last.span.end = span.end,
            _ => self.cleared.push(Cleared { span, reason: reason.to_owned() }),
        }
    }
}
