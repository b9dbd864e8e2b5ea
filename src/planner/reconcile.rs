//! Compares a cell with its values before and after a change. Preflight, the verification of uncertain
//! writes and revert all use this one rule.

use std::collections::HashSet;

use crate::model::{Cells, FieldId, Ref, Value};

/// The fields of a change, sorted by what they hold now.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CellStates {
    /// Still as they were before the change.
    pub pending: Vec<FieldId>,
    /// Already as the change wants them.
    pub done: Vec<FieldId>,
    /// Neither: someone else has written them.
    pub conflicts: Vec<FieldId>,
}

/// Looks at the fields of `after`. In `before` and `now`, an absent cell is empty.
pub fn reconcile(before: &Cells, after: &Cells, now: &Cells) -> CellStates {
    let mut states = CellStates::default();
    for (field, wanted) in after.iter() {
        match now.value(field) {
            value if value == wanted => states.done.push(field),
            value if value == before.value(field) => states.pending.push(field),
            value if value.fulfils(wanted) => states.done.push(field),
            // The cell has its old value, which the server has since rounded or found coordinates for.
            value @ (Value::Shape(_) | Value::Location(_))
                if value.fulfils(before.value(field)) =>
            {
                states.pending.push(field)
            }
            _ => states.conflicts.push(field),
        }
    }
    states
}

/// Applies a change of links to the cell as it is `now`. `None` if the cell has gained or lost a link that
/// neither this change nor the run accounts for. `ours` says whether the run itself changed the link to a
/// record, through an inverse field.
pub fn rebase(
    before: &Value,
    after: &Value,
    now: &Value,
    ours: impl Fn(&Ref) -> bool,
) -> Option<Value> {
    let planned: HashSet<&Value> = after.without(before).chain(before.without(after)).collect();
    let mut drift = now.without(before).chain(before.without(now));
    drift.all(|link| planned.contains(link) || link.links().all(&ours)).then(|| {
        let lost: HashSet<&Value> = before.without(now).collect();
        let gained = now.without(before).cloned();
        Value::set(after.items().iter().filter(|link| !lost.contains(link)).cloned().chain(gained))
    })
}
