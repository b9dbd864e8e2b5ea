//! Turns a source's rows into desired cells, or into problems with those rows. Ambiguous values are
//! resolved once their whole column has been read. No I/O.

mod attachment;
mod calls;
mod cell;
mod coercion;
mod column;
mod convention;
mod date;
mod dropped;
mod duration;
mod format;
mod geo;
mod infer;
mod input;
mod language;
mod list;
mod lost_digits;
mod number;
mod row;
mod scalar;
mod template;
mod time_of_day;
mod truth;
mod units;

use std::collections::HashSet;
use std::path::Path;

use crate::error::Result;
use crate::model::{
    Cells, Ending, FieldId, File, Formats, Problem, RecordId, RowNumber, Severity, Sheet,
};
use crate::spec::{Intent, SyncSpec};
use crate::text::nearest;
use row::Mapper;

pub use date::{PossibleDate, possible_dates};
pub use dropped::{DropReason, DroppedRow};
pub use format::PERCENT;
pub use infer::infer;
pub use input::{columns_of, wanted_columns};
pub use list::{is_literal_list, split};
pub use lost_digits::{is_abbreviated, is_remnant_of};
pub use template::{as_template, check_source_template};

/// What the source wants the table to hold, in the form that the table stores. Links are still
/// names, which the planner resolves.
#[derive(Debug, Default)]
pub struct Desired {
    /// The fields that rows give values for.
    pub fields: Vec<FieldId>,
    pub rows: Vec<DesiredRow>,
    /// How many rows `where` has dropped.
    pub filtered: usize,
    /// How many rows were dropped because they lack a value that `where` needs, or the list of `explode`.
    pub lacking_value: usize,
    /// The rows that gave no desired row. Listed only if the sync deletes or marks missing records.
    pub dropped: Vec<DroppedRow>,
    pub extent: Extent,
    /// The fields that were mapped by name, from a column that every row has.
    pub mapped_by_name: Vec<FieldId>,
    /// The cells that mark a missing record.
    pub marks: Cells,
    /// The checkbox fields for which some row has an explicit "no". Unticking these does not suggest
    /// that the column has gone blank.
    pub explicitly_unticked: HashSet<FieldId>,
    /// The formats that the data has shown, to be remembered.
    pub formats: Formats,
    /// For each percent field with no setting, whether its column has `%` signs.
    pub percent_signs: Vec<(FieldId, bool)>,
    pub problems: Vec<Problem>,
}

/// The size of the source and how it ended, measured before any row was dropped or exploded.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub rows: usize,
    /// The number of the last row.
    pub last_row: u32,
    pub ending: Ending,
}

/// Finds a local file under a folder, or returns the reason why the file cannot be used.
pub type Inspect<'a> = &'a dyn Fn(&Path, &str) -> Result<File, String>;

/// A row as the cells that its record should have.
#[derive(Debug)]
pub struct DesiredRow {
    pub number: RowNumber,
    pub intent: Intent,
    /// The id that the row gives for its record.
    pub record: Option<RecordId>,
    pub cells: Cells,
    /// The fields whose values were cast to fit.
    pub casts: Vec<FieldId>,
    pub left_out: Option<Box<LeftOut>>,
    pub open_questions: Option<Box<OpenQuestions>>,
}

/// What can be decided about a row only once its record is known.
#[derive(Debug, Default)]
pub struct OpenQuestions {
    /// The texts that may be numbers whose last digits were lost, each with its field.
    pub rounded: Vec<(FieldId, String)>,
    /// Whether the row is left out as an annotation. It is data after all if its key matches a record.
    pub is_annotation: bool,
    /// Why an annotation would still be left out if it were data.
    pub left_out_as_data: Option<Box<LeftOut>>,
}

/// Why a row is left out of the plan.
#[derive(Debug)]
pub struct LeftOut {
    pub severity: Severity,
    pub reason: String,
    /// Whether the row's key is unreliable, so that the row may belong to a record with another key.
    pub key_in_doubt: bool,
}

impl DesiredRow {
    /// Leaves the row out of the plan. If it is already left out, the first severity and reason are
    /// kept, and only `key_in_doubt` can change.
    pub fn leave_out(&mut self, severity: Severity, reason: String, key_in_doubt: bool) {
        let left_out = self
            .left_out
            .get_or_insert_with(|| Box::new(LeftOut { severity, reason, key_in_doubt }));
        left_out.key_in_doubt |= key_in_doubt;
    }

    pub fn is_annotation(&self) -> bool {
        self.open_questions.as_ref().is_some_and(|questions| questions.is_annotation)
    }

    pub fn is_valid(&self) -> bool {
        self.left_out.is_none()
    }

    pub fn has_sound_key(&self) -> bool {
        self.left_out.as_ref().is_none_or(|left_out| !left_out.key_in_doubt)
    }
}

/// Maps all of a source's rows.
///
/// Fails if a column is missing, or if neither the data nor `remembered` resolves its format.
/// Returns `None` if a later batch differs from the first in its columns, its decimal mark, or the kind of
/// text in a column that a condition tests. The caller must then pass all rows as one batch.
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
    // An error is returned only after the last batch, because a later batch may have other columns,
    // and the error may not occur once the rows are mapped as one batch.
    let mut mapper = Mapper::new(spec, &sheet, &engines, inspect);
    loop {
        for row in std::mem::take(&mut sheet.rows) {
            if let Ok(active) = &mut mapper
                && let Err(error) = active.push(&row)
            {
                mapper = Err(error);
            }
        }
        let Some(next) = batches.next().transpose()? else { break };
        if next.columns != sheet.columns
            || next.repeated_columns != sheet.repeated_columns
            || next.has_decimal_point != sheet.has_decimal_point
        {
            return Ok(None);
        }
        if let Ok(first) = &mapper
            && first.tested_columns().next().is_some()
            && let Ok(later) = Mapper::new(spec, &next, &engines, inspect)
            && first
                .tested_columns()
                .zip(later.tested_columns())
                .any(|(first, later)| later.is_some() && later != first)
        {
            return Ok(None);
        }
        sheet = next;
    }
    let mut desired = mapper?.finish(remembered)?;
    desired.extent.ending = sheet.ending;
    desired.problems.extend(unused_columns(spec, &sheet, &desired.fields));
    desired.problems.extend(unnamed_columns(spec, &sheet));
    desired.problems.extend(sheet.notes.into_iter().map(|note| Severity::Note.problem(note)));
    Ok(Some(desired))
}

/// A note that lists the source's columns that no field reads.
fn unused_columns(spec: &SyncSpec, sheet: &Sheet, mapped: &[FieldId]) -> Option<Problem> {
    let unmapped_fields = || {
        spec.rules
            .iter()
            .filter(|rule| !mapped.contains(&rule.field.id))
            .map(|rule| rule.field.name.as_str())
    };
    let describe = |column: &String| {
        let is_computed = spec.target.table.field_named(column).is_some();
        match nearest(column, unmapped_fields()) {
            Some(field) if !is_computed => format!("{column} (did you mean `{field}`?)"),
            _ => column.clone(),
        }
    };
    (notes_unused_columns(spec) && !sheet.other_columns.is_empty()).then(|| {
        let columns = crate::text::list(sheet.other_columns.iter().take(1000).map(describe));
        Severity::Note.problem(format!("columns with no writable field are left out: {columns}"))
    })
}

fn unnamed_columns(spec: &SyncSpec, sheet: &Sheet) -> Option<Problem> {
    let first = sheet.unnamed_columns.first().filter(|_| notes_unused_columns(spec))?;
    let positions = crate::text::list(&sheet.unnamed_columns);
    Some(Severity::Note.problem(format!(
        "columns with values and no name are left out: column {positions}; to keep one, map it under `fields` as `Column {first}`"
    )))
}

/// A config that lists its fields leaves columns out on purpose. A new table gets the note anyway,
/// because a column that it does not get now is hard to add later.
fn notes_unused_columns(spec: &SyncSpec) -> bool {
    let writes_cells = spec.rules.iter().any(|rule| !rule.is_key);
    spec.target.table.id.is_planned() || (writes_cells && !spec.lists_fields)
}
