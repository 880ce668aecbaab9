//! Tells live data from a backlog, which has to wait for its turn in its shard's [`Lane`].

use domain::time::now;
use pipeline::{Lane, PIECE_WORK, Turn, shard_of};
use runtime::{Context, SiteLimits};

/// A call of more scans or states than this is backlog, and so is what a site sends beyond twice as many a second.
pub const LIVE_RECORDS: usize = 32;

pub struct Backlog {
    context: Context,
    lanes: Vec<Lane>,
    allowances: SiteLimits,
}

impl Backlog {
    pub fn start(context: &Context) -> Self {
        let lanes = (0..context.shards).map(|shard| Lane::start(context, shard)).collect();
        Self { context: context.clone(), lanes, allowances: SiteLimits::default() }
    }

    /// Whether a call may go ahead of backlogs. If so, it is counted against its site's allowance.
    pub fn admits_as_live(&self, site_id: &str, records: usize, work: usize) -> bool {
        if records > LIVE_RECORDS || work > PIECE_WORK {
            return false;
        }
        self.allowances.of(site_id).allows(records.max(1) as u32, 2 * LIVE_RECORDS as u32, now())
    }

    /// `None` if the stages are so far behind that no turn came in time.
    pub async fn wait_for_turn(&self, site_id: &str, work: usize) -> Option<Turn> {
        self.lanes[shard_of(&self.context, site_id) as usize].wait_for_turn(work).await
    }
}
