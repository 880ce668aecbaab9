//! Email and webhooks.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, anyhow, ensure};
use reqwest::Url;
use runtime::setting;
use tokio::sync::OnceCell;

use super::{Message, mail::MailServer};

const PATIENCE: Duration = Duration::from_secs(20);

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

    pub(super) async fn send(&self, address: &str, message: &Message) -> anyhow::Result<()> {
        let sending = async {
            match address.parse().map_err(|cause| anyhow!("{cause}"))? {
                Address::Mail(to) => self.mail.as_ref().context(Self::NO_MAIL)?.send(to, message).await,
                Address::Webhook(url) => self.post(url, message).await,
            }
        };
        tokio::time::timeout(PATIENCE, sending).await.context("no answer")?
    }

    async fn post(&self, url: Url, message: &Message) -> anyhow::Result<()> {
        // A redirect would take the call to a host that nobody chose.
        let client = || async { reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build() };
        let request = self.web.get_or_try_init(client).await?.post(url).json(&message.json());
        let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "the webhook answered {status}");
        Ok(())
    }
}
