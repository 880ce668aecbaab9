//! Keeps a unit and a solvent while something that knows neither depends on them.
//!
//! A model and a bed's hours hold bare numbers. Under another label they would give wrong results that look good, and
//! converting them would be as wrong where the change corrects a mistaken label.

use domain::{Measure, Site};
use store::{Transaction, params};
use tonic::Status;

pub async fn require_kept(tx: &mut Transaction, before: &Site, after: &Site) -> Result<(), Status> {
    let has_model = "SELECT 1 FROM active_models WHERE site_id = $1 AND subject_id = $2";
    for point in after.points.iter().filter(|point| point.analyser.is_none()) {
        if let Some(was) = before.point(&point.id)
            && was.measure() != point.measure()
            && tx.exists(has_model, params![&after.id, &point.id]).await?
        {
            return Err(refusal("the calibration of point", &point.id, was.measure(), point.measure()));
        }
    }
    let has_hours = "SELECT 1 FROM filter_hours WHERE site_id = $1 AND bed_id = $2 LIMIT 1";
    for bed in &after.beds {
        let at_outlet = |site: &Site| Some(site.point(&site.bed(&bed.id)?.outlet)?.measure());
        if let Some((was, is)) = at_outlet(before).zip(at_outlet(after))
            && was != is
            && tx.exists(has_hours, params![&after.id, &bed.id]).await?
        {
            return Err(refusal("the history of bed", &bed.id, was, is));
        }
    }
    Ok(())
}

fn refusal(what: &str, id: &str, was: Measure, is: Measure) -> Status {
    let name = |measure: Measure| format!("{} as {}", measure.unit.symbol(), measure.solvent.name);
    Status::failed_precondition(format!(
        "{what} {id:?} is in {}, and would be wrong in {}. To begin anew, give {id:?} another ID. A limit can have a \
         unit of its own without that",
        name(was),
        name(is)
    ))
}
