//! The way to the mail server.

use anyhow::{Context, ensure};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{Mailbox, SinglePart},
    transport::smtp::extension::ClientId,
};
use reqwest::Url;
use runtime::setting;

use super::Message;

pub struct MailServer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl MailServer {
    pub fn new(url: Url) -> anyhow::Result<Self> {
        let local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let encrypted = url.scheme() == "smtps" || url.query() == Some("tls=required");
        ensure!(
            url.password().is_none() || encrypted || local,
            "VOCFLEET_SMTP_URL has a password, so it needs smtps:// or ?tls=required"
        );
        let mut transport =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).context("VOCFLEET_SMTP_URL")?;
        let from: Mailbox = setting("VOCFLEET_MAIL_FROM")?.context("VOCFLEET_SMTP_URL needs VOCFLEET_MAIL_FROM")?;
        // lettre greets with the URL's path, and without one as [127.0.0.1], which some relays refuse.
        if url.path().trim_matches('/').is_empty() {
            transport = transport.hello_name(ClientId::Domain(ascii_domain(&from.email)));
        }
        Ok(Self { transport: transport.build(), from })
    }

    pub async fn send(&self, to: Address, message: &Message) -> anyhow::Result<()> {
        let id = format!("<{}@{}>", hex::encode(rand::random::<[u8; 16]>()), ascii_domain(&self.from.email));
        let mail = lettre::Message::builder()
            .from(self.from.clone())
            .to(to.into())
            .message_id(Some(id))
            .subject(format!("[vocfleet] {}", message.subject))
            .singlepart(SinglePart::plain(message.body()))?;
        self.transport.send(mail).await?;
        Ok(())
    }
}

/// A greeting must be ASCII, and the parser of URLs knows how to encode an international name.
fn ascii_domain(address: &Address) -> String {
    let url = Url::parse(&format!("https://{}", address.domain())).ok();
    url.as_ref().and_then(Url::domain).unwrap_or(address.domain()).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_international_domain_is_encoded() {
        assert_eq!(ascii_domain(&"kim@bücher.example".parse().unwrap()), "xn--bcher-kva.example");
    }
}
