//! Adds to the journal.

use std::collections::{BTreeMap, BTreeSet};

use api::{
    Message,
    v1::{self, event},
};
use domain::{Micros, time::now};
use runtime::{Context, audit, telemetry};
use store::{Transaction, Value};

use crate::{Batch, Payload, Topic, batch::pack, journal, shard_of};

/// A transaction that holds the ends of some sites' journals. Nothing else is appended for those sites until it
/// ends, so what it reads and writes through `tx` is in the journal's order.
pub struct Append {
    pub tx: Transaction,
    context: Context,
    batches: BTreeMap<u32, Batch>,
}

pub struct NewEvent<'a> {
    pub who: &'a str,
    pub site_id: &'a str,
    pub subject_id: &'a str,
    /// When it took effect; now, if absent.
    pub effective: Option<Micros>,
    /// What was done, for people, such as "changed the carbon of bed main".
    pub summary: String,
    pub kind: event::Kind,
}

store::row!(
    struct Head {
        shard: u32,
        position: i64,
        link: i64,
    }
);

store::row!(
    struct StoredEvent {
        event_id: i64,
        site_id: String,
        subject_id: String,
        who: String,
        effective: Micros,
        recorded: Micros,
        summary: String,
        message: Vec<u8>,
    }
);

impl Append {
    pub async fn begin(context: &Context, site_ids: &[&str]) -> store::Result<Self> {
        Self::of_shards(context, site_ids.iter().map(|site_id| shard_of(context, site_id)).collect()).await
    }

    /// Holds the end of every shard's journal.
    pub async fn begin_all(context: &Context) -> store::Result<Self> {
        Self::of_shards(context, (0..context.shards).collect()).await
    }

    /// Adds a batch without entries, and gives its position.
    pub(crate) async fn empty_batch(context: &Context, shard: u32, is_backlog: bool) -> store::Result<i64> {
        let mut append = Self::of_shards(context, BTreeSet::from([shard])).await?;
        let batch = append.batches.get_mut(&shard).expect("every shard has a head");
        batch.is_backlog = is_backlog;
        let position = batch.position;
        append.write().await?;
        Ok(position)
    }

    async fn of_shards(context: &Context, shards: BTreeSet<u32>) -> store::Result<Self> {
        let shards: Vec<_> = shards.into_iter().map(Value::from).collect();
        let mut tx = context.db.begin().await?;
        let lock = tx.for_update();
        let heads = format!("SELECT {{columns}} FROM journal_heads WHERE shard IN ({{keys}}) ORDER BY shard {lock}");
        let mut batches = BTreeMap::new();
        for head in tx.fetch_by_keys::<Head>(&heads, &shards).await? {
            let batch = Batch {
                position: head.position + 1,
                link: rand::random(),
                previous_link: head.link,
                arrived: now(),
                trace_parent: telemetry::trace_parent(),
                entries: Vec::new(),
                is_backlog: false,
            };
            batches.insert(head.shard, batch);
        }
        Ok(Self { tx, context: context.clone(), batches })
    }

    /// Adds a record for one of the sites named at the beginning, and gives its batch's position.
    pub fn push(&mut self, site_id: &str, record: &impl Payload) -> i64 {
        let batch = self.batch_of(site_id);
        batch.push(site_id, record);
        batch.position
    }

    /// Has each stage report to the [`Lane`](crate::Lane) once it is done with the site's batch.
    pub fn mark_as_backlog(&mut self, site_id: &str) {
        self.batch_of(site_id).is_backlog = true;
    }

    fn batch_of(&mut self, site_id: &str) -> &mut Batch {
        self.batches.get_mut(&shard_of(&self.context, site_id)).expect("the site was named to `begin`")
    }

    /// Adds an event to the journal, the site's list of events and the audit log.
    pub async fn event(&mut self, new: NewEvent<'_>) -> store::Result<v1::Event> {
        let NewEvent { who, site_id, subject_id, effective, summary, kind } = new;
        let change = audit::Change { who, site_id, summary: &summary, ..Default::default() };
        let (event_id, recorded) = (audit::log(&mut self.tx, change).await?, now());
        let effective = effective.unwrap_or(recorded);
        let event = v1::Event {
            event_id,
            subject_id: subject_id.to_owned(),
            who: who.to_owned(),
            effective_time: api::timestamp(effective),
            recorded_time: api::timestamp(recorded),
            summary,
            kind: Some(kind),
        };
        let row = StoredEvent {
            event_id,
            site_id: site_id.to_owned(),
            subject_id: subject_id.to_owned(),
            who: who.to_owned(),
            effective,
            recorded,
            summary: event.summary.clone(),
            message: event.encode_to_vec(),
        };
        self.tx.insert("events", vec![row]).await?;
        self.push(site_id, &event);
        Ok(event)
    }

    pub async fn commit(mut self) -> store::Result<()> {
        self.batches.retain(|_, batch| !batch.entries.is_empty());
        self.write().await
    }

    async fn write(mut self) -> store::Result<()> {
        let (mut rows, mut heads, mut messages) = (Vec::new(), Vec::new(), Vec::new());
        for (shard, batch) in self.batches {
            let (place, packed) = (batch.place(), pack([&batch]));
            rows.push(journal::row(Topic::Scans, shard, place, packed.clone()));
            heads.push(Head { shard, position: place.position, link: place.link });
            messages.push((shard, packed));
        }
        self.tx.insert("journal", rows).await?;
        self.tx.upsert("journal_heads", &["shard"], heads).await?;
        self.tx.commit().await?;
        for (shard, packed) in messages {
            self.context.bus.publish(&journal::stream(Topic::Scans, shard), packed.into());
        }
        Ok(())
    }
}

/// Records one event. The stages apply it in order with the site's scans, a moment later.
pub async fn record_event(context: &Context, event: NewEvent<'_>) -> store::Result<v1::Event> {
    let mut append = Append::begin(context, &[event.site_id]).await?;
    let event = append.event(event).await?;
    append.commit().await?;
    Ok(event)
}
