use std::path::PathBuf;

use api::{
    Connection,
    v1::{model_service_client::ModelServiceClient, *},
};

use super::{
    files::{OutputFlag, read},
    remote::{ApiCells, RemoteFlags},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a calibration, filter or surrogate model for a site, and print its ID
    Upload {
        file: PathBuf,
        /// Put it in force too
        #[arg(long)]
        activate: bool,
        #[command(flatten)]
        subject: SubjectFlag,
        #[command(flatten)]
        site: SiteFlags,
    },
    /// Put a stored model in force from now on; `restate --model` applies a calibration to the past
    Activate {
        #[arg(value_name = "MODEL_ID")]
        model: String,
        #[command(flatten)]
        subject: SubjectFlag,
        #[command(flatten)]
        site: SiteFlags,
    },
    /// List a site's models, newest first
    List {
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        site: SiteFlags,
    },
    /// Fetch a model's file
    Download {
        #[arg(value_name = "MODEL_ID")]
        model: String,
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        site: SiteFlags,
    },
}

#[derive(clap::Args)]
pub struct SubjectFlag {
    /// The point, bed or plant to activate it for, where the site has several
    #[arg(long = "for", visible_aliases = ["point", "bed", "plant"], value_name = "ID")]
    subject: Option<String>,
}

#[derive(clap::Args)]
pub struct SiteFlags {
    /// The site's ID
    #[arg(long)]
    site: String,
    #[command(flatten)]
    remote: RemoteFlags,
}

type Models = ModelServiceClient<Connection>;

impl SiteFlags {
    fn call(self, calls: impl AsyncFnOnce(&mut Models, String) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.remote.call(async |hub| {
            calls(&mut Models::new(hub).max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES), self.site).await
        })
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Upload { file, activate: and_activate, subject, site } => site.call(async |models, site_id| {
                let upload = UploadModelRequest { site_id: site_id.clone(), file: read(&file)? };
                let model = models.upload_model(upload).await?.into_inner().model.unwrap_or_default();
                table::tell!("{} model: {}", model.kind, model.summary);
                println!("{}", model.model_id);
                if and_activate || subject.subject.is_some() {
                    activate(models, site_id, model.model_id, subject).await?;
                }
                Ok(())
            }),
            Self::Activate { model, subject, site } => {
                site.call(async |models, site_id| activate(models, site_id, model, subject).await)
            }
            Self::List { output, site } => site.call(async |models, site_id| {
                let mut csv = output.csv(&["model", "kind", "active_for", "uploaded", "uploaded_by", "summary"])?;
                for model in models.list_models(ListModelsRequest { site_id }).await?.into_inner().models {
                    csv.text(&model.model_id).text(&model.kind).text(&model.active_subject_ids.join(" "));
                    csv.timestamp(model.upload_time).text(&model.uploaded_by).text(&model.summary).end_row()?;
                }
                Ok(csv.finish()?)
            }),
            Self::Download { model, output, site } => site.call(async |models, site_id| {
                let found = models.get_model(GetModelRequest { site_id, model_id: model }).await?;
                Ok(table::write_atomic(&output, &found.get_ref().file)?)
            }),
        }
    }
}

async fn activate(models: &mut Models, site_id: String, model_id: String, subject: SubjectFlag) -> anyhow::Result<()> {
    let asked = ActivateModelRequest { site_id, model_id, subject_id: subject.subject.unwrap_or_default() };
    table::tell!("in force for {} from now on", models.activate_model(asked).await?.get_ref().subject_id);
    Ok(())
}
