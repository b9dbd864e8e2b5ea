//! Where a sync's records are kept.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::ConfigPath;
use super::shapes::{Short, flag, millis, ms, number, some_count, whole, yes};
use crate::error::Result;
use crate::model::{Address, Step, TableAddress, is_dataset_id, is_id};

/// The embedded sandbox's port changes from run to run, so its server goes by this name.
pub const EMBEDDED_SERVER: &str = "sandbox";
pub const AIRTABLE_TOKEN: &str = "AIRTABLE_TOKEN";
/// The variables of a key, of its secret, and of the app token, which is optional.
pub const SOCRATA_CREDENTIALS: [&str; 3] =
    ["SOCRATA_KEY_ID", "SOCRATA_KEY_SECRET", "SOCRATA_APP_TOKEN"];

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Kinds")]
pub enum Destination {
    Airtable(Airtable),
    Socrata(Socrata),
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a kind of destination, such as {airtable: {…}}")]
struct Kinds {
    airtable: Option<Airtable>,
    socrata: Option<Socrata>,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `base_id` and `table`")]
pub struct Airtable {
    pub base_id: String,
    pub table: String,
    pub view: Option<String>,
    /// Filled from `AIRTABLE_TOKEN` where the config names none.
    #[schemars(with = "Option<String>")]
    pub token: Option<SecretString>,
    #[serde(default = "airtable_api", deserialize_with = "web_address")]
    pub api_base_url: Url,
    #[serde(default, deserialize_with = "flag")]
    pub typecast: bool,
    #[serde(default, deserialize_with = "some_count")]
    pub batch_size: Option<usize>,
    #[serde(rename = "request_interval_ms", default = "ms::<205>", deserialize_with = "millis")]
    #[schemars(with = "u32")]
    pub request_interval: Duration,
    #[serde(
        rename = "rate_limit_backoff_ms",
        default = "ms::<30_000>",
        deserialize_with = "millis"
    )]
    #[schemars(with = "u32")]
    pub rate_limit_backoff: Duration,
    #[serde(default = "number::<3>", deserialize_with = "whole")]
    pub rate_limit_max_retries: u32,
    #[serde(rename = "timeout_ms", default = "ms::<60_000>", deserialize_with = "millis")]
    #[schemars(with = "u32")]
    pub timeout: Duration,
    #[serde(rename = "settle_ms", default = "ms::<120_000>", deserialize_with = "millis")]
    #[schemars(with = "u32")]
    pub settle: Duration,
    #[serde(default = "yes", deserialize_with = "flag")]
    pub change_feed: bool,
    /// Of a source, and for each of its requests.
    #[serde(default, deserialize_with = "super::shapes::some_deadline")]
    #[schemars(with = "String")]
    pub(super) deadline: Option<Duration>,
    #[serde(default, deserialize_with = "flag")]
    pub create: bool,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `domain`, and `dataset` or `create`")]
pub struct Socrata {
    #[serde(deserialize_with = "domain")]
    pub domain: Url,
    pub dataset: Option<String>,
    pub create: Option<Short<NewDataset>>,
    /// These three are filled from the environment where the config names none.
    #[schemars(with = "Option<String>")]
    pub key_id: Option<SecretString>,
    #[schemars(with = "Option<String>")]
    pub key_secret: Option<SecretString>,
    #[schemars(with = "Option<String>")]
    pub app_token: Option<SecretString>,
    #[serde(default = "yes", deserialize_with = "flag")]
    pub geocoding: bool,
    #[serde(default = "number::<1000>", deserialize_with = "whole")]
    pub batch_size: u32,
    #[serde(rename = "timeout_ms", default = "ms::<60_000>", deserialize_with = "millis")]
    #[schemars(with = "u32")]
    pub timeout: Duration,
    #[serde(rename = "settle_ms", default = "ms::<120_000>", deserialize_with = "millis")]
    #[schemars(with = "u32")]
    pub settle: Duration,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDataset {
    pub name: String,
    #[serde(default, deserialize_with = "flag")]
    pub publish: bool,
    #[serde(default, deserialize_with = "flag")]
    pub public: bool,
}

impl From<String> for NewDataset {
    fn from(name: String) -> Self {
        Self { name, publish: false, public: false }
    }
}

impl TryFrom<Kinds> for Destination {
    type Error = &'static str;

    fn try_from(kinds: Kinds) -> Result<Self, Self::Error> {
        let one = kinds.airtable.map(Self::Airtable).xor(kinds.socrata.map(Self::Socrata));
        one.ok_or("must have exactly one of `airtable` and `socrata`")
    }
}

impl Destination {
    pub fn airtable(&self) -> Option<&Airtable> {
        match self {
            Self::Airtable(airtable) => Some(airtable),
            Self::Socrata(_) => None,
        }
    }

    /// Equal among the syncs that share a lock.
    pub fn base(&self) -> (&Url, &str) {
        match self {
            Self::Airtable(it) => (&it.api_base_url, &it.base_id),
            Self::Socrata(it) => (&it.domain, ""),
        }
    }

    pub(super) fn table_address(&self, is_embedded: bool) -> TableAddress {
        let (url, base) = self.base();
        let table = match self {
            Self::Airtable(airtable) => Some(airtable.table.as_str()),
            Self::Socrata(socrata) => socrata.dataset.as_deref().or(self.new_table()),
        };
        TableAddress {
            address: address_of(url, base, is_embedded),
            table: table.unwrap_or_default().to_owned(),
        }
    }

    /// Where its settings stand, given the place of their sync.
    pub fn config_path(&self, sync: &ConfigPath) -> ConfigPath {
        sync.at("destination").at(if self.airtable().is_some() { "airtable" } else { "socrata" })
    }

    /// `None` where the destination is one table, which is not found by its name.
    pub fn table(&self) -> Option<&str> {
        self.airtable().map(|it| it.table.as_str())
    }

    /// The name that the table gets if it is missing and may be created.
    pub fn new_table(&self) -> Option<&str> {
        match self {
            Self::Airtable(it) => it.create.then_some(&it.table),
            Self::Socrata(it) => it.create.as_ref().map(|new| new.name.as_str()),
        }
    }

    /// The name of a dataset that may be created. Only the journal can find it by that name.
    pub fn new_dataset(&self) -> Option<&str> {
        self.new_table().filter(|_| self.table().is_none())
    }

    pub fn allows(&self, step: &Step) -> bool {
        match (self, step) {
            (Self::Socrata(Socrata { create: Some(new), .. }), Step::Publish | Step::Geocode) => {
                new.publish
            }
            (Self::Socrata(Socrata { create: Some(new), .. }), Step::MakePublic) => new.public,
            (_, Step::Table { name, .. }) => self.new_table() == Some(name),
            _ => self.new_table().is_some(),
        }
    }

    /// Takes the credentials that the config leaves out from their usual variables.
    pub(super) fn complete(&mut self, variable: impl Fn(&str) -> Option<String>) {
        let usual = match self {
            Self::Airtable(it) => vec![(&mut it.token, AIRTABLE_TOKEN)],
            Self::Socrata(it) => [&mut it.key_id, &mut it.key_secret, &mut it.app_token]
                .into_iter()
                .zip(SOCRATA_CREDENTIALS)
                .collect(),
        };
        for (setting, name) in usual {
            *setting = setting.take().or_else(|| variable(name).map(Into::into));
        }
    }

    pub(super) fn check(&self, sync: &ConfigPath) -> Result<()> {
        match self {
            Self::Airtable(Airtable { deadline: Some(_), .. }) => {
                let error =
                    self.config_path(sync).at("deadline").error("only a source has a `deadline`");
                Err(error.hint("`timeout_ms` limits each call to a destination"))
            }
            Self::Airtable(airtable) => airtable.check(&self.config_path(sync)),
            Self::Socrata(socrata) => socrata.check(&self.config_path(sync)),
        }
    }
}

impl Airtable {
    pub(super) fn check(&self, config_path: &ConfigPath) -> Result<()> {
        let base_id = &self.base_id;
        if !base_id.starts_with("app") || !base_id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            let inside = base_id.split('/').find(|part| is_id(part, "app"));
            let hint = inside.map_or_else(
                || {
                    "copy the part that starts with `app` from the base's address in the browser"
                        .to_owned()
                },
                |id| format!("write `base_id: {id}`"),
            );
            return Err(config_path
                .at("base_id")
                .error("`base_id` is not the id of a base")
                .hint(hint));
        }
        if self.api_base_url.path().trim_end_matches('/').ends_with("/v0") {
            return Err(config_path
                .at("api_base_url")
                .error("`api_base_url` ends in /v0")
                .hint("leave that out"));
        }
        if let Some(name) =
            self.token.as_ref().and_then(|token| token.expose_secret().strip_prefix('$'))
        {
            let hint = if name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_') {
                format!("write it as \"${{{name}}}\"")
            } else {
                "write it as \"${NAME}\"".to_owned()
            };
            return Err(config_path
                .at("token")
                .error("a variable needs braces around its name")
                .hint(hint));
        }
        if self.batch_size == Some(0) {
            return Err(config_path.at("batch_size").error("`batch_size` must be at least 1"));
        }
        if self.timeout.is_zero() {
            return Err(config_path.at("timeout_ms").error("`timeout_ms` must be at least 1"));
        }
        Ok(())
    }
}

impl Socrata {
    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        let (setting, message, hint) = match (&self.dataset, &self.create) {
            (None, None) => (
                "dataset",
                "`socrata` names no dataset",
                "add `dataset: ab12-cd34`, or `create: {name: …}` for a new one",
            ),
            (Some(_), Some(_)) => (
                "create",
                "`dataset` and `create` are both set",
                "remove `create`: it never alters an existing dataset",
            ),
            (Some(id), _) if !is_dataset_id(id) => (
                "dataset",
                "`dataset` is not the id of a dataset",
                "copy the part like ab12-cd34 from its address in the browser",
            ),
            _ if !(1..=10_000).contains(&self.batch_size) => {
                ("batch_size", "`batch_size` must be from 1 to 10000", "the default is 1000")
            }
            _ if self.timeout.is_zero() => {
                ("timeout_ms", "`timeout_ms` must be at least 1", "the default is 60000")
            }
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }
}

/// `is_embedded` says whether the config's sandbox answers in the place of `url`.
pub fn address_of(url: &Url, base: &str, is_embedded: bool) -> Address {
    let server = if is_embedded { EMBEDDED_SERVER } else { url.as_str().trim_end_matches('/') };
    Address { server: server.to_owned(), base: base.to_owned() }
}

fn airtable_api() -> Url {
    Url::parse("https://api.airtable.com").expect("the constant is a URL")
}

fn plain_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| !url.authority().contains('@') && url.query().or(url.fragment()).is_none())
}

fn web_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    plain_url(&String::deserialize(deserializer)?).ok_or_else(|| {
        de::Error::custom("must be like https://api.airtable.com, with no login and no query")
    })
}

/// A dataset's whole address may be pasted: only its host counts.
fn domain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let text = String::deserialize(deserializer)?;
    let url = plain_url(&if text.contains("://") { text } else { format!("https://{text}") });
    url.and_then(|url| url.join("/").ok()).ok_or_else(|| {
        de::Error::custom("must be like data.example.gov, with no login and no query")
    })
}
