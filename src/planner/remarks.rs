//! Looks at a sync's changes as a whole, and adds any hold, error or note that they call for.

use indexmap::IndexSet;

use super::candidate::CandidateRecord;
use super::draft::SyncDraft;
use crate::error::Error;
use crate::mapping::{DesiredRow, DropReason};
use crate::model::{Action, NewOption, Problem, RowNumber, Severity, SyncPlan, Table};
use crate::settings::OnInvalid;
use crate::spec::Identify;
use crate::text::{count, list};

pub fn remark(sync: &SyncDraft, pool: &[CandidateRecord], plan: &mut SyncPlan) {
    plan.new_options = new_options(plan, &sync.spec.target.table);
    let keyless =
        sync.matcher.keyless().filter(|candidate| pool[*candidate].creator.is_none()).count();
    plan.problems.extend(doubtful_keys(sync, plan));
    plan.problems.extend(unidentified_dropped_rows(sync, plan));
    if sync.spec.on_invalid == OnInvalid::Fail {
        plan.problems.extend(invalid_rows(plan));
    }
    if keyless > 0 && !sync.desired.rows.is_empty() {
        let message = format!("ignored because the key is blank: {}", count(keyless, "record"));
        plan.problems.push(Severity::Note.problem(message));
    }
    if sync.spec.policy.identify == Identify::Never && !plan.changes.is_empty() {
        let message = "with no `key`, every apply creates these rows again";
        plan.problems.push(Severity::Note.problem(message));
    }
    if plan.changes.iter().any(|op| op.action() == Action::Delete) {
        let message = "a revert brings deleted records back under new ids, without their history";
        plan.problems.push(Severity::Note.problem(message));
    }
}

/// The select options that the plan's casts would add to the table.
pub(super) fn new_options(plan: &SyncPlan, table: &Table) -> Vec<NewOption> {
    let mut options = IndexSet::new();
    for op in &plan.changes {
        for field in op.casts.iter().filter_map(|field| table.field(*field)) {
            options.extend(
                field
                    .unknown_options(op.change.cells().value(field.id))
                    .map(|name| (field.id, name)),
            );
        }
    }
    options.into_iter().map(|(field, name)| NewOption { field, name: name.to_owned() }).collect()
}

/// Holds a plan that removes records which may belong to rows whose keys could not be read.
fn doubtful_keys(sync: &SyncDraft, plan: &SyncPlan) -> Option<Problem> {
    let removes = plan.changes.iter().any(|op| op.action().removes());
    let removes_missing = plan.removes_missing();
    let matters = |row: &&DesiredRow| {
        let left_out = row.left_out.as_ref().filter(|left_out| left_out.key_in_doubt);
        left_out.is_some_and(|left_out| {
            if left_out.severity == Severity::Invalid { removes } else { removes_missing }
        })
    };
    let numbers: Vec<RowNumber> =
        sync.desired.rows.iter().filter(matters).map(|row| row.number).collect();
    (!numbers.is_empty()).then(|| {
        let rows = count(numbers.len(), "row");
let numbers = list(&numbers);
        Severity::Doubt.problem(format!("the plan removes records, and {rows} with no readable key may be their source (row {numbers})"))
    })
}

/// A row that was dropped for lack of a value keeps its records, but finding them takes their id or a
/// part of their key. Holds a plan that removes missing records if such a row has neither.
fn unidentified_dropped_rows(sync: &SyncDraft, plan: &SyncPlan) -> Option<Problem> {
    let unidentified = (sync.desired.dropped.iter()).filter(|row| {
        row.reason != DropReason::Filtered && row.key.is_empty() && row.record.is_none()
    });
    let numbers: Vec<RowNumber> = unidentified.map(|row| row.number).collect();
    if numbers.is_empty() || !plan.removes_missing() {
        return None;
    }
    let rows = count(numbers.len(), "row");
    let numbers = list(&numbers);
    let message = format!(
        "the plan removes records, which may belong to {rows} with no value for `where` or `explode` (row {numbers})"
    );
    let hint = "if a row has no elements, give it an empty list; or add a column of the row itself to `key`";
    let detail = Error::new(message).hint(hint);
    Some(Problem { severity: Severity::Doubt, detail })
}

fn invalid_rows(plan: &SyncPlan) -> Option<Problem> {
    let invalid: Vec<&String> =
        plan.problems_of(Severity::Invalid).map(|error| &error.message).collect();
    let error =
        || Error::new(format!("{}: {}", count(invalid.len(), "invalid row"), list(&invalid)));
    (!invalid.is_empty()).then(|| error().hint("fix them, or set `on_invalid: skip`").into())
}
