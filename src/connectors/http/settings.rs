//! The settings of `source.http`.

use std::time::Duration;

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;
use url::Url;

use crate::error::Result;
use crate::formats::layout::with_layout;
use crate::secrets::{Secrets, looks_issued};
use crate::settings::ConfigPath;
use crate::settings::shapes::{millis, names, number, some_count, some_millis, whole};

with_layout! {
    #[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(rename = "Http")]
    pub struct Settings {
        /// Not yet a [`Url`], since it may hold templates.
        pub url: String,
        pub method: Option<String>,
        #[serde(default)]
        pub headers: IndexMap<String, String>,
        #[serde(default)]
        pub query: IndexMap<String, Values>,
        /// Text is sent as it is.
        pub body: Option<serde_json::Value>,

        pub auth: Option<Auth>,
        #[serde(default, deserialize_with = "statuses")]
        #[schemars(with = "crate::settings::shapes::Names")]
        pub no_data_statuses: Vec<u16>,
        #[serde(rename = "request_interval_ms", default, deserialize_with = "millis")]
        #[schemars(with = "u32")]
        pub request_interval: Duration,
        #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
        #[schemars(with = "u32")]
        timeout: Option<Duration>,
        #[serde(default, deserialize_with = "crate::settings::shapes::some_deadline")]
        #[schemars(with = "String")]
        pub(super) deadline: Option<Duration>,

        pub paginate: Option<Paginate>,
        pub has_more: Option<String>,
        pub total: Option<String>,
    }
}

/// The value of a query parameter, or a list of values if the parameter is repeated.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Values(
    #[serde(deserialize_with = "names")]
    #[schemars(with = "crate::settings::shapes::Names")]
    pub Vec<String>,
);

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Bearer(#[schemars(with = "String")] SecretString),
    Basic {
        #[serde(alias = "user")]
        username: String,
        #[serde(default)]
        #[schemars(with = "String")]
        password: SecretString,
    },
    Oauth2(OAuth2),
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `token_url`, `client_id` and `client_secret`")]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    #[schemars(with = "String")]
    pub client_secret: SecretString,
    #[serde(default, alias = "scopes", deserialize_with = "names")]
    #[schemars(with = "crate::settings::shapes::Names")]
    pub scope: Vec<String>,
    /// Whatever else the token's request needs, such as `audience`.
    #[serde(default)]
    pub params: IndexMap<String, String>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Paginate {
    None,
    LinkHeader,
    NextUrl(String),
    Cursor {
        path: String,
        param: String,
    },
    Offset {
        param: String,
        limit_param: Option<String>,
        #[serde(default, deserialize_with = "some_count")]
        limit: Option<usize>,
        #[serde(default, deserialize_with = "whole")]
        first: u32,
    },
    Page {
        param: String,
        #[serde(default = "number::<1>", deserialize_with = "whole")]
        first: u32,
    },
}

impl Settings {
    /// How long the server may be silent.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(60))
    }

    /// The scheme, host and port of `url`; `None` if they are missing, or hold a template or a
    /// login.
    pub fn root(&self) -> Option<Url> {
        let (scheme, rest) = self.url.trim().split_once("://")?;
        let authority = rest
            .split(['/', '?', '#'])
            .next()
            .filter(|authority| !authority.contains(['{', '@']))?;
        Url::parse(&format!("{scheme}://{authority}"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    pub fn is_paged(&self) -> bool {
        !matches!(self.paginate, None | Some(Paginate::None))
    }

    /// Every text of the request that may hold a template.
    pub fn templates(&self) -> impl Iterator<Item = &String> {
        let query = self.query.values().flat_map(|values| &values.0);
        let body = self.body.iter().flat_map(texts_in);
        [&self.url].into_iter().chain(query).chain(self.headers.values()).chain(body)
    }

    /// Collects the credentials in these settings. `variables` has the name and value of each
    /// variable that the settings use.
    pub fn find_secrets(&self, variables: &[(String, String)]) -> Secrets {
        let mut secrets = Secrets::of_variables(variables);
        secrets.note_url(&self.url);
        for (name, values) in &self.query {
            for value in &values.0 {
                secrets.note(name, value);
            }
        }
        for (name, value) in &self.headers {
            secrets.note(name, value);
        }
        for (name, value) in variables {
            if looks_issued(value)
                && !name.to_lowercase().ends_with("id")
                && self.is_in_query_or_header(value)
            {
                secrets.add(value);
            }
        }
        if let Some(body) = &self.body {
            secrets.note_body("", body);
        }
        match &self.auth {
            Some(Auth::Bearer(token)) => secrets.add(token.expose_secret()),
            // Some services take their key as the user name.
            Some(Auth::Basic { username, password }) if password.expose_secret().len() < 2 => {
                secrets.add(username)
            }
            Some(Auth::Basic { password, .. }) => secrets.add(password.expose_secret()),
            Some(Auth::Oauth2(oauth2)) => secrets.add(oauth2.client_secret.expose_secret()),
            None => {}
        }
        secrets
    }

    fn is_in_query_or_header(&self, value: &str) -> bool {
        let url_query = self.url.split_once('?').map(|(_, query)| query);
        let others = self.headers.values().chain(self.query.values().flat_map(|values| &values.0));
        others.map(String::as_str).chain(url_query).any(|text| text.contains(value))
    }

    pub fn check_request(&self, config_path: &ConfigPath) -> Result<()> {
        if self.root().is_none() {
            return Err(config_path
                .at("url")
                .error("`url` must start with http:// or https:// and a host")
                .hint(
                    "a login goes under `auth.basic`, and a record's value cannot choose the host",
                ));
        }
        if let Some(Paginate::Offset { limit_param, limit, .. }) = &self.paginate
            && (limit_param.is_some() != limit.is_some() || *limit == Some(0))
        {
            return Err(config_path
                .at("paginate")
                .error("`limit_param` and a `limit` above 0 go together")
                .hint("set both, or neither"));
        }
        Ok(())
    }
}

impl From<String> for Settings {
    fn from(url: String) -> Self {
        Self { url, ..Self::default() }
    }
}

fn statuses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let status = |text: &String| text.parse().ok().filter(|status| (200..600).contains(status));
    let statuses: Option<Vec<u16>> = names(deserializer)?.iter().map(status).collect();
    statuses.ok_or_else(|| de::Error::custom("must be a list of statuses, such as [404]"))
}

fn texts_in(json: &Json) -> Vec<&String> {
    match json {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(texts_in).collect(),
        Json::Object(members) => members.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}
