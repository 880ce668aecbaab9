use std::io::Write;

use anyhow::ensure;
use api::v1::{VerifyRecordsRequest, VerifyRecordsResponse, historian_service_client::HistorianServiceClient};

use super::{files::JsonFlag, remote::RemoteFlags};

#[derive(clap::Args)]
pub struct Verify {
    /// The site's ID
    #[arg(long)]
    site: String,
    /// A head from a report or an earlier check, which also exposes a chain that was rewritten
    #[arg(long)]
    head: Option<String>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl Verify {
    pub fn run(self) -> anyhow::Result<()> {
        let request = VerifyRecordsRequest { site_id: self.site, head: self.head.unwrap_or_default() };
        let found =
            self.remote.call(async |hub| Ok(HistorianServiceClient::new(hub).verify_records(request).await?))?;
        let VerifyRecordsResponse { problems, head, records, anchors } = found.into_inner();
        let summary = serde_json::json!({ "records": records, "problems": problems, "anchors": anchors, "head": head });
        self.json
            .print(&summary, [&[format!("checked {records} records")], &anchors[..], &problems].concat().join("\n"))?;
        ensure!(problems.is_empty(), "the records are not as they were written");
        if !self.json.json {
            writeln!(std::io::stdout(), "{head}")?;
        }
        Ok(())
    }
}
