//! The channels that a site's description and models expect of a gateway.

use std::collections::HashMap;

use api::{
    Connection,
    v1::{GetModelRequest, ListModelsRequest, model_service_client::ModelServiceClient},
};
use domain::{
    Site,
    site::{Point, Running, Subject},
};
use ranfis::{Layout, Model};

/// What a point looks for where its description does not say what shows that the plant runs.
const USUAL_RUNNING_CHANNELS: [&str; 2] = ["running", "fan_current"];

pub struct PointInputs<'a> {
    pub point: &'a Point,
    /// What its concentration comes from. Empty until a description or a model says.
    pub sensors: Vec<String>,
    /// Ambients, airflow and the signal of running.
    pub others: Vec<String>,
}

pub struct Inputs<'a> {
    pub points: Vec<PointInputs<'a>>,
    pub of_plants: Vec<&'a str>,
}

/// The channels that models name, for points whose description does not.
#[derive(Default)]
pub struct Layouts {
    by_model: HashMap<String, Layout>,
}

impl Layouts {
    /// By the point's ID.
    pub async fn of_site(&mut self, hub: &Connection, site: &Site) -> anyhow::Result<HashMap<String, Layout>> {
        let mut by_point = HashMap::new();
        if site.points.iter().all(|point| point.analyser.is_some()) {
            return Ok(by_point);
        }
        let mut client = ModelServiceClient::new(hub.clone()).max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES);
        for model in client.list_models(ListModelsRequest { site_id: site.id.clone() }).await?.into_inner().models {
            for point_id in model.active_subject_ids.into_iter().filter(|id| site.point(id).is_some()) {
                if !self.by_model.contains_key(&model.model_id) {
                    let request = GetModelRequest { site_id: site.id.clone(), model_id: model.model_id.clone() };
                    let file = client.get_model(request).await?.into_inner().file;
                    self.by_model.insert(model.model_id.clone(), Model::from_file(&file)?.layout);
                }
                by_point.insert(point_id, self.by_model[&model.model_id].clone());
            }
        }
        Ok(by_point)
    }
}

impl<'a> PointInputs<'a> {
    fn new(point: &'a Point, layout: Option<&Layout>) -> Self {
        let mut sensors: Vec<_> = point.analyser.iter().cloned().collect();
        sensors.extend(point.arrays.keys().filter_map(|name| point.array(name)).flatten());
        let mut others = point.ambients.clone();
        if let Some(layout) = layout {
            if sensors.is_empty() {
                sensors.extend(layout.sensors().map(str::to_owned));
            }
            if others.is_empty() {
                others.clone_from(&layout.ambients);
            }
        }
        others.extend(point.airflow_channel.clone());
        match &point.running {
            Some(Running::FanCurrent { channel, .. } | Running::Plc { channel }) => others.push(channel.clone()),
            Some(Running::Schedule(_) | Running::Gas {}) => {}
            None => others.extend(USUAL_RUNNING_CHANNELS.map(str::to_owned)),
        }
        Self { point, sensors, others }
    }
}

impl<'a> Inputs<'a> {
    pub fn new(site: &'a Site, gateway_id: &str, layouts: &HashMap<String, Layout>) -> Self {
        let points =
            site.points.iter().filter(|point| site.subject(Subject::Gateway, &point.gateway) == Ok(gateway_id));
        Self {
            points: points.map(|point| PointInputs::new(point, layouts.get(&point.id))).collect(),
            of_plants: site.plants.iter().flat_map(|plant| plant.channels()).collect(),
        }
    }

    /// Some may come twice.
    pub fn channels(&self) -> impl Iterator<Item = &str> {
        let of_points = self.points.iter().flat_map(|inputs| inputs.sensors.iter().chain(&inputs.others));
        of_points.map(String::as_str).chain(self.of_plants.iter().copied())
    }

    /// The point whose concentration a channel holds.
    pub fn analysed_by(&self, channel: &str) -> Option<&'a Point> {
        self.points.iter().map(|inputs| inputs.point).find(|point| point.analyser.as_deref() == Some(channel))
    }
}
