use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::{Context, bail, ensure};
use api::v1::{site_service_client::SiteServiceClient, *};

use super::{
    files::{OutputFlag, progress},
    remote::{ApiCells, FleetListing, RemoteFlags, each_page},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or update sites from their TOML files; none is applied unless all are valid
    Apply {
        /// Files, or directories of .toml files
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Let a site that is set aside go on, giving up the records and states that cannot be used
    ///
    /// A site whose cause was mended goes on by itself, and loses nothing.
    Resume {
        site: String,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// List the sites
    List(FleetListing),
    /// Print a site's TOML file
    Show {
        site: String,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// List a site's events, newest first
    Events {
        site: String,
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        remote: RemoteFlags,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Apply { paths, remote } => apply(read_descriptions(paths)?, &remote),
            Self::Resume { site, remote } => remote.call(async |hub| {
                SiteServiceClient::new(hub).resume_site(ResumeSiteRequest { site_id: site.clone() }).await?;
                table::tell!("{site}: what cannot be used may now be given up. If its alarm has not cleared in a minute or two, its cause still has to be mended");
                Ok(())
            }),
            Self::List(listing) => list(listing),
            Self::Show { site, remote } => remote.call(async |hub| {
                let found = SiteServiceClient::new(hub).get_site(GetSiteRequest { site_id: site }).await?;
                Ok(table::write_stdout(&found.get_ref().description)?)
            }),
            Self::Events { site, output, remote } => events(site, &output, &remote),
        }
    }
}

fn read_descriptions(paths: Vec<PathBuf>) -> anyhow::Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let inside = fs::read_dir(&path)?.map(|file| Ok(file?.path())).collect::<std::io::Result<Vec<_>>>()?;
            let before = files.len();
            files.extend(inside.into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "toml")));
            ensure!(files.len() > before, "{} holds no .toml file", path.display());
            files[before..].sort();
        } else {
            files.push(path);
        }
    }
    let (mut descriptions, mut described_in) = (Vec::new(), HashMap::new());
    for path in files {
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let site = domain::Site::from_toml(&text).with_context(|| path.display().to_string())?;
        if let Some(other) = described_in.insert(site.id.clone(), path.clone()) {
            bail!("{} and {} both describe site {:?}", other.display(), path.display(), site.id);
        }
        descriptions.push((path, text));
    }
    Ok(descriptions)
}

fn apply(descriptions: Vec<(PathBuf, String)>, remote: &RemoteFlags) -> anyhow::Result<()> {
    remote.call(async |hub| {
        let mut sites = SiteServiceClient::new(hub);
        let bar = progress(descriptions.len() as u64, "applying");
        for (path, description) in bar.wrap_iter(descriptions.into_iter()) {
            let applied = sites.apply_site(ApplySiteRequest { description }).await;
            let ApplySiteResponse { site, changed, notes } =
                applied.with_context(|| path.display().to_string())?.into_inner();
            let Site { site_id, revision, .. } = site.unwrap_or_default();
            bar.suspend(|| {
                eprintln!("{site_id}: {} revision {revision}", if changed { "now at" } else { "unchanged at" });
                for note in notes {
                    table::tell!("{site_id}: {note}");
                }
            });
        }
        Ok(())
    })
}

fn list(FleetListing { group: group_id, output, remote }: FleetListing) -> anyhow::Result<()> {
    remote.call(async |hub| {
        let mut csv =
            output.csv(&["site", "name", "group", "timezone", "revision", "applied", "simulated", "retired"])?;
        let mut sites = SiteServiceClient::new(hub);
        each_page(async |page_token| {
            let asked = ListSitesRequest { group_id: group_id.clone(), page_size: 0, page_token };
            let page = sites.list_sites(asked).await?.into_inner();
            for site in page.sites {
                csv.text(&site.site_id)
                    .text(&site.name)
                    .text(&site.group_id)
                    .text(&site.timezone)
                    .integer(site.revision);
                csv.timestamp(site.applied_time)
                    .integer(site.simulated.into())
                    .integer(site.retired.into())
                    .end_row()?;
            }
            Ok(page.next_page_token)
        })
        .await?;
        Ok(csv.finish()?)
    })
}

fn events(site_id: String, output: &OutputFlag, remote: &RemoteFlags) -> anyhow::Result<()> {
    remote.call(async |hub| {
        let mut csv = output.csv(&["event", "effective", "recorded", "who", "subject", "summary"])?;
        let mut sites = SiteServiceClient::new(hub);
        each_page(async |page_token| {
            let asked = ListEventsRequest { site_id: site_id.clone(), page_token, ..Default::default() };
            let page = sites.list_events(asked).await?.into_inner();
            for event in page.events {
                csv.integer(event.event_id).timestamp(event.effective_time).timestamp(event.recorded_time);
                csv.text(&event.who).text(&event.subject_id).text(&event.summary).end_row()?;
            }
            Ok(page.next_page_token)
        })
        .await?;
        Ok(csv.finish()?)
    })
}
