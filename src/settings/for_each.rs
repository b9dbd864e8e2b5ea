//! The settings of `for_each`, which sends one request for each record.

use std::time::Duration;

use serde::Deserialize;

use super::shapes::{names, number, span, whole};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings, such as {max_records: 100}")]
pub struct ForEach {
    pub view: Option<String>,
    #[serde(default = "number::<100>", deserialize_with = "whole")]
    pub max_records: u32,
    #[serde(default, deserialize_with = "names")]
    #[schemars(with = "super::shapes::Names")]
    pub only_if_empty: Vec<String>,
    #[serde(default = "thirty_days", deserialize_with = "span")]
    #[schemars(with = "String")]
    pub retry_after: Duration,
    /// The settings that determine the request and how its response is used, as text. If they change, a record
    /// whose earlier request found nothing is requested again without waiting for `retry_after`.
    #[serde(skip)]
    pub recipe: String,
}

fn thirty_days() -> Duration {
    Duration::from_secs(30 * 24 * 3600)
}
