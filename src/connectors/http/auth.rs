//! The `Authorization` of a source's requests.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::settings::{Auth, OAuth2};
use super::web::{Web, client};
use crate::error::{Error, Result};

/// The header in use, and when it has to be renewed.
#[derive(Default)]
pub struct Login(Mutex<Option<(HeaderValue, Option<Instant>)>>);

impl Web<'_> {
    pub async fn log_in(&self) -> Result<()> {
        self.authorization(None).await.map(drop).map_err(|error| self.secrets().redact_error(error))
    }

    /// Renewed if it has run out, or is the one that was just `refused`.
    pub(super) async fn authorization(
        &self,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        let Some(auth) = &self.settings.auth else { return Ok(None) };
        let mut login = self.login.0.lock().await;
        let is_good = |(header, until): &&(HeaderValue, Option<Instant>)| {
            Some(header) != refused && until.is_none_or(|until| Instant::now() < until)
        };
        if let Some((header, _)) = login.as_ref().filter(is_good) {
            return Ok(Some(header.clone()));
        }
        let new = match auth {
            Auth::Bearer(token) => {
                let token = token.expose_secret().trim();
                (self.header("Bearer", token.strip_prefix("Bearer ").unwrap_or(token))?, None)
            }
            Auth::Basic { username, password } => {
                (self.basic(username, password.expose_secret())?, None)
            }
            Auth::Oauth2(oauth2) => {
                self.grant(oauth2).await.map_err(|error| error.within("cannot get a token"))?
            }
        };
        Ok(Some(login.insert(new).0.clone()))
    }

    fn basic(&self, name: &str, password: &str) -> Result<HeaderValue> {
        self.header("Basic", &BASE64_STANDARD.encode(format!("{name}:{password}")))
    }

    fn header(&self, scheme: &str, credential: &str) -> Result<HeaderValue> {
        self.keep_secret(credential);
        let mut header =
            HeaderValue::from_str(&format!("{scheme} {credential}")).map_err(|_| {
                Error::new("the token holds characters that no token has").hint("copy it again")
            })?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// The standard has the client's secret in a header, and some servers take it only in the form.
    async fn grant(&self, oauth2: &OAuth2) -> Result<(HeaderValue, Option<Instant>)> {
        let url =
            Url::parse(&oauth2.token_url).map_err(|_| Error::new("`token_url` is not a URL"))?;
        let (client, scope) = (client(&url, self.settings, true)?, oauth2.scope.join(" "));
        let (id, secret) = (oauth2.client_id.as_str(), oauth2.client_secret.expose_secret());
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
        form.extend(oauth2.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let post = async |form: &[(&str, &str)], header: Option<HeaderValue>| {
            let request = client.post(url.clone()).header(ACCEPT, "application/json").form(form);
            let request =
                request.headers(header.map(|it| (AUTHORIZATION, it)).into_iter().collect());
            let request =
                request.build().map_err(|_| Error::new("`token_url` is not a web address"))?;
            self.send_with_retries(&client, &request).await
        };
        let [encoded_id, encoded_secret] = [id, secret]
            .map(|it| url::form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
        let asked_at = Instant::now();
        let mut response = post(&form, Some(self.basic(&encoded_id, &encoded_secret)?)).await?;
        if matches!(response.status.as_u16(), 400 | 401 | 403) {
            form.extend([("client_id", id), ("client_secret", secret)]);
            response = post(&form, None).await?;
        }
        if !response.status.is_success() {
            return Err(self.refusal(&response).hint("check `auth.oauth2`"));
        }
        let granted: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = granted["access_token"].as_str().ok_or_else(|| {
            Error::new("the response has no `access_token`").hint("check `token_url`")
        })?;
        let seconds =
            granted["expires_in"].as_f64().or_else(|| granted["expires_in"].as_str()?.parse().ok());
        // A little early, so that it does not run out on the way.
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds * 0.9).ok());
        Ok((self.header("Bearer", token)?, life.and_then(|life| asked_at.checked_add(life))))
    }
}
