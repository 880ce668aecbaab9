//! A stage's hold on a shard, and its checkpoint there.

use anyhow::{Context as _, ensure};
use domain::time::now;
use runtime::{Context, Deployment};
use store::{Db, Transaction, params};

use crate::{Place, SiteState, Stage, shard_of};

/// The right to write a stage's outputs and state for one shard. Whoever takes it raises the fence, after which the
/// database refuses the holder before.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub stage: &'static str,
    pub shard: u32,
    fence: i64,
    pub checkpoint: Place,
    /// The position up to which outputs are in the journal.
    pub stored: i64,
}

store::row!(
    struct Taken {
        position: i64,
        link: i64,
        stored: i64,
        fence: i64,
    }
);

store::row!(
    pub(crate) struct StoredState {
        pub stage: String,
        pub shard: u32,
        pub site_id: String,
        pub site_revision: i64,
        pub version: i64,
        pub state: Vec<u8>,
    }
);

impl Lease {
    /// Takes the lease unless another living replica holds it.
    pub async fn take(context: &Context, stage: &'static str, shard: u32) -> store::Result<Option<Self>> {
        let mut tx = context.db.begin().await?;
        // A stage that a later release adds begins with the oldest batch that is left.
        let oldest =
            "SELECT last_position AS position, last_link AS link FROM journal WHERE topic = 'scans' AND shard = $1
                      ORDER BY last_position LIMIT 1";
        let oldest: Option<Place> = tx.fetch_optional(oldest, params![shard]).await?;
        let start = oldest.filter(|oldest| oldest.position > 1).unwrap_or_default();
        let create = "INSERT INTO stage_shards (stage, shard, position, link, stored, member, fence)
                      VALUES ($1, $2, $3, $4, $3, '', 0) ON CONFLICT DO NOTHING";
        tx.execute(create, params![stage, shard, start.position, start.link]).await?;

        let take = "UPDATE stage_shards SET member = $3, fence = fence + 1 WHERE stage = $1 AND shard = $2
                    AND ($5 OR member = $3 OR member NOT IN (SELECT member FROM stage_members WHERE stage = $1 AND expires > $4))
                    RETURNING {columns}";
        let alone = context.deployment == Deployment::Whole;
        let Some(Taken { position, link, stored, fence }) =
            tx.fetch_optional(take, params![stage, shard, &context.member, now(), alone]).await?
        else {
            return Ok(None);
        };
        tx.commit().await?;
        Ok(Some(Self { stage, shard, checkpoint: Place { position, link }, stored, fence }))
    }

    pub async fn release(self, db: &Db) -> store::Result<()> {
        let release = "UPDATE stage_shards SET member = '' WHERE stage = $1 AND shard = $2 AND fence = $3";
        db.execute(release, params![self.stage, self.shard, self.fence]).await.map(drop)
    }

    /// Notes in `tx` that outputs are stored up to `at` and, if `checkpoint`, that the state is too. It fails if the
    /// lease has passed on, or if the database is no longer the one that this work was based on.
    pub async fn advance(
        &self,
        context: &Context,
        tx: &mut Transaction,
        at: Place,
        checkpoint: bool,
    ) -> anyhow::Result<()> {
        let mut after = *self;
        after.advanced(at, checkpoint);
        let advance = "UPDATE stage_shards SET position = $1, link = $2, stored = $3
                       WHERE stage = $4 AND shard = $5 AND member = $6 AND fence = $7 AND position = $8 AND stored = $9
                       AND EXISTS (SELECT 1 FROM journal WHERE topic = 'scans' AND shard = $5 AND last_position = $10 AND last_link = $11)";
        let values = params![
            after.checkpoint.position,
            after.checkpoint.link,
            after.stored,
            self.stage,
            self.shard,
            &context.member,
            self.fence,
            self.checkpoint.position,
            self.stored,
            at.position,
            at.link
        ];
        ensure!(tx.execute(advance, values).await? == 1, "the lease has passed on, or a backup was restored");
        Ok(())
    }

    /// The transaction of [`Self::advance`] has been committed.
    pub fn advanced(&mut self, at: Place, checkpoint: bool) {
        self.stored = self.stored.max(at.position);
        if checkpoint {
            self.checkpoint = at;
        }
    }

    pub async fn stored_states(&self, context: &Context) -> anyhow::Result<Vec<StoredState>> {
        // One query brings all their descriptions into memory. If it fails, reading them one by one shows whose it is.
        let described = "SELECT {columns} FROM stage_states JOIN site_revisions USING (site_id)
                         WHERE stage = $1 AND shard = $2 AND revision = site_revision";
        let _ = context.sites.fetch(described, params![self.stage, self.shard]).await;
        let sql = "SELECT {columns} FROM stage_states WHERE stage = $1 AND shard = $2";
        Ok(context.db.fetch(sql, params![self.stage, self.shard]).await?)
    }

    pub async fn stored_state(&self, db: &Db, site_id: &str) -> store::Result<Option<StoredState>> {
        StoredState::fetch(db, self.stage, self.shard, site_id).await
    }

    pub async fn save<S: Stage>(
        &self,
        tx: &mut Transaction,
        sites: &mut [&mut SiteState<S::State>],
    ) -> anyhow::Result<()> {
        let mut rows = Vec::with_capacity(sites.len());
        for SiteState { site, state, changed } in sites {
            rows.push(StoredState {
                stage: self.stage.to_owned(),
                shard: self.shard,
                site_id: site.id.clone(),
                site_revision: site.revision,
                version: S::STATE_VERSION,
                state: postcard::to_stdvec(state)?,
            });
            *changed = false;
        }
        Ok(tx.upsert("stage_states", &["stage", "shard", "site_id"], rows).await?)
    }
}

/// The position of a stage's checkpoint.
pub(crate) async fn position(db: &Db, stage: &str, shard: u32) -> store::Result<i64> {
    let sql = "SELECT position FROM stage_shards WHERE stage = $1 AND shard = $2";
    Ok(db.fetch_optional(sql, params![stage, shard]).await?.unwrap_or(0))
}

pub(crate) fn decode<S: Stage>(version: i64, state: &[u8]) -> anyhow::Result<S::State> {
    if version != S::STATE_VERSION {
        return S::upgrade(version, state);
    }
    decode_grown(state)
}

/// A state from before its last field was added lacks the one byte that says `None`.
pub fn decode_grown<T: serde::de::DeserializeOwned>(state: &[u8]) -> anyhow::Result<T> {
    let padded = [state, &[0]].concat();
    let (state, rest) = postcard::take_from_bytes(&padded).context("the stored state is damaged")?;
    let rest = &rest[..rest.len().saturating_sub(1)];
    ensure!(rest.is_empty(), "the stored state is damaged: it has {} bytes too many", rest.len());
    Ok(state)
}

impl StoredState {
    async fn fetch(db: &Db, stage: &str, shard: u32, site_id: &str) -> store::Result<Option<Self>> {
        let sql = "SELECT {columns} FROM stage_states WHERE stage = $1 AND shard = $2 AND site_id = $3";
        db.fetch_optional(sql, params![stage, shard, site_id]).await
    }

    pub fn decode<S: Stage>(&self) -> anyhow::Result<S::State> {
        decode::<S>(self.version, &self.state)
    }
}

/// A site's state as of the last checkpoint of the stage `name`, for answering calls on any replica.
pub async fn checkpointed_state<S: Stage>(
    context: &Context,
    name: &str,
    site_id: &str,
) -> Result<S::State, tonic::Status> {
    match StoredState::fetch(&context.db, name, shard_of(context, site_id), site_id).await? {
        Some(row) => row.decode::<S>().map_err(|error| tonic::Status::internal(format!("{name}: {error:#}"))),
        None => Ok(S::State::default()),
    }
}
