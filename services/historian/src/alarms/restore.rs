//! The alarm after a restore, which asks an admin to do again what the backup lacks.

use std::time::Duration;

use api::v1::Role;
use domain::time::{now, timestamp};
use emissions::alarm::{BACKUP_RESTORED, Change};
use runtime::{Caller, Context, Restore, SYSTEM, role_name, tokens::StoredToken};
use store::params;

use super::Recorder;

const MOST_TOKENS_NAMED: usize = 50;

pub fn start(context: &Context, recorder: Recorder) {
    context.every("reporting a restore", Duration::from_secs(1), move |context| async move {
        Ok(report(&context, recorder).await?)
    });
}

async fn report(context: &Context, recorder: Recorder) -> store::Result<()> {
    let Some(restore) = Restore::latest(&context.db).await?.filter(|restore| restore.alarmed.is_none()) else {
        return Ok(());
    };
    let message = format!(
        "the database was restored from a backup whose last change was at {:.0}. What people did after that is gone, \
         and closed loops have gone back to advise. A token that was revoked since works again: end it with \
         `vocfleet token revoke ID`, and then acknowledge this alarm. These work: {}",
        timestamp(restore.last_change),
        tokens_to_review(context, &restore).await?
    );
    let raised = restore.noticed;
    let change = Change { kind: BACKUP_RESTORED.to_owned(), message, raised, time: raised, ..Change::default() };
    recorder.record_alone(&context.db, "", "", &change).await?;
    let done = "UPDATE restores SET alarmed = $1 WHERE entry_id <= $2 AND alarmed IS NULL";
    context.db.execute(done, params![now(), restore.entry_id]).await.map(drop)
}

/// All that work and come from the backup, people's before gateways'.
async fn tokens_to_review(context: &Context, restore: &Restore) -> store::Result<String> {
    let sql = "SELECT {columns} FROM tokens WHERE revoked IS NULL AND COALESCE(expires, $1) >= $1 AND created < $1
               AND NOT (holder = $2 AND expires IS NOT NULL) ORDER BY role = $3, role, holder";
    let values = params![restore.noticed, SYSTEM, Role::Gateway.as_str_name()];
    let tokens: Vec<StoredToken> = context.db.fetch(sql, values).await?;
    let others = tokens.len().saturating_sub(MOST_TOKENS_NAMED);
    let mut names = Vec::new();
    for token in tokens.into_iter().take(MOST_TOKENS_NAMED).map(Caller::from) {
        names.push(format!("{} ({}, {})", token.token_id, token.holder, role_name(token.role)));
    }
    if others > 0 {
        names.push(format!("and {others} more in `vocfleet token list`"));
    }
    Ok(names.join(", "))
}
