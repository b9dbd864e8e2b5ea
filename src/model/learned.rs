//! What a sync's applied plans have shown of its source. Later plans are checked against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Convention, FieldId};

/// For each field: the name of its source column, and the convention in which that column writes dates or
/// numbers. The convention is `None` if the column has used both.
pub type Formats = BTreeMap<FieldId, (String, Option<Convention>)>;

/// Facts about a sync's source. They are stored when a plan is applied, and never by planning alone.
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
    /// The percent fields whose columns had `%` signs.
    pub with_percent_sign: Vec<FieldId>,
    /// Whether most rows were usable: they had the values that `where` and `explode` need and, in a sync that
    /// only updates, they matched a record.
    pub used_most_rows: bool,
}

impl Learned {
    /// Replaces each field's id with `new_id(id)`.
    pub fn rename(&mut self, new_id: impl Fn(FieldId) -> FieldId) {
        let formats = std::mem::take(&mut self.formats).into_iter();
        self.formats = formats.map(|(field, format)| (new_id(field), format)).collect();
        let lists =
            self.key.iter_mut().chain([&mut self.mapped_by_name, &mut self.with_percent_sign]);
        for field in lists.flatten() {
            *field = new_id(*field);
        }
    }
}
