//! Sites' descriptions, read from the database once and shared.

use std::{ops::Deref, sync::Arc};

use api::v1;
use domain::{Micros, Site, site::Subject};
use store::{Db, params};
use tonic::Status;

use crate::{Scope, cache::Cache};

/// One revision of a site's description.
#[derive(Debug)]
pub struct AppliedSite {
    site: Site,
    pub revision: i64,
    pub applied: Micros,
    /// The TOML file.
    pub description: String,
}

impl Deref for AppliedSite {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl AppliedSite {
    /// [`Site::subject`], for a caller.
    pub fn resolve(&self, kind: Subject, id: &str) -> Result<&str, Status> {
        self.subject(kind, id).map_err(Status::not_found)
    }

    /// The plant with that ID, or the only one, for a caller.
    pub fn resolve_plant(&self, id: &str) -> Result<&domain::site::Plant, Status> {
        Ok(self.plant(self.resolve(Subject::Plant, id)?).expect("the ID was just resolved"))
    }

    pub fn describe(&self) -> v1::Site {
        let ids =
            |kind| self.subjects().filter(|subject| subject.0 == kind).map(|subject| subject.1.to_owned()).collect();
        v1::Site {
            site_id: self.id.clone(),
            name: self.name.clone(),
            group_id: self.group.clone(),
            timezone: self.timezone_name(),
            simulated: self.simulated,
            retired: self.retired,
            revision: self.revision,
            applied_time: api::timestamp(self.applied),
            gateway_ids: ids(Subject::Gateway),
            point_ids: ids(Subject::Point),
            bed_ids: ids(Subject::Bed),
            plant_ids: ids(Subject::Plant),
        }
    }
}

pub struct Sites {
    db: Db,
    current: Cache<AppliedSite>,
    /// Keyed by revision and ID. Revisions never change, so only a restored backup empties it.
    revisions: Cache<AppliedSite>,
    /// Every site's ID, in order, under one key.
    ids: Cache<Vec<String>>,
}

impl Sites {
    pub(crate) fn new(db: Db) -> Self {
        Self { db, current: Cache::default(), revisions: Cache::default(), ids: Cache::default() }
    }

    pub(crate) fn forget(&self, id: Option<&str>) {
        self.current.forget(id);
        self.ids.forget(None);
        if id.is_none() {
            self.revisions.forget(None);
        }
    }

    pub async fn current(&self, id: &str) -> Result<Option<Arc<AppliedSite>>, Status> {
        let load = async {
            if !domain::site::is_valid_id(id) {
                return Ok(None);
            }
            match self.db.fetch_optional("SELECT revision FROM sites WHERE site_id = $1", params![id]).await? {
                Some(row) => self.revision(id, row.get(0)?).await.map(Some),
                None => Ok(None),
            }
        };
        self.current.get(id, load).await
    }

    pub async fn revision(&self, id: &str, revision: i64) -> Result<Arc<AppliedSite>, Status> {
        let load = async {
            let sql = "SELECT description, applied FROM site_revisions WHERE site_id = $1 AND revision = $2";
            let Some(row) = self.db.fetch_optional(sql, params![id, revision]).await? else { return Ok(None) };
            let description: String = row.get(0)?;
            let site = Site::from_toml(&description)
                .map_err(|error| Status::internal(format!("the stored description of site {id:?}: {error}")))?;
            Ok::<_, Status>(Some(Arc::new(AppliedSite { site, revision, applied: row.get(1)?, description })))
        };
        let site = self.revisions.get(&format!("{revision} {id}"), load).await?;
        site.ok_or_else(|| Status::unavailable(format!("revision {revision} of site {id:?} is not in the database")))
    }

    /// Up to `limit` sites within a scope and, unless that is empty, a group, by ID from just after `after`.
    pub async fn list(
        &self,
        scope: &Scope,
        group: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Arc<AppliedSite>>, Status> {
        let load = async {
            let rows = self.db.fetch("SELECT site_id FROM sites", params![]).await?;
            let mut ids = rows.iter().map(|row| row.get(0)).collect::<store::Result<Vec<String>>>()?;
            ids.sort_unstable();
            store::Result::Ok(Some(Arc::new(ids)))
        };
        let ids = self.ids.get("", load).await?.unwrap_or_default();
        let mut sites = Vec::new();
        for id in &ids[ids.partition_point(|id| id.as_str() <= after)..] {
            if sites.len() == limit {
                break;
            }
            let site = self.current(id).await?;
            sites.extend(site.filter(|site| scope.covers(site) && (group.is_empty() || site.group == group)));
        }
        Ok(sites)
    }
}
