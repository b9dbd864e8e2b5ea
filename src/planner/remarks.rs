//! What a sync's changes as a whole call for: a hold, a block or a note.

use indexmap::IndexSet;

use super::candidate::CandidateRecord;
use super::draft::SyncDraft;
use crate::error::Error;
use crate::mapping::{DesiredRow, DropReason};
use crate::model::{Action, NewOption, Problem, Severity, SyncPlan, Table};
use crate::settings::OnInvalid;
use crate::spec::Identify;
use crate::text::{count, list};

pub fn remark(sync: &SyncDraft, pool: &[CandidateRecord], plan: &mut SyncPlan) {
    plan.new_options = new_options(plan, &sync.spec.target.table);
    let keyless = sync.matcher.keyless().filter(|at| pool[*at].creator.is_none()).count();
    let note = |applies: bool, message: &str| applies.then(|| Severity::Note.problem(message));
    let remarks = [
        doubtful_keys(sync, plan),
        unplaced_rows(sync, plan),
        invalid_rows(plan).filter(|_| sync.spec.on_invalid == OnInvalid::Fail),
        note(
            keyless > 0 && !sync.desired.rows.is_empty(),
            &format!("left alone for a blank key: {}", count(keyless, "record")),
        ),
        note(
            sync.spec.policy.identify == Identify::Never && !plan.changes.is_empty(),
            "with no `key`, every apply creates these rows again",
        ),
        note(
            plan.changes.iter().any(|op| op.action() == Action::Delete),
            "a revert brings deleted records back under new ids, without their history",
        ),
    ];
    plan.problems.extend(remarks.into_iter().flatten());
}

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

fn doubtful_keys(sync: &SyncDraft, plan: &SyncPlan) -> Option<Problem> {
    let removes = plan.changes.iter().any(|op| op.action().removes());
    let removes_missing = plan.removes_missing();
    let matters = |row: &&DesiredRow| {
        let left_out = row.left_out.as_ref().filter(|it| it.key_in_doubt);
        left_out.is_some_and(|it| {
            if it.severity == Severity::Invalid { removes } else { removes_missing }
        })
    };
    let numbers: Vec<u32> =
        sync.desired.rows.iter().filter(matters).map(|row| row.number).collect();
    (!numbers.is_empty()).then(|| {
        let (rows, numbers) = (count(numbers.len(), "row"), list(&numbers));
        Severity::Doubt.problem(format!("the plan removes records, and {rows} with no readable key may stand for them (row {numbers})"))
    })
}

/// A row that lacks a value keeps its records, but they can only be found by a part of their key.
fn unplaced_rows(sync: &SyncDraft, plan: &SyncPlan) -> Option<Problem> {
    let unplaced = (sync.desired.dropped.iter()).filter(|row| {
        row.reason != DropReason::Filtered && row.key.is_empty() && row.record.is_none()
    });
    let numbers: Vec<u32> = unplaced.map(|row| row.number).collect();
    if numbers.is_empty() || !plan.removes_missing() {
        return None;
    }
    let (rows, numbers) = (count(numbers.len(), "row"), list(&numbers));
    let detail = Error::new(format!("the plan removes records, which may be those of {rows} with no value for `where` or `explode` (row {numbers})"))
.hint("if a row has no elements, give it an empty list; or add a column of the row itself to `key`");
    Some(Problem { severity: Severity::Doubt, detail })
}

fn invalid_rows(plan: &SyncPlan) -> Option<Problem> {
    let invalid: Vec<&String> = plan.problems_of(Severity::Invalid).map(|it| &it.message).collect();
    let error =
        || Error::new(format!("{}: {}", count(invalid.len(), "invalid row"), list(&invalid)));
    (!invalid.is_empty()).then(|| error().hint("fix them, or set `on_invalid: skip`").into())
}
