//! Which of a site's latest values have stopped, because a stage has set the site aside.

use std::{
    collections::HashSet,
    sync::{Arc, RwLock},
    time::Duration,
};

use domain::Site;
use pipeline::SetAside;
use runtime::{Context, Peer};

/// Pairs of a stage and a site.
#[derive(Clone, Default)]
pub struct Stopped(Arc<RwLock<HashSet<(String, String)>>>);

impl Stopped {
    pub fn start(context: &Context) -> Self {
        let stopped = Self::default();
        let own = stopped.clone();
        context.every("reading the sites that are set aside", Duration::from_secs(1), move |context| {
            let own = own.clone();
            async move {
                let rows = SetAside::all(&context.db).await?;
                *own.0.write().unwrap() = rows.into_iter().map(|row| (row.stage, row.site_id)).collect();
                Ok(())
            }
        });
        stopped
    }

    pub fn subject_ids(&self, site: &Site) -> Vec<String> {
        let stopped = self.0.read().unwrap();
        // These services' stages bear their names.
        let by = |service: Peer| !stopped.is_empty() && stopped.contains(&(service.name().to_owned(), site.id.clone()));
        let mut ids = Vec::new();
        if by(Peer::Calibration) {
            ids.extend(site.points.iter().map(|point| point.id.clone()));
        }
        if by(Peer::Calibration) || by(Peer::FilterLifecycle) {
            ids.extend(site.beds.iter().map(|bed| bed.id.clone()));
        }
        if by(Peer::Optimizer) {
            ids.extend(site.plants.iter().map(|plant| plant.id.clone()));
        }
        ids
    }
}
