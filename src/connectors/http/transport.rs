//! Sends one request at the source's pace, and retries it after a temporary failure.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::StatusCode;
use url::Url;

use super::Settings;
use super::response::{Response, exchange};
use crate::error::{Error, Result};
use crate::http::{self, LONGEST_WAIT, Limiter, retry};
use crate::model::{Event, Events};
use crate::secrets::Secrets;

/// The wait before each retry, if the server does not name one.
const RETRY_WAITS: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_millis(750),
    Duration::from_secs(2),
    Duration::from_secs(5),
];

/// What a source's requests for data and for tokens share: the rate limit, and the secrets to
/// redact.
pub struct Transport<'a> {
    settings: &'a Settings,
    limiter: Limiter,
    /// The config's secrets, and each credential that has been put into an `Authorization` header.
    secrets: Mutex<Secrets>,
    events: &'a Events,
}

impl<'a> Transport<'a> {
    pub fn new(settings: &'a Settings, secrets: &Secrets, events: &'a Events) -> Self {
        Self { settings, limiter: Limiter::default(), secrets: Mutex::new(secrets.clone()), events }
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn add_secret(&self, credential: &str) {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner).add(credential);
    }

    /// Sends the request, and retries it after a rate limit, a 5xx or a broken connection.
    pub async fn send_with_retries(
        &self,
        client: &reqwest::Client,
        request: &reqwest::Request,
    ) -> Result<Response> {
        let attempt = |_| async {
            let _permit = self.limiter.permit(self.settings.request_interval).await?;
            let copy = request
                .try_clone()
                .ok_or_else(|| Error::new("the request cannot be sent again"))?;
            exchange(client, copy).await
        };
        let mut waits = RETRY_WAITS.into_iter();
        let wait_after = |result: &Result<reqwest::Result<Response>>| match result.as_ref().ok()? {
            Ok(response) if self.is_temporary(response) => self.wait_after(response, waits.next()?),
            Err(cause) if !cause.is_builder() => waits.next(),
            _ => None,
        };
        retry(attempt, wait_after).await?.map_err(|cause| {
            let reason =
                if cause.is_timeout() { "timed out".to_owned() } else { http::root_cause(&cause) };
            Error::new(format!("no complete response arrived: {reason}"))
                .hint("check `url`, or try again later")
        })
    }

    /// How long this request waits before its next attempt. `None` if the server demands a wait
    /// longer than [`LONGEST_WAIT`].
    fn wait_after(&self, response: &Response, default_wait: Duration) -> Option<Duration> {
        let retry_after = http::retry_after(&response.head.headers);
        let time = retry_after.unwrap_or(default_wait);
        if time > LONGEST_WAIT {
            return None;
        }
        if time > Duration::from_secs(1) {
            (self.events)(Event::Waiting {
                reason: "the source is busy or failing".to_owned(),
                time: Some(time),
            });
        }
        if retry_after.is_none() && response.status != StatusCode::TOO_MANY_REQUESTS {
            return Some(time);
        }
        // A rate limit applies to the other requests too, so the limiter does the waiting.
        self.limiter.pause(time);
        Some(Duration::ZERO)
    }

    /// Whether the response is a failure that may go away by itself. GitHub reports its rate limit
    /// with a 403.
    fn is_temporary(&self, Response { status, head, .. }: &Response) -> bool {
        let is_limited = *status == StatusCode::TOO_MANY_REQUESTS
            || (*status == StatusCode::FORBIDDEN && http::retry_after(&head.headers).is_some());
        (is_limited || status.is_server_error())
            && !self.settings.no_data_statuses.contains(&status.as_u16())
    }
}

/// Builds a client for the server at `root`. Fails if credentials would travel unencrypted.
pub fn build_client(
    root: &Url,
    settings: &Settings,
    has_credentials: bool,
) -> Result<reqwest::Client> {
    if has_credentials && !http::is_encrypted_or_local(root) {
        let host = root.origin().ascii_serialization();
        return Err(Error::new(format!(
            "refusing to send credentials to {host} without encryption"
        ))
        .hint("use https; plain http is for 127.0.0.1 and localhost only"));
    }
    http::build(http::builder(root, settings.timeout()).read_timeout(settings.timeout()))
}
