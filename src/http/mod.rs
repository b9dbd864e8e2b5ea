//! The shared HTTP client. It sends a secret only to that secret's host, and provides redaction, retries and
//! rate limiting.

mod fault;
mod limiter;
mod retry;

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{ClientBuilder, Method, RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

pub use fault::Fault;
pub use limiter::{Limiter, Limiters, Permit};
pub use retry::{Backoff, retry};

use crate::error::{Error, Result};

/// A server's `Retry-After` is capped at this.
pub const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// A client for one service. The token is sent only to root URLs that the config or the code names, never to
/// a URL that came from data. Redirects are not followed.
pub struct Client {
    inner: reqwest::Client,
    root: Url,
    /// The credentials, as each request carries them.
    headers: HeaderMap,
    secrets: Vec<SecretString>,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

/// A request that got no complete response.
pub struct NoResponse {
    /// Whether the request may have reached the server.
    pub may_have_arrived: bool,
    pub cause: String,
}

impl NoResponse {
    /// `unreachable_hint` is the hint for a server that was never reached.
    pub fn error(&self, server: &Url, unreachable_hint: &str) -> Error {
        let (what, hint) = if self.may_have_arrived {
            ("no response from", "try again; for a slow server, raise `timeout_ms`")
        } else {
            ("cannot reach", unreachable_hint)
        };
        Error::new(format!("{what} {server}: {}", self.cause)).hint(hint)
    }
}

/// The text of a credential, unless it is missing or blank.
pub fn non_blank(secret: Option<&SecretString>) -> Option<&str> {
    secret.map(|secret| secret.expose_secret().trim()).filter(|text| !text.is_empty())
}

/// `None` unless `text` is an http or https URL with no login, query or fragment.
pub fn parse_root_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_plain =
        !url.authority().contains('@') && url.query().is_none() && url.fragment().is_none();
    (matches!(url.scheme(), "http" | "https") && is_plain).then_some(url)
}

/// Whether what is sent to `url` is hidden from the network.
pub fn is_encrypted_or_local(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback_name(name: &str) -> bool {
    name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        // For schemes other than http and https, an IP address is parsed as a domain name.
        Some(Host::Domain(name)) => is_loopback_name(name),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A client builder for calls to `root`. The client follows no redirects, since they would carry the headers along.
pub fn builder(root: &Url, timeout: Duration) -> ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("rowplan/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        // Shorter than the overall timeout, so that a failure to connect is recognized as one: nothing was written.
        .connect_timeout((timeout / 2).min(Duration::from_secs(10)));
    if is_loopback(root) {
        // A proxy from the environment would be handed the token in the clear.
        builder = builder.no_proxy();
        if root.scheme() == "http" {
            // Loading the system's certificates is slow, and fails if there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

pub fn build(builder: ClientBuilder) -> Result<reqwest::Client> {
    builder
        .build()
        .map_err(|cause| Error::new(format!("cannot set up HTTP: {}", root_cause(&cause))))
}

/// The wait that the `Retry-After` header asks for. The header holds either seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

impl Client {
    /// `headers` are sent with each request. `secrets` lists every credential in them, for [`Self::redact`].
    pub fn new(
        root: &Url,
        headers: &[(HeaderName, String)],
        secrets: &[&str],
        timeout: Duration,
    ) -> Result<Self> {
        if !is_encrypted_or_local(root) {
            return Err(Error::new(format!(
                "refusing to send the token to {root} without encryption"
            ))
            .hint("use https; plain http is for 127.0.0.1 and localhost only"));
        }
        let header = |(name, text): &(HeaderName, String)| {
            let mut value = HeaderValue::from_str(text).map_err(|_| {
                Error::new("the token contains characters that are not allowed in an HTTP header")
                    .hint("copy it again")
            })?;
            value.set_sensitive(true);
            Ok((name.clone(), value))
        };
        Ok(Self {
            headers: headers.iter().map(header).collect::<Result<_>>()?,
            inner: build(builder(root, timeout).timeout(timeout))?,
            root: root.clone(),
            secrets: secrets.iter().map(|secret| (*secret).into()).collect(),
        })
    }

    pub fn root(&self) -> &Url {
        &self.root
    }

    /// A request below the root. Each of `segments` stays one segment, whatever it holds.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.request_at(&self.root, method, segments)
    }

    /// Like [`Self::request`], but below another root of the same service.
    pub fn request_at(&self, root: &Url, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = root.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.inner.request(method, url).headers(self.headers.clone())
    }

    /// A request for an address that the server has named. `None` if that is on another host.
    pub fn follow(&self, location: &str) -> Option<RequestBuilder> {
        let url = self.root.join(location).ok().filter(|url| url.origin() == self.root.origin())?;
        Some(self.inner.get(url).headers(self.headers.clone()))
    }

    /// A request that carries no token.
    pub fn anonymous_get(&self, url: Url) -> RequestBuilder {
        self.inner.get(url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, NoResponse> {
        let exchange = async {
            let response = request.send().await?;
            let retry_after = retry_after(response.headers()).map(|time| time.min(LONGEST_WAIT));
            let status = response.status().as_u16();
            Ok(Response {
                status,
                headers: response.headers().clone(),
                retry_after,
                body: response.bytes().await?.into(),
            })
        };
        exchange.await.map_err(|cause: reqwest::Error| NoResponse {
            may_have_arrived: !cause.is_connect(),
            cause: if cause.is_timeout() {
                "timed out".to_owned()
            } else {
                self.redact(&root_cause(&cause))
            },
        })
    }

    /// Hides the credentials in `text`. Use it on any text from the server, which may echo what it was sent.
    pub fn redact(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret.expose_secret(), "[token]"))
    }
}

/// The message of the innermost error in the chain.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
