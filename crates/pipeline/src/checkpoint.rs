//! A stage's hold on a shard, and its checkpoint there.

use std::collections::HashMap;

use anyhow::ensure;
use domain::time::now;
use runtime::{Context, Deployment, REVISION_COLUMNS};
use store::{Db, Row, Transaction, params};

use crate::{Place, SiteState, Stage, shard_of};

/// The right to write a stage's outputs and state for one shard. Whoever takes it raises the fence, after which the
/// database refuses the holder before.
pub(crate) struct Lease {
    stage: &'static str,
    shard: u32,
    fence: i64,
    pub checkpoint: Place,
    /// The position up to which outputs are in the journal.
    pub stored: i64,
}

impl Lease {
    /// Takes the lease unless another living replica holds it.
    pub async fn take(context: &Context, stage: &'static str, shard: u32) -> store::Result<Option<Self>> {
        let mut tx = context.db.begin().await?;
        // A stage that a later release adds begins with the oldest batch that is left.
        let oldest = "SELECT last_position, last_link FROM journal WHERE topic = 'scans' AND shard = $1
                      ORDER BY last_position LIMIT 1";
        let oldest = tx.fetch_optional(oldest, params![shard]).await?.map(|row| place(&row)).transpose()?;
        let start = oldest.filter(|oldest| oldest.position > 1).unwrap_or_default();
        let create = "INSERT INTO stage_shards VALUES ($1, $2, $3, $4, $3, '', 0) ON CONFLICT DO NOTHING";
        tx.execute(create, params![stage, shard, start.position, start.link]).await?;

        let take = "UPDATE stage_shards SET member = $3, fence = fence + 1 WHERE stage = $1 AND shard = $2
                    AND ($5 OR member = $3 OR member NOT IN (SELECT member FROM stage_members WHERE stage = $1 AND expires > $4))
                    RETURNING position, link, stored, fence";
        let alone = context.deployment == Deployment::Whole;
        let Some(row) = tx.fetch_optional(take, params![stage, shard, &context.member, now(), alone]).await? else {
            return Ok(None);
        };
        tx.commit().await?;
        Ok(Some(Self { stage, shard, checkpoint: place(&row)?, stored: row.get(2)?, fence: row.get(3)? }))
    }

    pub async fn release(self, db: &Db) -> store::Result<()> {
        let release = "UPDATE stage_shards SET member = '' WHERE stage = $1 AND shard = $2 AND fence = $3";
        db.execute(release, params![self.stage, self.shard, self.fence]).await.map(drop)
    }

    /// Notes in `tx` that outputs are stored up to `at` and, if `checkpoint`, that the state is too. It fails if the
    /// lease has passed on, or if the database is no longer the one that this work was based on.
    pub async fn advance(
        &mut self,
        context: &Context,
        tx: &mut Transaction,
        at: Place,
        checkpoint: bool,
    ) -> anyhow::Result<()> {
        let (was, had_stored) = (self.checkpoint.position, self.stored);
        self.checkpoint = if checkpoint { at } else { self.checkpoint };
        self.stored = self.stored.max(at.position);
        let advance = "UPDATE stage_shards SET position = $1, link = $2, stored = $3
                       WHERE stage = $4 AND shard = $5 AND member = $6 AND fence = $7 AND position = $8 AND stored = $9
                       AND EXISTS (SELECT 1 FROM journal WHERE topic = 'scans' AND shard = $5 AND last_position = $10 AND last_link = $11)";
        let Self { stage, shard, fence, checkpoint, stored } = *self;
        let values = params![
            checkpoint.position,
            checkpoint.link,
            stored,
            stage,
            shard,
            &context.member,
            fence,
            was,
            had_stored,
            at.position,
            at.link
        ];
        ensure!(tx.execute(advance, values).await? == 1, "the lease has passed on, or a backup was restored");
        Ok(())
    }

    pub async fn load<S: Stage>(&self, context: &Context) -> anyhow::Result<HashMap<String, SiteState<S::State>>> {
        let sql = format!(
            "SELECT {REVISION_COLUMNS}, version, state FROM stage_states JOIN site_revisions USING (site_id)
             WHERE stage = $1 AND shard = $2 AND revision = site_revision"
        );
        let mut sites = HashMap::new();
        for row in context.db.fetch(&sql, params![self.stage, self.shard]).await? {
            let site = context.sites.read(&row)?;
            sites.insert(site.id.clone(), SiteState { site, state: state::<S>(&row, 4)?, changed: false });
        }
        Ok(sites)
    }

    pub async fn save<S: Stage>(
        &self,
        tx: &mut Transaction,
        sites: &mut [&mut SiteState<S::State>],
    ) -> anyhow::Result<()> {
        let mut rows = Vec::with_capacity(sites.len());
        for SiteState { site, state, changed } in sites {
            rows.push(params![
                self.stage,
                self.shard,
                &site.id,
                site.revision,
                S::STATE_VERSION,
                postcard::to_stdvec(state)?
            ]);
            *changed = false;
        }
        let save = "INSERT INTO stage_states VALUES {rows} ON CONFLICT (stage, shard, site_id) DO UPDATE
                    SET site_revision = excluded.site_revision, version = excluded.version, state = excluded.state";
        Ok(tx.insert(save, rows).await?)
    }
}

/// The position of a stage's checkpoint.
pub(crate) async fn position(db: &Db, stage: &str, shard: u32) -> store::Result<i64> {
    let sql = "SELECT position FROM stage_shards WHERE stage = $1 AND shard = $2";
    db.fetch_optional(sql, params![stage, shard]).await?.map_or(Ok(0), |row| row.get(0))
}

/// From a row that begins with a position and a link.
pub(crate) fn place(row: &Row) -> store::Result<Place> {
    Ok(Place { position: row.get(0)?, link: row.get(1)? })
}

/// From a row that has a version in column `first`, and a state after it.
pub(crate) fn state<S: Stage>(row: &Row, first: usize) -> anyhow::Result<S::State> {
    let (version, state): (i64, Vec<u8>) = (row.get(first)?, row.get(first + 1)?);
    if version == S::STATE_VERSION { Ok(postcard::from_bytes(&state)?) } else { S::upgrade(version, &state) }
}

/// A site's state as of the last checkpoint of the stage `name`, for answering calls on any replica.
pub async fn checkpointed_state<S: Stage>(
    context: &Context,
    name: &str,
    site_id: &str,
) -> Result<S::State, tonic::Status> {
    let sql = "SELECT version, state FROM stage_states WHERE stage = $1 AND shard = $2 AND site_id = $3";
    match context.db.fetch_optional(sql, params![name, shard_of(context, site_id), site_id]).await? {
        Some(row) => state::<S>(&row, 0).map_err(|error| tonic::Status::internal(error.to_string())),
        None => Ok(S::State::default()),
    }
}
