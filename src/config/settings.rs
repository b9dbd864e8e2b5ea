//! The settings of one sync, as the user wrote them. `job` resolves them against a schema.

use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::Place;
use super::shapes::{Short, flag, millis, names, percent, short, some_count, whole};
use crate::error::Result;
use crate::model::KeyCase;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "settings: `source`, `destination` and `key`")]
pub struct SyncSettings {
    pub source: Source,
    pub destination: Destination,
    #[serde(deserialize_with = "names")]
    pub key: Vec<String>,
    pub key_case: Option<KeyCase>,
    /// By field. `None` sends every column to the field of its name.
    pub fields: Option<IndexMap<String, Short<FieldSettings>>>,
    #[serde(default, deserialize_with = "flag")]
    pub delete_missing: bool,
    #[serde(default)]
    pub guardrails: Guardrails,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a kind of source, such as {file: items.csv}")]
pub struct Source {
    #[serde(deserialize_with = "short")]
    pub file: SourceFile,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    pub path: PathBuf,
    pub format: Option<Format>,
    #[serde(default, deserialize_with = "delimiter")]
    pub delimiter: Option<u8>,
    #[serde(default, deserialize_with = "encoding")]
    pub encoding: Option<&'static Encoding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[serde(alias = "tsv")]
    Csv,
    Json,
    #[serde(alias = "ndjson")]
    Jsonl,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a kind of destination, such as {airtable: {…}}")]
pub struct Destination {
    pub airtable: Airtable,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "settings: `base_id` and `table`")]
pub struct Airtable {
    pub base_id: String,
    pub table: String,
    pub view: Option<String>,
    /// Filled from `AIRTABLE_TOKEN` where the config names none.
    pub token: Option<SecretString>,
    #[serde(default = "airtable_api", deserialize_with = "web_address")]
    pub api_base_url: Url,
    #[serde(default, deserialize_with = "some_count")]
    pub batch_size: Option<usize>,
    #[serde(rename = "request_interval_ms", default = "ms::<205>", deserialize_with = "millis")]
    pub request_interval: Duration,
    #[serde(
        rename = "rate_limit_backoff_ms",
        default = "ms::<30_000>",
        deserialize_with = "millis"
    )]
    pub rate_limit_backoff: Duration,
    #[serde(default = "number::<3>", deserialize_with = "whole")]
    pub rate_limit_max_retries: u32,
    #[serde(rename = "timeout_ms", default = "ms::<60_000>", deserialize_with = "millis")]
    pub timeout: Duration,
    #[serde(rename = "settle_ms", default = "ms::<120_000>", deserialize_with = "millis")]
    pub settle: Duration,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldSettings {
    /// The column; by default, the one named as the field.
    pub from: Option<String>,
    pub date_format: Option<String>,
    pub decimal: Option<Decimal>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "limits, such as {max_delete_share: 10%}")]
pub struct Guardrails {
    /// In percent.
    #[serde(deserialize_with = "percent")]
    pub max_delete_share: f64,
    #[serde(deserialize_with = "some_count")]
    pub max_creates: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_updates: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_deletes: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_api_calls: Option<usize>,
}

impl Default for Guardrails {
    fn default() -> Self {
        Self {
            max_delete_share: 10.0,
            max_creates: None,
            max_updates: None,
            max_deletes: None,
            max_api_calls: None,
        }
    }
}

impl From<String> for SourceFile {
    fn from(path: String) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

impl From<String> for FieldSettings {
    fn from(column: String) -> Self {
        Self { from: Some(column), ..Self::default() }
    }
}

impl SyncSettings {
    /// The checks that need no schema.
    pub(super) fn check(&self, place: &Place) -> Result<()> {
        if !(1..=3).contains(&self.key.len()) {
            let message = format!("`key` must name 1 to 3 fields, not {}", self.key.len());
            return Err(place
                .at("key")
                .error(message)
                .hint("name the fields that identify a record"));
        }
        let (airtable, place) =
            (&self.destination.airtable, place.at("destination").at("airtable"));
        let base_id = &airtable.base_id;
        if !base_id.starts_with("app") || !base_id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(place.at("base_id").error("`base_id` is not the id of a base").hint(
                "copy the part that starts with `app` from the base's address in the browser",
            ));
        }
        if airtable.batch_size == Some(0) {
            return Err(place.at("batch_size").error("`batch_size` must be at least 1"));
        }
        if airtable.timeout.is_zero() {
            return Err(place.at("timeout_ms").error("`timeout_ms` must be at least 1"));
        }
        Ok(())
    }
}

fn ms<const MILLIS: u64>() -> Duration {
    Duration::from_millis(MILLIS)
}

fn number<const NUMBER: u32>() -> u32 {
    NUMBER
}

fn airtable_api() -> Url {
    Url::parse("https://api.airtable.com").expect("the constant is a URL")
}

fn web_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    Url::parse(&String::deserialize(deserializer)?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .filter(|url| !url.authority().contains('@') && url.query().or(url.fragment()).is_none())
        .ok_or_else(|| {
            de::Error::custom("must be like https://api.airtable.com, with no login and no query")
        })
}

fn delimiter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    match String::deserialize(deserializer)?.as_bytes() {
        b"tab" | b"\\t" => Ok(Some(b'\t')),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Some(*byte)),
        _ => Err(de::Error::custom("must be one character, such as \";\", or `tab`")),
    }
}

fn encoding<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'static Encoding>, D::Error> {
    Encoding::for_label_no_replacement(String::deserialize(deserializer)?.as_bytes())
        .map(Some)
        .ok_or_else(|| de::Error::custom("must name an encoding, such as utf-8 or windows-1252"))
}
