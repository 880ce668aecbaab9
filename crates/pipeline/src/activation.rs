use api::v1::{ModelActivated, event};
use domain::Micros;
use runtime::{AppliedSite, Context, ModelKind};
use store::params;
use tonic::Status;

use crate::{Append, NewEvent};

/// Puts one of a site's stored models in force for a subject, if it fits, and gives the subject's ID. It holds from
/// `effective`, or else from now.
pub async fn activate_model(
    context: &Context,
    who: &str,
    site: &AppliedSite,
    kind: &ModelKind,
    model_id: &str,
    subject_id: &str,
    effective: Option<Micros>,
) -> Result<String, Status> {
    let subject_id = site.resolve(kind.subject, subject_id)?;
    let subject = format!("{} {subject_id}", kind.subject.as_str());
    let file = context.models.file(&site.id, model_id).await?.file;
    (kind.check_fit)(&file, site, subject_id)
        .map_err(|error| Status::failed_precondition(format!("the model does not fit {subject}: {error:#}")))?;

    let mut append = Append::begin(context, &[&site.id]).await?;
    let activate = "INSERT INTO active_models (site_id, subject_id, model_id) VALUES ($1, $2, $3)
                    ON CONFLICT (site_id, subject_id) DO UPDATE SET model_id = excluded.model_id
                    WHERE active_models.model_id <> excluded.model_id";
    if append.tx.execute(activate, params![&site.id, subject_id, model_id]).await? == 1 {
        let summary = format!("activated {} model {model_id} for {subject}", kind.name);
        let kind =
            event::Kind::ModelActivated(ModelActivated { model_id: model_id.to_owned(), kind: kind.name.to_owned() });
        append.event(NewEvent { who, site_id: &site.id, subject_id, effective, summary, kind }).await?;
    }
    append.commit().await?;
    Ok(subject_id.to_owned())
}
