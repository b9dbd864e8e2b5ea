//! Sends an alert by e-mail or to a webhook. Its detail may quote the source, and stays text.

use std::time::Duration;

use futures_util::future::Either;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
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

pub fn check(settings: &Notify) -> Result<()> {
    let email = settings.email.iter().try_for_each(|it| envelope(it).and(smtp_url(it)).map(drop));
    let webhook = settings.webhook.iter().try_for_each(|it| hook_url(it.expose_secret()).map(drop));
    email
        .and(webhook)
        .map_err(|error| error.within("notify").hint("no alert is sent until that is mended"))
}

fn envelope(settings: &Email) -> Result<MessageBuilder> {
    let address = |setting: &str, text: &str| {
        text.trim()
            .parse::<Mailbox>()
            .map_err(|_| Error::new(format!("`{setting}` is not an e-mail address")))
    };
    let from = Message::builder().from(address("from", &settings.from)?);
    settings.to.iter().try_fold(from, |message, to| Ok(message.to(address("to", to)?)))
}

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

fn hook_url(text: &str) -> Result<Url> {
    Url::parse(text.trim())
        .ok()
        .filter(http::is_private)
        .ok_or_else(|| Error::new("`webhook` must be an https address"))
}

async fn mail(settings: &Email, alert: &Alert) -> Result<()> {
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

async fn post(url: &str, alert: &Alert) -> Result<()> {
    let url = hook_url(url)?;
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
