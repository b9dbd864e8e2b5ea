//! What a sync's applied plans have shown of its source. Later plans are checked against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FieldId, Way};

/// How each field's dates or numbers are written, with the column that showed it.
pub type Formats = BTreeMap<FieldId, (String, Way)>;

/// It is stored when a plan is applied, and never by planning alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    pub formats: Formats,
    /// The fields of the key.
    pub key: Option<Vec<FieldId>>,
    pub had_rows: bool,
    /// Whether the source is a CSV whose last row ended with a line end.
    pub ends_with_line_end: bool,
    /// The fields that were mapped by name, from a column that every row had.
    pub mapped_by_name: Vec<FieldId>,
}
