//! An alarm for each site that a stage has set aside. It is no stage's work, as that might be the one that failed.

use std::{collections::BTreeMap, time::Duration};

use domain::time::now;
use emissions::alarm::{Change, SITE_SET_ASIDE};
use pipeline::SetAside;
use runtime::{Context, telemetry};
use store::params;

use super::Recorder;

store::row!(
    struct OpenAlarm {
        site_id: String,
        message: String,
    }
);

pub fn start(context: &Context, recorder: Recorder) {
    context.every("reporting sites that are set aside", Duration::from_secs(1), move |context| async move {
        report(&context, recorder).await
    });
}

async fn report(context: &Context, recorder: Recorder) -> anyhow::Result<()> {
    let rows = SetAside::all(&context.db).await?;
    let mut messages = BTreeMap::new();
    for of_site in rows.chunk_by(|a, b| a.site_id == b.site_id) {
        messages.insert(of_site[0].site_id.clone(), message(of_site));
    }
    telemetry::gauge("vocfleet.sites.set_aside", "Sites that a stage goes on without")
        .record(messages.len() as f64, &[]);
    let change = Change { kind: SITE_SET_ASIDE.to_owned(), raised: now(), time: now(), ..Change::default() };
    let mut changes = Vec::new();
    let open = "SELECT {columns} FROM alarms WHERE cleared IS NULL AND kind = $1";
    for alarm in context.db.fetch::<OpenAlarm>(open, params![SITE_SET_ASIDE]).await? {
        match messages.get(&alarm.site_id) {
            None => changes.push((alarm.site_id, Change { cleared: Some(now()), ..change.clone() })),
            Some(message) if *message == alarm.message => _ = messages.remove(&alarm.site_id),
            Some(_) => {}
        }
    }
    for (site_id, message) in messages {
        changes.push((site_id, Change { message, ..change.clone() }));
    }

    // One site's alarm that cannot be written must not keep back the others'.
    let mut result = Ok(());
    for (site_id, change) in changes {
        let group_id = context.sites.current(&site_id).await?.map(|site| site.group.clone()).unwrap_or_default();
        result = result.and(recorder.record_alone(&context.db, &site_id, &group_id, &change).await);
    }
    Ok(result?)
}

fn message(rows: &[SetAside]) -> String {
    let mut stages_by_cause: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for row in rows {
        stages_by_cause.entry(&row.cause).or_default().push(&row.stage);
    }
    let causes: Vec<_> =
        stages_by_cause.iter().map(|(cause, stages)| format!("{}: {cause}", stages.join(", "))).collect();
    format!(
        "{}. The site's data is kept, and is worked through once this is mended; `vocfleet site resume {}` gives up \
         what cannot be",
        causes.join("; "),
        rows[0].site_id
    )
}
