//! Sends a source's requests and follows their redirects. Credentials go to the source's host only.

use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use url::Url;

use super::Settings;
use super::auth::Authorizer;
use super::request::Request;
use super::response::{Response, ResponseHead};
use super::transport::{Transport, build_client};
use crate::connectors::substitution::Substitution;
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::http;
use crate::model::Events;
use crate::secrets::Secrets;

const MAX_REDIRECTS: usize = 10;

/// The client for one `http` source.
pub struct ApiClient<'a> {
    pub(super) settings: &'a Settings,
    /// The scheme, host and port of the source's `url`.
    root: Url,
    client: reqwest::Client,
    transport: Transport<'a>,
    authorizer: Authorizer<'a>,
}

impl<'a> ApiClient<'a> {
    pub fn new(settings: &'a Settings, secrets: &Secrets, events: &'a Events) -> Result<Self> {
        let root = settings.root().ok_or_else(|| Error::new("`url` cannot be read"))?;
        let has_credentials = secrets.has_credentials() || settings.auth.is_some();
        Ok(Self {
            client: build_client(&root, settings, has_credentials)
                .map_err(|error| secrets.redact_error(error))?,
            settings,
            root,
            transport: Transport::new(settings, secrets, events),
            authorizer: Authorizer::new(settings),
        })
    }

    /// The config's secrets, and the tokens that have been granted so far.
    pub fn secrets(&self) -> Secrets {
        self.transport.secrets()
    }

    /// Gets the `Authorization` header now, so that a failed login is reported once and not for
    /// every request.
    pub async fn log_in(&self) -> Result<()> {
        match self.authorizer.header(&self.transport, None).await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.secrets().redact_error(error)),
        }
    }

    /// Sends the lookup for one record. `None` if the response's status is in `no_data_statuses`.
    pub async fn look_up(&self, substitution: Substitution<'_>) -> Result<Option<Document>> {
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

    /// Turns a response into a document called `name`. Fails unless the response holds complete
    /// data.
    pub(super) fn accept(
        &self,
        response: Response,
        name: &str,
    ) -> Result<(ResponseHead, Document)> {
        if !matches!(response.status.as_u16(), 200 | 201 | 203 | 204) {
            return Err(response.status_error(&self.secrets()));
        }
        response.into_document(name, self.settings.layout())
    }

    /// Sends the request and follows its redirects. Returns the last response, whatever its status.
    pub(super) async fn send(&self, request: &Request) -> Result<Response> {
        let mut request = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_authorized(&request).await?;
            if !response.status.is_redirection() {
                return Ok(response);
            }
            let location = response.head.get(LOCATION);
            let Some(url) = location.and_then(|location| request.url.join(location).ok()) else {
                return Ok(response);
            };
            request = request.redirected(url, matches!(response.status.as_u16(), 307 | 308));
            if request.url.origin() != self.root.origin() {
                self.check_foreign_redirect(&request)?;
                request.headers.clear();
            }
        }
        Err(Error::new("its redirects never end").hint("check `url` and the credentials"))
    }

    /// Checks a redirect to another host, as for a download. That host must get nothing from the
    /// config, so the request may have no body, and no secret in its URL.
    fn check_foreign_redirect(&self, request: &Request) -> Result<()> {
        let url = &request.url;
        let is_safe = if http::is_loopback(url) {
            http::is_loopback(&self.root)
        } else {
            url.scheme() == "https"
        };
        if is_safe && request.body().is_none() && !self.secrets().occur_in(url.as_str()) {
            return Ok(());
        }
        Err(Error::new(format!(
            "it is redirected to {}, which is not followed",
            url.origin().ascii_serialization()
        ))
        .hint("if the data is there, put that address into `url`"))
    }

    /// Sends the request, with an `Authorization` header if it goes to the source's own host. After
    /// a 401, renews the header and, if that changed it, sends the request once more.
    async fn send_authorized(&self, request: &Request) -> Result<Response> {
        let send = async |authorization: Option<&HeaderValue>| {
            let mut headers = request.headers.clone();
            if let Some(value) = authorization {
                headers.insert(AUTHORIZATION, value.clone());
            }
            let mut built = reqwest::Request::new(request.method.clone(), request.url.clone());
            *built.headers_mut() = headers;
            *built.body_mut() = request.body().map(Into::into);
            self.transport.send_with_retries(&self.client, &built).await
        };
        if request.url.origin() != self.root.origin() {
            return send(None).await;
        }
        let authorization = self.authorizer.header(&self.transport, None).await?;
        let response = send(authorization.as_ref()).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.authorizer.header(&self.transport, authorization.as_ref()).await? {
            renewed if renewed == authorization => Ok(response),
            renewed => send(renewed.as_ref()).await,
        }
    }
}
