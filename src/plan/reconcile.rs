//! The one rule for drift, settling and revert: where a cell stands between two known values.

use crate::model::{Cells, FieldId};

/// The fields of a change, sorted by what they hold now.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Still as they were before the change.
    pub pending: Vec<FieldId>,
    /// Already as the change wants them.
    pub done: Vec<FieldId>,
    /// Neither: someone else has written them.
    pub conflicts: Vec<FieldId>,
}

/// Looks at the fields of `after`. In `before` and `now`, an absent cell is empty.
pub fn reconcile(before: &Cells, after: &Cells, now: &Cells) -> Verdict {
    let mut verdict = Verdict::default();
    for (field, wanted) in after.iter() {
        match now.value(field) {
            value if value == wanted => verdict.done.push(field),
            value if value == before.value(field) => verdict.pending.push(field),
            _ => verdict.conflicts.push(field),
        }
    }
    verdict
}
