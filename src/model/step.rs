//! Changes to a table itself, as opposed to its records. They cannot be reverted.

use std::fmt;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FieldId, Kind, TableId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Table {
        name: String,
        /// When an earlier attempt to create the table got no response. The plan allows one retry of that
        /// attempt only.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tried_at: Option<Timestamp>,
    },
    Field(NewField),
    /// Makes the field of this name the one by which the server knows a row.
    Identifier {
        field: String,
    },
    /// Waits for the server to find the coordinates of addresses.
    Geocode,
    Publish,
    MakePublic,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewField {
    /// A placeholder, used in the plan until the field has a real id.
    pub id: FieldId,
    pub name: String,
    /// The type as the server's API names it. `options` is in the API's form too.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub options: serde_json::Value,
}

/// What a field's settings and all of its values say about the type that it should get.
#[derive(Debug, Default)]
pub struct Sample {
    /// `None` for values that no type holds, such as objects.
    pub kind: Option<Kind>,
    pub decimals: usize,
    pub currency: Option<&'static str>,
    /// The first few hundred different values, or members of lists.
    pub names: IndexSet<String>,
    /// Why the inferred type may not be the one that was meant. It follows the field's name in a message.
    pub caveat: Option<String>,
}

impl Step {
    /// Whether it comes before the records are written, and not after.
    pub fn comes_first(&self) -> bool {
        matches!(self, Self::Table { .. } | Self::Field(_) | Self::Identifier { .. })
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self, Self::Table { .. })
    }

    pub fn as_field(&self) -> Option<&NewField> {
        match self {
            Self::Field(field) => Some(field),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table { name, .. } => write!(f, "create {name}"),
            Self::Field(NewField { name, kind, .. }) => write!(f, "add {name} ({kind})"),
            Self::Identifier { field } => write!(f, "make {field} the row identifier"),
            Self::Geocode => f.write_str("wait for geocoding"),
            Self::Publish => f.write_str("publish it"),
            Self::MakePublic => f.write_str("make it public"),
        }
    }
}

/// An attempt to create a table on a server that cannot find a table by its name. It is stored
/// before the call is sent, so that the table is never created twice.
#[derive(Serialize, Deserialize)]
pub struct TableCreation {
    pub tried_at: Timestamp,
    /// `None` if no response came.
    pub table: Option<TableId>,
    /// The steps of its plan that have not been taken yet.
    pub due: Vec<Step>,
}
