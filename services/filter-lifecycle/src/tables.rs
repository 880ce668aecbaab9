//! The service's tables.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use anyhow::{Context, ensure};
use api::{
    Message,
    v1::{Event, FilterStatus},
};
use carbon::{Basis, Campaigns, Flow, Hour, Peer, Tracker};
use domain::{Micros, Site};
use store::{Db, Transaction, params};

use crate::bed::At;

/// Of the postcard forms in `filter_states` and `filter_peers`.
const VERSION: i64 = 1;
const MOST_PEERS: i64 = 12;

store::row!(
    struct BedKey {
        site_id: String,
        bed_id: String,
    }
);

store::row!(
    struct StoredHour {
        site_id: String,
        bed_id: String,
        time: Micros,
        running: Option<f64>,
        outlet_mean: Option<f64>,
        outlet_level: Option<f64>,
        inlet_mean: Option<f64>,
        inlet_level: Option<f64>,
        passed: Option<f64>,
        background: Option<f64>,
        must_replace: bool,
        remaining_hours: Option<f64>,
        efficiency: Option<f64>,
    }
);

store::row!(
    struct StoredStatus {
        site_id: String,
        bed_id: String,
        time: Micros,
        must_replace: bool,
        order_carbon: bool,
        due_time: Option<Micros>,
        remaining_hours: Option<f64>,
        remaining_low: Option<f64>,
        remaining_high: Option<f64>,
        efficiency: Option<f64>,
        quality: String,
        reason: String,
        status: Vec<u8>,
    }
);

store::row!(
    struct LatestStatus {
        site_id: String,
        bed_id: String,
        status: Vec<u8>,
    }
);

store::row!(
    struct StoredState {
        site_id: String,
        bed_id: String,
        version: i64,
        state: Vec<u8>,
    }
);

store::row!(
    struct StoredPeer {
        group_id: String,
        site_id: String,
        bed_id: String,
        learnt: Micros,
        version: i64,
        peer: Vec<u8>,
    }
);

/// An hour, and what was said of the bed at its end.
pub struct HourRow {
    pub hour: Hour,
    must_replace: bool,
    remaining_hours: Option<f64>,
    efficiency: Option<f64>,
}

impl From<Hour> for HourRow {
    fn from(hour: Hour) -> Self {
        Self { hour, must_replace: false, remaining_hours: None, efficiency: None }
    }
}

impl HourRow {
    /// `tracker` has just taken the hour.
    pub fn assessed(hour: Hour, Basis { setup, factor, .. }: &Basis, tracker: &Tracker) -> Self {
        let assessment = setup.assess(tracker, hour.end(), hour.outlet.map(|outlet| outlet.level * factor));
        let remaining_hours = number(assessment.remaining.middle);
        Self { hour, must_replace: assessment.replace, remaining_hours, efficiency: Some(tracker.efficiency(setup)) }
    }
}

fn number(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// What a bed has to write at the next checkpoint.
#[derive(Default)]
pub struct Unsaved {
    /// The stored hours within these times are void.
    cleared: Vec<Range<Micros>>,
    /// By their start.
    pub hours: BTreeMap<Micros, HourRow>,
    pub status: Option<FilterStatus>,
    pub campaigns: bool,
    /// The bed has left the site's description.
    pub gone: bool,
    /// When what the bed teaches others last changed, and what that is.
    pub peer: Option<(Micros, Option<Peer>)>,
}

impl Unsaved {
    pub fn replace_hours(&mut self, times: Range<Micros>, hours: &[Hour]) {
        self.hours.retain(|start, _| !times.contains(start));
        self.hours.extend(hours.iter().map(|hour| (hour.start, HourRow::from(*hour))));
        self.cleared.push(times);
    }

    /// As they will be after the next checkpoint, oldest first.
    pub async fn hours_within(&self, at: &At<'_, '_>, times: Range<Micros>) -> store::Result<Vec<Hour>> {
        let mut found = hours(&at.context.db, &at.site.id, &at.bed.id, times.clone()).await?;
        let is_cleared = |hour: &Hour| self.cleared.iter().any(|cleared| cleared.contains(&hour.start));
        found.retain(|hour| !is_cleared(hour) && !self.hours.contains_key(&hour.start));
        found.extend(self.hours.range(times).map(|(_, row)| row.hour));
        found.sort_by_key(|hour| hour.start);
        Ok(found)
    }
}

#[derive(Default)]
pub struct Writes {
    cleared: Vec<(BedKey, Range<Micros>)>,
    hours: Vec<StoredHour>,
    statuses: Vec<StoredStatus>,
    states: Vec<StoredState>,
    gone: Vec<BedKey>,
    former_peers: Vec<BedKey>,
    peers: Vec<StoredPeer>,
}

impl Writes {
    pub fn add(&mut self, site: &Site, bed_id: &str, unsaved: Unsaved, campaigns: &Campaigns) -> postcard::Result<()> {
        let key = || BedKey { site_id: site.id.clone(), bed_id: bed_id.to_owned() };
        self.cleared.extend(unsaved.cleared.into_iter().map(|times| (key(), times)));
        for HourRow { hour, must_replace, remaining_hours, efficiency } in unsaved.hours.into_values() {
            let BedKey { site_id, bed_id } = key();
            self.hours.push(StoredHour {
                site_id,
                bed_id,
                time: hour.start,
                running: hour.running,
                outlet_mean: hour.outlet.map(|flow| flow.mean),
                outlet_level: hour.outlet.map(|flow| flow.level),
                inlet_mean: hour.inlet.map(|flow| flow.mean),
                inlet_level: hour.inlet.map(|flow| flow.level),
                passed: hour.passed,
                background: hour.background,
                must_replace,
                remaining_hours,
                efficiency,
            });
        }
        if let Some(status) = unsaved.status {
            let BedKey { site_id, bed_id } = key();
            self.statuses.push(StoredStatus {
                site_id,
                bed_id,
                time: api::micros(status.time),
                must_replace: status.replace,
                order_carbon: status.order_carbon,
                due_time: status.due_time.map(|time| api::micros(Some(time))),
                remaining_hours: number(status.remaining_hours),
                remaining_low: number(status.remaining_low),
                remaining_high: number(status.remaining_high),
                efficiency: status.efficiency,
                quality: domain::Quality::from(status.quality()).as_str().to_owned(),
                status: status.encode_to_vec(),
                reason: status.reason,
            });
        }
        if unsaved.gone {
            self.gone.push(key());
        }
        if unsaved.campaigns {
            let BedKey { site_id, bed_id } = key();
            self.states.push(StoredState { site_id, bed_id, version: VERSION, state: postcard::to_stdvec(campaigns)? });
        }
        if let Some((learnt, peer)) = unsaved.peer {
            self.former_peers.push(key());
            if let Some(peer) = peer {
                let BedKey { site_id, bed_id } = key();
                let group_id = site.group.clone();
                let peer = postcard::to_stdvec(&peer)?;
                self.peers.push(StoredPeer { group_id, site_id, bed_id, learnt, version: VERSION, peer });
            }
        }
        Ok(())
    }

    pub async fn run(self, tx: &mut Transaction) -> store::Result<()> {
        const KEY: &[&str] = &["site_id", "bed_id"];
        for (BedKey { site_id, bed_id }, times) in self.cleared {
            let sql = "DELETE FROM filter_hours WHERE site_id = $1 AND bed_id = $2 AND time >= $3 AND time < $4";
            tx.execute(sql, params![site_id, bed_id, times.start, times.end]).await?;
        }
        tx.upsert("filter_hours", &["site_id", "bed_id", "time"], self.hours).await?;
        for BedKey { site_id, bed_id } in self.gone {
            tx.execute("DELETE FROM filter_status WHERE site_id = $1 AND bed_id = $2", params![site_id, bed_id])
                .await?;
        }
        tx.upsert("filter_status", KEY, self.statuses).await?;
        tx.upsert("filter_states", KEY, self.states).await?;
        for BedKey { site_id, bed_id } in self.former_peers {
            tx.execute("DELETE FROM filter_peers WHERE site_id = $1 AND bed_id = $2", params![site_id, bed_id]).await?;
        }
        tx.insert("filter_peers", self.peers).await
    }
}

pub async fn campaigns(db: &Db, site_id: &str, bed_id: &str) -> anyhow::Result<Campaigns> {
    let sql = "SELECT {columns} FROM filter_states WHERE site_id = $1 AND bed_id = $2";
    let Some(row) = db.fetch_optional::<StoredState>(sql, params![site_id, bed_id]).await? else {
        return Ok(Campaigns::default());
    };
    ensure!(row.version == VERSION, "the state of bed {bed_id:?} comes from a later release");
    pipeline::decode_grown(&row.state).with_context(|| format!("the state of bed {bed_id:?} is damaged"))
}

/// Oldest first.
pub async fn hours(db: &Db, site_id: &str, bed_id: &str, times: Range<Micros>) -> store::Result<Vec<Hour>> {
    let sql = "SELECT {columns} FROM filter_hours WHERE site_id = $1 AND bed_id = $2 AND time >= $3 AND time < $4
               ORDER BY time";
    let flow = |mean: Option<f64>, level: Option<f64>| Some(Flow { mean: mean?, level: level? });
    let hour = |row: StoredHour| Hour {
        start: row.time,
        running: row.running,
        outlet: flow(row.outlet_mean, row.outlet_level),
        inlet: flow(row.inlet_mean, row.inlet_level),
        passed: row.passed,
        background: row.background,
    };
    Ok(db.fetch(sql, params![site_id, bed_id, times.start, times.end]).await?.into_iter().map(hour).collect())
}

pub async fn last_hour(db: &Db, site_id: &str, bed_id: &str) -> store::Result<Option<Micros>> {
    db.fetch_one("SELECT MAX(time) FROM filter_hours WHERE site_id = $1 AND bed_id = $2", params![site_id, bed_id])
        .await
}

/// A bed at a time, so that each statement uses the key and is short.
pub async fn expire_hours(db: &Db, before: Micros) -> store::Result<()> {
    let old = "SELECT {columns} FROM filter_states AS bed WHERE EXISTS
               (SELECT 1 FROM filter_hours WHERE site_id = bed.site_id AND bed_id = bed.bed_id AND time < $1)";
    for BedKey { site_id, bed_id } in db.patient().fetch(old, params![before]).await? {
        let delete = "DELETE FROM filter_hours WHERE site_id = $1 AND bed_id = $2 AND time < $3";
        db.execute(delete, params![site_id, bed_id, before]).await?;
    }
    Ok(())
}

/// The other beds of the site's group that had most lately learnt something at `time`.
pub async fn peers(db: &Db, site: &Site, bed_id: &str, time: Micros) -> store::Result<Vec<Peer>> {
    let sql = "SELECT peer FROM filter_peers WHERE group_id = $1 AND learnt <= $2 AND version = $3
               AND NOT (site_id = $4 AND bed_id = $5) ORDER BY learnt DESC, site_id, bed_id LIMIT $6";
    let peers: Vec<Vec<u8>> = db.fetch(sql, params![&site.group, time, VERSION, &site.id, bed_id, MOST_PEERS]).await?;
    Ok(peers.iter().filter_map(|peer| postcard::from_bytes(peer).ok()).collect())
}

pub async fn status(db: &Db, site_id: &str, bed_id: &str) -> store::Result<Option<FilterStatus>> {
    let sql = "SELECT status FROM filter_status WHERE site_id = $1 AND bed_id = $2";
    let status: Option<Vec<u8>> = db.fetch_optional(sql, params![site_id, bed_id]).await?;
    Ok(status.and_then(|status| FilterStatus::decode(&*status).ok()))
}

/// Every bed's latest, by site and bed.
pub async fn statuses(db: &Db) -> store::Result<HashMap<(String, String), FilterStatus>> {
    let mut statuses = HashMap::new();
    for LatestStatus { site_id, bed_id, status } in db.fetch("SELECT {columns} FROM filter_status", params![]).await? {
        statuses.insert((site_id, bed_id), FilterStatus::decode(&*status).unwrap_or_default());
    }
    Ok(statuses)
}

/// A bed's events in the order recorded, read in `tx` so that none comes in between.
pub async fn events(tx: &mut Transaction, site_id: &str, bed_id: &str) -> store::Result<Vec<Event>> {
    let sql = "SELECT message FROM events WHERE site_id = $1 AND subject_id = $2 ORDER BY event_id";
    let messages: Vec<Vec<u8>> = tx.fetch(sql, params![site_id, bed_id]).await?;
    Ok(messages.iter().filter_map(|message| Event::decode(&**message).ok()).collect())
}
