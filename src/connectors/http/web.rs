//! Sends a source's requests: paced, tried again, and with credentials for one host only.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use url::Url;

use super::Settings;
use super::auth::Login;
use super::request::Request;
use super::response::{Response, exchange};
use crate::connectors::substitution::Substitution;
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::http::{self, LONGEST_WAIT, Limiter, retry};
use crate::model::{Event, Events};
use crate::secrets::Secrets;

/// The waits before each new try, where the server names none.
const RETRIES: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_millis(750),
    Duration::from_secs(2),
    Duration::from_secs(5),
];
const MAX_REDIRECTS: usize = 10;

pub struct Web<'a> {
    pub(super) settings: &'a Settings,
    pub(super) login: Login,
    root: Url,
    client: reqwest::Client,
    limiter: Limiter,
    /// Grows by each token that is granted.
    secrets: Mutex<Secrets>,
    events: &'a Events,
}

impl<'a> Web<'a> {
    pub fn new(settings: &'a Settings, secrets: &Secrets, events: &'a Events) -> Result<Self> {
        let root = settings.root().ok_or_else(|| Error::new("`url` cannot be read"))?;
        let has_credentials = secrets.has_credentials() || settings.auth.is_some();
        Ok(Self {
            client: client(&root, settings, has_credentials)
                .map_err(|error| secrets.redact_error(error))?,
            settings,
            root,
            login: Login::default(),
            limiter: Limiter::default(),
            secrets: Mutex::new(secrets.clone()),
            events,
        })
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn keep_secret(&self, credential: &str) {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner).add(credential);
    }

    /// The answer about one record; `None` if its status says that there is no data.
    pub async fn answer(&self, substitution: Substitution<'_>) -> Result<Option<Document>> {
        let request = Request::new(self.settings, substitution)?;
        let name = request.name();
        let response = self.send(&request).await.map_err(|error| error.within(&name))?;
        if self.settings.no_data_statuses.contains(&response.status.as_u16()) {
            return Ok(None);
        }
        self.accept(response, &name)
            .map(|(_, document)| Some(document))
            .map_err(|error| error.within(&name))
    }

    /// The last response, whatever its status.
    pub(super) async fn send(&self, request: &Request) -> Result<Response> {
        let mut request = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.authorised(&request).await?;
            let location = response.head.get(LOCATION).filter(|_| response.status.is_redirection());
            let Some(url) = location.and_then(|location| request.url.join(location).ok()) else {
                return Ok(response);
            };
            request = request.redirected(url, matches!(response.status.as_u16(), 307 | 308));
            if request.url.origin() != self.root.origin() {
                self.check_elsewhere(&request)?;
                request.headers.clear();
            }
        }
        Err(Error::new("its redirects never end").hint("check `url` and the credentials"))
    }

    /// A download may be on another host, which gets nothing from the config.
    fn check_elsewhere(&self, request: &Request) -> Result<()> {
        let url = &request.url;
        let is_safe = if http::is_loopback(url) {
            http::is_loopback(&self.root)
        } else {
            url.scheme() == "https"
        };
        if is_safe && request.body().is_none() && !self.secrets().are_in(url.as_str()) {
            return Ok(());
        }
        Err(Error::new(format!(
            "it is redirected to {}, which is not followed",
            url.origin().ascii_serialization()
        ))
        .hint("if the data is there, put that address into `url`"))
    }

    async fn authorised(&self, request: &Request) -> Result<Response> {
        let send = async |authorization: Option<&HeaderValue>| {
            let mut headers = request.headers.clone();
            headers.extend(authorization.map(|value| (AUTHORIZATION, value.clone())));
            let mut built = reqwest::Request::new(request.method.clone(), request.url.clone());
            (*built.headers_mut(), *built.body_mut()) = (headers, request.body().map(Into::into));
            self.send_with_retries(&self.client, &built).await
        };
        if request.url.origin() != self.root.origin() {
            return send(None).await;
        }
        let authorization = self.authorization(None).await?;
        let response = send(authorization.as_ref()).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.authorization(authorization.as_ref()).await? {
            renewed if renewed == authorization => Ok(response),
            renewed => send(renewed.as_ref()).await,
        }
    }

    /// Tries again after a 429, a 5xx or a broken exchange.
    pub(super) async fn send_with_retries(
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
        let mut waits = RETRIES.into_iter();
        let wait_after = |result: &Result<reqwest::Result<Response>>| match result.as_ref().ok()? {
            Ok(response) if self.is_temporary(response) => self.wait_after(response, waits.next()?),
            Err(cause) if !cause.is_builder() => waits.next(),
            _ => None,
        };
        retry(attempt, wait_after).await?.map_err(|cause| {
            let why =
                if cause.is_timeout() { "timed out".to_owned() } else { http::root_cause(&cause) };
            Error::new(format!("no whole response came: {why}"))
                .hint("check `url`, or try again later")
        })
    }

    /// How long this request waits before its next attempt. `None` if the server asks for too long a wait.
    fn wait_after(&self, response: &Response, usual: Duration) -> Option<Duration> {
        let retry_after = http::retry_after(&response.head.headers);
        let time = retry_after.unwrap_or(usual);
        if time > LONGEST_WAIT {
            return None;
        }
        if time > Duration::from_secs(1) {
            (self.events)(Event::Waiting {
                reason: "the source turned a request away".to_owned(),
                time: Some(time),
            });
        }
        if retry_after.is_none() && response.status != StatusCode::TOO_MANY_REQUESTS {
            return Some(time);
        }
        // A rate limit holds for the other requests too, so the limiter does the waiting.
        self.limiter.pause(time);
        Some(Duration::ZERO)
    }

    /// Whether the response tells of a trouble that time may fix. GitHub says so with a 403.
    fn is_temporary(&self, Response { status, head, .. }: &Response) -> bool {
        let is_limited = *status == StatusCode::TOO_MANY_REQUESTS
            || (*status == StatusCode::FORBIDDEN && http::retry_after(&head.headers).is_some());
        (is_limited || status.is_server_error())
            && !self.settings.no_data_statuses.contains(&status.as_u16())
    }
}

pub(super) fn client(
    root: &Url,
    settings: &Settings,
    has_credentials: bool,
) -> Result<reqwest::Client> {
    if has_credentials && !http::is_private(root) {
        let host = root.origin().ascii_serialization();
        return Err(Error::new(format!(
            "refusing to send credentials to {host} without encryption"
        ))
        .hint("use https; plain http is for 127.0.0.1 and localhost only"));
    }
    http::build(http::builder(root, settings.timeout()).read_timeout(settings.timeout()))
}
