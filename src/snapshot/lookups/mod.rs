//! `for_each`: one request for each record that is due, and what to remember of those requests.

mod due;

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::sources::map_rows;
use crate::connectors::ReadContext;
use crate::connectors::lookups::{Responses, request_all};
use crate::error::{Error, Result};
use crate::mapping::{self, Desired, DesiredRow};
use crate::model::{
    Cells, FieldId, Problem, Record, RecordId, Ref, Severity, Status, SyncPlan, TableId,
};
use crate::session::{Connection, Workspace};
use crate::spec::{Intent, LookupSpec, SyncSpec};
use crate::text::list;
use due::{DueRecords, due_records};

/// A sync's rows, with the records that `for_each` sent requests for, if it has that setting.
pub struct SourceRows {
    pub desired: Desired,
    pub lookups: LookupRound,
}

/// The lookups of one plan.
#[derive(Default)]
pub struct LookupRound(Vec<Lookup>);

struct Lookup {
    record: Record,
    /// The hash of its request, if the response had no data.
    empty_request: Option<String>,
}

/// What the store keeps of a lookup: its record and its [`Lookup::empty_request`].
pub type StoredLookup<'a> = (&'a RecordId, Option<String>);

impl LookupRound {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.0.iter().map(|lookup| &lookup.record)
    }

    /// The lookups that lead to no change. The others count only once `plan` is applied, so that a record
    /// does not lose its place in the queue to a plan that was only looked at.
    pub fn without_changes(&self, plan: &SyncPlan) -> Vec<StoredLookup<'_>> {
        if self.0.is_empty() || plan.status == Status::Blocked {
            return Vec::new();
        }
        let changed: HashSet<&RecordId> =
            plan.changes.iter().filter_map(|op| op.change.record()?.id()).collect();
        let unchanged = self.0.iter().filter(|lookup| !changed.contains(&lookup.record.id));
        unchanged.map(|lookup| (&lookup.record.id, lookup.empty_request.clone())).collect()
    }
}

/// The lookups behind the changes of `plan`. A response that fills none of `only_if_empty` counts as one
/// with no data, since otherwise every run would request it again.
pub fn applied_lookups<'a>(plan: &'a SyncPlan, spec: &LookupSpec) -> Vec<StoredLookup<'a>> {
    let mut lookups: HashMap<&RecordId, Option<String>> = HashMap::new();
    for op in &plan.changes {
        let Some(record) = op.change.record().and_then(Ref::id) else { continue };
        let empty_request =
            lookups.entry(record).or_insert_with(|| Some(spec.request_hash(&op.key)));
        if spec.only_if_empty.is_empty() || spec.is_filled_by(op.change.cells()) {
            *empty_request = None;
        }
    }
    lookups.into_iter().collect()
}

/// The fields that the syncs with `for_each` need of `table`. One of them may plan from a record that another has read.
pub fn lookup_fields<'a>(
    specs: impl Iterator<Item = &'a SyncSpec>,
    table: TableId,
) -> Vec<FieldId> {
    let specs = specs.filter(|spec| spec.for_each.is_some() && spec.target.table.id == table);
    let fields: IndexSet<FieldId> =
        specs.flat_map(SyncSpec::fields).filter(|field| !field.is_planned()).collect();
    fields.into_iter().collect()
}

/// Reads the `fields` of the records that are due, and sends a request for each.
pub async fn look_up(
    workspace: &Workspace,
    connection: &Connection,
    spec: &SyncSpec,
    lookup: &LookupSpec,
    fields: &[FieldId],
) -> Result<SourceRows> {
    let wanted = mapping::wanted_columns(spec)?;
    let DueRecords { mut records, inputs, mut passed_over } =
        due_records(workspace, connection, spec, lookup, fields).await?;
    let context = ReadContext {
        secrets: &connection.sync.source_secrets,
        wanted: &wanted,
        events: &workspace.options.events,
    };
    let Responses { requested, sheet, failures } =
        request_all(&*connection.sync.source, &inputs, &context).await?;
    passed_over.postponed += records.drain(requested..).len();

    let mut desired =
        map_rows(workspace, connection, spec, |map| map(&mut std::iter::once(Ok(sheet)))).await?;
    desired.problems.extend(note_on_absent_fields(spec, &desired));
    let with_data: HashSet<u32> = desired.rows.iter().map(|row| row.number.row).collect();
    let without_data = records.len() - with_data.len() - failures.len();
    desired
        .problems
        .insert(0, Severity::Note.problem(passed_over.describe(records.len(), without_data)));
    desired.rows.extend(failures.into_iter().map(failed_row));
    desired.rows.sort_by_key(|row| row.number);

    let key = &spec.target.key;
    let mut lookups: Vec<Lookup> = records
        .into_iter()
        .map(|record| Lookup {
            empty_request: Some(lookup.request_hash(&key.key_of(&record.cells))),
            record,
        })
        .collect();
    for row in &mut desired.rows {
        let Lookup { record, empty_request } = &mut lookups[row.number.row as usize - 1];
        row.record = Some(record.id.clone());
        if !row.is_valid() {
            // So that the plan can name the record.
            row.cells = record.cells.pick(key.fields.iter().copied());
        }
        if !row.is_valid() || lookup.is_filled_by(&row.cells) {
            *empty_request = None;
        }
    }
    Ok(SourceRows { desired, lookups: LookupRound(lookups) })
}

fn failed_row((number, error): (u32, Error)) -> DesiredRow {
    let mut row = DesiredRow {
        number: number.into(),
        intent: Intent::UPDATE,
        record: None,
        cells: Cells::default(),
        casts: Vec::new(),
        left_out: None,
        open_questions: None,
    };
    let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
    row.leave_out(Severity::Invalid, error.message + &hint, false);
    row
}

/// With `for_each` every column is optional, so a misspelt one would otherwise go unnoticed.
fn note_on_absent_fields(spec: &SyncSpec, desired: &Desired) -> Option<Problem> {
    let valid_rows = || desired.rows.iter().filter(|row| row.is_valid());
    valid_rows().next()?;
    let is_absent = |field: FieldId| valid_rows().all(|row| row.cells.get(field).is_none());
    let absent: Vec<&String> = spec
        .rules
        .iter()
        .filter(|rule| is_absent(rule.field.id))
        .map(|rule| &rule.field.name)
        .collect();
    // Without `fields`, most fields are expected to have no value.
    let is_unexpected = spec.lists_fields || absent.len() == spec.rules.len();
    if absent.is_empty() || !is_unexpected {
        return None;
    }
    Some(Severity::Note.problem(format!(
        "no response has a value for {}; check `fields` and `rows`",
        list(absent)
    )))
}
