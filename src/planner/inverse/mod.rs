//! The plan that takes a run back: it restores what the run changed and keeps what people changed
//! since. It goes record by record, however many ops of the run touched one.

mod convert;
mod net;
mod undo;

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;

use super::sequence::sequence;
use crate::model::{Cells, Entry, FieldId, Record, RecordId, RunId, SyncPlan, TableId, Target};
pub use convert::convert_entries;
use undo::Undo;

/// What one sync of the run did, with each record under the id that it has today.
pub struct PastRun {
    /// The tables as they were then.
    pub target: Target,
    pub entries: Vec<Entry>,
}

/// What is known of the base now.
pub struct CurrentState {
    /// The records that the run touched, and those that now hold a deleted record's key.
    pub records: HashMap<RecordId, Record>,
    /// Of the records that the run linked or unlinked, those that still exist, with their names.
    pub linked: HashMap<RecordId, String>,
    /// The records (with no field) and the cells that earlier reverts have taken back.
    pub undone: HashSet<(RecordId, Option<FieldId>)>,
    /// By record, the members of lists that they could not bring back.
    pub unrestored: HashMap<RecordId, Cells>,
    /// By table, the records that are newer than the run and that no run of this journal has made.
    /// Only read where the run deleted records with no key.
    pub newcomers: HashMap<TableId, Vec<Record>>,
    /// Whether the last revert was cut short.
    pub resumes: bool,
    /// The ids of the attachments that reverts have brought back since the run.
    pub restored_files: HashSet<CompactString>,
}

/// Fills `plans`, one for each of `past` and each with its tables as they are now. With `force`,
/// later edits are overwritten instead of kept.
pub fn inverse(
    plans: &mut [SyncPlan],
    run: &RunId,
    past: &[PastRun],
    present: &CurrentState,
    force: bool,
) {
    let nets = net::nets(past);
    Undo::new(plans, run, past, present, &nets, force).plan();
    sequence(plans);
    plans.iter_mut().for_each(SyncPlan::recount);
}
