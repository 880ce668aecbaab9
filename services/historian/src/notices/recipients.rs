//! The calls that say who is told.

use api::{
    request,
    v1::{self, WebhookFormat},
};
use runtime::{Caller, Context, audit};
use store::params;
use tonic::Status;

use super::{Courier, Message, courier::Address, format};
use crate::calls::sites_of_group;

store::row!(
    struct Listed {
        recipient_id: String,
        site_id: String,
        group_id: String,
        address: String,
        critical_only: bool,
        last_error: String,
        waiting: u32,
        format: Option<String>,
    }
);

const SELECT: &str = "SELECT recipient_id, site_id, group_id, address, critical_only, last_error, format,
                      (SELECT COUNT(*) FROM notices WHERE notices.recipient_id = recipients.recipient_id) AS waiting
                      FROM recipients LEFT JOIN recipient_formats USING (recipient_id)";

/// Without a stored choice, or with one that only a later release knows, the host decides.
fn parse_format(stored: Option<&str>) -> WebhookFormat {
    stored.and_then(WebhookFormat::from_str_name).unwrap_or(WebhookFormat::Unspecified)
}

pub(super) async fn chosen_format(context: &Context, id: &str) -> store::Result<WebhookFormat> {
    let select = "SELECT format FROM recipient_formats WHERE recipient_id = $1";
    let stored: Option<String> = context.db.fetch_optional(select, params![id]).await?;
    Ok(parse_format(stored.as_deref()))
}

fn describe(row: &Listed) -> v1::Recipient {
    let address = row.address.parse::<Address>();
    let format = match &address {
        Ok(Address::Webhook(url)) => format::resolve(parse_format(row.format.as_deref()), url),
        _ => WebhookFormat::Unspecified,
    };
    v1::Recipient {
        recipient_id: row.recipient_id.clone(),
        site_id: row.site_id.clone(),
        group_id: row.group_id.clone(),
        address: address.map(|address| address.to_string()).unwrap_or_default(),
        critical_only: row.critical_only,
        last_error: row.last_error.clone(),
        waiting: row.waiting,
        format: format.into(),
    }
}

async fn is_in_scope(context: &Context, caller: &Caller, recipient: &v1::Recipient) -> Result<bool, Status> {
    let site = context.sites.current(&recipient.site_id).await?;
    Ok(site.map_or_else(|| caller.scope.covers_group(&recipient.group_id), |site| caller.scope.covers(&site)))
}

/// A recipient within the caller's scope, with its whole address.
async fn find(context: &Context, caller: &Caller, id: &str) -> Result<(v1::Recipient, String), Status> {
    match context.db.fetch_optional(&format!("{SELECT} WHERE recipient_id = $1"), params![id]).await? {
        Some(row) if is_in_scope(context, caller, &describe(&row)).await? => Ok((describe(&row), row.address)),
        None if caller.scope.is_everything() => Err(Status::not_found(format!("there is no recipient {id:.80?}"))),
        _ => Err(Status::permission_denied("the token's scope has no such recipient")),
    }
}

pub async fn add(
    context: &Context,
    courier: &Courier,
    caller: &Caller,
    asked: v1::AddRecipientRequest,
) -> Result<v1::Recipient, Status> {
    let v1::AddRecipientRequest { site_id, group_id, address, critical_only, format } = &asked;
    match (site_id.as_str(), group_id.as_str()) {
        ("", "") if caller.scope.is_everything() => {}
        ("", "") => {
            return Err(Status::permission_denied("the token's scope is not the whole fleet: name a site or group"));
        }
        ("", group_id) => drop(sites_of_group(context, caller, group_id, 1).await?),
        (site_id, group_id) => {
            context.site_for(caller, site_id).await?;
            if !group_id.is_empty() {
                return Err(request::invalid("name a site or a group, not both"));
            }
        }
    }
    let address = address.trim();
    let format = WebhookFormat::try_from(*format).map_err(|_| request::invalid("the format is unknown"))?;
    match address.parse().map_err(request::invalid)? {
        Address::Mail(_) if format != WebhookFormat::Unspecified => {
            return Err(request::invalid("only a webhook has a format"));
        }
        Address::Mail(_) if !courier.sends_mail() => return Err(Status::failed_precondition(Courier::NO_MAIL)),
        Address::Webhook(_) if !caller.scope.is_everything() => {
            return Err(Status::permission_denied(
                "a webhook needs an admin of every site, since the centre will call it",
            ));
        }
        _ => {}
    }
    let mut tx = context.db.begin().await?;
    let add = "INSERT INTO recipients
               (recipient_id, site_id, group_id, address, critical_only, next_attempt, failures, last_error)
               VALUES ($1, $2, $3, $4, $5, 0, 0, '') ON CONFLICT (site_id, group_id, address)
               DO UPDATE SET critical_only = excluded.critical_only RETURNING recipient_id";
    let new_id = hex::encode(rand::random::<[u8; 6]>());
    let id: String = tx.fetch_one(add, params![new_id, site_id, group_id, address, *critical_only]).await?;
    let choose = "INSERT INTO recipient_formats (recipient_id, format) VALUES ($1, $2)
                  ON CONFLICT (recipient_id) DO UPDATE SET format = excluded.format";
    tx.execute(choose, params![&id, format.as_str_name()]).await?;
    let recipient = describe(&tx.fetch_one(&format!("{SELECT} WHERE recipient_id = $1"), params![id]).await?);
    log(tx, caller, "added", &recipient).await?;
    Ok(recipient)
}

pub async fn remove(context: &Context, caller: &Caller, id: &str) -> Result<(), Status> {
    let (recipient, _) = find(context, caller, id).await?;
    let mut tx = context.db.begin().await?;
    for table in ["recipients", "recipient_formats", "notices"] {
        tx.execute(&format!("DELETE FROM {table} WHERE recipient_id = $1"), params![id]).await?;
    }
    Ok(log(tx, caller, "removed", &recipient).await?)
}

async fn log(mut tx: store::Transaction, caller: &Caller, deed: &str, recipient: &v1::Recipient) -> store::Result<()> {
    let summary = &format!("{deed} the alarm recipient {} ({})", recipient.recipient_id, recipient.address);
    let change = audit::Change { who: &caller.who, site_id: &recipient.site_id, summary, ..Default::default() };
    audit::log(&mut tx, change).await?;
    tx.commit().await
}

pub async fn list(context: &Context, caller: &Caller) -> Result<Vec<v1::Recipient>, Status> {
    let mut recipients = Vec::new();
    for row in context.db.fetch(&format!("{SELECT} ORDER BY group_id, site_id, address"), params![]).await? {
        let recipient = describe(&row);
        if is_in_scope(context, caller, &recipient).await? {
            recipients.push(recipient);
        }
    }
    Ok(recipients)
}

pub async fn test(context: &Context, courier: &Courier, caller: &Caller, id: &str) -> Result<(), Status> {
    let (recipient, address) = find(context, caller, id).await?;
    let sent = courier.send(&address, recipient.format(), &Message::test()).await;
    sent.map_err(|error| Status::failed_precondition(format!("the message was not delivered: {error:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipient_stored_without_a_format_gets_its_hosts() {
        let row = Listed {
            recipient_id: "old".to_owned(),
            site_id: String::new(),
            group_id: String::new(),
            address: "https://chat.googleapis.com/v1/spaces/A/messages".to_owned(),
            critical_only: false,
            last_error: String::new(),
            waiting: 0,
            format: None,
        };
        assert_eq!(describe(&row).format(), WebhookFormat::GoogleChat);
    }
}
