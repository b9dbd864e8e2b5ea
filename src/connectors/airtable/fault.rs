//! Airtable's error responses: what each means, and whether the call may have written.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use url::Url;

use crate::error::{Error, ErrorKind};
use crate::http::{Client, NoResponse, Response};
use crate::text::clip;

pub type Fault = crate::http::Fault<Cause>;

/// Why a call failed. Something may have been written only if the cause is `Unclear` or `NotFound`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    RateLimit,
    /// The workspace has used up its monthly API calls.
    Quota,
    /// The server was not reached, or it said that a retry is safe. Holds the wait that it asked for, if any.
    Unavailable(Option<Duration>),
    OffsetExpired,
    BadRecordList,
    BodyTooLarge,
    /// A cell is wrong.
    BadData,
    /// A record that is written or linked to is not there.
    NoSuchRecord,
    /// The token has no access, or the thing does not exist. Airtable responds the same way to both.
    Forbidden,
    NotFound,
    /// The token's user lacks the role, or the table is synced or restricted.
    NotPermitted,
    /// Anything else that the server turned down before it did any work.
    Refused,
    /// The response, or the lack of one, does not show whether the call took effect.
    Unclear,
}

pub fn parse<T: DeserializeOwned>(response: &Response, client: &Client) -> Result<T, Fault> {
    if response.status != 200 {
        return Err(of_response(response, client));
    }
    serde_json::from_slice(&response.body).map_err(|cause| {
        let cause = client.redact(&cause.to_string());
        let message =
            format!("the response of {} is not Airtable's: {}", client.root(), clip(&cause, 200));
        Fault { cause: Cause::Unclear, error: Error::new(message).hint(CHECK_ADDRESS) }
    })
}

const CHECK_ADDRESS: &str = "check the network and `api_base_url`";

pub fn of_no_response(no_response: &NoResponse, server: &Url) -> Fault {
    let cause =
        if no_response.may_have_arrived { Cause::Unclear } else { Cause::Unavailable(None) };
    Fault { cause, error: no_response.error(server, CHECK_ADDRESS) }
}

fn of_response(response: &Response, client: &Client) -> Fault {
    let (kind, message) = kind_and_message(&response.body);
    let (cause, hint) = match (response.status, kind.as_str()) {
        (429, "PUBLIC_API_BILLING_LIMIT_EXCEEDED") => (
            Cause::Quota,
            "the workspace's monthly API calls are spent: wait for the new month, or change its plan",
        ),
        (429, _) => (
            Cause::RateLimit,
            "something else is calling this base too: try later, or raise `request_interval_ms`",
        ),
        (503, "RETRIABLE_ERROR") => (Cause::Unavailable(response.retry_after), "try again later"),
        (401, _) => (
            Cause::Refused,
            "the token is wrong or revoked: check AIRTABLE_TOKEN, or `token` in the config. It is the long text that Airtable shows once, not the token's id",
        ),
        (403, "INVALID_PERMISSIONS") => (
            Cause::NotPermitted,
            "the table is synced from elsewhere, or the token's user may not edit it or one of its fields",
        ),
        (403, _) => (Cause::Forbidden, ""),
        (404, _) => (Cause::NotFound, ""),
        (413, _) => (Cause::BodyTooLarge, "shorten the record's longest cells"),
        (422, "LIST_RECORDS_ITERATOR_NOT_AVAILABLE") => (Cause::OffsetExpired, "try again"),
        (422, "INVALID_RECORDS") => (Cause::BadRecordList, "try a smaller `batch_size`"),
        (422, "TOO_MANY_RECORDS_IN_BASE" | "LIMIT_CHECK_TOO_MANY_RECORDS_IN_TABLE") => {
            (Cause::Refused, "the base is full: delete records, or change the workspace's plan")
        }
        (422, "INVALID_REQUEST_UNKNOWN") => {
            (Cause::Refused, "try again; if the error persists, Airtable's API has changed")
        }
        (422, "ROW_DOES_NOT_EXIST") => (Cause::NoSuchRecord, "plan again"),
        (422, "UNKNOWN_FIELD_NAME") => (Cause::Refused, "a field was just deleted: plan again"),
        (422, _) => (Cause::BadData, "fix the source or the field, and plan again"),
        (300..400, _) => {
            (Cause::Refused, "redirects are not followed: set `api_base_url` to the final address")
        }
        (400..500, _) if response.status != 408 => (Cause::Refused, CHECK_ADDRESS),
        _ => (Cause::Unclear, "try again later"),
    };
    let detail = client.redact(format!("{kind}: {message}").trim_matches([':', ' ']));
    let message = format!("Airtable returned {} {}", response.status, clip(&detail, 300));
    Fault { cause, error: Error::new(message.trim_end()).hint(hint) }
}

impl Fault {
    /// Turns the fault into the error "cannot `what`". If access was denied, the hint names `scope`.
    pub fn while_trying(self, what: &str, scope: &str) -> Error {
        let error = self.error.within(format!("cannot {what}"));
        match self.cause {
            Cause::Forbidden | Cause::NotFound => error.of_kind(ErrorKind::MissingScope).hint(
                format!("check `base_id`, and that the token has this base and the scope {scope}"),
            ),
            _ => error,
        }
    }
}

/// Extracts the type and message from any of Airtable's four shapes of error. Both are empty for any other
/// body, such as a proxy's error page.
fn kind_and_message(body: &[u8]) -> (String, String) {
    let body: Json = serde_json::from_slice(body).unwrap_or_default();
    let first = |pointers: &[&str]| {
        pointers
            .iter()
            .find_map(|pointer| body.pointer(pointer)?.as_str())
            .unwrap_or_default()
            .to_owned()
    };
    (
        first(&["/error/type", "/error", "/errors/0/error"]),
        first(&["/error/message", "/errors/0/message"]),
    )
}
