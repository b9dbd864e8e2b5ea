//! Sends an alert by e-mail or to a webhook. Its detail may quote the source, and stays text.

use std::time::Duration;

use futures_util::future::Either;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use secrecy::ExposeSecret;
use serde_json::json;
use url::Url;

use crate::config::{Email, Notify, Secrets};
use crate::error::{Error, Result};
use crate::http;
use crate::model::{Alert, Channel, Condition};
use crate::render::safe;

const TIMEOUT: Duration = Duration::from_secs(20);

pub fn channels(settings: &Notify) -> impl Iterator<Item = Channel> {
    let email = settings.email.as_ref().map(|_| Channel::Email);
    email.into_iter().chain(settings.webhook.as_ref().map(|_| Channel::Webhook))
}

/// A channel that has left the config counts as served.
pub async fn send(settings: &Notify, channel: Channel, alert: &Alert) -> Result<()> {
    let (name, sending) = match channel {
        Channel::Email => {
            ("e-mail", settings.email.as_ref().map(|it| Either::Left(mail(it, alert))))
        }
        Channel::Webhook => (
            "webhook",
            settings.webhook.as_ref().map(|url| Either::Right(post(url.expose_secret(), alert))),
        ),
    };
    let Some(sending) = sending else { return Ok(()) };
    let sent = tokio::time::timeout(TIMEOUT, sending)
        .await
        .unwrap_or_else(|_| Err(Error::new("timed out")));
    sent.map_err(|error| {
        error
            .within(format_args!("cannot send an alert by {name}"))
            .hint("check `notify`; the next pass tries again")
    })
}

fn headline(alert: &Alert) -> String {
    let state = match alert.state {
        Condition::Ok => "has recovered".to_owned(),
        Condition::Held => "is held for approval".to_owned(),
        other => format!("is {}", other.name()),
    };
    format!("rowplan: {} {state}", safe(&alert.sync))
}

fn next_step(alert: &Alert) -> &'static str {
    match alert.state {
        Condition::Ok => "Nothing needs doing. To look:",
        Condition::Held => "Nothing was written. If this is what you want:",
        Condition::Failing | Condition::Partial => "To see all of it:",
        Condition::Paused => "To start it again:",
    }
}

async fn mail(settings: &Email, alert: &Alert) -> Result<()> {
    let address = |setting: &str, text: &str| {
        text.trim()
            .parse::<Mailbox>()
            .map_err(|_| Error::new(format!("`{setting}` is not an e-mail address")))
    };
    let mut message =
        Message::builder().from(address("from", &settings.from)?).subject(headline(alert));
    for to in &settings.to {
        message = message.to(address("to", to)?);
    }
    let body =
        format!("{}\n\n{}\n\n    {}\n", safe(&alert.detail), next_step(alert), alert.command);
    let message = message
        .header(ContentType::TEXT_PLAIN)
        .body(body)
        .map_err(|cause| Error::new(cause.to_string()))?;

    let malformed = || {
        Error::new(
            "`smtp_url` must be like smtps://user:password@host, with the password percent-encoded",
        )
    };
    let mut url = Url::parse(settings.smtp_url.expose_secret().trim()).map_err(|_| malformed())?;
    if url.scheme() == "smtp" && !http::is_loopback(&url) {
        url.set_query(Some("tls=required"));
    }
    let transport =
        AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| malformed())?;
    let sent = transport.build::<Tokio1Executor>().send(message).await;
    sent.map(drop)
        .map_err(|cause| Error::new(Secrets::of_url(url.as_str()).redact(&cause.to_string())))
}

async fn post(url: &str, alert: &Alert) -> Result<()> {
    let url = Url::parse(url.trim()).ok().filter(http::is_private);
    let url = url.ok_or_else(|| Error::new("`webhook` must be an https address"))?;
    // Slack's own three marks, and the `@` that other chats take for a mention.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let detail = escaped(&safe(&alert.detail)).replace('@', "@\u{200b}");
    let text = format!(
        "{}\n{detail}\n{} `{}`",
        escaped(&headline(alert)),
        next_step(alert),
        escaped(&alert.command)
    );
    let body =
        json!({ "text": text, "sync": alert.sync, "state": alert.state, "command": alert.command });
    let reply = http::build(http::builder(&url, TIMEOUT))?.post(url).json(&body).send().await;
    match reply.map_err(|cause| Error::new(http::root_cause(&cause.without_url())))?.status() {
        status if status.is_success() => Ok(()),
        status => Err(Error::new(format!("the server answered {status}"))),
    }
}
