//! Turns matched rows and records into changes.

use std::collections::HashSet;

use super::Matching;
use crate::job::{Job, OnMissing};
use crate::model::{
    Cells, Change, FieldId, Key, Kind, Op, OpId, Record, RecordId, Severity, SyncPlan,
};
use crate::text::{count, list};

/// Adds to `plan` what makes the records match the rows: creates and updates in the source's order,
/// then deletes by key. `mapped` are the fields that the source has; `in_view` limits the deletes.
pub fn diff(
    plan: &mut SyncPlan,
    job: &Job,
    matching: Matching,
    mapped: &[FieldId],
    in_view: Option<&HashSet<RecordId>>,
) {
    let may_delete = |record: &Record| {
        job.policy.missing == OnMissing::Delete
            && in_view.is_none_or(|ids| ids.contains(&record.id))
    };
    let mut doubtful_rows = Vec::new();
    for (row, record) in matching.pairs {
        plan.deletable += usize::from(record.as_ref().is_some_and(may_delete));
        let change = match (row.content, record) {
            (Err(invalid), _) => {
                doubtful_rows.extend(invalid.key_in_doubt.then_some(row.number));
                let key =
                    if invalid.key_in_doubt { String::new() } else { format!(" ({})", row.key) };
                let message = format!("row {}{key}: {}", row.number, invalid.reason);
                plan.problems.push(Severity::Skip.problem(message));
                continue;
            }
            (Ok(cells), None) => Some(Change::Create {
                cells: cells.filter(|_, value| !value.is_empty()),
                restores: None,
            }),
            (Ok(cells), Some(record)) => update(record, cells, &job.target.key.fields),
        };
        match change {
            Some(change) => push(plan, job, row.key, Some(row.number), change),
            None => plan.summary.unchanged += 1,
        }
    }

    let before_deletes = plan.changes.len();
    for (key, record) in matching.missing.into_iter().filter(|(_, record)| may_delete(record)) {
        plan.deletable += 1;
        let seen = record.cells.pick(mapped.iter().copied());
        push(plan, job, key, None, Change::Delete { record: record.id, seen });
    }
    if plan.changes.len() > before_deletes {
        warn_of_deletes(plan, job, &doubtful_rows);
    }
    if matching.keyless > 0 {
        let message = format!("left alone for a blank key: {}", count(matching.keyless, "record"));
        plan.problems.push(Severity::Note.problem(message));
    }
}

/// Key cells already match, so they stay as the table spells them.
fn update(record: Record, cells: Cells, key: &[FieldId]) -> Option<Change> {
    let after =
        cells.filter(|field, value| value != record.cells.value(field) && !key.contains(&field));
    (!after.is_empty()).then(|| Change::Update {
        before: record.cells.pick(after.fields()),
        after,
        record: record.id,
    })
}

fn push(plan: &mut SyncPlan, job: &Job, key: Key, row: Option<u32>, change: Change) {
    let id = OpId(plan.changes.len() as u32);
    plan.changes.push(Op { id, table: job.target.table.id, key, row, undoes: None, change });
}

fn warn_of_deletes(plan: &mut SyncPlan, job: &Job, doubtful_rows: &[u32]) {
    if !doubtful_rows.is_empty() {
        plan.problems.push(Severity::Doubt.problem(format!(
            "the plan deletes records, and {} with no readable key may stand for them (row {})",
            count(doubtful_rows.len(), "row"),
            list(doubtful_rows)
        )));
    }
    let fields = job.target.table.fields.iter();
    let lost = fields.filter(|field| !field.kind.is_plain() && field.kind != Kind::Computed);
    let lost = ["comments".to_owned()].into_iter().chain(lost.map(|field| field.name.clone()));
    let message =
        format!("a revert brings deleted records back under new ids, without their {}", list(lost));
    plan.problems.push(Severity::Note.problem(message));
}
