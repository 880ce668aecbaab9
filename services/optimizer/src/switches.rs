//! The latest switch of each plant's mode, as recorded. The stage may not have come to it yet.

use api::{
    Message,
    v1::{Event, PlantMode, event},
};
use store::{Transaction, params};

pub struct Switch {
    pub event_id: i64,
    pub plant_id: String,
    pub mode: PlantMode,
}

/// How every such event's summary begins, by which it is found without decoding the site's others.
pub fn summary(plant_id: &str, how: &str) -> String {
    format!("switched plant {plant_id} {how}")
}

pub async fn latest(tx: &mut Transaction, site_id: &str) -> store::Result<Vec<Switch>> {
    let sql = "SELECT message FROM events WHERE event_id IN (
                   SELECT MAX(event_id) FROM events WHERE site_id = $1 AND summary LIKE 'switched plant %'
                   GROUP BY subject_id
               )";
    let mut switches = Vec::new();
    for message in tx.fetch::<Vec<u8>>(sql, params![site_id]).await? {
        if let Ok(Event { event_id, subject_id, kind: Some(event::Kind::PlantModeSet(set)), .. }) =
            Event::decode(&*message)
        {
            switches.push(Switch { event_id, plant_id: subject_id, mode: set.mode() });
        }
    }
    Ok(switches)
}

/// Whether a plant has been switched after the event `applied`.
pub async fn is_waiting(tx: &mut Transaction, site_id: &str, plant_id: &str, applied: i64) -> store::Result<bool> {
    let sql = "SELECT 1 FROM events WHERE site_id = $1 AND event_id > $2 AND subject_id = $3
               AND summary LIKE 'switched plant %'";
    tx.exists(sql, params![site_id, applied, plant_id]).await
}
