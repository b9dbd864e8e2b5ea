//! Sends alerts, by e-mail or to a webhook, and the heartbeat. An alert may quote data from the source, which
//! is escaped so that it stays plain text.

mod mail;
mod webhook;

use std::time::Duration;

use secrecy::ExposeSecret;

use crate::config::{Config, Notify};
use crate::error::{Error, Result};
use crate::model::{Alert, Channel, Condition};
use crate::render::safe;

const TIMEOUT: Duration = Duration::from_secs(20);

pub fn channels(settings: &Notify) -> impl Iterator<Item = Channel> {
    let email = settings.email.as_ref().map(|_| Channel::Email);
    email.into_iter().chain(settings.webhook.as_ref().map(|_| Channel::Webhook))
}

/// The config's `notify` settings. Fails if they could not be parsed, or if an address in them is not valid.
pub fn validated_settings(config: &Config) -> Result<&Notify> {
    let settings = config.notify.as_ref().map_err(Error::clone)?;
    let check = || {
        if let Some(email) = &settings.email {
            mail::check(email)?;
        }
        for (setting, url) in [("webhook", &settings.webhook), ("heartbeat", &settings.heartbeat)] {
            if let Some(url) = url {
                webhook::parse(setting, url.expose_secret())?;
            }
        }
        Ok(settings)
    };
    check()
        .map_err(|error: Error| error.within("notify").hint("no alert is sent until that is fixed"))
}

/// Sends the alert on one channel. If that channel is no longer in the config, the alert counts as sent.
pub async fn send(settings: &Notify, channel: Channel, alert: &Alert) -> Result<()> {
    match (channel, &settings.email, &settings.webhook) {
        (Channel::Email, Some(email), _) => {
            deliver("an alert by e-mail", mail::send(email, alert)).await
        }
        (Channel::Webhook, _, Some(url)) => {
            deliver("an alert by webhook", webhook::post(url.expose_secret(), alert)).await
        }
        _ => Ok(()),
    }
}

pub async fn heartbeat(settings: &Notify) -> Result<()> {
    let Some(url) = &settings.heartbeat else { return Ok(()) };
    deliver("the heartbeat", webhook::ping(url.expose_secret())).await
}

async fn deliver(what: &str, sending: impl Future<Output = Result<()>>) -> Result<()> {
    let sent = tokio::time::timeout(TIMEOUT, sending).await;
    sent.unwrap_or_else(|_| Err(Error::new("timed out"))).map_err(|error| {
        error
            .within(format_args!("cannot send {what}"))
            .hint("check `notify`; the next pass tries again")
    })
}

fn headline(alert: &Alert) -> String {
    let state = match alert.state {
        Condition::Ok => "has recovered".to_owned(),
        Condition::Held => "is held for approval".to_owned(),
        Condition::Warning => "has a warning".to_owned(),
        other => format!("is {}", other.name()),
    };
    format!("rowplan: {} {state}", safe(&alert.sync))
}

/// The sentence that introduces the alert's command.
fn next_step(alert: &Alert) -> &'static str {
    match alert.state {
        Condition::Ok => "No action is needed. To see the details:",
        Condition::Held => "Nothing was written. If this is what you want:",
        Condition::Failing | Condition::Partial | Condition::Warning => "To see the details:",
        Condition::Paused | Condition::Overdue => "To start it again:",
    }
}
