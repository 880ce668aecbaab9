use api::{
    request::invalid,
    v1::{model_service_server::ModelService, *},
};
use runtime::{Action, Context, ModelKind};
use store::params;
use tonic::{Request, Response, Status};

pub struct Models {
    pub context: Context,
    pub kinds: &'static [ModelKind],
}

impl Models {
    fn kind(&self, name: &str) -> Result<&ModelKind, Status> {
        let kind = self.kinds.iter().find(|kind| kind.name == name);
        kind.ok_or_else(|| invalid(format_args!("{name:?} is not a kind of model that this release knows")))
    }

    async fn list(&self, site_id: &str) -> store::Result<Vec<Model>> {
        let db = &self.context.db;
        let sql =
            "SELECT model_id, kind, summary, uploaded_by, uploaded FROM site_models JOIN model_files USING (model_id)
                   WHERE site_id = $1 ORDER BY uploaded DESC";
        let mut models = Vec::new();
        for row in db.fetch(sql, params![site_id]).await? {
            let (model_id, kind, summary, uploaded_by) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            let upload_time = api::timestamp(row.get(4)?);
            models.push(Model { model_id, kind, summary, uploaded_by, upload_time, active_subject_ids: Vec::new() });
        }
        let active = "SELECT model_id, subject_id FROM active_models WHERE site_id = $1 ORDER BY subject_id";
        for row in db.fetch(active, params![site_id]).await? {
            let model_id: String = row.get(0)?;
            if let Some(model) = models.iter_mut().find(|model| model.model_id == model_id) {
                model.active_subject_ids.push(row.get(1)?);
            }
        }
        Ok(models)
    }
}

#[tonic::async_trait]
impl ModelService for Models {
    async fn upload_model(
        &self,
        request: Request<UploadModelRequest>,
    ) -> Result<Response<UploadModelResponse>, Status> {
        let asked = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let kind = modelfile::kind_of(&asked.file).ok_or_else(|| invalid("not a vocfleet model, or a damaged one"))?;
        let model_id = self.context.models.store(&caller.holder, &site.id, self.kind(kind)?, &asked.file).await?;
        let model = self.list(&site.id).await?.into_iter().find(|model| model.model_id == model_id);
        Ok(Response::new(UploadModelResponse { model }))
    }

    async fn activate_model(
        &self,
        request: Request<ActivateModelRequest>,
    ) -> Result<Response<ActivateModelResponse>, Status> {
        let ActivateModelRequest { site_id, model_id, subject_id } = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, site_id).await?;
        let kind = self.kind(&self.context.models.file(site_id, model_id).await?.0)?;
        let subject_id =
            pipeline::activate_model(&self.context, &caller.holder, &site, kind, model_id, subject_id).await?;
        Ok(Response::new(ActivateModelResponse { subject_id }))
    }

    async fn list_models(&self, request: Request<ListModelsRequest>) -> Result<Response<ListModelsResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        Ok(Response::new(ListModelsResponse { models: self.list(&site.id).await? }))
    }

    async fn get_model(&self, request: Request<GetModelRequest>) -> Result<Response<GetModelResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        let (_, file) = self.context.models.file(&site.id, &request.get_ref().model_id).await?;
        Ok(Response::new(GetModelResponse { file }))
    }
}
