//! Tells recipients of alarms, at least once.

mod chat;
mod courier;
mod format;
mod mail;
mod message;
pub mod recipients;

use std::{sync::Arc, time::Duration};

use domain::{
    Micros,
    time::{DAY, MINUTE, SECOND, now},
};
use runtime::{Context, telemetry};
use store::params;
use tokio::sync::Semaphore;

pub use courier::Courier;
use message::{Item, Message};

use crate::alarms::StoredAlarm;

/// A delivery has this long before another replica may try.
const CLAIM: Micros = MINUTE;
const FIRST_RETRY: Micros = 2 * SECOND;
const LONGEST_RETRY: Micros = 10 * MINUTE;
const GIVE_UP: Micros = 7 * DAY;
const AT_ONCE: usize = 32;

store::row!(
    struct Claimed {
        address: String,
        failures: i64,
    }
);

store::row!(
    struct Notice {
        is_digest: bool,
        version: i64,
    }
);

pub fn start(context: &Context, courier: Arc<Courier>) {
    let slots = Arc::new(Semaphore::new(AT_ONCE));
    context.every("sending alarms", Duration::from_secs(1), move |context| {
        let (courier, slots) = (courier.clone(), slots.clone());
        async move {
            let due = "SELECT recipient_id FROM recipients WHERE next_attempt <= $1
                       AND recipient_id IN (SELECT recipient_id FROM notices WHERE due <= $1) ORDER BY failures";
            for id in context.db.fetch::<String>(due, params![now()]).await? {
                let slot = slots.clone().acquire_owned().await?;
                let (own, courier) = (context.clone(), courier.clone());
                // A recipient that hangs holds up no other.
                context.spawn(async move {
                    if let Some(Err(error)) = own.shutdown.run_until_cancelled(deliver(&own, &courier, &id)).await {
                        tracing::warn!(
                            error = format!("{error:#}"),
                            "a delivery was not recorded, and will be repeated"
                        );
                    }
                    drop(slot);
                });
            }
            Ok(())
        }
    });
}

/// Sends a recipient one message: what is happening now if there is any of that, or else the digest of what is past.
async fn deliver(context: &Context, courier: &Courier, id: &str) -> anyhow::Result<()> {
    let mut tx = context.db.begin().await?;
    let claim = "UPDATE recipients SET next_attempt = $2 WHERE recipient_id = $1 AND next_attempt <= $3
                 RETURNING {columns}";
    let Some(recipient) = tx.fetch_optional(claim, params![id, now() + CLAIM, now()]).await? else { return Ok(()) };
    tx.commit().await?;
    let Claimed { address, failures } = recipient;
    let format = recipients::chosen_format(context, id).await?;

    let due = "SELECT {columns} FROM alarms JOIN (
                   SELECT site_id, alarm_id, past AS is_digest, version FROM notices WHERE recipient_id = $1 AND due <= $2
               ) AS due USING (site_id, alarm_id) ORDER BY is_digest, raised, alarm_id LIMIT 1000";
    let rows: Vec<(StoredAlarm, Notice)> = context.db.fetch(due, params![id, now()]).await?;
    let past = rows.first().is_some_and(|(_, notice)| notice.is_digest);
    let (mut items, mut told) = (Vec::new(), Vec::new());
    for (alarm, notice) in rows.into_iter().take_while(|(_, notice)| notice.is_digest == past) {
        let alarm = alarm.describe();
        told.push(params![id, &alarm.site_id, alarm.alarm_id, notice.version]);
        items.push(Item { site: context.sites.current(&alarm.site_id).await?, alarm });
    }
    let sent =
        if items.is_empty() { Ok(()) } else { courier.send(&address, format, &Message::new(&items, past)).await };

    let (name, description) = match sent {
        Ok(()) => ("vocfleet.notices.sent", "Messages of alarms that were delivered"),
        Err(_) => ("vocfleet.notices.failed", "Attempts to deliver a message of alarms that failed"),
    };
    telemetry::counter(name, description).add(u64::from(!items.is_empty()), &[]);

    let mut tx = context.db.begin().await?;
    let outcome = "UPDATE recipients SET next_attempt = $2, failures = $3, last_error = $4 WHERE recipient_id = $1";
    if let Err(error) = sent {
        let (error, wait) = (crate::one_line(&format!("{error:#}")), FIRST_RETRY << failures.min(16));
        if failures == 0 {
            tracing::warn!(recipient = id, error, "alarms were not delivered, and will be sent again");
        }
        tx.execute(outcome, params![id, now() + wait.min(LONGEST_RETRY), failures + 1, error]).await?;
        tx.execute("DELETE FROM notices WHERE recipient_id = $1 AND created < $2", params![id, now() - GIVE_UP])
            .await?;
    } else {
        tx.execute(outcome, params![id, 0, 0, ""]).await?;
        let done = "DELETE FROM notices WHERE recipient_id = $1 AND site_id = $2 AND alarm_id = $3 AND version = $4";
        for notice in told {
            tx.execute(done, notice).await?;
        }
    }
    Ok(tx.commit().await?)
}
