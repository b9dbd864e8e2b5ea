//! Undoes each record's net change.

mod cells;
mod choose;

use std::collections::{HashMap, HashSet};

use super::net::NetChange;
use super::{CurrentState, PastSync};
use crate::model::{
    Cells, Change, Comment, FieldId, Op, OpId, Origin, RecordId, Ref, RunId, Severity, SyncPlan,
    TableId, TargetTable, Value,
};
use crate::text::moment;

pub struct Undo<'a> {
    plans: &'a mut [SyncPlan],
    past: &'a [PastSync],
    present: &'a CurrentState,
    nets: &'a [NetChange<'a>],
    force: bool,
    run: &'a RunId,
    /// How to force it, for the messages.
    command: String,
    /// By sync, the tables as they are now.
    tables: HashMap<(usize, TableId), TargetTable>,
    /// The deleted records that come back, by their net.
    restored: HashMap<&'a RecordId, usize>,
    /// The created records that go.
    removed: HashSet<&'a RecordId>,
    /// By net, why something is kept.
    kept: HashMap<usize, Vec<String>>,
    /// By net, the members of lists that cannot be brought back.
    unrestored: HashMap<usize, Cells>,
}

impl<'a> Undo<'a> {
    pub fn new(
        plans: &'a mut [SyncPlan],
        run: &'a RunId,
        past: &'a [PastSync],
        present: &'a CurrentState,
        nets: &'a [NetChange<'a>],
        force: bool,
    ) -> Self {
        let targets = plans
            .iter()
            .enumerate()
            .flat_map(|(sync, plan)| plan.destination.iter().map(move |it| (sync, it)));
        let tables = targets
            .flat_map(|(sync, target)| {
                target.tables.iter().map(move |it| ((sync, it.table.id), it.clone()))
            })
            .collect();
        let command = format!("`revert {run} --force`");
        Self {
            plans,
            past,
            present,
            nets,
            force,
            run,
            command,
            tables,
            restored: HashMap::new(),
            removed: HashSet::new(),
            kept: HashMap::new(),
            unrestored: HashMap::new(),
        }
    }

    pub fn plan(mut self) {
        self.choose_restored();
        self.choose_removed();
        let mut changes: Vec<Option<Change>> =
            (0..self.nets.len()).map(|at| self.change(at)).collect();
        self.link_from_one_side(&mut changes);
        for (at, (net, change)) in self.nets.iter().zip(changes).enumerate() {
            let kept = self
                .kept
                .remove(&at)
                .map(|reasons| format!("{}: {}", net.op.label(), reasons.join("; ")));
            self.plans[net.sync]
                .problems
                .extend(kept.iter().map(|message| Severity::Kept.problem(message)));
            let ops = self.ops(at, change);
            let plan = &mut self.plans[net.sync];
            plan.summary.unchanged += usize::from(ops.is_empty() && kept.is_none());
            plan.changes.extend(ops);
        }
    }

    /// The change, followed by the comments of a record that comes back.
    fn ops(&self, at: usize, change: Option<Change>) -> Vec<Op> {
        let net = &self.nets[at];
        let now = self.present.records.get(net.record).map(|now| &now.cells);
        let Some(cells) = now.or(change.as_ref().map(Change::cells)) else { return Vec::new() };
        let mut key = self.table(at).key.key_of(cells);
        // The run's own key has names on its links.
        if key == net.op.key {
            key = net.op.key.clone();
        }
        let is_restored = self.restored.contains_key(net.record);
        let record = if is_restored { self.new_record(at) } else { Ref::Id(net.record.clone()) };
        let belongings = net
            .deleted
            .and_then(Change::belongings)
            .filter(|_| is_restored || self.is_half_back(net));
        let comments = belongings.into_iter().flat_map(|it| &it.comments).map(|comment| {
            (Origin::FollowUp, Change::Comment { record: record.clone(), text: quote(comment) })
        });
        let op = |(origin, change)| {
            let deleted = self
                .present
                .records
                .get(net.record)
                .filter(|_| matches!(change, Change::Delete { .. }));
            let why = deleted.map(|_| "the run created it".into());
            let comments_seen = deleted.and_then(|record| record.comments);
            let unrestored = self
                .unrestored
                .get(&at)
                .filter(|_| origin == Origin::Revert)
                .cloned()
                .map(Box::new);
            Op {
                why,
                comments_seen,
                unrestored,
                ..Op::new(OpId(at as u32), net.op.table, key.clone(), origin, change)
            }
        };
        change.map(|change| (Origin::Revert, change)).into_iter().chain(comments).map(op).collect()
    }

    /// Whether a revert brought the deleted record back, and may have stopped before its belongings.
    fn is_half_back(&self, net: &NetChange<'_>) -> bool {
        self.present.resumes && self.is_back(net)
    }

    /// Whether an earlier revert has brought the deleted record back.
    fn is_back(&self, net: &NetChange<'_>) -> bool {
        !net.was_created && self.is_undone(net.record, None)
    }

    fn table(&self, at: usize) -> &TargetTable {
        &self.tables[&(self.nets[at].sync, self.nets[at].op.table)]
    }

    fn is_undone(&self, record: &RecordId, field: Option<FieldId>) -> bool {
        self.present.undone.contains(&(record.clone(), field))
    }

    fn change(&mut self, at: usize) -> Option<Change> {
        let net = &self.nets[at];
        match (net.deleted, self.present.records.get(net.record).map(|now| &now.cells)) {
            (Some(deleted), _) if self.restored.contains_key(net.record) => {
                let cells = self.as_found(at, deleted.cells());
                let cells = self.restorable(at, cells).filter(|_, value| !value.is_empty());
                Some(Change::Create { cells, restores: Some(net.record.clone()) })
            }
            (Some(deleted), Some(now)) if self.is_back(net) => {
                self.complete(at, deleted.cells(), now)
            }
            (Some(deleted), Some(now))
                if !net.was_created && self.table(at).table.identifier.is_some() =>
            {
                self.overwrite_successor(at, deleted.cells(), now)
            }
            (_, Some(now)) if self.removed.contains(net.record) => Some(Change::delete(
                Ref::Id(net.record.clone()),
                self.pick(now, self.table(at).table.writable_ids()),
            )),
            _ if net.was_created => None,
            (_, Some(now)) => self.update(at, now),
            _ if !net.before.fields().any(|field| self.is_due(at, field)) => None,
            (Some(_), None) => None,
            (None, None) => {
                self.keep(at, "deleted since".to_owned());
                None
            }
        }
    }

    fn new_record(&self, at: usize) -> Ref {
        Ref::new(&self.plans[self.nets[at].sync].name, OpId(at as u32))
    }

    /// Between two restored records a link is written on one side only, and the server fills in the
    /// other. That spares a call, and neither side can then overwrite the other with a partial list.
    fn link_from_one_side(&self, changes: &mut [Option<Change>]) {
        let mut moves = Vec::new();
        for (at, change) in changes.iter_mut().enumerate() {
            let Some(Change::Create { cells, .. }) = change else { continue };
            for (field, inverse) in self
                .table(at)
                .table
                .fields
                .iter()
                .filter_map(|it| Some((it.id, it.details.linked?.inverse?)))
            {
                let rank = |at: usize, id: FieldId| {
                    let single = self
                        .table(at)
                        .table
                        .field(id)
                        .and_then(|it| it.details.linked)
                        .is_some_and(|it| it.single);
                    (self.table(at).key.fields.contains(&id), single, id)
                };
                let other =
                    |link: &Value| link.links().find_map(Ref::as_new).map(|new| new.op.0 as usize);
                let moves_over = |link: &&Value| {
                    other(link).is_some_and(|other| {
                        !rank(at, field).0 && rank(other, inverse) > rank(at, field)
                    })
                };
                let (moved, kept): (Vec<&Value>, Vec<&Value>) =
                    cells.value(field).items().iter().partition(moves_over);
                let back = Value::link(self.new_record(at), &self.nets[at].op.label());
                moves.extend(
                    moved.into_iter().filter_map(other).map(|other| (other, inverse, back.clone())),
                );
                cells.set(field, Value::set(kept.into_iter().cloned().collect::<Vec<_>>()));
            }
            *cells = std::mem::take(cells).filter(|_, value| !value.is_empty());
        }
        for (at, field, link) in moves {
            if let Some(Change::Create { cells, .. }) = &mut changes[at] {
                cells.set(field, cells.value(field).union(&link));
            }
        }
    }

    fn keep(&mut self, at: usize, reason: String) {
        self.kept.entry(at).or_default().push(reason);
    }
}

/// A restored comment is by the token's user, so its text has to say whose it was. One that was
/// restored before says so already.
fn quote(Comment { author, written_at, text }: &Comment) -> String {
    const OPENING: &str = "Restored comment by ";
    if text.starts_with(OPENING) {
        return text.clone();
    }
    format!("{OPENING}{author}, {}:\n{text}", moment(*written_at))
}
