//! What a site's old group loses when the site moves to another.

use runtime::{
    audit,
    tokens::{self, Withdrawal},
};
use store::{Transaction, params};

/// Ends the access of those who were given the site by name, and says what was ended and what stays.
pub async fn end_old_access(tx: &mut Transaction, who: &str, site_id: &str) -> store::Result<Vec<String>> {
    let mut notes = Vec::new();
    let Withdrawal { ended, gateways } = tokens::withdraw_site(tx, who, site_id).await?;
    for token in ended {
        notes.push(format!("token {} of {} no longer covers the site", token.token_id, token.holder));
    }
    for token in gateways {
        let (id, holder) = (token.token_id, token.holder);
        notes.push(format!("gateway token {id} of {holder} still works; revoke it unless it is on the site's box"));
    }
    let remove = "DELETE FROM recipients WHERE site_id = $1 RETURNING recipient_id";
    for recipient_id in tx.fetch::<String>(remove, params![site_id]).await? {
        let summary = format!("removed the alarm recipient {recipient_id}, as the site moved to another group");
        audit::log(tx, audit::Change { who, site_id, summary: &summary, ..Default::default() }).await?;
        notes.push(format!("its alarm recipient {recipient_id} was removed"));
    }
    // What still waits for the old group's recipients would name the site, too.
    let unsent = "DELETE FROM notices WHERE site_id = $1
                  AND recipient_id NOT IN (SELECT recipient_id FROM recipients WHERE site_id = '' AND group_id = '')";
    tx.execute(unsent, params![site_id]).await?;
    Ok(notes)
}
