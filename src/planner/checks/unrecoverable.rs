//! Files that the plan removes and that are too large to be uploaded again.

use crate::error::Error;
use crate::model::{Change, File, SyncPlan, Value};
use crate::planner::candidate::CandidateRecord;
use crate::planner::draft::SyncDraft;
use crate::text::list;

pub fn find(sync: &SyncDraft, pool: &[CandidateRecord], plan: &SyncPlan) -> Option<Error> {
    let is_large =
        |file: &&File| file.size.is_some_and(|size| size > sync.facts.limits.largest_upload);
    let mut lost = Vec::new();
    for op in &plan.changes {
        if let Change::Update { before, after, .. } = &op.change {
            let with_files = before.iter().filter(|(_, value)| value.files().next().is_some());
            let removed = with_files
                .flat_map(|(field, value)| value.without(after.value(field)))
                .filter_map(Value::as_file);
            lost.extend(
                removed.filter(is_large).map(|file| format!("{} ({})", file.name, op.label())),
            );
        }
    }
    for record in sync.deletes(pool) {
        let files = record.cells.iter().flat_map(|(_, value)| value.files());
        lost.extend(
            files.filter(is_large).map(|file| format!("{} ({})", file.name, sync.label(record))),
        );
    }
    let megabytes = sync.facts.limits.largest_upload >> 20;
    (!lost.is_empty()).then(|| {
        Error::new(format!("a revert cannot bring back files over {megabytes} MB: {}", list(lost)))
            .hint("download them first if you may need them")
    })
}
