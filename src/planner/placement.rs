//! Gives each row its record, or makes it a new one.

use super::candidate::{CandidateRecord, Creator, RowMatch};
use super::draft::Draft;
use super::links::{self, Stage};
use crate::model::{OpId, Ref};
use crate::spec::OnNew;

/// A key can hold a link to a record that another row creates, so this goes in rounds. The syncs that
/// create records go first, so that the others find those records.
pub fn match_rows(draft: &mut Draft) {
    let (creators, others): (Vec<usize>, Vec<usize>) =
        (0..draft.syncs.len()).partition(|index| draft.syncs[*index].spec.policy.may_create());
    for group in [creators, others] {
        while match_round(draft, &group, Stage::Wait) || match_round(draft, &group, Stage::Create) {
        }
        match_round(draft, &group, Stage::Last);
    }
    for sync in &mut draft.syncs {
        let pool = &draft.pools[&sync.spec.target.table.id];
        sync.decide_open_questions(pool);
        for error in sync.matcher.errors(&sync.desired.rows, &sync.row_matches, pool) {
            sync.block(error);
        }
    }
}

/// Returns whether any row was matched.
fn match_round(draft: &mut Draft, syncs: &[usize], stage: Stage) -> bool {
    let mut has_matched = false;
    for index in syncs {
        has_matched |= match_pending_rows(draft, *index, stage);
    }
    has_matched
}

/// Matches those rows of the sync at `index` whose keys can be resolved now. Returns whether there were any.
pub fn match_pending_rows(draft: &mut Draft, index: usize, stage: Stage) -> bool {
    let ready = links::resolve_keys(draft, index, stage);
    let table = draft.syncs[index].spec.target.table.id;
    // New records join the pool only if something may look for them, since that takes a copy of their cells.
    let is_searched = draft.syncs.iter().enumerate().any(|(other_index, other)| {
        let mut links = other.spec.rules.iter().filter_map(|rule| rule.link.as_ref());
        links.any(|link| link.table.id == table)
            || (other_index != index && other.spec.target.table.id == table)
    });
    let (sync, pool) = (&mut draft.syncs[index], draft.pools.entry(table).or_default());
    sync.matcher.catch_up(pool, index, &draft.memory);
    for &row_index in &ready {
        let row = &sync.desired.rows[row_index];
        let row_match = match sync.matcher.claim(row_index, row, &draft.memory) {
            Some(candidate) => RowMatch::Record(candidate),
            None if row.is_valid() && row.intent.new == OnNew::Create => RowMatch::New,
            None => RowMatch::Unmatched,
        };
        sync.row_matches[row_index] = row_match;
        if row_match == RowMatch::New && is_searched {
            pool.push(CandidateRecord {
                id: Ref::new(&sync.plan.name, OpId(row_index as u32)),
                cells: row.cells.clone(),
                comments: Some(0),
                creator: Some(Creator { sync: index, row: Some(row_index) }),
            });
        }
    }
    !ready.is_empty()
}
