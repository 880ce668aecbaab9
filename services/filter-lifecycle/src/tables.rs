//! The service's tables.

use std::collections::HashMap;

use anyhow::ensure;
use api::{
    Message,
    v1::{Event, FilterStatus},
};
use carbon::{Flow, Hour, Peer};
use domain::{Micros, Site};
use store::{Db, Row, Transaction, Value, params};

use crate::campaigns::Campaigns;

/// Of the postcard forms in `filter_states` and `filter_peers`.
const VERSION: i64 = 1;
const MOST_PEERS: i64 = 12;

/// An hour, and what was said of the bed at its end.
pub struct HourRow {
    pub hour: Hour,
    said: (bool, Option<f64>, Option<f64>),
}

impl From<Hour> for HourRow {
    fn from(hour: Hour) -> Self {
        Self { hour, said: (false, None, None) }
    }
}

impl HourRow {
    pub fn note(&mut self, status: &FilterStatus) {
        self.said = (status.replace, number(status.remaining_hours), status.efficiency);
    }
}

fn number(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// What a bed has to write at the next checkpoint.
#[derive(Default)]
pub struct Unsaved {
    pub hours: Vec<HourRow>,
    pub status: Option<FilterStatus>,
    pub campaigns: bool,
    /// The bed has left the site's description.
    pub gone: bool,
    /// When what the bed teaches others last changed, and what that is.
    pub peer: Option<(Micros, Option<Peer>)>,
}

#[derive(Default)]
pub struct Writes {
    hours: Vec<Vec<Value>>,
    statuses: Vec<Vec<Value>>,
    states: Vec<Vec<Value>>,
    gone: Vec<Vec<Value>>,
    former_peers: Vec<Vec<Value>>,
    peers: Vec<Vec<Value>>,
}

impl Writes {
    pub fn add(&mut self, site: &Site, bed_id: &str, unsaved: Unsaved, campaigns: &Campaigns) -> postcard::Result<()> {
        let keyed = |rest: Vec<Value>| [params![&site.id, bed_id], rest].concat();
        for HourRow { hour, said } in unsaved.hours {
            let flow = |flow: Option<Flow>| params![flow.map(|flow| flow.mean), flow.map(|flow| flow.level)];
            let rest = params![hour.passed, hour.background, said.0, said.1, said.2];
            self.hours
                .push(keyed([params![hour.start, hour.running], flow(hour.outlet), flow(hour.inlet), rest].concat()));
        }
        if let Some(status) = unsaved.status {
            self.statuses.push(keyed(params![
                api::micros(status.time),
                status.replace,
                status.order_carbon,
                status.due_time.map(|time| api::micros(Some(time))),
                number(status.remaining_hours),
                number(status.remaining_low),
                number(status.remaining_high),
                status.efficiency,
                domain::Quality::from(status.quality()).as_str(),
                &status.reason,
                status.encode_to_vec()
            ]));
        }
        self.gone.extend(unsaved.gone.then(|| keyed(Vec::new())));
        if unsaved.campaigns {
            self.states.push(keyed(params![VERSION, postcard::to_stdvec(campaigns)?]));
        }
        if let Some((learnt, peer)) = unsaved.peer {
            self.former_peers.push(keyed(Vec::new()));
            if let Some(peer) = peer {
                self.peers.push(params![&site.group, &site.id, bed_id, learnt, VERSION, postcard::to_stdvec(&peer)?]);
            }
        }
        Ok(())
    }

    pub async fn run(self, tx: &mut Transaction) -> store::Result<()> {
        let upsert = |table: &str, columns: &str| {
            let sets: Vec<_> = columns.split(' ').map(|column| format!("{column} = excluded.{column}")).collect();
            format!(
                "INSERT INTO {table} VALUES {{rows}} ON CONFLICT (site_id, bed_id) DO UPDATE SET {}",
                sets.join(", ")
            )
        };
        let status = "time must_replace order_carbon due_time remaining_hours remaining_low remaining_high efficiency \
                      quality reason status";
        tx.insert("INSERT INTO filter_hours VALUES {rows} ON CONFLICT DO NOTHING", self.hours).await?;
        for key in self.gone {
            tx.execute("DELETE FROM filter_status WHERE site_id = $1 AND bed_id = $2", key).await?;
        }
        tx.insert(&upsert("filter_status", status), self.statuses).await?;
        tx.insert(&upsert("filter_states", "version state"), self.states).await?;
        for key in self.former_peers {
            tx.execute("DELETE FROM filter_peers WHERE site_id = $1 AND bed_id = $2", key).await?;
        }
        tx.insert("INSERT INTO filter_peers VALUES {rows}", self.peers).await
    }
}

pub async fn campaigns(db: &Db, site_id: &str, bed_id: &str) -> anyhow::Result<Campaigns> {
    let sql = "SELECT version, state FROM filter_states WHERE site_id = $1 AND bed_id = $2";
    let Some(row) = db.fetch_optional(sql, params![site_id, bed_id]).await? else { return Ok(Campaigns::default()) };
    ensure!(row.get::<i64>(0)? == VERSION, "the state of bed {bed_id:?} comes from a later release");
    Ok(postcard::from_bytes(&row.get::<Vec<u8>>(1)?)?)
}

/// Oldest first.
pub async fn hours(db: &Db, site_id: &str, bed_id: &str, since: Micros) -> store::Result<Vec<Hour>> {
    let sql = "SELECT time, running, outlet_mean, outlet_level, inlet_mean, inlet_level, passed, background
               FROM filter_hours WHERE site_id = $1 AND bed_id = $2 AND time >= $3 ORDER BY time";
    let hour = |row: &Row| {
        let flow = |column| {
            let (mean, level): (Option<f64>, Option<f64>) = (row.get(column)?, row.get(column + 1)?);
            store::Result::Ok(mean.zip(level).map(|(mean, level)| Flow { mean, level }))
        };
        let (start, running, passed, background) = (row.get(0)?, row.get(1)?, row.get(6)?, row.get(7)?);
        Ok(Hour { start, running, outlet: flow(2)?, inlet: flow(4)?, passed, background })
    };
    db.fetch(sql, params![site_id, bed_id, since]).await?.iter().map(hour).collect()
}

/// A bed at a time, so that each statement uses the key and is short.
pub async fn expire_hours(db: &Db, before: Micros) -> store::Result<()> {
    let old = "SELECT site_id, bed_id FROM filter_states AS bed WHERE EXISTS
               (SELECT 1 FROM filter_hours WHERE site_id = bed.site_id AND bed_id = bed.bed_id AND time < $1)";
    for bed in db.fetch(old, params![before]).await? {
        let delete = "DELETE FROM filter_hours WHERE site_id = $1 AND bed_id = $2 AND time < $3";
        db.execute(delete, params![bed.get::<String>(0)?, bed.get::<String>(1)?, before]).await?;
    }
    Ok(())
}

/// The other beds of the site's group that had most lately learnt something at `time`.
pub async fn peers(db: &Db, site: &Site, bed_id: &str, time: Micros) -> store::Result<Vec<Peer>> {
    let sql = "SELECT peer FROM filter_peers WHERE group_id = $1 AND learnt <= $2 AND version = $3
               AND NOT (site_id = $4 AND bed_id = $5) ORDER BY learnt DESC, site_id, bed_id LIMIT $6";
    let rows = db.fetch(sql, params![&site.group, time, VERSION, &site.id, bed_id, MOST_PEERS]).await?;
    decoded(&rows, |bytes| postcard::from_bytes(bytes).ok())
}

fn decoded<T>(rows: &[Row], decode: impl Fn(&[u8]) -> Option<T>) -> store::Result<Vec<T>> {
    rows.iter().filter_map(|row| row.get::<Vec<u8>>(0).map(|bytes| decode(&bytes)).transpose()).collect()
}

pub async fn status(db: &Db, site_id: &str, bed_id: &str) -> store::Result<Option<FilterStatus>> {
    let rows = db
        .fetch("SELECT status FROM filter_status WHERE site_id = $1 AND bed_id = $2", params![site_id, bed_id])
        .await?;
    Ok(decoded(&rows, |bytes| FilterStatus::decode(bytes).ok())?.pop())
}

/// Every bed's latest, by site and bed.
pub async fn statuses(db: &Db) -> store::Result<HashMap<(String, String), FilterStatus>> {
    let rows = db.fetch("SELECT status, site_id, bed_id FROM filter_status", params![]).await?;
    let entry = |row: &Row| {
        let status = FilterStatus::decode(&*row.get::<Vec<u8>>(0)?).unwrap_or_default();
        Ok(((row.get(1)?, row.get(2)?), status))
    };
    rows.iter().map(entry).collect()
}

/// A bed's events in the order recorded, read in `tx` so that none comes in between.
pub async fn events(tx: &mut Transaction, site_id: &str, bed_id: &str) -> store::Result<Vec<Event>> {
    let sql = "SELECT message FROM events WHERE site_id = $1 AND subject_id = $2 ORDER BY event_id";
    decoded(&tx.fetch(sql, params![site_id, bed_id]).await?, |bytes| Event::decode(bytes).ok())
}
