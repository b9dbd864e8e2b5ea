//! The plans of one base while they are worked out.

use std::collections::{HashMap, HashSet};

use super::matching::Matcher;
use super::{diff, links, overlap, sequence};
use crate::config::Write;
use crate::error::Error;
use crate::mapping::{Desired, DesiredRow};
use crate::model::{
    Cells, FieldId, FileNews, Learned, Memory, OpId, Record, RecordId, Ref, Severity, SyncPlan,
    TableId, Value,
};
use crate::spec::{Job, OnMatch, OnMissing, OnNew};

/// One sync, ready to be planned.
pub struct Work<'a> {
    pub plan: SyncPlan,
    pub job: &'a Job,
    pub desired: Desired,
    /// The size in bytes above which a removed file cannot be brought back.
    pub largest_upload: u64,
    /// What the sync's earlier runs have shown.
    pub learned: Learned,
    pub is_unattended: bool,
}

/// Rows are matched first. The caller then reads the views that turn out to matter, and finishes.
pub struct Draft<'a> {
    pub(super) parts: Vec<Part<'a>>,
    /// By table: its records, then the new ones that another sync or a link may need to find.
    pub(super) pools: HashMap<TableId, Vec<Held>>,
    pub(super) memory: &'a Memory,
    /// The syncs that failed before this point, with their tables.
    pub(super) unplanned: &'a [(&'a str, TableId)],
}

pub(super) struct Held {
    pub id: Ref,
    pub cells: Cells,
    pub comments: Option<u32>,
    /// The part that creates it, and its row there; a link's missing record has no row.
    pub maker: Option<(usize, Option<usize>)>,
}

pub(super) struct Part<'a> {
    pub plan: SyncPlan,
    pub job: &'a Job,
    pub desired: Desired,
    pub largest_upload: u64,
    pub learned: Learned,
    pub is_unattended: bool,
    pub matcher: Matcher,
    /// By row.
    pub places: Vec<Place>,
    /// The missing linked records that it creates, by table and place in the pool.
    pub stubs: Vec<(TableId, usize)>,
    pub in_view: Option<HashSet<RecordId>>,
    /// The places in the pool of the records that no row names, but that may not be missing.
    pub spared: HashSet<usize>,
    /// By place in the pool, the number of the record's row, which `where` has dropped.
    pub filtered: HashMap<usize, u32>,
}

/// What a row has been matched to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Its key is not yet known.
    Open,
    /// This record of the pool.
    Held(usize),
    /// It becomes a record.
    New,
    Nowhere,
}

impl<'a> Draft<'a> {
    /// `tables` holds each table that a sync matches rows in or links to.
    pub fn new(
        work: Vec<Work<'a>>,
        tables: HashMap<TableId, Vec<Record>>,
        memory: &'a Memory,
        unplanned: &'a [(&'a str, TableId)],
    ) -> Self {
        let held =
            |Record { id, cells, comments }| Held { id: Ref::Id(id), cells, comments, maker: None };
        let mut pools: HashMap<_, Vec<Held>> = tables
            .into_iter()
            .map(|(table, records)| (table, records.into_iter().map(held).collect()))
            .collect();
        let part =
            |Work { mut plan, job, mut desired, largest_upload, learned, is_unattended }: Work<
                'a,
            >| {
                pools.entry(job.target.table.id).or_default();
                plan.problems.append(&mut desired.problems);
                let (matcher, places) =
                    (Matcher::new(job, &desired.fields), vec![Place::Open; desired.rows.len()]);
                Part {
                    plan,
                    job,
                    desired,
                    largest_upload,
                    learned,
                    is_unattended,
                    matcher,
                    places,
                    stubs: Vec::new(),
                    in_view: None,
                    spared: HashSet::new(),
                    filtered: HashMap::new(),
                }
            };
        let parts = work.into_iter().map(part).collect();
        let mut draft = Self { parts, pools, memory, unplanned };
        draft.place_rows();
        for index in 0..draft.parts.len() {
            let dropped = std::mem::take(&mut draft.parts[index].desired.dropped);
            draft.match_dropped(index, &dropped);
            draft.parts[index].desired.dropped = dropped;
        }
        draft
    }

    /// The records that the sync at `index` removes if they are in its view, and the others that its
    /// guardrail counts. `None` if it removes none.
    pub fn removable(&self, index: usize) -> Option<(Vec<RecordId>, HashSet<&RecordId>)> {
        let (part, pool) = (&self.parts[index], self.pool(&self.parts[index]));
        let id = |at: usize| pool[at].id.id();
        let candidates = part.missing().chain(part.rows_to(OnMatch::Delete).map(|(_, held)| held));
        let candidates: Vec<RecordId> = candidates.filter_map(id).cloned().collect();
        candidates.first()?;
        let mut others: HashSet<&RecordId> = part.matcher.identified().filter_map(id).collect();
        candidates.iter().for_each(|id| _ = others.remove(id));
        Some((candidates, others))
    }

    /// A view that could not be read blocks its sync.
    pub fn set_view(&mut self, index: usize, in_view: Result<HashSet<RecordId>, Error>) {
        match in_view {
            Ok(in_view) => self.parts[index].in_view = Some(in_view),
            Err(error) => self.parts[index].block(error),
        }
    }

    /// The records that the sync at `index` deletes and that may have comments.
    pub fn commented(&self, index: usize) -> Vec<RecordId> {
        let part = &self.parts[index];
        part.deletes(self.pool(part))
            .filter(|held| held.comments != Some(0))
            .filter_map(|held| held.id.id().cloned())
            .collect()
    }

    /// The plans, in the order of their work.
    pub fn finish(mut self) -> (Vec<SyncPlan>, FileNews) {
        let directories = links::resolve_all(&mut self);
        overlap::check(&mut self);
        let (mut plans, file_news) = diff::diff(&mut self, &directories);
        sequence::sequence(&mut plans);
        (plans, file_news)
    }

    /// A key can hold a link to a record that another row creates, so this goes in rounds. The syncs
    /// that create go first, so that the others find their records.
    fn place_rows(&mut self) {
        let (creators, others): (Vec<usize>, Vec<usize>) =
            (0..self.parts.len()).partition(|at| self.parts[*at].job.policy.may_create());
        for group in [creators, others] {
            let round = |draft: &mut Self, stage| {
                group.iter().filter(|at| draft.place_open_rows(**at, stage)).count() > 0
            };
            while round(self, links::Stage::Wait) || round(self, links::Stage::Create) {}
            round(self, links::Stage::Last);
        }
        for part in &mut self.parts {
            let errors = part.matcher.errors(
                &part.desired.rows,
                &part.places,
                &self.pools[&part.job.target.table.id],
            );
            errors.into_iter().for_each(|error| part.block(error));
        }
    }

    /// Returns whether any row was placed.
    pub(super) fn place_open_rows(&mut self, index: usize, stage: links::Stage) -> bool {
        let ready = links::resolve_keys(self, index, stage);
        let table = self.parts[index].job.target.table.id;
        let is_watched = self.parts.iter().enumerate().any(|(at, other)| {
            let links_here = other
                .job
                .rules
                .iter()
                .any(|rule| rule.link.as_ref().is_some_and(|link| link.table.id == table));
            links_here || (at != index && other.job.target.table.id == table)
        });
        let (part, pool) = (&mut self.parts[index], self.pools.entry(table).or_default());
        part.matcher.catch_up(pool, index, self.memory);
        for at in &ready {
            let row = &mut part.desired.rows[*at];
            part.places[*at] = match part.matcher.claim(*at, row, self.memory) {
                Some(held) => Place::Held(held),
                None if row.is_valid() && row.intent.new == OnNew::Create => Place::New,
                None => Place::Nowhere,
            };
            if part.places[*at] == Place::New && is_watched {
                let id = Ref::new(&part.plan.name, OpId(*at as u32));
                pool.push(Held {
                    id,
                    cells: row.cells.clone(),
                    comments: Some(0),
                    maker: Some((index, Some(*at))),
                });
            }
        }
        !ready.is_empty()
    }

    /// Whether the record exists, or is still to be created.
    pub(super) fn will_exist(&self, held: &Held) -> bool {
        match held.maker {
            Some((part, Some(row))) => self.parts[part].desired.rows[row].is_valid(),
            _ => true,
        }
    }

    pub(super) fn pool(&self, part: &Part<'_>) -> &[Held] {
        &self.pools[&part.job.target.table.id]
    }
}

impl Part<'_> {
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
        self.desired.rows.iter().zip(&self.places).filter_map(move |(row, place)| match place {
            Place::Held(held) if row.is_valid() && row.intent.matched == action => {
                Some((row, *held))
            }
            _ => None,
        })
    }

    /// The records that no row names and that the sync removes or marks, whatever their view.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        let minds = self.job.policy.missing != OnMissing::Keep
            && !self.desired.rows.is_empty()
            && !self.is_blocked();
        self.matcher.unclaimed().filter(move |at| minds && !self.spared.contains(at))
    }

    /// A new record's view is not known until it exists.
    pub fn may_remove(&self, held: &Held) -> bool {
        match (&self.job.target.view, held.id.id()) {
            (None, _) => true,
            (Some(_), id) => {
                id.zip(self.in_view.as_ref()).is_some_and(|(id, in_view)| in_view.contains(id))
            }
        }
    }

    /// The records that the sync deletes.
    pub fn deletes<'p>(&'p self, pool: &'p [Held]) -> impl Iterator<Item = &'p Held> {
        let missing = self.missing().filter(|_| self.job.policy.missing == OnMissing::Delete);
        let all = missing.chain(self.rows_to(OnMatch::Delete).map(|(_, held)| held));
        all.map(|held| &pool[held]).filter(|held| self.may_remove(held))
    }

    /// The cells that the row at `index` would have its record hold, by each field's `write`.
    pub fn wanted<'p>(
        &'p self,
        index: usize,
        pool: &'p [Held],
    ) -> impl Iterator<Item = (FieldId, &'p Value)> {
        let row = &self.desired.rows[index];
        let (writes, now) = match self.places[index] {
            Place::New => (true, None),
            Place::Held(held) => (row.intent.matched == OnMatch::Update, Some(&pool[held].cells)),
            Place::Open | Place::Nowhere => (false, None),
        };
        let is_plain = self.job.rules.iter().all(|rule| rule.settings.write == Write::Always);
        row.cells.iter().filter(move |(field, value)| {
            let rule = if is_plain { None } else { self.job.rule(*field) };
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
    pub fn label(&self, held: &Held) -> String {
        let key = self.job.target.key.key_of(&held.cells);
        if key.is_blank() { held.id.to_string() } else { key.to_string() }
    }

    /// The record that the row at `index` is about.
    pub fn record(&self, index: usize, pool: &[Held]) -> Option<Ref> {
        match self.places[index] {
            Place::New => Some(Ref::new(&self.plan.name, OpId(index as u32))),
            Place::Held(held) => Some(pool[held].id.clone()),
            Place::Open | Place::Nowhere => None,
        }
    }
}
