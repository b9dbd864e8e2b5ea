//! From a snapshot to a plan, in stages.
//!
//! Some facts cost calls and matter only if the plan removes records. The planner asks for those as data
//! when it finds that it needs them, and the caller reads them and resumes it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::cost::cost;
use super::draft::{Draft, SyncDraft};
use super::{
    RemovalFacts, Snapshot, TableFacts, apply_guardrails, diff, hold_dependants, links, overlap,
    placement, second_read, sequence, setup,
};
use crate::error::Result;
use crate::mapping::Desired;
use crate::model::{Action, FileObservations, Op, RecordId, SyncPlan, TableId};
use crate::spec::SyncSpec;

pub enum Planned {
    Needs(Box<Pending>),
    Ready(Ready),
}

pub struct Ready {
    /// One for each sync of the snapshot, in order.
    pub plans: Vec<SyncPlan>,
    pub files: FileObservations,
}

/// Something that the planner needs. `sync` is an index into the snapshot's syncs.
pub enum Read<'a> {
    /// Which of `candidates` for removal are in the sync's view, and enough of the `others` that are in it
    /// for the guardrails to pass.
    View { sync: usize, candidates: Vec<RecordId>, others: HashSet<&'a RecordId> },
    /// The sync's source, a second time.
    SourceAgain { sync: usize },
    /// The [`RemovalFacts`] for these `deletes`. `commented` is one record to delete that may have comments.
    Removals { sync: usize, deletes: Vec<&'a Op>, commented: Option<&'a RecordId> },
}

/// The result of the [`Read`] of the same name. An error blocks its sync.
pub enum ReadResult {
    View { sync: usize, in_view: Result<HashSet<RecordId>> },
    SourceAgain { sync: usize, desired: Result<Box<Desired>> },
    Removals { sync: usize, facts: RemovalFacts },
}

/// Planning that waits for reads. It keeps the work done so far, so nothing is matched or diffed twice.
pub struct Pending {
    stage: Stage,
    /// How many records each table of the snapshot has.
    sizes: HashMap<TableId, usize>,
}

enum Stage {
    /// Rows are matched to records.
    Matched(Box<Draft>),
    /// The changes are known, and the guardrails have not seen them yet.
    Diffed(Vec<DiffedSync>, FileObservations),
}

struct DiffedSync {
    plan: SyncPlan,
    spec: Arc<SyncSpec>,
    facts: TableFacts,
    /// The records to delete that may have comments.
    commented: Vec<RecordId>,
    removal_facts: Option<RemovalFacts>,
}

/// Works out the changes that make each table of the snapshot match its source.
pub fn plan(snapshot: Snapshot) -> Planned {
    let sizes = snapshot.tables.iter().map(|(table, records)| (*table, records.len())).collect();
    let mut draft = Draft::new(snapshot);
    placement::match_rows(&mut draft);
    for index in 0..draft.syncs.len() {
        let dropped = std::mem::take(&mut draft.syncs[index].desired.dropped);
        draft.match_dropped(index, &dropped);
        draft.syncs[index].desired.dropped = dropped;
    }
    Pending { stage: Stage::Matched(Box::new(draft)), sizes }.advance()
}

impl Pending {
    /// Never empty.
    pub fn reads(&self) -> Vec<Read<'_>> {
        match &self.stage {
            Stage::Matched(draft) => {
                let indexes = 0..draft.syncs.len();
                let views: Vec<_> = indexes
                    .clone()
                    .filter(|index| needs_view(&draft.syncs[*index]))
                    .map(|index| view_read(draft, index))
                    .collect();
                // A view may show that nothing is removed, which spares the second read.
                if !views.is_empty() {
                    return views;
                }
                indexes
                    .filter(|index| second_read::is_needed(draft, *index))
                    .map(|sync| Read::SourceAgain { sync })
                    .collect()
            }
            Stage::Diffed(syncs, _) => {
                let waiting =
                    syncs.iter().enumerate().filter(|(_, sync)| sync.needs_removal_facts());
                waiting
                    .map(|(index, sync)| Read::Removals {
                        sync: index,
                        deletes: sync
                            .plan
                            .changes
                            .iter()
                            .filter(|op| op.action() == Action::Delete)
                            .collect(),
                        commented: sync.commented.first(),
                    })
                    .collect()
            }
        }
    }

    /// A read that gets no result is asked for again.
    pub fn resume(mut self, results: Vec<ReadResult>) -> Planned {
        for result in results {
            match (&mut self.stage, result) {
                (Stage::Matched(draft), ReadResult::View { sync, in_view }) => match in_view {
                    Ok(in_view) => draft.syncs[sync].in_view = Some(in_view),
                    Err(error) => draft.syncs[sync].block(error),
                },
                (Stage::Matched(draft), ReadResult::SourceAgain { sync, desired }) => {
                    second_read::confirm_missing(draft, sync, desired.map(|desired| *desired))
                }
                (Stage::Diffed(syncs, _), ReadResult::Removals { sync, facts }) => {
                    syncs[sync].removal_facts = Some(facts)
                }
                // This read was not requested.
                _ => {}
            }
        }
        self.advance()
    }

    fn advance(self) -> Planned {
        let is_waiting = match &self.stage {
            Stage::Matched(draft) => {
                draft.syncs.iter().any(needs_view)
                    || (0..draft.syncs.len()).any(|index| second_read::is_needed(draft, index))
            }
            Stage::Diffed(syncs, _) => syncs.iter().any(DiffedSync::needs_removal_facts),
        };
        if is_waiting {
            return Planned::Needs(Box::new(self));
        }
        match self.stage {
            Stage::Matched(draft) => {
                Self { stage: find_changes(*draft), sizes: self.sizes }.advance()
            }
            Stage::Diffed(syncs, files) => {
                let mut plans: Vec<SyncPlan> =
                    syncs.into_iter().map(|sync| sync.finish(&self.sizes)).collect();
                hold_dependants(&mut plans);
                Planned::Ready(Ready { plans, files })
            }
        }
    }
}

fn needs_view(sync: &SyncDraft) -> bool {
    sync.spec.target.view.is_some()
        && sync.in_view.is_none()
        && !sync.is_blocked()
        && sync.removal_candidates().next().is_some()
}

fn view_read(draft: &Draft, index: usize) -> Read<'_> {
    let sync = &draft.syncs[index];
    let pool = draft.pool(sync);
    let id_at = |candidate: usize| pool[candidate].id.id();
    let candidates: Vec<RecordId> = sync.removal_candidates().filter_map(id_at).cloned().collect();
    let mut others: HashSet<&RecordId> = sync.matcher.identified().filter_map(id_at).collect();
    for id in &candidates {
        others.remove(id);
    }
    Read::View { sync: index, candidates, others }
}

fn find_changes(mut draft: Draft) -> Stage {
    let commented_of = |sync: &SyncDraft| -> Vec<RecordId> {
        let commented = sync.deletes(draft.pool(sync)).filter(|record| record.comments != Some(0));
        commented.filter_map(|record| record.id.id().cloned()).collect()
    };
    let commented: Vec<_> = draft.syncs.iter().map(commented_of).collect();

    let directories = links::resolve_all(&mut draft);
    overlap::check(&mut draft);
    let (mut plans, files) = diff::diff(&mut draft, &directories);
    sequence::sequence(&mut plans);

    let syncs = plans.into_iter().zip(draft.syncs).zip(commented);
    let syncs = syncs.map(|((plan, sync), commented)| DiffedSync {
        plan,
        spec: sync.spec,
        facts: sync.facts,
        commented,
        removal_facts: None,
    });
    Stage::Diffed(syncs.collect(), files)
}

impl DiffedSync {
    fn needs_removal_facts(&self) -> bool {
        self.removal_facts.is_none() && self.plan.removals() > 0
    }

    fn finish(self, sizes: &HashMap<TableId, usize>) -> SyncPlan {
        let Self { mut plan, spec, facts, commented, removal_facts } = self;
        let shrinkage = removal_facts.as_ref().map_or(0, |removals| removals.shrinkage);
        if let Some(removals) = removal_facts {
            removals.add_findings(&mut plan, commented.len());
        }
        plan.recount();
        setup::defer_final_steps(&mut plan);
        plan.cost = cost(&plan, &facts, sizes, commented.len());
        apply_guardrails(&mut plan, &spec.guardrails, shrinkage);
        plan
    }
}
