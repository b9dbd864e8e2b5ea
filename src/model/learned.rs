//! What a sync's applied plans have shown of its source. Later plans are checked against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Convention, FieldId};

/// How each field's dates or numbers are written, after the column that showed it. `None` if the
/// column has been written both ways.
pub type Formats = BTreeMap<FieldId, (String, Option<Convention>)>;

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
    /// The percent fields whose columns had `%` signs.
    pub with_percent_sign: Vec<FieldId>,
    /// Whether most rows had what `where` and `explode` need and, if they only update, a record.
    pub used_most_rows: bool,
}

impl Learned {
    /// Gives each field the id that `to` says.
    pub fn rename(&mut self, to: impl Fn(FieldId) -> FieldId) {
        let formats = std::mem::take(&mut self.formats).into_iter();
        self.formats = formats.map(|(field, format)| (to(field), format)).collect();
        let lists =
            self.key.iter_mut().chain([&mut self.mapped_by_name, &mut self.with_percent_sign]);
        for field in lists.flatten() {
            *field = to(*field);
        }
    }
}
