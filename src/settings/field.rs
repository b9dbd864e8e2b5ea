//! How one field gets its value.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::shapes::{Constant, flag, some_constant, some_flag};

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FieldSettings {
    /// A column, a path or a template; by default, the column named as the field.
    pub from: Option<String>,
    #[serde(deserialize_with = "some_constant")]
    pub value: Option<Constant>,
    pub map: IndexMap<String, Constant>,
    #[serde(deserialize_with = "flag")]
    pub optional: bool,
    pub write: Write,
    pub date_format: Option<String>,
    /// The language of the months' names, such as `fr`.
    #[schemars(with = "Option<String>")]
    pub language: Option<super::Language>,
    pub timezone: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub percent: Option<Percent>,
    pub separator: Option<String>,
    pub link_by: Option<String>,
    #[serde(deserialize_with = "flag")]
    pub create_missing: bool,
    pub files_dir: Option<PathBuf>,
    #[serde(deserialize_with = "some_flag")]
    pub remove_mentions: Option<bool>,
    /// The type to give the field if the plan creates it.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Instead of `from`, for a point or a location.
    pub lat: Option<String>,
    pub lon: Option<String>,
    pub address: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    #[default]
    Always,
    OnCreate,
    IfEmpty,
    UnlessBlank,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// What a number with no `%` sign means in a percent field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Percent {
    Fraction,
    Points,
}

impl From<String> for FieldSettings {
    fn from(column: String) -> Self {
        Self { from: Some(column), ..Self::default() }
    }
}
