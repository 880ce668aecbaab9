//! A model at work on one point, with what has been done to that point's sensors.

use std::{collections::BTreeMap, sync::Arc};

use domain::{
    Micros,
    site::Point,
    time::{DAY, MINUTE},
};
use ranfis::{Check, CheckOutcome, Layout, Model, State, Upkeep};
use runtime::Context;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::channels;

/// Something done to a point's sensors. It outlives the model in force, which a rollback may replace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Deed {
    Replaced { channel: String },
    Checked { concentration: f64, values: BTreeMap<String, f64> },
}

/// The latest swap of each sensor, the latest zero and the latest span, in the order in which they were recorded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logbook(Vec<(Micros, Deed)>);

impl Logbook {
    pub fn add(&mut self, time: Micros, deed: Deed) {
        self.0.retain(|(_, earlier)| match (earlier, &deed) {
            (Deed::Replaced { channel: a }, Deed::Replaced { channel: b }) => a != b,
            (Deed::Checked { concentration: a, .. }, Deed::Checked { concentration: b, .. }) => {
                (*a == 0.0) != (*b == 0.0)
            }
            _ => true,
        });
        self.0.push((time, deed));
    }

    pub fn swaps(&self) -> impl Iterator<Item = (Micros, &str)> {
        self.0.iter().filter_map(|(time, deed)| match deed {
            Deed::Replaced { channel } => Some((*time, channel.as_str())),
            Deed::Checked { .. } => None,
        })
    }
}

/// A model with the names of the point's channels that feed it.
#[derive(Clone)]
pub struct Fitted {
    pub model: Arc<Model>,
    pub layout: Layout,
}

impl Fitted {
    pub async fn load(context: &Context, point: &Point, model_id: &str) -> Result<Self, Status> {
        let model = context.models.load(model_id, Model::from_file).await?;
        Ok(Self { layout: channels::bound(point, &model.layout), model })
    }

    /// The state in which the model begins at this point: told of all that was done since it was trained.
    pub fn start(&self, logbook: &Logbook) -> State {
        let mut state = self.model.start();
        for (time, deed) in
            logbook.0.iter().filter(|(time, _)| self.model.is_shared || *time > self.model.conditions.to)
        {
            // A deed that this model cannot take, such as a span beyond its range, leaves it as it is.
            _ = self.apply(&mut state, *time, deed);
        }
        state
    }

    pub fn apply(&self, state: &mut State, time: Micros, deed: &Deed) -> Result<Option<CheckOutcome>, ranfis::Error> {
        match deed {
            Deed::Replaced { channel } => {
                let own_name = self.layout.sensors().zip(self.model.layout.sensors()).find(|names| names.0 == channel);
                own_name.map_or(Ok(()), |(_, name)| self.model.replace(state, name)).map(|()| None)
            }
            Deed::Checked { concentration, values } => {
                let values = self.layout.channels().map(|name| values.get(name).copied().unwrap_or(f64::NAN)).collect();
                self.model.check(state, &Check { time, concentration: *concentration, values }).map(Some)
            }
        }
    }
}

pub fn upkeep(point: &Point) -> Upkeep {
    let usual = Upkeep::default();
    Upkeep {
        warm_up: point.warm_up_minutes.map_or(usual.warm_up, |minutes| Micros::from(minutes) * MINUTE),
        check_interval: point.check_days.map_or(usual.check_interval, |days| Micros::from(days) * DAY),
    }
}
