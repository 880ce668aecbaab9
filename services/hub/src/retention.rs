//! Removes old entries of the audit log, and tokens that ended as long ago.

use std::time::Duration;

use api::v1::Role;
use domain::time::now;
use runtime::{Context, USUAL_KEPT_DAYS};
use store::params;

const TASK: &str = "expiring the audit log";
const PERIOD: Duration = Duration::from_secs(24 * 3600);

pub fn start(context: &Context) -> anyhow::Result<()> {
    let kept = runtime::kept_for("audit", USUAL_KEPT_DAYS)?;
    context.every(TASK, PERIOD, move |context| async move {
        if context.has_turn(TASK, PERIOD).await? {
            let before = now() - kept;
            // Every process follows the log from its newest entry, so that one stays.
            let entries = "DELETE FROM audit WHERE time < $1 AND entry_id < (SELECT MAX(entry_id) FROM audit)";
            context.db.patient().execute(entries, params![before]).await?;
            // An admin's stays, or a revoked first admin's secret would be granted anew at the next start.
            let tokens = "DELETE FROM tokens WHERE COALESCE(revoked, expires) < $1 AND role <> $2";
            context.db.patient().execute(tokens, params![before, Role::Admin.as_str_name()]).await?;
        }
        Ok(())
    });
    Ok(())
}
