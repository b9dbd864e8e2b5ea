//! The settings of one sync, and the checks on them that need no schema.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::schedule::{self, Schedule};
use super::shapes::{
    Constant, Short, flag, names, number, percent, some_count, some_percent, whole,
};
use super::{ConfigPath, FieldSettings, ForEach, SourceInfo};
use crate::error::Result;
use crate::model::{Check, Dialect, KeyCase};

pub const DEFAULT_PAUSE_AFTER_FAILURES: u32 = 3;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `source`, `destination` and `key`")]
pub struct SyncSettings {
    /// `source` and `destination` are parsed by their connectors. They are listed here so that serde accepts and requires them.
    #[serde(rename = "source")]
    #[schemars(with = "serde_json::Value")]
    _source: IgnoredAny,
    #[serde(rename = "destination")]
    #[schemars(with = "serde_json::Value")]
    _destination: IgnoredAny,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, deserialize_with = "names")]
    #[schemars(with = "super::shapes::Names")]
    pub key: Vec<String>,
    pub key_case: Option<KeyCase>,
    #[serde(default, deserialize_with = "id_column")]
    #[schemars(with = "Option<String>")]
    pub record_id: Option<IdColumn>,
    /// By field name. If this is `None`, every column goes to the field with the same name.
    pub fields: Option<IndexMap<String, Short<FieldSettings>>>,
    #[serde(default)]
    pub unlisted_fields: Unlisted,
    pub explode: Option<String>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    pub delete_missing: bool,
    pub mark_missing: Option<IndexMap<String, Constant>>,
    #[serde(default)]
    pub on_invalid: OnInvalid,
    #[serde(default)]
    pub on_rejected: OnRejected,
    #[serde(default = "number::<10>", deserialize_with = "whole")]
    pub max_rejected_batches: u32,
    #[serde(default)]
    pub guardrails: Guardrails,
    pub for_each: Option<ForEach>,
    #[schemars(with = "Option<String>")]
    pub schedule: Option<Schedule>,
    #[serde(default = "schedule::utc", deserialize_with = "schedule::zone")]
    #[schemars(with = "String")]
    timezone: TimeZone,
    /// 0 means that the sync is never paused.
    #[serde(default = "number::<DEFAULT_PAUSE_AFTER_FAILURES>", deserialize_with = "whole")]
    pub pause_after_failures: u32,
}

/// The column that holds record ids.
#[derive(Debug)]
pub enum IdColumn {
    /// `record_id: true`: the column in which the destination exports them.
    Default,
    Named(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Upsert,
    Update,
    Create,
    Delete,
    PerRow,
    Truncate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unlisted {
    #[default]
    Keep,
    Clear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnInvalid {
    #[default]
    Skip,
    Fail,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnRejected {
    #[default]
    Stop,
    Skip,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "limits, such as {max_delete_share: 10%}")]
pub struct Guardrails {
    /// In percent.
    #[serde(deserialize_with = "percent")]
    #[schemars(with = "String")]
    pub max_delete_share: f64,
    #[serde(deserialize_with = "some_percent")]
    #[schemars(with = "Option<String>")]
    max_shrink_share: Option<f64>,
    #[serde(deserialize_with = "percent")]
    #[schemars(with = "String")]
    pub max_clear_share: f64,
    #[serde(deserialize_with = "some_count")]
    pub max_creates: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_updates: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_deletes: Option<usize>,
    #[serde(deserialize_with = "some_count")]
    pub max_api_calls: Option<usize>,
    /// The built-in checks that are turned off.
    pub allow: Vec<Check>,
}

impl Guardrails {
    /// In percent.
    pub fn max_shrink_share(&self) -> f64 {
        self.max_shrink_share.unwrap_or(3.0 * self.max_delete_share)
    }
}

impl Default for Guardrails {
    fn default() -> Self {
        Self {
            max_delete_share: 10.0,
            max_shrink_share: None,
            max_clear_share: 50.0,
            max_creates: None,
            max_updates: None,
            max_deletes: None,
            max_api_calls: None,
            allow: Vec::new(),
        }
    }
}

impl SyncSettings {
    /// See [`Schedule::due`].
    pub fn due(&self, last: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        self.schedule.as_ref()?.due(&self.timezone, last, now)
    }

    /// Rows with no key cannot be looked up before they are written, so they are never planned from a mirror.
    pub fn may_use_mirror(&self) -> bool {
        (!self.key.is_empty() || self.record_id.is_some()) && self.for_each.is_none()
    }

    /// The column that holds record ids, if the sync matches by them.
    pub fn id_column(&self, dialect: &dyn Dialect) -> Option<&str> {
        Some(match self.record_id.as_ref()? {
            IdColumn::Default => dialect.id_column(),
            IdColumn::Named(column) => column,
        })
    }

    /// Checks that the sync can be scheduled at `now`, and that its source fits its settings.
    pub fn check(
        &self,
        source: &SourceInfo,
        now: Timestamp,
        config_path: &ConfigPath,
    ) -> Result<()> {
        if self.schedule.is_some() && self.due(None, now).is_none() {
            return Err(config_path
                .at("schedule")
                .error(format!("`schedule` {}", schedule::VALID_SCHEDULE)));
        }
        if self.schedule.is_some() && source.is_stdin {
            let error = config_path.at("schedule").error("standard input can be read only once");
            return Err(error.hint("use a `command` source"));
        }
        self.check_for_each(source, config_path)
    }

    fn check_for_each(&self, source: &SourceInfo, config_path: &ConfigPath) -> Result<()> {
        match (&self.for_each, source.record_fields.is_empty()) {
            (None, true) => return Ok(()),
            (None, false) => {
                let error = config_path
                    .at("source")
                    .error("the source uses `record`, but the sync has no `for_each`");
                return Err(error.hint("add `for_each: {}` to send one request for each record"));
            }
            (Some(_), true) => {
                let error = config_path
                    .at("for_each")
                    .error("`for_each` is set, but the source uses no field of the record");
                return Err(error.hint(
                    "use one in an `http` or `command` source, as {{record.Domain}} or {{record['Company name']}}, or remove `for_each`",
                ));
            }
            (Some(_), false) => {}
        }
        let incompatible = [
            ("mode", !matches!(self.mode, Mode::Upsert | Mode::Update)),
            ("record_id", self.record_id.is_some()),
            ("delete_missing", self.delete_missing),
            ("mark_missing", self.mark_missing.is_some()),
            ("unlisted_fields", self.unlisted_fields == Unlisted::Clear),
            ("on_invalid", self.on_invalid == OnInvalid::Fail),
            ("explode", self.explode.is_some()),
            ("paginate", source.is_paged),
        ];
        let Some((setting, _)) = incompatible.into_iter().find(|(_, is_set)| *is_set) else {
            return Ok(());
        };
        let message = format!(
            "`{setting}` cannot be used with `for_each`, which writes one response to each record"
        );
        Err(config_path.at(setting).error(message).hint("remove one of the two"))
    }

    /// Checks that `mode` fits the other settings. If the table has an identifier of its own, that serves as `key`.
    pub fn check_mode(&self, has_identifier: bool, config_path: &ConfigPath) -> Result<()> {
        if self.for_each.is_some() {
            return Ok(());
        }
        let has_key = !self.key.is_empty() || has_identifier;
        let has_id = self.record_id.is_some();
        let missing = if self.delete_missing { "delete_missing" } else { "mark_missing" };
        let removes_missing = self.delete_missing || self.mark_missing.is_some();
        let (setting, message, hint) = match self.mode {
            _ if self.key.len() > 3 => ("key", "`key` names more than 3 fields", "name 1 to 3"),
            _ if has_key && has_id => {
                ("record_id", "`record_id` and `key` are both set", "keep one of them")
            }
            _ if self.delete_missing && self.mark_missing.is_some() => (
                "mark_missing",
                "`mark_missing` and `delete_missing` are both set",
                "keep one of them",
            ),
            _ if self.mark_missing.as_ref().is_some_and(IndexMap::is_empty) => (
                "mark_missing",
                "`mark_missing` sets no cell",
                "write it as {Status: Discontinued}",
            ),
            Mode::Upsert | Mode::Update | Mode::Delete | Mode::PerRow if !has_key && !has_id => (
                "key",
                "this sync has no `key` to match rows to records by",
                "name the 1 to 3 fields that identify a record, as in `key: [SKU]`",
            ),
            Mode::Truncate if has_id => {
                ("record_id", "`truncate` cannot match by record ids", "use `key`, or neither")
            }
            Mode::Truncate if self.mark_missing.is_some() => (
                missing,
                "`truncate` deletes the missing records",
                "use `mode: upsert` to mark them instead",
            ),
            Mode::Delete | Mode::PerRow if removes_missing => (
                missing,
                "in this mode the rows name only some records, so none is missing",
                "remove this setting",
            ),
            Mode::Create if removes_missing && !has_key => {
                (missing, "with no `key`, every record would be missing", "add a `key`")
            }
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }
}

fn id_column<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<IdColumn>, D::Error> {
    Ok(match String::deserialize(deserializer)?.as_str() {
        "true" => Some(IdColumn::Default),
        "false" => None,
        column => Some(IdColumn::Named(column.to_owned())),
    })
}
