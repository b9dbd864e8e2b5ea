//! Finds a source that may have ended early, although it could be parsed.

use crate::error::Error;
use crate::model::{Ending, SyncPlan};
use crate::planner::draft::SyncDraft;
use crate::settings::SourceKind;

/// The default page sizes of common APIs.
const USUAL_PAGE_SIZES: [usize; 8] = [20, 25, 50, 100, 200, 250, 500, 1000];

pub fn find(sync: &SyncDraft, plan: &SyncPlan) -> Option<Error> {
    cut_csv(sync, plan).or_else(|| first_page(sync, plan))
}

/// Reports a CSV that has lost its final line end, if the plan removes records or writes the last row.
fn cut_csv(sync: &SyncDraft, plan: &SyncPlan) -> Option<Error> {
    let extent = sync.desired.extent;
    if extent.ending != Ending::Open || !sync.learned.ends_with_line_end {
        return None;
    }
    let relies_on_the_end =
        plan.changes.iter().any(|op| op.action().removes() || op.row == Some(extent.last_row));
    relies_on_the_end.then(|| {
        Error::new(format!(
            "the source may be cut short in row {}: it used to end with a newline, and no longer does",
            extent.last_row
        ))
        .hint("check that the file is complete; if it is, approve the plan, and a missing final newline will not hold later plans")
    })
}

/// Reports a response that has the size of one page, if the plan removes the records that it lacks.
fn first_page(sync: &SyncDraft, plan: &SyncPlan) -> Option<Error> {
    let rows = sync.desired.extent.rows;
    if sync.spec.source != SourceKind::UnpagedResponse
        || !USUAL_PAGE_SIZES.contains(&rows)
        || !plan.removes_missing()
    {
        return None;
    }
    // `deletable` is only a lower bound for a large view.
    let records = plan.basis.deletable.max(plan.basis.matched + plan.removals());
    (rows < records).then(|| {
        Error::new(format!(
            "the response has exactly {rows} rows for {records} records, so it may be only the first page"
        ))
        .hint("set `paginate`, or `paginate: none` if this one response holds all the rows")
    })
}
