//! Reads a whole response, and turns it into a document or an error.

use encoding_rs::Encoding;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::check_bytes;
use crate::formats::{Document, Format, Layout};
use crate::secrets::Secrets;
use crate::text::clip;

pub struct Response {
    pub status: StatusCode,
    pub head: ResponseHead,
    pub body: Vec<u8>,
}

/// What a response has besides its body. Paging still needs this once the body is a document.
pub struct ResponseHead {
    /// The URL that responded, after any redirects.
    pub url: Url,
    pub headers: HeaderMap,
    /// Whether the status says that the body is meant to be empty.
    pub is_without_content: bool,
}

impl ResponseHead {
    pub fn get(&self, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Response {
    /// Turns the body into a document called `name`. The `Content-Type` supplies the format and the
    /// encoding if `layout` does not. Fails if the body is a web page.
    pub fn into_document(self, name: &str, mut layout: Layout) -> Result<(ResponseHead, Document)> {
        let content_type = self.head.get(CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let charset =
            content_type.split_once("charset=").map(|(_, name)| name.trim_matches(['"', ' ', ';']));
        layout.encoding =
            layout.encoding.or_else(|| Encoding::for_label_no_replacement(charset?.as_bytes()));
        layout.format = layout.format.or(format_of(&content_type));
        layout.is_tsv = content_type.contains("tab-separated");
        let document = Document { name: name.to_owned(), bytes: self.body.into(), layout };
        if is_web_page(document.content(), &content_type) {
            return Err(Error::new("the response is a web page, not data")
                .hint("it may be a login page: check `url` and the credentials"));
        }
        Ok((self.head, document))
    }

    /// The error for a response whose status is a failure. It quotes the start of the body, with
    /// `secrets` redacted, unless the body is a web page.
    pub fn status_error(&self, secrets: &Secrets) -> Error {
        let Self { status, body, head } = self;
        let is_web_page =
            is_web_page(body.trim_ascii_start(), head.get(CONTENT_TYPE).unwrap_or_default());
        let detail = if is_web_page {
            String::new()
        } else {
            secrets.redact(&String::from_utf8_lossy(body))
        };
        let detail = detail.split_whitespace().take(300).collect::<Vec<_>>().join(" ");
        let message = format!("the server returned {status}: {}", clip(&detail, 300));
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

/// The format that a lower-case `Content-Type` names.
fn format_of(content_type: &str) -> Option<Format> {
    if content_type.contains("ndjson") || content_type.contains("jsonl") {
        Some(Format::Jsonl)
    } else if content_type.contains("json") {
        Some(Format::Json)
    } else if content_type.contains("csv") || content_type.contains("tab-separated") {
        Some(Format::Csv)
    } else {
        None
    }
}

/// Sends the request once, and reads the whole response. The outer error means that the response is
/// over the size limit, which a retry would not fix. The inner error is a failure to send or
/// receive.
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
    let head = ResponseHead {
        url: response.url().clone(),
        headers: std::mem::take(response.headers_mut()),
        is_without_content: response.status() == StatusCode::NO_CONTENT,
    };
    Ok(Ok(Response { status: response.status(), head, body }))
}

/// Whether `content` is HTML. The `Content-Type` alone cannot decide this, because servers also
/// label data as HTML, and give XML any label.
fn is_web_page(content: &[u8], content_type: &str) -> bool {
    let start = String::from_utf8_lossy(&content[..content.len().min(512)]).to_lowercase();
    let is_labelled = content_type.contains("html") && !start.starts_with("<?xml");
    start.starts_with('<')
        && (is_labelled || start.contains("<!doctype html") || start.contains("<html"))
}
