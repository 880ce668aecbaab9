//! Email and webhooks.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, anyhow, ensure};
use api::v1::WebhookFormat;
use reqwest::Url;
use runtime::setting;
use tokio::sync::OnceCell;

use super::{Message, format, mail::MailServer};

const PATIENCE: Duration = Duration::from_secs(20);
/// A Teams connector answers 200 even when it drops a message, and has these words in the body.
const TEAMS_REFUSAL: &str = "returned HTTP error";

pub enum Address {
    Mail(lettre::Address),
    Webhook(Url),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let webhook = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let address = webhook.map(Self::Webhook).or_else(|| text.parse().ok().map(Self::Mail));
        (address.filter(|_| text.len() <= 2000 && !text.contains(char::is_control)))
            .ok_or("the address is neither an email address nor an http or https URL")
    }
}

/// Shows no more of a webhook than its origin, as the rest is often a secret.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mail(address) => address.fmt(formatter),
            Self::Webhook(url) => url.origin().ascii_serialization().fmt(formatter),
        }
    }
}

pub struct Courier {
    mail: Option<MailServer>,
    /// Made on first use, as it needs the system's certificates.
    web: OnceCell<reqwest::Client>,
}

impl Courier {
    pub const NO_MAIL: &str = "no mail server is set: give the historian VOCFLEET_SMTP_URL and VOCFLEET_MAIL_FROM";

    pub fn from_env() -> anyhow::Result<Self> {
        // Another part of the process may have been first.
        runtime::tls_provider().install_default().ok();
        let mail = setting("VOCFLEET_SMTP_URL")?.map(MailServer::new).transpose()?;
        Ok(Self { mail, web: OnceCell::new() })
    }

    pub fn sends_mail(&self) -> bool {
        self.mail.is_some()
    }

    pub(super) async fn send(&self, address: &str, chosen: WebhookFormat, message: &Message) -> anyhow::Result<()> {
        let sending = async {
            match address.parse().map_err(|cause| anyhow!("{cause}"))? {
                Address::Mail(to) => self.mail.as_ref().context(Self::NO_MAIL)?.send(to, message).await,
                Address::Webhook(url) => self.post(url, chosen, message).await,
            }
        };
        tokio::time::timeout(PATIENCE, sending).await.context("no answer")?
    }

    async fn post(&self, url: Url, chosen: WebhookFormat, message: &Message) -> anyhow::Result<()> {
        let format = format::resolve(chosen, &url);
        // A redirect would take the call to a host that nobody chose.
        let client = || async { reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build() };
        let request = self.web.get_or_try_init(client).await?.post(url).json(&format::payload(format, message));
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        ensure!(status.is_success(), "the webhook answered {status}");
        if format == WebhookFormat::Teams {
            let answer = response.chunk().await.map_err(reqwest::Error::without_url)?.unwrap_or_default();
            ensure!(!String::from_utf8_lossy(&answer).contains(TEAMS_REFUSAL), "Teams refused the message");
        }
        Ok(())
    }
}
