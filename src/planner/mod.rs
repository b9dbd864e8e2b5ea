//! The planner: from a snapshot to a plan. It does no I/O and reads no clock.
//!
//! [`plan`] matches rows to records, resolves links, diffs, and applies the guardrails. [`plan_inverse`]
//! plans a revert. The rest checks saved plans, and decides what to create of a table that is missing.
//!
//! Rows and records are both in the form that the destination stores, so planning again after an apply
//! finds nothing. The syncs of one base are planned together, since one can link to, or write to, the
//! records that another creates.

mod candidate;
mod checks;
mod cost;
mod diff;
mod directory;
mod draft;
mod dropped;
mod files;
mod forward;
mod guardrails;
mod holds;
mod input;
mod inverse;
mod learning;
mod links;
mod lookalikes;
mod matching;
mod missing_fields;
mod open_questions;
mod overlap;
mod placement;
mod reconcile;
mod recount;
mod remarks;
mod removals;
pub mod saved;
mod second_read;
mod sequence;
pub mod setup;
#[cfg(test)]
mod tests;

pub use cost::TableFacts;
pub use forward::{Planned, Read, ReadResult, Ready, plan};
pub use guardrails::{apply_guardrails, min_records_for_removal};
pub use holds::{held_plan, hold_dependants, is_still_approvable};
pub use input::{FailedSync, Snapshot, SyncSnapshot};
pub use inverse::{
    CurrentState, InverseSnapshot, PastSync, add_inbound_links, convert_entries, current_target,
    follow_restored, mentioned_records, plan_inverse,
};
pub use missing_fields::{MissingField, MissingFields};
pub use overlap::{copy_overlap_errors, may_undo};
pub use reconcile::{CellStates, rebase, reconcile};
pub use recount::{recount_changes, recount_table};
pub use removals::RemovalFacts;
