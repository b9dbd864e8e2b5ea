//! The built-in checks. Each looks for the pattern that one kind of accident leaves in a plan.

mod changed_keys;
mod moved_values;
mod short_read;
mod unrecoverable;

use super::candidate::CandidateRecord;
use super::draft::SyncDraft;
use crate::model::{Check, Suspicion, SyncPlan};

/// In fewer records than this, a pattern can be chance.
const FEW_RECORDS: usize = 10;

pub fn run(sync: &SyncDraft, pool: &[CandidateRecord], plan: &SyncPlan) -> Vec<Suspicion> {
    let findings = [
        (Check::ShortRead, short_read::find(sync, plan)),
        (Check::ChangedKeys, changed_keys::find(sync, pool, plan)),
        (Check::MovedValues, moved_values::find(sync, pool, plan)),
        (Check::Unrecoverable, unrecoverable::find(sync, pool, plan)),
    ];
    findings.into_iter().filter_map(|(check, detail)| Some(check.found(detail?))).collect()
}

/// Whether `part` is most of `whole`, and too many for chance.
pub fn is_most(part: usize, whole: usize) -> bool {
    part >= FEW_RECORDS && part * 2 > whole
}
