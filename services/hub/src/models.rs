use api::{
    request::invalid,
    v1::{model_service_server::ModelService, *},
};
use domain::Micros;
use runtime::{Action, Context, ModelKind};
use store::params;
use tonic::{Request, Response, Status};

pub struct Models {
    pub context: Context,
    pub kinds: &'static [ModelKind],
}

store::row!(
    struct Listed {
        model_id: String,
        kind: String,
        summary: String,
        uploaded_by: String,
        uploaded: Micros,
    }
);

store::row!(
    struct Active {
        model_id: String,
        subject_id: String,
    }
);

impl Models {
    fn kind(&self, name: &str) -> Result<&ModelKind, Status> {
        let kind = self.kinds.iter().find(|kind| kind.name == name);
        kind.ok_or_else(|| invalid(format_args!("{name:?} is not a kind of model that this release knows")))
    }

    async fn list(&self, site_id: &str) -> store::Result<Vec<Model>> {
        let db = &self.context.db;
        let sql = "SELECT {columns} FROM site_models JOIN model_files USING (model_id)
                   WHERE site_id = $1 ORDER BY uploaded DESC";
        let mut models = Vec::new();
        for Listed { model_id, kind, summary, uploaded_by, uploaded } in db.fetch(sql, params![site_id]).await? {
            let upload_time = api::timestamp(uploaded);
            models.push(Model { model_id, kind, summary, uploaded_by, upload_time, active_subject_ids: Vec::new() });
        }
        let active = "SELECT {columns} FROM active_models WHERE site_id = $1 ORDER BY subject_id";
        for Active { model_id, subject_id } in db.fetch(active, params![site_id]).await? {
            if let Some(model) = models.iter_mut().find(|model| model.model_id == model_id) {
                model.active_subject_ids.push(subject_id);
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
        let model_id = self.context.models.store(&caller.who, &site.id, self.kind(kind)?, &asked.file).await?;
        let model = self.list(&site.id).await?.into_iter().find(|model| model.model_id == model_id);
        Ok(Response::new(UploadModelResponse { model }))
    }

    async fn activate_model(
        &self,
        request: Request<ActivateModelRequest>,
    ) -> Result<Response<ActivateModelResponse>, Status> {
        let ActivateModelRequest { site_id, model_id, subject_id } = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, site_id).await?;
        let kind = self.kind(&self.context.models.file(site_id, model_id).await?.kind)?;
        let subject_id =
            pipeline::activate_model(&self.context, &caller.who, &site, kind, model_id, subject_id, None).await?;
        Ok(Response::new(ActivateModelResponse { subject_id }))
    }

    async fn list_models(&self, request: Request<ListModelsRequest>) -> Result<Response<ListModelsResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        Ok(Response::new(ListModelsResponse { models: self.list(&site.id).await? }))
    }

    async fn get_model(&self, request: Request<GetModelRequest>) -> Result<Response<GetModelResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        let file = self.context.models.file(&site.id, &request.get_ref().model_id).await?.file;
        Ok(Response::new(GetModelResponse { file }))
    }
}
