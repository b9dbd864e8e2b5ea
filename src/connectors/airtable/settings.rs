//! The settings of `destination.airtable` and of `source.airtable`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::{Airtable, AirtableDialect, is_id};
use crate::connectors::deadline::deadline_of;
use crate::connectors::{
    ConnectContext, Destination, DestinationSettings, ReadContext, SandboxAccess, Source,
    SourceData,
};
use crate::error::{Error, Result};
use crate::http::{non_blank, parse_root_url};
use crate::model::{Address, Capabilities, RecordId, TableAddress, TableId};
use crate::secrets::Credential;
use crate::settings::shapes::{flag, millis, ms, number, some_count, some_deadline, whole, yes};
use crate::settings::{ConfigPath, SourceInfo};

pub const TOKEN: Credential = Credential { setting: "token", variable: "AIRTABLE_TOKEN" };

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `base_id` and `table`")]
#[schemars(rename = "Airtable")]
pub struct Settings {
    pub base_id: String,
    pub table: String,
    view: Option<String>,
    #[schemars(with = "Option<String>")]
    pub token: Option<SecretString>,
    #[serde(default = "default_api_url", deserialize_with = "api_url")]
    pub api_base_url: Url,
    #[serde(default, deserialize_with = "flag")]
    typecast: bool,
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
    /// Only for a source, where it limits each request.
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    #[serde(default, deserialize_with = "flag")]
    pub create: bool,
}

impl DestinationSettings for Settings {
    fn credentials() -> &'static [Credential] {
        &[TOKEN]
    }

    fn record_url(address: &Address, table: TableId, record: &RecordId) -> Option<String> {
        let ids = [address.base.as_str(), table.as_str(), record.as_str()];
        // A plan file is input, and these go into a link.
        let is_plain =
            |id: &&str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (address.base.starts_with("app") && ids.iter().all(is_plain))
            .then(|| format!("https://airtable.com/{}", ids.join("/")))
    }

    fn table_address(&self) -> TableAddress {
        TableAddress {
            address: Address::new(&self.api_base_url, &self.base_id),
            table: self.table.clone(),
        }
    }

    fn table(&self) -> Option<&str> {
        Some(&self.table)
    }

    fn view(&self) -> Option<&str> {
        self.view.as_deref()
    }

    fn new_table(&self) -> Option<&str> {
        self.create.then_some(&self.table)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            typecast: self.typecast,
            change_feed: self.change_feed,
            dialect: &AirtableDialect,
        }
    }

    fn schema_key(&self) -> Option<blake3::Hash> {
        Some(blake3::hash(non_blank(self.token.as_ref()).unwrap_or_default().as_bytes()))
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        if self.deadline.is_some() {
            let error = config_path.at("deadline").error("only a source has a `deadline`");
            return Err(error.hint("`timeout_ms` limits each call to a destination"));
        }
        self.check_connection(config_path)
    }

    fn connect(&self, context: ConnectContext<'_>) -> Result<Arc<dyn Destination>> {
        let mut settings = self.clone();
        if let Some(SandboxAccess { url, token, base }) = context.sandbox {
            if base != self.base_id {
                return Err(Error::new(format!(
                    "the sandbox holds base {base}, not {}",
                    self.base_id
                ))
                .hint("to reach a real base, remove the line `sandbox:` from the config"));
            }
            settings.api_base_url = url;
            settings.token = Some(token.into());
        }
        let limiter = context.limiters.of(&context.address);
        Ok(Arc::new(Airtable::new(context.address, settings, limiter, Arc::clone(context.events))?))
    }
}

impl Settings {
    /// The checks that a source and a destination share.
    fn check_connection(&self, config_path: &ConfigPath) -> Result<()> {
        let base_id = &self.base_id;
        if !base_id.starts_with("app") || !base_id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            let hint = match base_id.split('/').find(|part| is_id(part, "app")) {
                Some(id) => format!("write `base_id: {id}`"),
                None => {
                    "copy the part that starts with `app` from the base's address in the browser"
                        .to_owned()
                }
            };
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
            // Anything else after the `$` may be the token itself, which must not be shown.
            let is_variable = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
            let hint = format!("write it as \"${{{}}}\"", if is_variable { name } else { "NAME" });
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

/// A table as a source.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct SourceSettings(Settings);

#[async_trait]
impl Source for SourceSettings {
    fn credentials() -> &'static [Credential] {
        &[TOKEN]
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        self.0.check_connection(config_path)
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { is_paged: true, needs_columns: true, ..SourceInfo::default() }
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.0.deadline, Some(self.0.timeout))
    }

    /// Gives no rows: the table is read through [`Self::table`].
    async fn read(&self, _context: &ReadContext<'_>) -> Result<SourceData> {
        Ok(SourceData::default())
    }

    fn table(&self) -> Option<Box<dyn DestinationSettings>> {
        Some(Box::new(Settings { timeout: self.0.timeout.min(self.deadline()), ..self.0.clone() }))
    }
}

fn default_api_url() -> Url {
    Url::parse("https://api.airtable.com").expect("the constant is a URL")
}

fn api_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    parse_root_url(&String::deserialize(deserializer)?).ok_or_else(|| {
        de::Error::custom("must be like https://api.airtable.com, with no login and no query")
    })
}
