use api::{
    Connection,
    v1::{access_service_client::AccessServiceClient, *},
};
use domain::Micros;

use super::{
    files::OutputFlag,
    remote::{ApiCells, RemoteFlags, each_page, parse_time},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        /// The person or system that its actions are recorded under
        holder: String,
        #[arg(long, value_parser = ["viewer", "operator", "admin", "gateway", "scada"])]
        role: String,
        /// A site that it covers; may be repeated [default: with no site and no group, every site]
        #[arg(long)]
        site: Vec<String>,
        /// A group whose sites it covers; may be repeated
        #[arg(long)]
        group: Vec<String>,
        /// When it ends, such as 2030-01-31 [default: never]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        expires: Option<Micros>,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Print a successor to your own token, which ends when the successor is first used
    Rotate(RemoteFlags),
    /// End a token and its successors
    Revoke {
        #[arg(value_name = "TOKEN_ID")]
        id: String,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// List the tokens
    List(Listing),
    /// List who changed what, newest first
    Audit(Listing),
}

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    remote: RemoteFlags,
}

type Access = AccessServiceClient<Connection>;

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Create { holder, role, site, group, expires, remote } => remote.call(async |hub| {
                let asked = CreateTokenRequest {
                    holder,
                    role: Role::from_str_name(&format!("ROLE_{}", role.to_uppercase())).unwrap_or_default().into(),
                    scope: Some(Scope { group_ids: group, site_ids: site }),
                    expire_time: expires.and_then(api::timestamp),
                };
                let made = Access::new(hub).create_token(asked).await?.into_inner();
                show(made.token, &made.secret)
            }),
            Self::Rotate(remote) => remote.call(async |hub| {
                let made = Access::new(hub).rotate_token(RotateTokenRequest {}).await?.into_inner();
                show(made.token, &made.secret)
            }),
            Self::Revoke { id, remote } => remote.call(async |hub| {
                Access::new(hub).revoke_token(RevokeTokenRequest { token_id: id }).await?;
                Ok(())
            }),
            Self::List(Listing { output, remote }) => remote.call(async |hub| list(Access::new(hub), &output).await),
            Self::Audit(Listing { output, remote }) => remote.call(async |hub| audit(Access::new(hub), &output).await),
        }
    }
}

fn show(token: Option<Token>, secret: &str) -> anyhow::Result<()> {
    eprintln!("token {}; its secret is not shown again", token.unwrap_or_default().token_id);
    println!("{secret}");
    Ok(())
}

async fn list(mut access: Access, output: &OutputFlag) -> anyhow::Result<()> {
    let mut csv = output.csv(&["token", "holder", "role", "groups", "sites", "created", "expires", "revoked"])?;
    each_page(async |page_token| {
        let page = access.list_tokens(ListTokensRequest { page_size: 0, page_token }).await?.into_inner();
        for token in page.tokens {
            let Scope { group_ids, site_ids } = token.scope.clone().unwrap_or_default();
            csv.text(&token.token_id).text(&token.holder).variant(token.role());
            csv.text(&group_ids.join(" ")).text(&site_ids.join(" "));
            csv.timestamp(token.create_time).timestamp(token.expire_time).timestamp(token.revoke_time).end_row()?;
        }
        Ok(page.next_page_token)
    })
    .await?;
    Ok(csv.finish()?)
}

async fn audit(mut access: Access, output: &OutputFlag) -> anyhow::Result<()> {
    let mut csv = output.csv(&["entry", "time", "who", "site", "token", "summary"])?;
    each_page(async |page_token| {
        let page = access.list_audit(ListAuditRequest { page_size: 0, page_token }).await?.into_inner();
        for entry in page.entries {
            csv.integer(entry.entry_id).timestamp(entry.time).text(&entry.who).text(&entry.site_id);
            csv.text(&entry.token_id).text(&entry.summary).end_row()?;
        }
        Ok(page.next_page_token)
    })
    .await?;
    Ok(csv.finish()?)
}
