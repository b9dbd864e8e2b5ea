//! With nobody watching, a record is removed only if two reads of a paged source both lack it.

use std::collections::HashSet;
use std::mem::replace;

use super::candidate::{CandidateRecord, RowMatch};
use super::draft::Draft;
use super::links::Stage;
use super::matching::Matcher;
use super::placement::match_pending_rows;
use crate::error::Result;
use crate::mapping::{Desired, DesiredRow};
use crate::model::Severity;
use crate::spec::OnMissing;
use crate::text::count;

/// Whether the sync at `index` would remove a record on the strength of one read.
pub fn is_needed(draft: &Draft, index: usize) -> bool {
    let sync = &draft.syncs[index];
    if !sync.is_unattended || !sync.spec.source_is_paged || sync.has_second_read {
        return false;
    }
    let has_marks = |record: &CandidateRecord| {
        sync.desired
            .marks
            .iter()
            .all(|(field, mark)| draft.memory.stored(field, mark) == record.cells.value(field))
    };
    let mut missing = sync.missing().map(|candidate| &draft.pool(sync)[candidate]);
    missing.any(|record| {
        sync.may_remove(record)
            && (sync.spec.policy.missing == OnMissing::Delete || !has_marks(record))
    })
}

/// Spares each missing record that the `second` read names. A read that failed blocks its sync.
pub fn confirm_missing(draft: &mut Draft, index: usize, second: Result<Desired>) {
    let sync = &mut draft.syncs[index];
    sync.has_second_read = true;
    let mut second = match second {
        Ok(second) => second,
        Err(error) => return sync.block(error.within("on the second read, before deleting")),
    };
    let unreadable_keys =
        |read: &Desired| read.rows.iter().filter(|row| !row.has_sound_key()).count();
    let is_unreliable =
        second.rows.is_empty() || unreadable_keys(&second) > unreadable_keys(&sync.desired);
    let still_missing = unnamed_records(draft, index, std::mem::take(&mut second.rows));

    let sync = &mut draft.syncs[index];
    let spared: Vec<usize> = sync
        .missing()
        .filter(|candidate| is_unreliable || !still_missing.contains(candidate))
        .collect();
    if !spared.is_empty() {
        let records = count(spared.len(), "record");
        sync.plan.problems.push(Severity::Note.problem(format!(
            "kept {records} that had a row in one of the two reads of the source"
        )));
    }
    sync.spared.extend(spared);
    draft.match_dropped(index, &second.dropped);
}

/// The indexes in the pool of the records that none of `rows` names. The draft is left as it was.
fn unnamed_records(draft: &mut Draft, index: usize, mut rows: Vec<DesiredRow>) -> HashSet<usize> {
    // A row that is left out still claims its record, and creates nothing.
    for row in &mut rows {
        row.leave_out(Severity::Skip, String::new(), false);
    }
    let sync = &mut draft.syncs[index];
    let first_matcher = replace(&mut sync.matcher, Matcher::new(&sync.spec, &sync.desired.fields));
    let first_rows = sync.row_matches.len();
    sync.row_matches.resize(first_rows + rows.len(), RowMatch::Pending);
    sync.desired.rows.append(&mut rows);

    match_pending_rows(draft, index, Stage::Last);

    let sync = &mut draft.syncs[index];
    sync.row_matches.truncate(first_rows);
    sync.desired.rows.truncate(first_rows);
    replace(&mut sync.matcher, first_matcher).unclaimed().collect()
}
