//! Which form a webhook's messages take.

use api::v1::WebhookFormat;
use reqwest::Url;
use serde_json::Value;

use super::{Message, chat};

/// Each counts with its subdomains. logic.azure.com is left out: Teams has moved off it, and a Logic App may well
/// read our own JSON.
const CHAT_HOSTS: [(&str, WebhookFormat); 7] = [
    ("hooks.slack.com", WebhookFormat::Slack),
    ("hooks.slack-gov.com", WebhookFormat::Slack),
    ("api.powerplatform.com", WebhookFormat::Teams),
    ("webhook.office.com", WebhookFormat::Teams),
    ("outlook.office.com", WebhookFormat::Teams),
    ("outlook.office365.com", WebhookFormat::Teams),
    ("chat.googleapis.com", WebhookFormat::GoogleChat),
];

/// The format that was chosen, or else the one that the URL's host is known to need.
pub fn resolve(chosen: WebhookFormat, url: &Url) -> WebhookFormat {
    if chosen != WebhookFormat::Unspecified {
        return chosen;
    }
    let host = url.domain().unwrap_or_default().trim_end_matches('.');
    let known = CHAT_HOSTS.iter().find(|(domain, _)| host == *domain || host.ends_with(&format!(".{domain}")));
    match known {
        // Slack's workflows share the host of its incoming webhooks, but take fields of their owner's choosing.
        Some((_, WebhookFormat::Slack)) if !url.path().starts_with("/services/") => WebhookFormat::Json,
        Some((_, format)) => *format,
        None => WebhookFormat::Json,
    }
}

pub fn payload(format: WebhookFormat, message: &Message) -> Value {
    match format {
        WebhookFormat::Unspecified | WebhookFormat::Json => message.json(),
        WebhookFormat::Slack => chat::fit(message, chat::slack),
        WebhookFormat::Teams => chat::fit(message, chat::teams),
        WebhookFormat::GoogleChat => chat::fit(message, chat::google_chat),
    }
}

#[cfg(test)]
mod tests {
    use WebhookFormat::*;

    use super::*;

    #[test]
    fn a_well_known_host_decides_unless_a_format_was_chosen() {
        for (url, expected) in [
            ("https://hooks.slack.com/services/T0/B0/secret", Slack),
            ("https://hooks.slack.com/triggers/T0/1/secret", Json),
            ("https://default0.2d.environment.api.powerplatform.com:443/powerautomate/automations", Teams),
            ("https://shop.webhook.office.com/webhookb2/secret", Teams),
            ("https://prod-1.westus.logic.azure.com/workflows/secret", Json),
            ("https://Chat.GoogleApis.com./v1/spaces/A/messages?key=secret", GoogleChat),
            ("https://chat.googleapis.com.example.com/", Json),
            ("https://mywebhook.office.com/", Json),
            ("https://example.com/hooks.slack.com/services/", Json),
            ("http://127.0.0.1/", Json),
        ] {
            let url = url.parse().unwrap();
            assert_eq!(resolve(Unspecified, &url), expected, "{url}");
            assert_eq!(resolve(Json, &url), Json);
            assert_eq!(resolve(Teams, &url), Teams);
        }
    }
}
