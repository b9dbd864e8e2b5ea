//! Recomputes the counts in a saved plan. A plan of version 0.1 has no checksum, so its counts may have
//! been edited.

use std::collections::HashSet;

use super::remarks::new_options;
use crate::model::{Change, FieldId, Kind, Limits, Origin, Record, RecordId, SyncPlan};

/// Recomputes the counts that follow from the plan's own changes.
pub fn recount_changes(plan: &mut SyncPlan, limits: &Limits) {
    plan.cost.api_calls = plan.cost.api_calls.max(plan.changes.len() / limits.creates_per_call);
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else { return };
    plan.new_options = new_options(plan, &own.table);
    plan.basis.marked = None;
    // The changes do not show whether a checkbox was unticked or left blank, so its saved count is kept.
    let is_checkbox = |field: &FieldId| own.table.kind(*field) == Some(Kind::Checkbox);
    plan.basis.cleared.retain(|field, _| is_checkbox(field));
    for op in plan.changes.iter().filter(|op| op.origin == Origin::Row) {
        let Change::Update { after, .. } = &op.change else { continue };
        for (field, _) in
            after.iter().filter(|(field, value)| value.is_empty() && !is_checkbox(field))
        {
            *plan.basis.cleared.entry(field).or_default() += 1;
        }
    }
}

/// Recomputes the counts that describe the table. `records` are all of the table's records, with their
/// keys and the fields that the plan clears. `in_view` has the records of the sync's view, if it has one.
pub fn recount_table(plan: &mut SyncPlan, records: &[Record], in_view: Option<&HashSet<RecordId>>) {
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else { return };
    let is_deletable = |record: &&Record| {
        (own.key.fields.is_empty() || !own.key.key_of(&record.cells).is_blank())
            && in_view.is_none_or(|ids| ids.contains(&record.id))
    };
    let basis = &mut plan.basis;
    basis.deletable = basis.deletable.min(records.iter().filter(is_deletable).count());
    basis.matched = basis.matched.min(records.len());
    for (field, cleared) in &basis.cleared {
        let filled = records.iter().filter(|record| !record.cells.value(*field).is_empty()).count();
        basis.filled.insert(*field, filled.min(basis.matched).max(*cleared));
    }
}
