//! The settings of `for_each`, and the fields of a record that a source's templates read.

use std::sync::LazyLock;
use std::time::Duration;

use indexmap::IndexSet;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::shapes::{names, number, span, whole};
use super::{ConfigPath, Mode, OnInvalid, Source, SyncSettings, Unlisted};
use crate::error::Result;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings, such as {max_records: 100}")]
pub struct ForEach {
    pub view: Option<String>,
    #[serde(default = "number::<100>", deserialize_with = "whole")]
    pub max_records: u32,
    #[serde(default, deserialize_with = "names")]
    #[schemars(with = "super::schema::Names")]
    pub only_if_empty: Vec<String>,
    #[serde(default = "thirty_days", deserialize_with = "span")]
    #[schemars(with = "String")]
    pub retry_after: Duration,
    /// Changes when the question or the use of its answer does.
    #[serde(skip)]
    pub recipe: String,
}

fn thirty_days() -> Duration {
    Duration::from_secs(30 * 24 * 3600)
}

/// The names in `{{record.Domain}}` and `{{record["Company name"]}}`, as `text` spells them.
pub fn record_fields(text: &str) -> Vec<&str> {
    static TAG: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)\{[{%].*?[%}]\}").ok());
    static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"\brecord(?:\.([\w\x{80}-\x{10ffff}]+)|\[\s*"([^"]+)"\s*\]|\[\s*'([^']+)'\s*\])"#,
        )
        .ok()
    });
    let tags = TAG.iter().flat_map(|tag| tag.find_iter(text));
    let found =
        tags.flat_map(|tag| FIELD.iter().flat_map(move |it| it.captures_iter(tag.as_str())));
    found.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str())).collect()
}

impl Source {
    pub fn record_fields(&self) -> IndexSet<&str> {
        let texts: Vec<&String> = match self {
            Self::Http(http) => {
                let query = http.query.values().flat_map(|values| &values.0);
                let body = http.body.iter().flat_map(texts_in);
                [&http.url]
                    .into_iter()
                    .chain(query)
                    .chain(http.headers.values())
                    .chain(body)
                    .collect()
            }
            Self::Command(command) => command.run.iter().collect(),
            _ => Vec::new(),
        };
        texts.into_iter().flat_map(|text| record_fields(text)).collect()
    }
}

fn texts_in(json: &Json) -> Vec<&String> {
    match json {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(texts_in).collect(),
        Json::Object(members) => members.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

impl SyncSettings {
    pub(super) fn check_for_each(&self, config_path: &ConfigPath) -> Result<()> {
        match (&self.for_each, self.source.record_fields().is_empty()) {
            (None, true) => return Ok(()),
            (None, false) => {
                let error =
                    config_path.at("source").error("the source reads `record`, and there is none");
                return Err(error.hint("add `for_each: {}` to send one request for each record"));
            }
            (Some(_), true) => {
                let error =
                    config_path.at("for_each").error("the source reads no field of the record");
                return Err(error.hint(
                    "put one into an `http` or `command` source, as {{record.Domain}} or {{record['Company name']}}",
                ));
            }
            (Some(_), false) => {}
        }
        let misfits = [
            ("mode", !matches!(self.mode, Mode::Upsert | Mode::Update)),
            ("record_id", self.record_id.is_some()),
            ("delete_missing", self.delete_missing),
            ("mark_missing", self.mark_missing.is_some()),
            ("unlisted_fields", self.unlisted_fields == Unlisted::Clear),
            ("on_invalid", self.on_invalid == OnInvalid::Fail),
            ("explode", self.explode.is_some()),
            ("paginate", matches!(&self.source, Source::Http(http) if http.is_paged())),
        ];
        misfits.into_iter().find(|(_, is_set)| *is_set).map_or(Ok(()), |(setting, _)| {
            let message = format!(
                "`{setting}` does not go with `for_each`, which writes one answer to each record"
            );
            Err(config_path.at(setting).error(message).hint("remove one of the two"))
        })
    }
}
