//! Lets a draft wait for the figures that are about to change.

use std::{collections::HashMap, sync::Arc, time::Duration};

use domain::time::now;
use emissions::Month;
use pipeline::Restating;
use runtime::{AppliedSite, Context};
use tokio::time::timeout;

use crate::averages;

const PATIENCE: Duration = Duration::from_secs(10);

/// Says whether the month's scans have been worked through. The live ones of a running month are not waited for.
pub async fn wait_briefly(context: &Context, sites: &[Arc<AppliedSite>], month: Month) -> store::Result<bool> {
    let mut ends = HashMap::new();
    for site in sites {
        let end = month.span(&site.timezone).end;
        if end < now() || Restating::of_site(&context.db, &site.id).await?.iter().any(|row| row.pending_from.is_some())
        {
            ends.insert(site.id.as_str(), end);
        }
    }
    Ok(matches!(timeout(PATIENCE, pipeline::wait_for_scans(context, averages::STAGE, &ends)).await, Ok(Ok(()))))
}
