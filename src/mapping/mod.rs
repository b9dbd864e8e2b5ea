//! Rows to desired cells or row problems: first each column's format, then its values. No I/O.

mod cell;
mod coercion;
mod convention;
mod date;
mod dropped;
mod duration;
mod format;
mod geo;
mod infer;
mod input;
mod list;
mod number;
mod row;
mod scalar;
mod template;

use std::collections::HashSet;
use std::path::Path;

use crate::error::Result;
use crate::model::{Cells, Ending, FieldId, File, Formats, Problem, RecordId, Severity, Sheet};
use crate::spec::{Intent, SyncSpec};
use crate::text::nearest;
use row::Mapper;

pub use dropped::{DropReason, DroppedRow};
pub use format::PERCENT;
pub use infer::infer;
pub use input::{columns_of, wanted_columns};
pub use list::split;
pub use template::as_template;

/// What the source wants the table to hold, in the form that the table stores. Links are still
/// names, which the planner resolves.
#[derive(Debug, Default)]
pub struct Desired {
    /// The fields that rows give values for.
    pub fields: Vec<FieldId>,
    pub rows: Vec<DesiredRow>,
    /// How many rows `where` has dropped.
    pub filtered: usize,
    /// How many rows lack a value of `where`, or the list of `explode`.
    pub lacking: usize,
    /// The rows that gave no desired row. Listed only if the sync deletes or marks missing records.
    pub dropped: Vec<DroppedRow>,
    pub extent: Extent,
    /// The fields that were mapped by name, from a column that every row has.
    pub mapped_by_name: Vec<FieldId>,
    /// The cells that mark a missing record.
    pub marks: Cells,
    /// The checkboxes that some row says no to: unticking those is no sign of a blank column.
    pub denied: HashSet<FieldId>,
    /// The formats that the data has shown, to be remembered.
    pub formats: Formats,
    /// For each percent field with no setting, whether its column has `%` signs.
    pub percent_signs: Vec<(FieldId, bool)>,
    pub problems: Vec<Problem>,
}

/// How far the source went, before any row was dropped or exploded.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub rows: usize,
    /// The number of the last row.
    pub last_row: u32,
    pub ending: Ending,
}

/// Finds a local file under a folder, or says why not.
pub type Inspect<'a> = &'a dyn Fn(&Path, &str) -> Result<File, String>;

#[derive(Debug)]
pub struct DesiredRow {
    pub number: u32,
    pub intent: Intent,
    /// The id that the row gives for its record.
    pub record: Option<RecordId>,
    pub cells: Cells,
    /// The cells that are cast to fit their fields.
    pub casts: Vec<FieldId>,
    pub left_out: Option<Box<LeftOut>>,
}

#[derive(Debug)]
pub struct LeftOut {
    pub severity: Severity,
    pub reason: String,
    /// Whether the row may stand for a record that its key does not name.
    pub key_in_doubt: bool,
}

impl DesiredRow {
    /// The first reason stands, unless the row was only skipped.
    pub fn leave_out(&mut self, severity: Severity, reason: String, key_in_doubt: bool) {
        let left_out = self
            .left_out
            .get_or_insert_with(|| Box::new(LeftOut { severity, reason, key_in_doubt }));
        left_out.key_in_doubt |= key_in_doubt;
    }

    pub fn is_valid(&self) -> bool {
        self.left_out.is_none()
    }

    pub fn has_sound_key(&self) -> bool {
        self.left_out.as_ref().is_none_or(|it| !it.key_in_doubt)
    }
}

/// Fails if a column is missing, or if its format cannot be told from the data or `remembered`.
/// `None` if a later batch has a column that the first lacks: the rows must then come as one batch.
pub fn map(
    batches: &mut dyn Iterator<Item = Result<Sheet>>,
    spec: &SyncSpec,
    remembered: &Formats,
    inspect: Inspect<'_>,
) -> Result<Option<Desired>> {
    let mut sheet = batches.next().transpose()?.unwrap_or_default();
    if sheet.rows.is_empty() && sheet.columns.is_empty() && sheet.other_columns.is_empty() {
        let extent = Extent { ending: sheet.ending, ..Extent::default() };
        return Ok(Some(Desired { extent, ..Desired::default() }));
    }
    let engines = template::Engines::new(sheet.has_decimal_point);
    let mut mapper = Mapper::new(spec, &sheet, &engines, inspect);
    loop {
        for row in std::mem::take(&mut sheet.rows) {
            if let Ok(Err(error)) = mapper.as_mut().map(|mapper| mapper.push(&row)) {
                mapper = Err(error);
            }
        }
        match batches.next().transpose()? {
            Some(next)
                if (&next.columns, next.has_decimal_point)
                    != (&sheet.columns, sheet.has_decimal_point) =>
            {
                return Ok(None);
            }
            Some(next) => sheet = next,
            None => break,
        }
    }
    let mut desired = mapper?.finish(remembered)?;
    desired.extent.ending = sheet.ending;
    desired.problems.extend(unused_columns(spec, &sheet, &desired.fields));
    Ok(Some(desired))
}

fn unused_columns(spec: &SyncSpec, sheet: &Sheet, mapped: &[FieldId]) -> Option<Problem> {
    let unfilled = || {
        spec.rules
            .iter()
            .filter(|it| !mapped.contains(&it.field.id))
            .map(|it| it.field.name.as_str())
    };
    let describe = |column: &String| {
        let is_computed = spec.target.table.field_named(column).is_some();
        match nearest(column, unfilled()) {
            Some(field) if !is_computed => format!("{column} (did you mean `{field}`?)"),
            _ => column.clone(),
        }
    };
    let writes = spec.rules.iter().any(|rule| !rule.is_key);
    // A column that a new table does not get now is hard to add later.
    let is_worth_it = !spec.lists_fields || spec.target.table.id.is_planned();
    (is_worth_it && writes && !sheet.other_columns.is_empty()).then(|| {
        let columns = crate::text::list(sheet.other_columns.iter().take(1000).map(describe));
        Severity::Note.problem(format!("columns with no writable field are left out: {columns}"))
    })
}
