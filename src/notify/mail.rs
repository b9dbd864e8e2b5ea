//! An alert as a plain-text e-mail.

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use secrecy::ExposeSecret;
use url::Url;

use super::{headline, next_step};
use crate::config::Email;
use crate::error::{Error, Result};
use crate::http;
use crate::model::Alert;
use crate::render::safe;
use crate::secrets::Secrets;

pub fn check(settings: &Email) -> Result<()> {
    envelope(settings).and(smtp_url(settings)).map(drop)
}

pub async fn send(settings: &Email, alert: &Alert) -> Result<()> {
    let body =
        format!("{}\n\n{}\n\n    {}\n", safe(&alert.detail), next_step(alert), alert.command);
    let message =
        envelope(settings)?.subject(headline(alert)).header(ContentType::TEXT_PLAIN).body(body);
    let message = message.map_err(|cause| Error::new(cause.to_string()))?;

    let url = smtp_url(settings)?;
    let failed = |cause: lettre::transport::smtp::Error| {
        Error::new(Secrets::of_url(url.as_str()).redact(&cause.to_string()))
    };
    let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(failed)?;
    transport.build::<Tokio1Executor>().send(message).await.map(drop).map_err(failed)
}

/// Starts a message with its sender, its recipients and a Message-ID. Large providers refuse mail that has no id.
fn envelope(settings: &Email) -> Result<MessageBuilder> {
    let address = |setting: &str, text: &str| {
        text.trim()
            .parse::<Mailbox>()
            .map_err(|_| Error::new(format!("`{setting}` is not an e-mail address")))
    };
    let from = address("from", &settings.from)?;
    let id = format!("<{:032x}@{}>", fastrand::u128(..), from.email.domain());
    let message = Message::builder().message_id(Some(id)).from(from);
    settings.to.iter().try_fold(message, |message, to| Ok(message.to(address("to", to)?)))
}

/// Parses `smtp_url`. Plain `smtp` to another machine is made to require TLS.
fn smtp_url(settings: &Email) -> Result<Url> {
    let url = Url::parse(settings.smtp_url.expose_secret().trim()).ok();
    let mut url = url.filter(|url| matches!(url.scheme(), "smtp" | "smtps") && url.has_host()).ok_or_else(|| {
        Error::new("`smtp_url` must be like smtps://user:password@host, with the password percent-encoded")
    })?;

    if url.scheme() == "smtp" && !http::is_loopback(&url) {
        url.set_query(Some("tls=required"));
    }
    Ok(url)
}
