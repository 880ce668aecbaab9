//! Sends the rows to the centre: a few gateways at a time, and each one's calls in the order of time.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::Context;
use api::{
    Connection,
    v1::{ImportScansRequest, ImportScansResponse, ingest_service_client::IngestServiceClient},
};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::{Code, Status};

use super::{plan::GatewayImport, scans::Scans, spool::Spool, summary::Summary};
use crate::commands::files::progress;

/// Enough to keep every shard of a small centre busy.
const CALLS_AT_ONCE: usize = 6;
const PAUSE: Duration = Duration::from_secs(1);
/// How long the centre may be away, as for a restart.
const PATIENCE: Duration = Duration::from_secs(60);

/// `summary` holds what the centre has acknowledged, also after an error.
pub async fn send(
    hub: &Connection,
    spool: &Spool,
    imports: &[GatewayImport],
    summary: &mut Summary,
) -> anyhow::Result<()> {
    let dry_run = summary.dry_run;
    let bar = progress(imports.iter().map(|import| import.rows).sum(), if dry_run { "comparing" } else { "storing" });
    let summary = RefCell::new(summary);
    let send_one = async |import: &GatewayImport| {
        let mut scans = Scans::new(spool, import)?;
        while let Some(mut request) = scans.next_request()? {
            request.dry_run = dry_run;
            let counts = answer(hub, &request).await.with_context(|| format!("site {}", import.site_id))?;
            summary.borrow_mut().add(&request, counts);
            bar.inc(std::mem::take(&mut scans.tally.file_rows));
        }
        anyhow::Ok(())
    };
    stream::iter(imports).map(send_one).buffer_unordered(CALLS_AT_ONCE).try_collect().await
}

/// Waits for as long as the centre says that it is behind.
async fn answer(hub: &Connection, request: &ImportScansRequest) -> Result<ImportScansResponse, Status> {
    let mut away_since = None;
    loop {
        match IngestServiceClient::new(hub.clone()).import_scans(request.clone()).await {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) if status.code() == Code::ResourceExhausted => away_since = None,
            Err(status) => {
                let is_away = status.code() == Code::Unavailable;
                if !is_away || away_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    return Err(status);
                }
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}
