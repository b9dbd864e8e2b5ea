//! The plan that reverts a run. It restores what the run changed, and keeps what people have changed since.
//! It goes record by record, however many ops of the run touched one.

mod convert;
mod net;
mod past;
mod undo;

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;

use super::TableFacts;
use super::cost::cost;
use super::sequence::sequence;
use crate::model::{
    Action, Cells, Entry, FieldId, Record, RecordId, RunId, Severity, SyncPlan, TableId, Target,
};
use undo::Undo;

pub use convert::convert_entries;
pub use past::{add_inbound_links, current_target, follow_restored, mentioned_records};

/// All that was read to revert a run in one base.
pub struct InverseSnapshot {
    pub run: RunId,
    /// The run that `run` reverted, if it was itself a revert.
    pub run_reverts: Option<RunId>,
    pub syncs: Vec<PastSync>,
    pub current: CurrentState,
    /// Whether later edits are overwritten instead of kept.
    pub force: bool,
}

/// What one sync of the run did, with each record under the id that it has today.
pub struct PastSync {
    pub name: String,
    /// The tables as they were during the run.
    pub then: Target,
    pub now: Target,
    pub entries: Vec<Entry>,
    pub facts: TableFacts,
    /// The last run that wrote for the sync.
    pub last_run: Option<RunId>,
}

/// What is known about the base now.
#[derive(Default)]
pub struct CurrentState {
    /// The records that the run touched, and those that now have a deleted record's key.
    pub records: HashMap<RecordId, Record>,
    /// The names of the records that the run linked or unlinked, if they still exist.
    pub linked: HashMap<RecordId, String>,
    /// The records (with no field) and the cells that earlier reverts have taken back.
    pub undone: HashSet<(RecordId, Option<FieldId>)>,
    /// By record, the members of lists that earlier reverts could not restore.
    pub unrestored: HashMap<RecordId, Cells>,
    /// By table, the records that are newer than the run and that no run of this journal has created.
    /// They are read only if the run deleted records with no key.
    pub newcomers: HashMap<TableId, Vec<Record>>,
    /// Whether the last revert of the run was cut short.
    pub last_revert_was_cut_short: bool,
    /// The ids of the attachments that reverts have restored since the run.
    pub restored_files: HashSet<CompactString>,
}

/// One plan for each sync of the snapshot, in order. Guardrails do not apply to a revert.
pub fn plan_inverse(snapshot: &InverseSnapshot) -> Vec<SyncPlan> {
    let InverseSnapshot { run, syncs, current, force, .. } = snapshot;
    let mut plans: Vec<SyncPlan> = syncs.iter().map(|sync| empty_plan(snapshot, sync)).collect();
    let net_changes = net::net_changes(syncs);
    Undo::new(&mut plans, run, syncs, current, &net_changes, *force).plan();
    sequence(&mut plans);

    for (plan, sync) in plans.iter_mut().zip(syncs) {
        plan.recount();
        let deletes = plan.changes.iter().filter(|op| op.action() == Action::Delete);
        let deleted = deletes.filter_map(|op| current.records.get(op.change.record()?.id()?));
        let commented = deleted.filter(|record| record.comments != Some(0)).count();
        plan.cost = cost(plan, &sync.facts, &HashMap::new(), commented);
    }
    plans
}

fn empty_plan(
    InverseSnapshot { run, run_reverts, .. }: &InverseSnapshot,
    sync: &PastSync,
) -> SyncPlan {
    let mut plan = SyncPlan::new(&sync.name, Some(sync.now.clone()));
    plan.follows.clone_from(&sync.last_run);
    if sync.entries.is_empty() {
        plan.problems.push(
            Severity::Note
                .problem(format!("run {run} wrote nothing here; `history` lists earlier runs")),
        );
    } else if let Some(original) = run_reverts {
        plan.problems.push(
            Severity::Note
                .problem(format!("run {run} was a revert, so this does run {original} again")),
        );
    }
    plan
}
