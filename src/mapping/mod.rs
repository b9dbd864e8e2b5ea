//! Rows to desired cells or row problems: first each column's format, then its values. No I/O.

mod cell;
mod date;
mod format;
mod number;

use crate::error::{Error, Result};
use crate::job::{Job, Rule};
use crate::model::{Cells, Datum, FieldId, Key, Problem, Row, Severity, Sheet};
use crate::text::{clip, fold, list, suggest};
use format::{Dialect, Evidence, Reading};

/// What the source wants the table to hold, in the form that the table stores.
#[derive(Debug, Default)]
pub struct Desired {
    /// The fields that the source has a column for.
    pub fields: Vec<FieldId>,
    pub rows: Vec<DesiredRow>,
    pub problems: Vec<Problem>,
}

#[derive(Debug)]
pub struct DesiredRow {
    pub number: u32,
    /// Blank where a part is missing or unreadable.
    pub key: Key,
    pub content: Result<Cells, Invalid>,
}

#[derive(Debug)]
pub struct Invalid {
    pub reason: String,
    /// Whether the row may stand for a record that its key does not name.
    pub key_in_doubt: bool,
}

/// A rule with the column that it reads.
struct Column<'a> {
    rule: &'a Rule,
    name: &'a str,
    index: usize,
    evidence: Evidence,
}

/// A row whose cells are read, but whose two-way values still wait for their column's format.
struct Draft {
    number: u32,
    cells: Cells,
    invalid: Option<Invalid>,
}

/// Fails if a column is missing, or if its format cannot be told from the data.
pub fn map(sheet: Sheet, job: &Job) -> Result<Desired> {
    let Sheet { columns: names, other_columns, rows, delimiter } = sheet;
    if rows.is_empty() && names.is_empty() && other_columns.is_empty() {
        return Ok(Desired::default());
    }
    let mut columns = bind(job, &names, &other_columns)?;
    let mut drafts: Vec<Draft> = Vec::with_capacity(rows.len());
    for row in rows {
        drafts.push(draft(&row, drafts.len(), &mut columns, &job.target.key.fields));
    }

    let dialect = Dialect::new(delimiter, columns.iter().map(|it| (it.rule, &it.evidence)));
    for column in &mut columns {
        for (row, value) in column.evidence.settle(column.rule, column.name, dialect)? {
            drafts[row].cells.set(column.rule.field.id, value);
        }
    }

    let finish = |Draft { number, cells, invalid }| {
        let key = job.target.key.key_of(&cells);
        DesiredRow { number, key, content: invalid.map_or(Ok(cells), Err) }
    };
    Ok(Desired {
        fields: columns.iter().map(|column| column.rule.field.id).collect(),
        rows: drafts.into_iter().map(finish).collect(),
        problems: unused_columns(job, &other_columns).into_iter().collect(),
    })
}

fn bind<'a>(job: &'a Job, names: &'a [String], others: &[String]) -> Result<Vec<Column<'a>>> {
    let folded: Vec<String> = names.iter().map(|name| fold(name)).collect();
    let mut columns = Vec::new();
    for rule in &job.rules {
        let wanted = fold(&rule.column);
        match folded.iter().position(|name| *name == wanted) {
            Some(index) => {
                cell::check_supported(rule)?;
                columns.push(Column {
                    rule,
                    name: &names[index],
                    index,
                    evidence: Evidence::default(),
                });
            }
            None if rule.optional => {}
            None => return Err(missing_column(rule, others.iter().chain(names))),
        }
    }
    Ok(columns)
}

fn missing_column<'a>(rule: &Rule, known: impl Iterator<Item = &'a String>) -> Error {
    let (column, field) = (&rule.column, &rule.field.name);
    rule.place
        .error(format!("the source has no column `{column}` for the field {field}"))
        .hint(suggest(column, known.map(String::as_str)))
}

fn unused_columns(job: &Job, others: &[String]) -> Option<Problem> {
    (!job.lists_fields && !others.is_empty()).then(|| {
        Severity::Note
            .problem(format!("columns with no writable field are left out: {}", list(others)))
    })
}

fn draft(row: &Row, position: usize, columns: &mut [Column<'_>], key: &[FieldId]) -> Draft {
    let mut invalid = row
        .defect
        .as_ref()
        .map(|defect| Invalid { reason: defect.to_string(), key_in_doubt: true });
    let mut cells = Vec::with_capacity(columns.len());
    for column in columns {
        let (field, datum) = (column.rule.field.id, row.datum(column.index));
        let is_key = key.contains(&field);
        if !is_key && (*datum == Datum::Absent || row.defect.is_some()) {
            continue;
        }
        let reason = match cell::read(datum, column.rule) {
            Ok(Reading::Sure(value)) if is_key && value.is_empty() => {
                "is blank, and is part of the key".into()
            }
            Ok(reading) => {
                cells.push((field, column.evidence.weigh(reading, position, row.number, datum)));
                continue;
            }
            Err(reason) => format!("holds `{}`, {reason}", clip(datum.to_string().trim(), 60)),
        };
        let reason = format!("column `{}` {reason}", column.name);
        invalid.get_or_insert(Invalid { reason, key_in_doubt: false }).key_in_doubt |= is_key;
    }
    Draft { number: row.number, cells: cells.into_iter().collect(), invalid }
}
