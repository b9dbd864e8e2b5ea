//! The settings of `destination.socrata`.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::dialect::SocrataDialect;
use super::lifecycle::NewDataset;
use super::{Socrata, is_dataset_id};
use crate::connectors::{
    ConnectContext, Destination, DestinationSettings, Lifecycle, SandboxAccess,
};
use crate::error::Result;
use crate::http::parse_root_url;
use crate::model::{Address, Capabilities, Step, Table, TableAddress};
use crate::secrets::Credential;
use crate::settings::shapes::{Short, flag, millis, ms, number, whole, yes};
use crate::settings::{ConfigPath, Mode, SyncSettings};

/// The key, its secret, and the app token, which is optional.
pub const CREDENTIALS: [Credential; 3] = [
    Credential { setting: "key_id", variable: "SOCRATA_KEY_ID" },
    Credential { setting: "key_secret", variable: "SOCRATA_KEY_SECRET" },
    Credential { setting: "app_token", variable: "SOCRATA_APP_TOKEN" },
];

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `domain`, and `dataset` or `create`")]
#[schemars(rename = "Socrata")]
pub struct Settings {
    #[serde(deserialize_with = "domain")]
    pub domain: Url,
    pub dataset: Option<String>,
    pub create: Option<Short<NewDataset>>,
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

impl DestinationSettings for Settings {
    fn credentials() -> &'static [Credential] {
        &CREDENTIALS
    }

    fn table_address(&self) -> TableAddress {
        let table = self.dataset.as_deref().or(self.new_table()).unwrap_or_default();
        TableAddress { address: Address::new(&self.domain, ""), table: table.to_owned() }
    }

    fn new_table(&self) -> Option<&str> {
        self.create.as_ref().map(|dataset| dataset.name.as_str())
    }

    fn allows(&self, step: &Step) -> bool {
        self.create.as_ref().is_some_and(|dataset| dataset.allows(step))
    }

    fn lifecycle(&self) -> Option<&dyn Lifecycle> {
        Some(&self.create.as_ref()?.0)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { dialect: &SocrataDialect, ..Capabilities::default() }
    }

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

    /// `mode` is checked later, since it depends on whether the dataset has a row identifier.
    fn check_sync(&self, sync: &SyncSettings, config_path: &ConfigPath) -> Result<()> {
        let (setting, message, hint) = match sync.mode {
            Mode::PerRow => (
                "mode",
                "`per_row` cannot be used with Socrata",
                "use one sync with `where` for the upserts, and one with `mode: delete`",
            ),
            _ if sync.record_id.is_some() => {
                ("record_id", "`record_id` cannot be used with Socrata", "use `key`")
            }
            _ if sync.for_each.is_some() => (
                "for_each",
                "`for_each` cannot be used with Socrata",
                "use a source that gives whole rows",
            ),
            _ if self.allows(&Step::MakePublic) && sync.fields.is_none() => (
                "fields",
                "`public` needs `fields`, so that no column is made public by accident",
                "list the columns to publish under `fields`",
            ),
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }

    fn check_table(
        &self,
        sync: &SyncSettings,
        table: &Table,
        config_path: &ConfigPath,
    ) -> Result<()> {
        let (setting, message, hint) = match sync.mode {
            _ if table.identifier.is_some() => return Ok(()),
            Mode::Delete => (
                "mode",
                "`delete` needs a dataset with a row identifier, and this one has none",
                "set one in Socrata, or use `delete_missing` with a `key`",
            ),
            Mode::Upsert | Mode::Update if sync.key.is_empty() => (
                "key",
                "the dataset has no row identifier, and this sync has no `key`",
                "add a `key`, or use `mode: create` to append or `mode: truncate` to replace",
            ),
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }

    fn connect(&self, context: ConnectContext<'_>) -> Result<Arc<dyn Destination>> {
        let mut settings = self.clone();
        if let Some(SandboxAccess { url, token, .. }) = context.sandbox {
            settings.domain = url;
            for credential in
                [&mut settings.key_id, &mut settings.key_secret, &mut settings.app_token]
            {
                *credential = Some(token.into());
            }
        }
        let limiter = context.limiters.of(&context.address);
        Ok(Arc::new(Socrata::new(context.address, settings, limiter, Arc::clone(context.events))?))
    }
}

/// A dataset's whole address may be pasted here. Only its host is used.
fn domain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let text = String::deserialize(deserializer)?;
    let url = parse_root_url(&if text.contains("://") { text } else { format!("https://{text}") });
    url.and_then(|url| url.join("/").ok()).ok_or_else(|| {
        de::Error::custom("must be like data.example.gov, with no login and no query")
    })
}
