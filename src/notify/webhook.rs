//! Posts an alert in the JSON format of its chat service, and sends the heartbeat's request.

use reqwest::RequestBuilder;
use serde_json::{Value as Json, json};
use url::Url;

use super::{TIMEOUT, headline, next_step};
use crate::error::{Error, Result};
use crate::http;
use crate::model::Alert;
use crate::render::safe;
use crate::text::clip;

/// Discord takes 2,000 characters, and the headline and the command have to fit as well.
const LONGEST_DISCORD_DETAIL: usize = 1200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Service {
    /// Also Mattermost, and any receiver that is not known.
    Slack,
    Discord,
    Teams,
    GoogleChat,
}

impl Service {
    /// Recognizes the service by the shape of the URL's path, which stays the same behind a proxy.
    fn of(url: &Url) -> Self {
        let path: Vec<&str> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let is_number = |id: &str| id.bytes().all(|byte| byte.is_ascii_digit());
        match path[..] {
            ["api", "webhooks", id, _] | ["api", _, "webhooks", id, _] if is_number(id) => {
                Self::Discord
            }
            ["webhookb2", ..] | [.., "triggers", _, "paths", "invoke"] => Self::Teams,
            ["v1", "spaces", _, "messages"] => Self::GoogleChat,
            _ => Self::Slack,
        }
    }
}

pub fn parse(setting: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(http::is_encrypted_or_local);
    url.ok_or_else(|| Error::new(format!("`{setting}` must be an https address")))
}

pub async fn post(url: &str, alert: &Alert) -> Result<()> {
    let url = parse("webhook", url)?;
    let body = body(Service::of(&url), alert);
    send(client(&url)?.post(url).json(&body)).await
}

pub async fn ping(url: &str) -> Result<()> {
    let url = parse("heartbeat", url)?;
    send(client(&url)?.get(url)).await
}

fn client(url: &Url) -> Result<reqwest::Client> {
    http::build(http::builder(url, TIMEOUT))
}

async fn send(request: RequestBuilder) -> Result<()> {
    let response = request.send().await;
    match response.map_err(|cause| Error::new(http::root_cause(&cause.without_url())))?.status() {
        status if status.is_success() => Ok(()),
        status => Err(Error::new(format!("the server returned {status}"))),
    }
}

fn body(service: Service, alert: &Alert) -> Json {
    let mut body = json!({ "text": slack_text(alert), "sync": alert.sync, "state": alert.state, "command": alert.command });
    match service {
        Service::Slack => body,
        // Google Chat refuses keys that it does not know.
        Service::GoogleChat => json!({ "text": body["text"] }),
        Service::Discord => {
            // In a code block, quoted data can add no link and no formatting.
            let detail = safe(&alert.detail).replace("``", "`\u{200b}`\u{200b}");
            let detail = clip(&detail, LONGEST_DISCORD_DETAIL);
            let content = format!(
                "{}\n```\n{detail}\n```\n{} `{}`",
                headline(alert),
                next_step(alert),
                alert.command
            );
            json!({ "content": clip(&content, 1999), "allowed_mentions": { "parse": [] } })
        }
        // The usual keys are kept, since the URL may belong to a user's own workflow, which has the same shape.
        Service::Teams => {
            body["type"] = "message".into();
            body["attachments"] = json!([{ "contentType": "application/vnd.microsoft.card.adaptive", "content": adaptive_card(alert) }]);
            body
        }
    }
}

fn slack_text(alert: &Alert) -> String {
    // Escapes Slack's three control characters, and the `@` that other chat services treat as a mention.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let detail = escaped(&safe(&alert.detail)).replace('@', "@\u{200b}");
    format!(
        "{}\n{detail}\n{} `{}`",
        escaped(&headline(alert)),
        next_step(alert),
        escaped(&alert.command)
    )
}

/// A `TextRun`, unlike a `TextBlock`, is not read as Markdown.
fn adaptive_card(alert: &Alert) -> Json {
    let runs = [
        json!({ "type": "TextRun", "text": headline(alert), "weight": "Bolder" }),
        json!({ "type": "TextRun", "text": safe(&alert.detail) }),
        json!({ "type": "TextRun", "text": next_step(alert) }),
        json!({ "type": "TextRun", "text": alert.command, "fontType": "Monospace" }),
    ];
    json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": runs.map(|run| json!({ "type": "RichTextBlock", "inlines": [run] })),
    })
}
