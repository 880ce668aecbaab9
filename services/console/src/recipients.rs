//! Who is told of alarms.

use api::v1::{self, WebhookFormat};
use axum::{
    Form,
    extract::{Path, Query},
    response::Redirect,
};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    failure::Failure,
    session::User,
    view::{self, Done, Section},
};

const PATH: &str = "/alarms/recipients";
const FORMATS: [(WebhookFormat, &str); 4] = [
    (WebhookFormat::Slack, "Slack"),
    (WebhookFormat::Teams, "Microsoft Teams"),
    (WebhookFormat::GoogleChat, "Google Chat"),
    (WebhookFormat::Json, "JSON"),
];

pub async fn page(user: User, Query(done): Query<Done>) -> Result<Markup, Failure> {
    let recipients = user.api.alarms().list_recipients(v1::ListRecipientsRequest {}).await?.into_inner().recipients;
    let content = html! {
        h1 { "Who is told of alarms" }
        (done)
        section.card.flush {
            @if recipients.is_empty() { p.empty { "Nobody yet: alarms show only in this console." } } @else {
                table {
                    thead { tr {
                        th { "Address" } th { "Format" } th { "Sites" } th { "Alarms" } th { span.unseen { "Actions" } }
                    } }
                    tbody { @for recipient in &recipients { (row(recipient)) } }
                }
            }
        }
        form.card method="post" action=(PATH) {
            h2 { "Add a recipient" }
            div.fields {
                label { "Email address or webhook URL" input type="text" name="address" required; }
                label {
                    "Webhook format"
                    select name="format" {
                        option value=(i32::from(WebhookFormat::Unspecified)) { "Automatic" }
                        @for (format, name) in FORMATS { option value=(i32::from(format)) { (name) } }
                    }
                }
                label { "Only this group" input type="text" name="group" placeholder="Every group"; }
                label { "Only this site (its ID)" input type="text" name="site" placeholder="Every site"; }
            }
            label.check { input type="checkbox" name="critical_only" value="true"; "Only critical alarms" }
            div { button.primary { "Add recipient" } }
        }
    };
    Ok(view::page(&user, Section::Alarms, "Recipients", content))
}

fn row(recipient: &v1::Recipient) -> Markup {
    let action = |name: &str| format!("{PATH}/{}/{name}", recipient.recipient_id);
    let format = FORMATS.into_iter().find(|(format, _)| *format == recipient.format());
    html! {
        tr {
            td {
                b { (recipient.address) }
                @if recipient.waiting > 0 { small.warning { (recipient.waiting) " waiting: " (recipient.last_error) } }
            }
            td data-label="Format" { (format.map_or("Email", |(_, name)| name)) }
            td data-label="Sites" {
                @match (recipient.site_id.as_str(), recipient.group_id.as_str()) {
                    ("", "") => "All",
                    ("", group) => { "Group " (group) },
                    (site, _) => (site),
                }
            }
            td data-label="Alarms" { @if recipient.critical_only { "Critical" } @else { "All" } }
            td.end { div.actions {
                form method="post" action=(action("test")) { button { "Send a test" } }
                form method="post" action=(action("remove")) { button { "Remove" } }
            } }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Addition {
    address: String,
    group: String,
    site: String,
    critical_only: bool,
    format: i32,
}

pub async fn add(user: User, Form(form): Form<Addition>) -> Result<Redirect, Failure> {
    let request = v1::AddRecipientRequest {
        site_id: form.site.trim().to_owned(),
        group_id: form.group.trim().to_owned(),
        address: form.address.trim().to_owned(),
        critical_only: form.critical_only,
        format: form.format,
    };
    user.api.alarms().add_recipient(request).await?;
    Ok(Done::redirect(PATH, "saved"))
}

pub async fn test(user: User, Path(recipient_id): Path<String>) -> Result<Redirect, Failure> {
    user.api.alarms().test_recipient(v1::TestRecipientRequest { recipient_id }).await?;
    Ok(Done::redirect(PATH, "delivered"))
}

pub async fn remove(user: User, Path(recipient_id): Path<String>) -> Result<Redirect, Failure> {
    user.api.alarms().remove_recipient(v1::RemoveRecipientRequest { recipient_id }).await?;
    Ok(Done::redirect(PATH, "saved"))
}
