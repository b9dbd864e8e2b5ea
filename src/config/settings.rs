//! The settings of one sync, as the user wrote them. `job` resolves them against a schema.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use serde::{Deserialize, Deserializer};

use super::schedule::{self, Schedule};
use super::shapes::{
    Constant, Short, flag, names, number, percent, some_count, some_percent, whole,
};
use super::{ConfigPath, Destination, FieldSettings, ForEach, Secrets, Source};
use crate::error::Result;
use crate::model::{Check, KeyCase};

/// The column in which a table gives its record ids, and in which `record_id: true` finds them.
pub const ID_COLUMN: &str = "airtable_record_id";
/// After so many failed runs in a row, a sync is paused.
pub const USUAL_FAILURES: u32 = 3;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `source`, `destination` and `key`")]
pub struct SyncSettings {
    pub source: Source,
    pub destination: Destination,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, deserialize_with = "names")]
    #[schemars(with = "super::schema::Names")]
    pub key: Vec<String>,
    pub key_case: Option<KeyCase>,
    /// The column that holds record ids.
    #[serde(default, deserialize_with = "id_column")]
    pub record_id: Option<String>,
    /// By field. `None` sends every column to the field of its name.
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
    /// 0 is never.
    #[serde(default = "number::<USUAL_FAILURES>", deserialize_with = "whole")]
    pub pause_after_failures: u32,
    /// Those of the source.
    #[serde(skip)]
    pub secrets: Secrets,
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

    /// Rows with no key cannot be looked up before they are written, so they never go by a mirror.
    pub fn follows_feed(&self) -> bool {
        let is_keyed = !self.key.is_empty() || self.record_id.is_some();
        self.destination.airtable().is_some_and(|it| it.change_feed)
            && is_keyed
            && self.for_each.is_none()
    }

    /// The checks that need no schema.
    pub(super) fn check(&self, config_path: &ConfigPath) -> Result<()> {
        if self.schedule.is_some() && self.source.is_stdin() {
            let error = config_path.at("schedule").error("standard input can be read only once");
            return Err(error.hint("use a `command` source"));
        }
        self.source.check(&config_path.at("source"))?;
        self.check_for_each(config_path)?;
        if let Destination::Socrata(socrata) = &self.destination {
            // Its mode is checked once its row identifier is known.
            self.check_for_socrata(
                socrata.create.as_ref().is_some_and(|new| new.public),
                config_path,
            )?;
        } else if self.for_each.is_none() {
            self.check_mode(false, config_path)?;
        }
        self.destination.check(config_path)
    }

    fn check_for_socrata(&self, is_public: bool, config_path: &ConfigPath) -> Result<()> {
        let (setting, message, hint) = match self.mode {
            Mode::PerRow => (
                "mode",
                "`per_row` does not go with Socrata",
                "use one sync with `where` for the upserts, and one with `mode: delete`",
            ),
            _ if self.record_id.is_some() => {
                ("record_id", "`record_id` does not go with Socrata", "use `key`")
            }
            _ if self.for_each.is_some() => (
                "for_each",
                "`for_each` does not go with Socrata",
                "use a source that gives whole rows",
            ),
            _ if is_public && self.fields.is_none() => (
                "fields",
                "`public` needs `fields`, so that no column goes public unnamed",
                "list the columns to publish under `fields`",
            ),
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }

    /// A table's own identifier stands in for `key`.
    pub fn check_mode(&self, has_identifier: bool, config_path: &ConfigPath) -> Result<()> {
        let is_socrata = self.destination.airtable().is_none();
        let (has_key, has_id) = (!self.key.is_empty() || has_identifier, self.record_id.is_some());
        let missing = if self.delete_missing { "delete_missing" } else { "mark_missing" };
        let minds_missing = self.delete_missing || self.mark_missing.is_some();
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
            Mode::Delete if is_socrata && !has_identifier => (
                "mode",
                "`delete` needs a dataset with a row identifier, and this one has none",
                "set one in Socrata, or use `delete_missing` with a `key`",
            ),
            Mode::Upsert | Mode::Update if is_socrata && !has_key => (
                "key",
                "the dataset has no row identifier, and this sync has no `key`",
                "add a `key`, or use `mode: create` to append or `mode: truncate` to replace",
            ),
            Mode::Upsert | Mode::Update | Mode::Delete | Mode::PerRow if !has_key && !has_id => (
                "key",
                "this sync has no `key` to match rows to records by",
                "name the 1 to 3 fields that identify a record, as in `key: [SKU]`",
            ),
            Mode::Truncate if has_id => {
                ("record_id", "`truncate` does not go by record ids", "use `key`, or neither")
            }
            Mode::Truncate if self.mark_missing.is_some() => (
                missing,
                "`truncate` deletes the missing records",
                "use `mode: upsert` to mark them instead",
            ),
            Mode::Delete | Mode::PerRow if minds_missing => (
                missing,
                "in this mode the rows name only some records, so none is missing",
                "remove this setting",
            ),
            Mode::Create if minds_missing && !has_key => {
                (missing, "with no `key`, every record would be missing", "add a `key`")
            }
            _ => return Ok(()),
        };
        Err(config_path.at(setting).error(message).hint(hint))
    }
}

fn id_column<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(match String::deserialize(deserializer)?.as_str() {
        "true" => Some(ID_COLUMN.to_owned()),
        "false" => None,
        column => Some(column.to_owned()),
    })
}
