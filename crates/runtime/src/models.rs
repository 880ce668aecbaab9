//! Model files in the database.

use std::{any::Any, fmt::Display, sync::Arc};

use domain::{Micros, Site, site::Subject, time::now};
use moka::sync::Cache;
use store::{Db, params};
use tonic::Status;

use crate::audit;

/// How many bytes of model files a process keeps parsed, apart from those that stages are using.
const CACHED_BYTES: u64 = 256 << 20;

/// What the hub needs to know of a kind of model, from the service that runs it.
#[derive(Clone, Copy)]
pub struct ModelKind {
    pub name: &'static str,
    /// What such a model is activated for.
    pub subject: Subject,
    /// Reads a file and sums it up for people: its method, inputs and held-out error.
    pub summarise: fn(file: &[u8]) -> anyhow::Result<String>,
    /// Says why the model cannot serve this subject, if it cannot.
    pub check_fit: fn(file: &[u8], site: &Site, subject_id: &str) -> anyhow::Result<()>,
}

store::row!(
    pub struct ModelFile {
        pub model_id: String,
        pub kind: String,
        pub summary: String,
        pub file: Vec<u8>,
    }
);

store::row!(
    struct SiteModel {
        site_id: String,
        model_id: String,
        uploaded_by: String,
        uploaded: Micros,
    }
);

pub struct Models {
    db: Db,
    parsed: Cache<String, (u32, Arc<dyn Any + Send + Sync>)>,
}

impl Models {
    pub(crate) fn new(db: Db) -> Self {
        let parsed = Cache::builder().weigher(|_, model: &(u32, _)| model.0).max_capacity(CACHED_BYTES).build();
        Self { db, parsed }
    }

    /// Stores a file for a site and gives its ID. Storing it again changes nothing, unless the stored copy is damaged.
    pub async fn store(&self, who: &str, site_id: &str, kind: &ModelKind, file: &[u8]) -> Result<String, Status> {
        let summary = (kind.summarise)(file).map_err(|error| Status::invalid_argument(format!("{error:#}")))?;
        let id = modelfile::id(file);
        let mut tx = self.db.begin().await?;
        let stored = ModelFile { model_id: id.clone(), kind: kind.name.to_owned(), summary, file: file.to_vec() };
        let mend = "ON CONFLICT (model_id) DO UPDATE SET file = excluded.file WHERE model_files.file <> excluded.file";
        tx.insert_with("model_files", vec![stored], mend).await?;
        let given = SiteModel {
            site_id: site_id.to_owned(),
            model_id: id.clone(),
            uploaded_by: who.to_owned(),
            uploaded: now(),
        };
        if tx.insert_new("site_models", vec![given]).await? == 1 {
            let summary = format!("stored {} model {id}", kind.name);
            audit::log(&mut tx, audit::Change { who, site_id, summary: &summary, ..Default::default() }).await?;
        }
        tx.commit().await?;
        Ok(id)
    }

    /// One of a site's models. Use this for an ID that a caller gives.
    pub async fn file(&self, site_id: &str, id: &str) -> Result<ModelFile, Status> {
        let sql =
            "SELECT {columns} FROM model_files JOIN site_models USING (model_id) WHERE site_id = $1 AND model_id = $2";
        let row = self.db.fetch_optional(sql, params![site_id, id]).await?;
        let row: ModelFile = row.ok_or_else(|| Status::not_found(format!("site {site_id:?} has no model {id:?}")))?;
        if modelfile::id(&row.file) != id {
            return Err(Status::data_loss(format!("the stored copy of model {id} is damaged; upload its file again")));
        }
        Ok(row)
    }

    /// The ID of the model in force for a point, bed or plant. A stage follows the events instead.
    pub async fn active(&self, site_id: &str, subject_id: &str) -> store::Result<Option<String>> {
        let sql = "SELECT model_id FROM active_models WHERE site_id = $1 AND subject_id = $2";
        self.db.fetch_optional(sql, params![site_id, subject_id]).await
    }

    /// As [`Models::active`], for a call that needs one.
    pub async fn require_active(&self, site_id: &str, subject_id: &str) -> Result<String, Status> {
        let none = || Status::failed_precondition(format!("{subject_id} has no model; upload and activate one"));
        self.active(site_id, subject_id).await?.ok_or_else(none)
    }

    /// A model by an ID from an event or from [`Models::active`], parsed once and then shared.
    pub async fn load<T: Send + Sync + 'static, E: Display>(
        &self,
        id: &str,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<Arc<T>, Status> {
        if let Some(model) = self.parsed.get(id).and_then(|(_, model)| model.downcast().ok()) {
            return Ok(model);
        }
        let row = self.db.fetch_optional("SELECT file FROM model_files WHERE model_id = $1", params![id]).await?;
        let file: Vec<u8> = row.ok_or_else(|| Status::not_found(format!("there is no model {id:?}")))?;
        let model =
            Arc::new(parse(&file).map_err(|error| Status::failed_precondition(format!("model {id}: {error}")))?);
        self.parsed.insert(id.to_owned(), (file.len() as u32, model.clone()));
        Ok(model)
    }
}
