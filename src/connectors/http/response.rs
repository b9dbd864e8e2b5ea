//! A response: read whole, and taken for data only if it is.

use encoding_rs::Encoding;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use url::Url;

use super::web::Web;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::check_bytes;
use crate::formats::{Document, Format};
use crate::text::clip;

pub struct Response {
    pub status: StatusCode,
    pub head: Head,
    pub body: Vec<u8>,
}

pub struct Head {
    /// After any redirects.
    pub url: Url,
    pub headers: HeaderMap,
    /// Whether the status says that the body is meant to be empty.
    pub is_without_content: bool,
}

impl Head {
    pub fn get(&self, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Web<'_> {
    /// Fails unless the response is whole data.
    pub(super) fn accept(&self, response: Response, name: &str) -> Result<(Head, Document)> {
        if !matches!(response.status.as_u16(), 200 | 201 | 203 | 204) {
            return Err(self.refusal(&response));
        }
        let kind = response.head.get(CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let mut layout = self.settings.layout();
        let charset =
            kind.split_once("charset=").map(|(_, name)| name.trim_matches(['"', ' ', ';']));
        layout.encoding =
            layout.encoding.or_else(|| Encoding::for_label_no_replacement(charset?.as_bytes()));
        layout.format = layout.format.or(match () {
            () if kind.contains("ndjson") || kind.contains("jsonl") => Some(Format::Jsonl),
            () if kind.contains("json") => Some(Format::Json),
            () if kind.contains("csv") || kind.contains("tab-separated") => Some(Format::Csv),
            () => None,
        });
        let document = Document { name: name.to_owned(), bytes: response.body.into(), layout };
        if is_web_page(document.content(), &kind) {
            return Err(Error::new("the response is a web page, not data")
                .hint("it may be a login page: check `url` and the credentials"));
        }
        Ok((response.head, document))
    }

    pub(super) fn refusal(&self, Response { status, body, head }: &Response) -> Error {
        let is_web_page =
            is_web_page(body.trim_ascii_start(), head.get(CONTENT_TYPE).unwrap_or_default());
        let said = if is_web_page {
            String::new()
        } else {
            self.secrets().redact(&String::from_utf8_lossy(body))
        };
        let said = said.split_whitespace().take(300).collect::<Vec<_>>().join(" ");
        let message = format!("the server returned {status}: {}", clip(&said, 300));
        let kind = if *status == StatusCode::NOT_FOUND {
            ErrorKind::NeedsSourceSetting
        } else {
            ErrorKind::Other
        };
        Error::new(message.trim_end_matches([':', ' '])).of_kind(kind).hint(match status.as_u16() {
            401 | 403 => "check the credentials",
            404 => {
                "check `url`; if this means that there is no data, set `no_data_statuses: [404]`"
            }
            429 => "try again later, or set `request_interval_ms`",
            500.. => "try again later",
            _ => "check the request's settings",
        })
    }
}

/// The outer error is a response past the limit, which no new try would fix.
pub async fn exchange(
    client: &reqwest::Client,
    request: reqwest::Request,
) -> Result<reqwest::Result<Response>> {
    let mut response = match client.execute(request).await {
        Ok(response) => response,
        Err(cause) => return Ok(Err(cause)),
    };
    check_bytes(response.content_length().unwrap_or(0) as usize)?;
    let mut body = Vec::new();
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => body.extend_from_slice(&chunk),
            Ok(None) => break,
            Err(cause) => return Ok(Err(cause)),
        }
        check_bytes(body.len())?;
    }
    let head = Head {
        url: response.url().clone(),
        headers: std::mem::take(response.headers_mut()),
        is_without_content: response.status() == StatusCode::NO_CONTENT,
    };
    Ok(Ok(Response { status: response.status(), head, body }))
}

/// Servers also label data as HTML, and XML as anything.
fn is_web_page(content: &[u8], kind: &str) -> bool {
    let start = String::from_utf8_lossy(&content[..content.len().min(512)]).to_lowercase();
    let is_labelled = kind.contains("html") && !start.starts_with("<?xml");
    start.starts_with('<')
        && (is_labelled || start.contains("<!doctype html") || start.contains("<html"))
}
