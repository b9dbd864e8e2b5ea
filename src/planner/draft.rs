//! The plans of one base while they are worked out.

use std::collections::{HashMap, HashSet};

use super::matching::Matcher;
use super::{diff, links, overlap, sequence};
use crate::error::Error;
use crate::mapping::{Desired, DesiredRow};
use crate::model::{
    Cells, FieldId, FileObservations, Learned, Memory, OpId, Record, RecordId, Ref, Severity,
    SyncPlan, TableId, Value,
};
use crate::settings::Write;
use crate::spec::{OnMatch, OnMissing, OnNew, SyncSpec};

/// One sync, ready to be planned.
pub struct Work<'a> {
    pub plan: SyncPlan,
    pub spec: &'a SyncSpec,
    pub desired: Desired,
    /// The size in bytes above which a removed file cannot be brought back.
    pub largest_upload: u64,
    /// What the sync's earlier runs have shown.
    pub learned: Learned,
    pub is_unattended: bool,
}

/// Rows are matched first. The caller then reads the views that turn out to matter, and finishes.
pub struct Draft<'a> {
    pub(super) syncs: Vec<SyncDraft<'a>>,
    /// By table: its records, then the new ones that another sync or a link may need to find.
    pub(super) pools: HashMap<TableId, Vec<CandidateRecord>>,
    pub(super) memory: &'a Memory,
    /// The syncs that failed before this point, with their tables.
    pub(super) unplanned: &'a [(&'a str, TableId)],
}

pub(super) struct CandidateRecord {
    pub id: Ref,
    pub cells: Cells,
    pub comments: Option<u32>,
    /// The part that creates it, and its row there; a link's missing record has no row.
    pub creator: Option<(usize, Option<usize>)>,
}

pub(super) struct SyncDraft<'a> {
    pub plan: SyncPlan,
    pub spec: &'a SyncSpec,
    pub desired: Desired,
    pub largest_upload: u64,
    pub learned: Learned,
    pub is_unattended: bool,
    pub matcher: Matcher,
    /// By row.
    pub row_matches: Vec<RowMatch>,
    /// The missing linked records that it creates, by table and place in the pool.
    pub linked_creates: Vec<(TableId, usize)>,
    pub in_view: Option<HashSet<RecordId>>,
    /// The places in the pool of the records that no row names, but that may not be missing.
    pub spared: HashSet<usize>,
    /// By place in the pool, the number of the record's row, which `where` has dropped.
    pub filtered: HashMap<usize, u32>,
}

/// What a row has been matched to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RowMatch {
    /// Its key is not yet known.
    Pending,
    /// This record of the pool.
    Record(usize),
    /// It becomes a record.
    New,
    Unmatched,
}

impl<'a> Draft<'a> {
    /// `tables` holds each table that a sync matches rows in or links to.
    pub fn new(
        work: Vec<Work<'a>>,
        tables: HashMap<TableId, Vec<Record>>,
        memory: &'a Memory,
        unplanned: &'a [(&'a str, TableId)],
    ) -> Self {
        let candidate = |Record { id, cells, comments }| CandidateRecord {
            id: Ref::Id(id),
            cells,
            comments,
            creator: None,
        };
        let mut pools: HashMap<_, Vec<CandidateRecord>> = tables
            .into_iter()
            .map(|(table, records)| (table, records.into_iter().map(candidate).collect()))
            .collect();
        let sync =
            |Work { mut plan, spec, mut desired, largest_upload, learned, is_unattended }: Work<
                'a,
            >| {
                pools.entry(spec.target.table.id).or_default();
                plan.problems.append(&mut desired.problems);
                let (matcher, row_matches) = (
                    Matcher::new(spec, &desired.fields),
                    vec![RowMatch::Pending; desired.rows.len()],
                );
                SyncDraft {
                    plan,
                    spec,
                    desired,
                    largest_upload,
                    learned,
                    is_unattended,
                    matcher,
                    row_matches,
                    linked_creates: Vec::new(),
                    in_view: None,
                    spared: HashSet::new(),
                    filtered: HashMap::new(),
                }
            };
        let syncs = work.into_iter().map(sync).collect();
        let mut draft = Self { syncs, pools, memory, unplanned };
        draft.place_rows();
        for index in 0..draft.syncs.len() {
            let dropped = std::mem::take(&mut draft.syncs[index].desired.dropped);
            draft.match_dropped(index, &dropped);
            draft.syncs[index].desired.dropped = dropped;
        }
        draft
    }

    /// The records that the sync at `index` removes if they are in its view, and the others that its
    /// guardrail counts. `None` if it removes none.
    pub fn removable(&self, index: usize) -> Option<(Vec<RecordId>, HashSet<&RecordId>)> {
        let (sync, pool) = (&self.syncs[index], self.pool(&self.syncs[index]));
        let id = |at: usize| pool[at].id.id();
        let candidates =
            sync.missing().chain(sync.rows_to(OnMatch::Delete).map(|(_, candidate)| candidate));
        let candidates: Vec<RecordId> = candidates.filter_map(id).cloned().collect();
        candidates.first()?;
        let mut others: HashSet<&RecordId> = sync.matcher.identified().filter_map(id).collect();
        candidates.iter().for_each(|id| _ = others.remove(id));
        Some((candidates, others))
    }

    /// A view that could not be read blocks its sync.
    pub fn set_view(&mut self, index: usize, in_view: Result<HashSet<RecordId>, Error>) {
        match in_view {
            Ok(in_view) => self.syncs[index].in_view = Some(in_view),
            Err(error) => self.syncs[index].block(error),
        }
    }

    /// The records that the sync at `index` deletes and that may have comments.
    pub fn commented(&self, index: usize) -> Vec<RecordId> {
        let sync = &self.syncs[index];
        sync.deletes(self.pool(sync))
            .filter(|candidate| candidate.comments != Some(0))
            .filter_map(|candidate| candidate.id.id().cloned())
            .collect()
    }

    /// The plans, in the order of their work.
    pub fn finish(mut self) -> (Vec<SyncPlan>, FileObservations) {
        let directories = links::resolve_all(&mut self);
        overlap::check(&mut self);
        let (mut plans, file_observations) = diff::diff(&mut self, &directories);
        sequence::sequence(&mut plans);
        (plans, file_observations)
    }

    /// A key can hold a link to a record that another row creates, so this goes in rounds. The syncs
    /// that create go first, so that the others find their records.
    fn place_rows(&mut self) {
        let (creators, others): (Vec<usize>, Vec<usize>) =
            (0..self.syncs.len()).partition(|at| self.syncs[*at].spec.policy.may_create());
        for group in [creators, others] {
            let round = |draft: &mut Self, stage| {
                group.iter().filter(|at| draft.place_open_rows(**at, stage)).count() > 0
            };
            while round(self, links::Stage::Wait) || round(self, links::Stage::Create) {}
            round(self, links::Stage::Last);
        }
        for sync in &mut self.syncs {
            let errors = sync.matcher.errors(
                &sync.desired.rows,
                &sync.row_matches,
                &self.pools[&sync.spec.target.table.id],
            );
            errors.into_iter().for_each(|error| sync.block(error));
        }
    }

    /// Returns whether any row was placed.
    pub(super) fn place_open_rows(&mut self, index: usize, stage: links::Stage) -> bool {
        let ready = links::resolve_keys(self, index, stage);
        let table = self.syncs[index].spec.target.table.id;
        let is_watched = self.syncs.iter().enumerate().any(|(at, other)| {
            let links_here = other
                .spec
                .rules
                .iter()
                .any(|rule| rule.link.as_ref().is_some_and(|link| link.table.id == table));
            links_here || (at != index && other.spec.target.table.id == table)
        });
        let (sync, pool) = (&mut self.syncs[index], self.pools.entry(table).or_default());
        sync.matcher.catch_up(pool, index, self.memory);
        for at in &ready {
            let row = &mut sync.desired.rows[*at];
            sync.row_matches[*at] = match sync.matcher.claim(*at, row, self.memory) {
                Some(candidate) => RowMatch::Record(candidate),
                None if row.is_valid() && row.intent.new == OnNew::Create => RowMatch::New,
                None => RowMatch::Unmatched,
            };
            if sync.row_matches[*at] == RowMatch::New && is_watched {
                let id = Ref::new(&sync.plan.name, OpId(*at as u32));
                pool.push(CandidateRecord {
                    id,
                    cells: row.cells.clone(),
                    comments: Some(0),
                    creator: Some((index, Some(*at))),
                });
            }
        }
        !ready.is_empty()
    }

    /// Whether the record exists, or is still to be created.
    pub(super) fn will_exist(&self, candidate: &CandidateRecord) -> bool {
        match candidate.creator {
            Some((sync, Some(row))) => self.syncs[sync].desired.rows[row].is_valid(),
            _ => true,
        }
    }

    pub(super) fn pool(&self, sync: &SyncDraft<'_>) -> &[CandidateRecord] {
        &self.pools[&sync.spec.target.table.id]
    }
}

impl SyncDraft<'_> {
    pub fn block(&mut self, error: Error) {
        if !self.plan.problems_of(Severity::Error).any(|known| *known == error) {
            self.plan.problems.push(error.into());
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.plan.problems_of(Severity::Error).next().is_some()
    }

    /// The valid rows that have a record and ask for this, with the record's place in the pool.
    pub fn rows_to(&self, action: OnMatch) -> impl Iterator<Item = (&DesiredRow, usize)> {
        self.desired.rows.iter().zip(&self.row_matches).filter_map(
            move |(row, place)| match place {
                RowMatch::Record(candidate) if row.is_valid() && row.intent.matched == action => {
                    Some((row, *candidate))
                }
                _ => None,
            },
        )
    }

    /// The records that no row names and that the sync removes or marks, whatever their view.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        let minds = self.spec.policy.missing != OnMissing::Keep
            && !self.desired.rows.is_empty()
            && !self.is_blocked();
        self.matcher.unclaimed().filter(move |at| minds && !self.spared.contains(at))
    }

    /// A new record's view is not known until it exists.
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
        let missing = self.missing().filter(|_| self.spec.policy.missing == OnMissing::Delete);
        let all = missing.chain(self.rows_to(OnMatch::Delete).map(|(_, candidate)| candidate));
        all.map(|candidate| &pool[candidate]).filter(|candidate| self.may_remove(candidate))
    }

    /// The cells that the row at `index` would have its record hold, by each field's `write`.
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
        let is_plain = self.spec.rules.iter().all(|rule| rule.settings.write == Write::Always);
        row.cells.iter().filter(move |(field, value)| {
            let rule = if is_plain { None } else { self.spec.rule(*field) };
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

    /// What a person knows a record by.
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
