//! What the planner is given.

use std::collections::HashMap;
use std::sync::Arc;

use super::TableFacts;
use crate::mapping::Desired;
use crate::model::{Address, Learned, Memory, Problem, Record, RunId, Step, TableId};
use crate::spec::SyncSpec;

/// All that was read for the syncs of one base.
pub struct Snapshot {
    pub address: Address,
    pub syncs: Vec<SyncSnapshot>,
    /// The records of each table that a sync matches rows in or links to.
    pub tables: HashMap<TableId, Vec<Record>>,
    pub memory: Memory,
    /// The syncs that could not be read, and that might have created records.
    pub failed: Vec<FailedSync>,
    /// With nobody watching, a paged source is read twice before a record counts as missing from it.
    pub is_unattended: bool,
}

pub struct SyncSnapshot {
    pub name: String,
    pub spec: Arc<SyncSpec>,
    pub desired: Desired,
    pub facts: TableFacts,
    /// What has to be done to the table itself.
    pub steps: Vec<Step>,
    /// What was found while those steps were planned.
    pub setup_problems: Vec<Problem>,
    /// The last run that wrote for this sync.
    pub last_run: Option<RunId>,
    pub has_uncertain_writes: bool,
    /// What the sync's earlier runs have shown of its source.
    pub learned: Learned,
}

pub struct FailedSync {
    pub name: String,
    pub table: TableId,
}
