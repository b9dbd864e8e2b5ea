//! The planner's working state for one base.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::candidate::{CandidateRecord, Creator, RowMatch};
use super::matching::Matcher;
use super::{FailedSync, Snapshot, SyncSnapshot, TableFacts};
use crate::error::Error;
use crate::mapping::{Desired, DesiredRow};
use crate::model::{
    Address, FieldId, Learned, Memory, OpId, RecordId, Ref, RowNumber, Severity, SyncPlan, TableId,
    Target, Value,
};
use crate::settings::Write;
use crate::spec::{OnMatch, OnMissing, SyncSpec};

pub struct Draft {
    pub syncs: Vec<SyncDraft>,
    /// Each table's pool of candidates: its records, then the planned records that another sync or a link
    /// may need to find.
    pub pools: HashMap<TableId, Vec<CandidateRecord>>,
    pub memory: Memory,
    pub failed: Vec<FailedSync>,
}

pub struct SyncDraft {
    /// Until the diff, the plan has only problems and steps.
    pub plan: SyncPlan,
    pub spec: Arc<SyncSpec>,
    pub desired: Desired,
    pub facts: TableFacts,
    pub learned: Learned,
    pub is_unattended: bool,
    pub matcher: Matcher,
    /// The match of each desired row, in the same order.
    pub row_matches: Vec<RowMatch>,
    /// The records that the sync creates because a link names them, by table and index in the pool.
    pub linked_creates: Vec<(TableId, usize)>,
    /// The records that were found in the sync's view. `None` until the view has been read.
    pub in_view: Option<HashSet<RecordId>>,
    pub has_second_read: bool,
    /// The indexes in the pool of records that no row names, but that must not count as missing.
    pub spared: HashSet<usize>,
    /// The records whose rows `where` has dropped: the row's number, by the record's index in the pool.
    pub filtered: HashMap<usize, RowNumber>,
}

impl SyncDraft {
    fn new(sync: SyncSnapshot, address: &Address, is_unattended: bool) -> Self {
        let SyncSnapshot { name, spec, mut desired, facts, learned, .. } = sync;
        let mut plan = SyncPlan::new(
            &name,
            Some(Target { address: address.clone(), tables: vec![spec.target.clone()] }),
        );
        plan.follows = sync.last_run;
        plan.steps = sync.steps;
        if sync.has_uncertain_writes {
            let message = "an earlier run has writes that are not confirmed; `apply` verifies them first, which may change this plan";
            plan.problems.push(Severity::Note.problem(message));
        }
        plan.problems.extend(sync.setup_problems);
        plan.problems.append(&mut desired.problems);
        Self {
            matcher: Matcher::new(&spec, &desired.fields),
            row_matches: vec![RowMatch::Pending; desired.rows.len()],
            plan,
            spec,
            desired,
            facts,
            learned,
            is_unattended,
            linked_creates: Vec::new(),
            in_view: None,
            has_second_read: false,
            spared: HashSet::new(),
            filtered: HashMap::new(),
        }
    }
}

impl Draft {
    /// No row is matched yet.
    pub fn new(snapshot: Snapshot) -> Self {
        let Snapshot { address, syncs, tables, memory, failed, is_unattended } = snapshot;
        let mut pools: HashMap<TableId, Vec<CandidateRecord>> = tables
            .into_iter()
            .map(|(table, records)| (table, records.into_iter().map(Into::into).collect()))
            .collect();
        for sync in &syncs {
            pools.entry(sync.spec.target.table.id).or_default();
        }
        let syncs =
            syncs.into_iter().map(|sync| SyncDraft::new(sync, &address, is_unattended)).collect();
        Self { syncs, pools, memory, failed }
    }

    /// Whether the record exists, or is still to be created.
    pub fn will_exist(&self, candidate: &CandidateRecord) -> bool {
        match candidate.creator {
            Some(Creator { sync, row: Some(row) }) => self.syncs[sync].desired.rows[row].is_valid(),
            _ => true,
        }
    }

    pub fn pool(&self, sync: &SyncDraft) -> &[CandidateRecord] {
        &self.pools[&sync.spec.target.table.id]
    }
}

impl SyncDraft {
    /// Adds the error to the sync's plan, unless the plan has it already.
    pub fn block(&mut self, error: Error) {
        if !self.plan.problems_of(Severity::Error).any(|known| *known == error) {
            self.plan.problems.push(error.into());
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.plan.problems_of(Severity::Error).next().is_some()
    }

    /// The valid rows that have a record and call for `action`, each with its record's index in the pool.
    pub fn rows_to(&self, action: OnMatch) -> impl Iterator<Item = (&DesiredRow, usize)> {
        self.desired.rows.iter().zip(&self.row_matches).filter_map(move |(row, row_match)| {
            match row_match {
                RowMatch::Record(candidate) if row.is_valid() && row.intent.matched == action => {
                    Some((row, *candidate))
                }
                _ => None,
            }
        })
    }

    /// The indexes in the pool of the records that the sync removes if they are in its view.
    pub fn removal_candidates(&self) -> impl Iterator<Item = usize> {
        self.missing().chain(self.rows_to(OnMatch::Delete).map(|(_, candidate)| candidate))
    }

    /// The records that no row names and that the sync deletes or marks, whatever their view.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        let removes_missing = self.spec.policy.missing != OnMissing::Keep
            && !self.desired.rows.is_empty()
            && !self.is_blocked();
        self.matcher
            .unclaimed()
            .filter(move |candidate| removes_missing && !self.spared.contains(candidate))
    }

    /// The missing records if the sync's policy for them is `policy`, and otherwise none.
    pub fn missing_if(&self, policy: OnMissing) -> impl Iterator<Item = usize> {
        let applies = self.spec.policy.missing == policy;
        applies.then(|| self.missing()).into_iter().flatten()
    }

    /// Whether the sync's view lets it remove the record. A planned record counts as outside the view,
    /// since that cannot be known until it exists.
    pub fn may_remove(&self, candidate: &CandidateRecord) -> bool {
        match (&self.spec.target.view, candidate.id.id()) {
            (None, _) => true,
            (Some(_), id) => {
                id.zip(self.in_view.as_ref()).is_some_and(|(id, in_view)| in_view.contains(id))
            }
        }
    }

    /// The records that the sync deletes.
    pub fn deletes<'p>(
        &'p self,
        pool: &'p [CandidateRecord],
    ) -> impl Iterator<Item = &'p CandidateRecord> {
        let missing = self.missing_if(OnMissing::Delete);
        let all = missing.chain(self.rows_to(OnMatch::Delete).map(|(_, candidate)| candidate));
        all.map(|candidate| &pool[candidate]).filter(|candidate| self.may_remove(candidate))
    }

    /// The cells that the row at `index` wants its record to have, as far as each field's `write` allows.
    pub fn wanted<'p>(
        &'p self,
        index: usize,
        pool: &'p [CandidateRecord],
    ) -> impl Iterator<Item = (FieldId, &'p Value)> {
        let row = &self.desired.rows[index];
        let (writes, now) = match self.row_matches[index] {
            RowMatch::New => (true, None),
            RowMatch::Record(candidate) => {
                (row.intent.matched == OnMatch::Update, Some(&pool[candidate].cells))
            }
            RowMatch::Pending | RowMatch::Unmatched => (false, None),
        };
        let always_writes = self.spec.rules.iter().all(|rule| rule.settings.write == Write::Always);
        row.cells.iter().filter(move |(field, value)| {
            let rule = if always_writes { None } else { self.spec.rule(*field) };
            let write = rule.map_or(Write::Always, |rule| rule.settings.write);
            let is_allowed = match write {
                Write::Always => true,
                Write::OnCreate => now.is_none() && !value.is_empty(),
                Write::IfEmpty => {
                    now.is_none_or(|now| now.value(*field).is_empty()) && !value.is_empty()
                }
                Write::UnlessBlank => !value.is_empty(),
            };
            writes && row.is_valid() && is_allowed
        })
    }

    /// How messages name a record: by its key, or by its id if the key is blank.
    pub fn label(&self, candidate: &CandidateRecord) -> String {
        let key = self.spec.target.key.key_of(&candidate.cells);
        if key.is_blank() { candidate.id.to_string() } else { key.to_string() }
    }

    /// The record that the row at `index` is about.
    pub fn record(&self, index: usize, pool: &[CandidateRecord]) -> Option<Ref> {
        match self.row_matches[index] {
            RowMatch::New => Some(Ref::new(&self.plan.name, OpId(index as u32))),
            RowMatch::Record(candidate) => Some(pool[candidate].id.clone()),
            RowMatch::Pending | RowMatch::Unmatched => None,
        }
    }
}
