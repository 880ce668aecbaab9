//! Sites' descriptions, read from the database once and shared.

use std::{
    collections::HashSet,
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use api::v1;
use domain::{Micros, Site, site::Subject};
use store::{Db, params};
use tonic::Status;

use crate::{Context, Scope, cache::Cache};

/// One revision of a site's description.
#[derive(Debug)]
pub struct AppliedSite {
    site: Site,
    pub revision: i64,
    pub applied: Micros,
    /// The TOML file.
    pub description: String,
    /// Why the file cannot be parsed. The site then has a name and a group, and no parts.
    unreadable: Option<String>,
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
        self.require_readable()?;
        self.subject(kind, id).map_err(Status::not_found)
    }

    pub fn require_readable(&self) -> Result<(), Status> {
        let Some(cause) = &self.unreadable else { return Ok(()) };
        let Self { site, revision, .. } = self;
        Err(Status::failed_precondition(format!(
            "revision {revision} of the description of site {:?} cannot be read, and must be applied anew: {cause}",
            site.id
        )))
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

store::row!(
    /// A row of `site_revisions`.
    pub struct StoredRevision {
        pub site_id: String,
        pub revision: i64,
        pub description: String,
        pub applied: Micros,
    }
);

store::row!(
    struct Listed {
        group_id: String,
        name: String,
        simulated: bool,
    }
);

impl Context {
    /// Keeps every site in memory, so that a fleet which calls all at once does not wait for a query each.
    pub fn read_sites_ahead(&self) {
        self.every("reading sites ahead", Duration::from_millis(500), |context| async move {
            Ok(context.sites.read_ahead().await?)
        });
    }
}

pub struct Sites {
    db: Db,
    current: Cache<AppliedSite>,
    /// Keyed by revision and ID. Revisions never change, so only a restored backup empties it.
    revisions: Cache<AppliedSite>,
    /// Every site's ID, in order, under one key.
    ids: Cache<Vec<String>>,
    /// Those forgotten since [`Sites::read_ahead`] last ran. `None` means every site.
    forgotten: Mutex<Option<HashSet<String>>>,
}

impl Sites {
    pub(crate) fn new(db: Db) -> Self {
        let (current, revisions) = Default::default();
        Self { db, current, revisions, ids: Cache::default(), forgotten: Mutex::default() }
    }

    pub(crate) fn forget(&self, id: Option<&str>) {
        self.current.forget(id);
        self.ids.forget(None);
        let mut forgotten = self.forgotten.lock().unwrap();
        match id {
            Some(id) => forgotten.iter_mut().for_each(|ids| _ = ids.insert(id.to_owned())),
            None => {
                self.revisions.forget(None);
                *forgotten = None;
            }
        }
    }

    async fn read_ahead(&self) -> Result<(), Status> {
        let forgotten = self.forgotten.lock().unwrap().replace(HashSet::new());
        if let Some(ids) = forgotten {
            for id in ids {
                self.current(&id).await?;
            }
            return Ok(());
        }
        let before = self.current.changes();
        let sites = self.fetch(&current_revisions(""), params![]).await;
        for site in sites.inspect_err(|_| *self.forgotten.lock().unwrap() = None)? {
            if !self.current.keep(before, &site.id, &site) {
                self.forgotten.lock().unwrap().iter_mut().for_each(|ids| _ = ids.insert(site.id.clone()));
            }
        }
        Ok(())
    }

    pub async fn current(&self, id: &str) -> Result<Option<Arc<AppliedSite>>, Status> {
        let load = async {
            if !domain::site::is_valid_id(id) {
                return Ok(None);
            }
            Ok(self.fetch(&current_revisions("WHERE site_id = $1"), params![id]).await?.pop())
        };
        let site = self.current.get::<Status>(id, load).await?;
        if site.as_ref().is_some_and(|site| site.unreadable.is_some()) {
            // Its row may be mended by hand, of which the audit log would say nothing.
            self.current.forget(Some(id));
        }
        Ok(site)
    }

    pub async fn revision(&self, id: &str, revision: i64) -> Result<Arc<AppliedSite>, Status> {
        if let Some(site) = self.revisions.held(&revision_key(id, revision)) {
            return Ok(site);
        }
        let sql = "SELECT {columns} FROM site_revisions WHERE site_id = $1 AND revision = $2";
        let site = self.fetch(sql, params![id, revision]).await?.pop();
        site.ok_or_else(|| Status::data_loss(format!("revision {revision} of site {id:?} is not in the database")))
    }

    /// The revisions that a query for a [`StoredRevision`] finds.
    pub async fn fetch(&self, sql: &str, parameters: Vec<store::Value>) -> Result<Vec<Arc<AppliedSite>>, Status> {
        // Counted before the query, so that a row read just before a restore is not kept after it.
        let before = self.revisions.changes();
        let mut sites = Vec::new();
        for stored in self.db.fetch(sql, parameters).await? {
            sites.push(self.parse(stored, before).await?);
            tokio::task::coop::consume_budget().await;
        }
        Ok(sites)
    }

    async fn parse(&self, stored: StoredRevision, changes_before: u64) -> Result<Arc<AppliedSite>, Status> {
        let StoredRevision { site_id: id, revision, description, applied } = stored;
        let key = revision_key(&id, revision);
        if let Some(site) = self.revisions.held(&key).filter(|site| site.applied == applied) {
            return Ok(site);
        }
        match Site::from_stored(&description) {
            Ok(parsed) => {
                // A copy has none of the spare room that parsing leaves in every list, which is most of a site's size.
                let site =
                    Arc::new(AppliedSite { site: parsed.clone(), revision, applied, description, unreadable: None });
                self.revisions.keep(changes_before, &key, &site);
                Ok(site)
            }
            Err(cause) => {
                let sql = "SELECT {columns} FROM sites WHERE site_id = $1";
                let Listed { group_id, name, simulated } = self.db.fetch_one(sql, params![&id]).await?;
                let site = Site::without_parts(id, name, group_id, simulated);
                Ok(Arc::new(AppliedSite { site, revision, applied, description, unreadable: Some(cause.to_string()) }))
            }
        }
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
            let mut ids: Vec<String> = self.db.fetch("SELECT site_id FROM sites", params![]).await?;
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

fn current_revisions(condition: &str) -> String {
    format!("SELECT {{columns}} FROM sites JOIN site_revisions USING (site_id, revision) {condition}")
}

fn revision_key(id: &str, revision: i64) -> String {
    format!("{revision} {id}")
}
