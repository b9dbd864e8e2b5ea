//! With nobody watching, a record goes only if two reads of the source both lack it.

use std::collections::HashSet;
use std::mem::replace;

use super::draft::{Draft, RowMatch};
use super::links::Stage;
use super::matching::Matcher;
use crate::error::Error;
use crate::mapping::Desired;
use crate::model::Severity;
use crate::spec::OnMissing;
use crate::text::count;

impl Draft<'_> {
    /// Whether the sync at `index` deletes or marks a record because no row names it.
    pub fn removes_missing(&self, index: usize) -> bool {
        let sync = &self.syncs[index];
        let mut missing = sync
            .missing()
            .map(|at| &self.pool(sync)[at])
            .filter(|candidate| sync.may_remove(candidate));
        missing.any(|candidate| {
            let is_marked = sync.desired.marks.iter().all(|(field, mark)| {
                self.memory.stored(field, mark) == candidate.cells.value(field)
            });
            sync.spec.policy.missing == OnMissing::Delete || !is_marked
        })
    }

    /// Spares each missing record that the `second` read names. One that failed blocks its sync.
    pub fn confirm_missing(&mut self, index: usize, second: Result<Desired, Error>) {
        let sync = &mut self.syncs[index];
        let mut second = match second {
            Ok(second) => second,
            Err(error) => return sync.block(error.within("on the second read, before deleting")),
        };
        let unreadable =
            |read: &Desired| read.rows.iter().filter(|row| !row.has_sound_key()).count();
        let is_in_doubt = second.rows.is_empty() || unreadable(&second) > unreadable(&sync.desired);
        // A row that is left out still claims its record, and creates nothing.
        second.rows.iter_mut().for_each(|row| row.leave_out(Severity::Skip, String::new(), false));
        let matcher = replace(&mut sync.matcher, Matcher::new(sync.spec, &sync.desired.fields));
        let first = sync.row_matches.len();
        sync.row_matches.resize(first + second.rows.len(), RowMatch::Pending);
        sync.desired.rows.append(&mut second.rows);
        self.place_open_rows(index, Stage::Last);

        let sync = &mut self.syncs[index];
        let still_missing: HashSet<usize> =
            replace(&mut sync.matcher, matcher).unclaimed().collect();
        sync.row_matches.truncate(first);
        sync.desired.rows.truncate(first);
        let spared: Vec<usize> =
            sync.missing().filter(|at| is_in_doubt || !still_missing.contains(at)).collect();
        if !spared.is_empty() {
            let records = count(spared.len(), "record");
            sync.plan.problems.push(
                Severity::Note.problem(format!("kept {records} that only one of two reads lacked")),
            );
        }
        sync.spared.extend(spared);
        self.match_dropped(index, &second.dropped);
    }
}
