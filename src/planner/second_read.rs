//! With nobody watching, a record goes only if two reads of the source both lack it.

use std::collections::HashSet;
use std::mem::replace;

use super::draft::{Draft, Place};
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
        let part = &self.parts[index];
        let mut missing =
            part.missing().map(|at| &self.pool(part)[at]).filter(|held| part.may_remove(held));
        missing.any(|held| {
            let is_marked =
                part.desired.marks.iter().all(|(field, mark)| {
                    self.memory.stored(field, mark) == held.cells.value(field)
                });
            part.job.policy.missing == OnMissing::Delete || !is_marked
        })
    }

    /// Spares each missing record that the `second` read names. One that failed blocks its sync.
    pub fn confirm_missing(&mut self, index: usize, second: Result<Desired, Error>) {
        let part = &mut self.parts[index];
        let mut second = match second {
            Ok(second) => second,
            Err(error) => return part.block(error.within("on the second read, before deleting")),
        };
        let unreadable =
            |read: &Desired| read.rows.iter().filter(|row| !row.has_sound_key()).count();
        let is_in_doubt = second.rows.is_empty() || unreadable(&second) > unreadable(&part.desired);
        // A row that is left out still claims its record, and creates nothing.
        second.rows.iter_mut().for_each(|row| row.leave_out(Severity::Skip, String::new(), false));
        let matcher = replace(&mut part.matcher, Matcher::new(part.job, &part.desired.fields));
        let first = part.places.len();
        part.places.resize(first + second.rows.len(), Place::Open);
        part.desired.rows.append(&mut second.rows);
        self.place_open_rows(index, Stage::Last);

        let part = &mut self.parts[index];
        let still_missing: HashSet<usize> =
            replace(&mut part.matcher, matcher).unclaimed().collect();
        part.places.truncate(first);
        part.desired.rows.truncate(first);
        let spared: Vec<usize> =
            part.missing().filter(|at| is_in_doubt || !still_missing.contains(at)).collect();
        if !spared.is_empty() {
            let records = count(spared.len(), "record");
            part.plan.problems.push(
                Severity::Note.problem(format!("kept {records} that only one of two reads lacked")),
            );
        }
        part.spared.extend(spared);
        self.match_dropped(index, &second.dropped);
    }
}
