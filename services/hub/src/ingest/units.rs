//! Refuses imported values in today's unit where their scans would be read under a description with another.

use api::v1::ImportScansRequest;
use domain::{Measure, Micros, Site, time::timestamp};
use runtime::Context;
use store::params;
use tonic::Status;

use super::changes::Change;

/// A point's unit was another until `changed`.
pub struct UnitChange {
    point_id: String,
    was: Measure,
    changed: Micros,
    /// When the site was first described.
    first_applied: Micros,
}

impl UnitChange {
    /// The latest that bears on the rows.
    pub async fn latest(context: &Context, site: &Site, rows: &ImportScansRequest) -> Result<Option<Self>, Status> {
        let is_stated =
            |name: &String| rows.channels.iter().any(|channel| channel.in_current_unit && channel.name == *name);
        let points: Vec<_> =
            site.points.iter().filter(|point| point.analyser.as_ref().is_some_and(is_stated)).collect();
        if points.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT {columns} FROM site_revisions WHERE site_id = $1 ORDER BY revision";
        let revisions = context.sites.fetch(sql, params![&site.id]).await?;
        for pair in revisions.windows(2).rev() {
            for point in &points {
                if let Some(was) =
                    pair[0].point(&point.id).map(|was| was.measure()).filter(|was| *was != point.measure())
                {
                    let point_id = point.id.clone();
                    return Ok(Some(Self {
                        point_id,
                        was,
                        changed: pair[1].applied,
                        first_applied: revisions[0].applied,
                    }));
                }
            }
        }
        Ok(None)
    }

    pub fn require_later(&self, time: Micros, change: &Change) -> Result<(), Status> {
        // History from before the site has the description under which it first came.
        let first_arrival = change.stored.as_ref().map_or(Micros::MAX, |stored| stored.first_arrival);
        let described_as_of = if time < self.first_applied { first_arrival } else { time };
        if described_as_of >= self.changed {
            return Ok(());
        }
        Err(Status::failed_precondition(format!(
            "the file states a unit, but point {} was in {} until {:.0}, and the row of {:.0} belongs to that time. \
             Give such rows in the unit of their own time, in a file that states none",
            self.point_id,
            self.was.label(),
            timestamp(self.changed),
            timestamp(time)
        )))
    }
}
