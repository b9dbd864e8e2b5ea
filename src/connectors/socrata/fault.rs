//! Socrata's error responses: what each means, and whether the call may have written.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use url::Url;

use crate::error::Error;
use crate::http::{Client, NoResponse, Response};
use crate::text::clip;

pub type Fault = crate::http::Fault<Cause>;

/// Why a call failed. Something may have been written only if the cause is `Saved`, `Unavailable`, `Unclear`
/// or `BadData`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The server was not reached, is throttling calls, or is still working on the dataset.
    Busy,
    BadData,
    TooLarge,
    Missing,
    Refused,
    /// The error came after the rows were saved.
    Saved,
    /// No replica has the dataset. This is normal for a while after the dataset is created.
    Unavailable,
    /// The response, or the lack of one, does not show whether the call took effect.
    Unclear,
}

const CHECK_DOMAIN: &str = "check the network and `domain`";

pub fn parse<T: DeserializeOwned>(response: &Response) -> Result<T, Fault> {
    serde_json::from_slice(&response.body)
        .map_err(|_| new(Cause::Unclear, "the response is not Socrata's", response, CHECK_DOMAIN))
}

/// The request id as a suffix for an error message, or an empty string. Socrata's support asks for this id.
pub fn request_id(response: &Response) -> String {
    let id = response.headers.get("x-socrata-requestid").and_then(|id| id.to_str().ok());
    id.map(|id| format!(" (request id {})", clip(id, 64))).unwrap_or_default()
}

pub fn new(cause: Cause, message: &str, response: &Response, hint: &str) -> Fault {
    Fault { cause, error: Error::new(format!("{message}{}", request_id(response))).hint(hint) }
}

/// The fault for a call that Socrata accepted but was not seen to finish.
pub fn unfinished(response: &Response) -> Fault {
    new(
        Cause::Unclear,
        "Socrata accepted the call, and has not finished it",
        response,
        "try again later",
    )
}

pub fn of_no_response(no_response: &NoResponse, server: &Url) -> Fault {
    let cause = if no_response.may_have_arrived { Cause::Unclear } else { Cause::Busy };
    Fault { cause, error: no_response.error(server, CHECK_DOMAIN) }
}

pub fn of_response(response: &Response, client: &Client) -> Fault {
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    let code = body["code"].as_str().or(body["errorCode"].as_str()).unwrap_or_default();
    let message = body["message"].as_str().unwrap_or_default();
    let (cause, hint) = match response.status {
        _ if message.starts_with("Row data was saved") => {
            (Cause::Saved, "`plan` shows whether anything is missing")
        }
        401 | 403 if message.contains("app_token") => (
            Cause::Refused,
            "the app token is wrong: check SOCRATA_APP_TOKEN or `app_token`, or leave it out; it is not the API key",
        ),
        403 if code != "authentication_required" => (
            Cause::Refused,
            "the API key's user has no right to do this: ask the dataset's owner, or check the key",
        ),
        401 | 403 => (
            Cause::Refused,
            "the API key is wrong or revoked: check SOCRATA_KEY_ID and SOCRATA_KEY_SECRET, or `key_id` and `key_secret`",
        ),
        404 => (Cause::Missing, "check `domain` and `dataset`"),
        409 | 429 => (Cause::Busy, "try again later; an app token raises the rate limit"),
        413 => (Cause::TooLarge, "shorten the row's longest cells"),
        400 if code.contains("column-not-found") || code.contains("no-such-column") => {
            (Cause::Refused, "a column was just deleted: plan again")
        }
        400 | 422 => (Cause::BadData, "fix what Socrata's message names, and apply again"),
        300..400 => {
            (Cause::Refused, "redirects are not followed: set `domain` to the final address")
        }
        400..500 if response.status != 408 => (Cause::Refused, CHECK_DOMAIN),
        503 => (Cause::Unavailable, "try again later, or raise `timeout_ms`"),
        _ => (Cause::Unclear, "try again later"),
    };
    let detail = client.redact(format!("{code}: {message}").trim_matches([':', ' ']));
    new(
        cause,
        format!("Socrata returned {} {}", response.status, clip(&detail, 300)).trim_end(),
        response,
        hint,
    )
}

impl Fault {
    pub fn while_trying(self, what: &str) -> Error {
        self.error.within(format_args!("cannot {what}"))
    }
}
