//! A box's tokens: getting one, and replacing it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use api::{
    Connection,
    v1::{
        CreateTokenRequest, GetCallerRequest, GetSiteRequest, Role, RotateTokenRequest,
        access_service_client::AccessServiceClient, site_service_client::SiteServiceClient,
    },
};
use clap::Args;
use domain::site::{Site, Subject};
use serde::Serialize;

use super::{ConfigFlag, TargetFlags, log::split_interface};
use crate::{
    centre::{Centre, SHORT_DEADLINE, answer},
    config::{CanConfig, CentreConfig, Config},
    durable,
};

#[derive(Args)]
pub struct EnrolFlags {
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    config: ConfigFlag,
    /// A CAN interface, and a prefix for its channels' names; may be repeated [default for a new box: can0]
    #[arg(long, value_name = "NAME[=PREFIX]")]
    interface: Vec<String>,
    /// The modules' DBC file [default: the reference module's]
    #[arg(long, value_name = "FILE")]
    dbc: Option<PathBuf>,
    /// The box has no CAN bus, only a PLC
    #[arg(long, conflicts_with_all = ["interface", "dbc"])]
    no_can: bool,
    /// Let this centre's advice be written to the PLC
    #[arg(long)]
    commands: bool,
}

/// What enrolment adds to the end of the settings, leaving the installer's own text as it is.
#[derive(Default, Serialize)]
struct Addition {
    site: Option<String>,
    gateway: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    centre: Vec<CentreConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    can: Vec<CanConfig>,
}

impl EnrolFlags {
    pub async fn enrol(self) -> anyhow::Result<()> {
        let (path, url, connection) = (&self.config.config, &self.target.hub.url, self.target.hub.connect()?);
        let old = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some((text.with_context(|| format!("cannot read {}", path.display()))?, self.config.load()?)),
        };
        let (old_text, old) = old.unzip();
        let (site, gateway) = self.identify(&connection, old.as_ref()).await?;
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let addition = toml::to_string(&self.addition(old.as_ref(), &site, &gateway)?)?;
        let text = old_text.map_or_else(String::new, |text| text.trim_end().to_owned() + "\n\n") + &addition;
        let config = Config::parse(&text, path).with_context(|| path.display().to_string())?;
        config.scanner()?;
        let centre = config.centres.iter().find(|centre| centre.url == *url).context("the centre was not added")?;

        save(&centre.token_file, &self.gateway_token(connection, &site, &gateway).await?)?;
        save(path, &text)?;
        table::tell!("enrolled with {url} as gateway {gateway} of site {site}; the settings are in {}", path.display());
        Ok(())
    }

    async fn identify(&self, connection: &Connection, old: Option<&Config>) -> anyhow::Result<(String, String)> {
        let site_id = match (old, &self.target.site) {
            (Some(old), None) => old.site.clone(),
            _ => self.target.site(connection).await?,
        };
        let mut client = SiteServiceClient::new(connection.clone());
        let site =
            Site::from_stored(&answer(SHORT_DEADLINE, client.get_site(GetSiteRequest { site_id })).await?.description)?;
        let resolve = |id| site.subject(Subject::Gateway, id).map_err(anyhow::Error::msg);
        let gateway = resolve(self.target.gateway.as_deref().or(old.map(|old| &*old.gateway)).unwrap_or_default())?;
        if let Some(old) = old {
            ensure!(
                old.site == site.id && resolve(&old.gateway).ok() == Some(gateway),
                "this box is gateway {} of site {}; to make it another, remove its settings and its spool {}",
                old.gateway,
                old.site,
                old.spool.folder.display()
            );
        }
        Ok((site.id.clone(), gateway.to_owned()))
    }

    fn addition(&self, old: Option<&Config>, site: &str, gateway: &str) -> anyhow::Result<Addition> {
        let mut addition = Addition::default();
        let centres = old.map_or(&[][..], |old| &old.centres);
        if let Some(known) = centres.iter().find(|centre| centre.url == self.target.hub.url) {
            ensure!(
                known.commands || !self.commands,
                "this centre is in the settings already; set commands = true there"
            );
        } else {
            let taken = |name: &String| centres.iter().any(|centre| centre.token_file.ends_with(name));
            let token_file = (1..).map(|number| format!("centre-{number}.token")).find(|name| !taken(name));
            let token_file = PathBuf::from(token_file.unwrap_or_default());
            let ca_file = self.target.hub.ca.as_ref().map(|ca| self.copy_in(ca, &token_file.with_extension("ca.pem")));
            addition.centre.push(CentreConfig {
                url: self.target.hub.url.clone(),
                token_file,
                ca_file: ca_file.transpose()?,
                commands: self.commands,
            });
        }
        if old.is_some() {
            let unchanged = self.interface.is_empty() && self.dbc.is_none() && !self.no_can;
            ensure!(unchanged, "this box has its settings already; change its [[can]] tables there");
            return Ok(addition);
        }
        let dbc =
            self.dbc.as_ref().map(|dbc| self.copy_in(dbc, dbc.file_name().unwrap_or_default().as_ref())).transpose()?;
        let usual = (self.interface.is_empty() && !self.no_can).then_some(("can0", ""));
        for (interface, prefix) in self.interface.iter().map(|text| split_interface(text)).chain(usual) {
            addition.can.push(CanConfig {
                interface: interface.to_owned(),
                dbc: dbc.clone(),
                prefix: prefix.to_owned(),
            });
        }
        Ok(Addition { site: Some(site.to_owned()), gateway: Some(gateway.to_owned()), ..addition })
    }

    /// Copies a file beside the settings, as the service's user cannot read an installer's home. Gives `name` back.
    fn copy_in(&self, file: &Path, name: &Path) -> anyhow::Result<PathBuf> {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        save(&self.config.config.with_file_name(name), bytes)?;
        Ok(name.to_owned())
    }

    /// The caller's own if it is a gateway's. An administrator's token is used once and never kept.
    async fn gateway_token(&self, connection: Connection, site: &str, gateway: &str) -> anyhow::Result<String> {
        let mut client = AccessServiceClient::new(connection);
        let caller = answer(SHORT_DEADLINE, client.get_caller(GetCallerRequest {})).await?.token;
        if caller.is_some_and(|token| token.role() == Role::Gateway) {
            return Ok(self.target.hub.token.clone());
        }
        let request = CreateTokenRequest::for_gateway(site, gateway);
        Ok(answer(SHORT_DEADLINE, client.create_token(request)).await?.secret)
    }
}

/// The old token works until the new one is first used, so a power cut at any point leaves one that works.
pub async fn rotate_tokens(config: &Config) -> anyhow::Result<()> {
    for centre in &config.centres {
        let mut client = AccessServiceClient::new(Centre::open(centre)?.connection()?);
        let rotated = answer(SHORT_DEADLINE, client.rotate_token(RotateTokenRequest {})).await;
        save(&centre.token_file, &rotated.with_context(|| centre.url.clone())?.secret)?;
        table::tell!("replaced the token for {}", centre.url);
    }
    Ok(())
}

fn save(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    durable::write(path, content.as_ref()).with_context(|| format!("cannot write {}", path.display()))
}
