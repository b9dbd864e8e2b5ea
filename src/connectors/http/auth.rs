//! Makes the `Authorization` header of a source's requests, and renews it when it expires.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::settings::{Auth, OAuth2, Settings};
use super::transport::{Transport, build_client};
use crate::error::{Error, Result};

/// Keeps the `Authorization` header that all requests of a source share.
pub struct Authorizer<'a> {
    settings: &'a Settings,
    current: Mutex<Option<Authorization>>,
}

struct Authorization {
    header: HeaderValue,
    /// When the header has to be renewed, if ever.
    expires_at: Option<Instant>,
}

impl<'a> Authorizer<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, current: Mutex::default() }
    }

    /// The header to send, or `None` if the source has no `auth`. The header is renewed first if
    /// it has expired, or if it is the one that the server has just `refused`.
    pub async fn header(
        &self,
        transport: &Transport<'_>,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        let Some(auth) = &self.settings.auth else { return Ok(None) };
        let mut current = self.current.lock().await;
        if let Some(Authorization { header, expires_at }) = &*current
            && Some(header) != refused
            && expires_at.is_none_or(|expiry| Instant::now() < expiry)
        {
            return Ok(Some(header.clone()));
        }
        let renewed = match auth {
            Auth::Bearer(token) => {
                let token = token.expose_secret().trim();
                let token = token.strip_prefix("Bearer ").unwrap_or(token);
                Authorization {
                    header: secret_header(transport, "Bearer", token)?,
                    expires_at: None,
                }
            }
            Auth::Basic { username, password } => {
                let header = basic_header(transport, username, password.expose_secret())?;
                Authorization { header, expires_at: None }
            }
            Auth::Oauth2(oauth2) => self
                .request_token(transport, oauth2)
                .await
                .map_err(|error| error.within("cannot get a token"))?,
        };
        Ok(Some(current.insert(renewed).header.clone()))
    }

    /// Gets a token by OAuth 2's client credentials grant. The standard puts the client's secret in
    /// a header, but some servers accept it only in the form, so that is tried second.
    async fn request_token(
        &self,
        transport: &Transport<'_>,
        oauth2: &OAuth2,
    ) -> Result<Authorization> {
        let url =
            Url::parse(&oauth2.token_url).map_err(|_| Error::new("`token_url` is not a URL"))?;
        let client = build_client(&url, self.settings, true)?;
        let scope = oauth2.scope.join(" ");
        let id = oauth2.client_id.as_str();
        let secret = oauth2.client_secret.expose_secret();
        let mut form = vec![("grant_type", "client_credentials")];
        if !scope.is_empty() {
            form.push(("scope", scope.as_str()));
        }
        form.extend(oauth2.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let post = async |form: &[(&str, &str)], header: Option<HeaderValue>| {
            let mut request =
                client.post(url.clone()).header(ACCEPT, "application/json").form(form);
            if let Some(header) = header {
                request = request.headers(HeaderMap::from_iter([(AUTHORIZATION, header)]));
            }
            let request =
                request.build().map_err(|_| Error::new("`token_url` is not a web address"))?;
            transport.send_with_retries(&client, &request).await
        };
        let encode =
            |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let requested_at = Instant::now();
        let basic = basic_header(transport, &encode(id), &encode(secret))?;
        let mut response = post(&form, Some(basic)).await?;
        if matches!(response.status.as_u16(), 400 | 401 | 403) {
            form.extend([("client_id", id), ("client_secret", secret)]);
            response = post(&form, None).await?;
        }
        if !response.status.is_success() {
            return Err(response.status_error(&transport.secrets()).hint("check `auth.oauth2`"));
        }
        let granted: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = granted["access_token"].as_str().ok_or_else(|| {
            Error::new("the response has no `access_token`").hint("check `token_url`")
        })?;
        let seconds =
            granted["expires_in"].as_f64().or_else(|| granted["expires_in"].as_str()?.parse().ok());
        // The token is renewed a little early, so that it does not expire while a request is in
        // flight.
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds * 0.9).ok());
        Ok(Authorization {
            header: secret_header(transport, "Bearer", token)?,
            expires_at: lifetime.and_then(|lifetime| requested_at.checked_add(lifetime)),
        })
    }
}

fn basic_header(transport: &Transport<'_>, name: &str, password: &str) -> Result<HeaderValue> {
    secret_header(transport, "Basic", &BASE64_STANDARD.encode(format!("{name}:{password}")))
}

/// Builds the header's value, and adds `credential` to the secrets that are redacted.
fn secret_header(transport: &Transport<'_>, scheme: &str, credential: &str) -> Result<HeaderValue> {
    transport.add_secret(credential);
    let mut header = HeaderValue::from_str(&format!("{scheme} {credential}")).map_err(|_| {
        Error::new("the token contains characters that are not allowed in an HTTP header")
            .hint("copy it again")
    })?;
    header.set_sensitive(true);
    Ok(header)
}
