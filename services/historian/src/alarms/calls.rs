//! The calls that list and acknowledge alarms.

use std::collections::HashMap;

use api::{
    micros, request,
    v1::{self, AlarmFilter},
};
use domain::Micros;
use emissions::alarm::{BACKUP_RESTORED, CENTRAL_OUTAGE};
use runtime::{Caller, Context, audit};
use store::{Value, params};
use tonic::Status;

use super::{
    StoredAlarm,
    revisions::{IS_WITHDRAWN, StoredRevision},
};
use crate::{chain::ledger, one_line};

pub async fn list(
    context: &Context,
    caller: &Caller,
    asked: v1::ListAlarmsRequest,
) -> Result<v1::ListAlarmsResponse, Status> {
    let mut values = Vec::new();
    let mut bind = |value: Value| {
        values.push(value);
        format!("${}", values.len())
    };
    let mut wanted = vec![match asked.filter() {
        AlarmFilter::Unspecified | AlarmFilter::Open => "a.cleared IS NULL".to_owned(),
        AlarmFilter::Unacknowledged => format!("a.acknowledged IS NULL AND NOT {IS_WITHDRAWN}"),
        AlarmFilter::All => "TRUE".to_owned(),
    }];
    if !asked.site_id.is_empty() {
        context.site_for(caller, &asked.site_id).await?;
        wanted.push(format!("a.site_id IN ('', {})", bind(asked.site_id.as_str().into())));
    }
    if !asked.group_id.is_empty() {
        wanted.push(format!("(a.site_id = '' OR group_id = {})", bind(asked.group_id.as_str().into())));
    }
    if !caller.scope.is_everything() {
        let mut list = |ids: &[String]| ids.iter().map(|id| format!(", {}", bind(id.into()))).collect::<String>();
        let (sites, groups) = (list(&caller.scope.sites), list(&caller.scope.groups));
        wanted.push(format!("(a.site_id IN (''{sites}) OR group_id IN (''{groups}))"));
        wanted.push(format!("(a.site_id <> '' OR a.kind = {})", bind(CENTRAL_OUTAGE.into())));
    }
    if !asked.page_token.is_empty() {
        let (raised, site_id, alarm_id) =
            page_start(&asked.page_token).ok_or(request::invalid("the page token is damaged"))?;
        let place = [bind(raised.into()), bind(site_id.into()), bind(alarm_id.into())].join(", ");
        wanted.push(format!("(a.raised, a.site_id, a.alarm_id) < ({place})"));
    }
    let size = if asked.page_size == 0 { 1000 } else { asked.page_size.min(50_000) };
    let page = format!(
        "FROM alarms AS a LEFT JOIN sites USING (site_id) WHERE {}
         ORDER BY a.raised DESC, a.site_id DESC, a.alarm_id DESC LIMIT {}",
        wanted.join(" AND "),
        bind(size.into())
    );
    let alarms = context.db.fetch(&format!("SELECT {{columns}} {page}"), values.clone()).await?;
    let mut alarms: Vec<_> = alarms.into_iter().map(StoredAlarm::describe).collect();
    let revisions = format!(
        "SELECT {{columns}} FROM alarm_revisions JOIN (SELECT a.site_id, a.alarm_id {page}) AS listed
         USING (site_id, alarm_id) ORDER BY revision_id"
    );
    add_revisions(&mut alarms, context.db.fetch(&revisions, values).await?);
    let place = |alarm: &v1::Alarm| format!("{}/{}/{}", micros(alarm.raise_time), alarm.site_id, alarm.alarm_id);
    Ok(v1::ListAlarmsResponse { next_page_token: request::next_page(&alarms, size as usize, place), alarms })
}

fn add_revisions(alarms: &mut [v1::Alarm], revisions: Vec<StoredRevision>) {
    if revisions.is_empty() {
        return;
    }
    let mut by_id: HashMap<_, _> =
        alarms.iter_mut().map(|alarm| ((alarm.site_id.clone(), alarm.alarm_id), alarm)).collect();
    for revision in revisions {
        if let Some(alarm) = by_id.get_mut(&(revision.site_id.clone(), revision.alarm_id)) {
            alarm.withdrawn |= revision.withdrawn;
            alarm.earlier_revisions.push(revision.describe());
        }
    }
}

fn page_start(token: &str) -> Option<(Micros, &str, i64)> {
    let (raised, rest) = token.split_once('/')?;
    let (site_id, alarm_id) = rest.split_once('/')?;
    Some((raised.parse().ok()?, site_id, alarm_id.parse().ok()?))
}

pub async fn acknowledge(
    context: &Context,
    caller: &Caller,
    asked: v1::AcknowledgeAlarmRequest,
) -> Result<v1::Alarm, Status> {
    let (site_id, id, who) = (asked.site_id.as_str(), asked.alarm_id, caller.who.as_str());
    if !(site_id.is_empty() && caller.scope.is_everything()) {
        context.site_for(caller, site_id).await?;
    }
    request::at_most("characters in the note", asked.note.chars().count(), 1000)?;
    let note = one_line(&asked.note);

    let mut tx = context.db.begin().await?;
    let mut links = ledger::open(&mut tx, &[site_id]).await?;
    // Nothing but a person's word can end the alarm after a restore.
    let acknowledge = "UPDATE alarms SET written = $3, acknowledged = $3, acknowledged_by = $4, note = $5,
                       cleared = CASE WHEN kind = $6 THEN $3 ELSE cleared END
                       WHERE site_id = $1 AND alarm_id = $2 AND acknowledged IS NULL";
    let first = tx.execute(acknowledge, params![site_id, id, links.written, who, &note, BACKUP_RESTORED]).await? == 1;
    let sql = "SELECT {columns} FROM alarms WHERE site_id = $1 AND alarm_id = $2";
    let alarm = tx.fetch_optional(sql, params![site_id, id]).await?.map(StoredAlarm::describe);
    let alarm = alarm.ok_or_else(|| Status::not_found(format!("site {site_id:?} has no alarm {id}")))?;
    if alarm.kind == BACKUP_RESTORED && caller.role != v1::Role::Admin {
        return Err(Status::permission_denied("this alarm needs the role admin, which alone can review tokens"));
    }
    if first {
        ledger::ALARM.note(&mut tx, &mut links, site_id, id).await?;
        links.finish(&mut tx).await?;
        let summary = format!("acknowledged alarm {id} ({}: {}) {note}", alarm.title, alarm.message);
        audit::log(&mut tx, audit::Change { who, site_id, summary: summary.trim_end(), ..Default::default() }).await?;
        tx.commit().await?;
    }
    Ok(alarm)
}
