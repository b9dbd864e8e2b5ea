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

/// Adds the ops of a revert to `plans`. Each `index` in this module is an index into `net_changes`.
pub struct Undo<'a> {
    plans: &'a mut [SyncPlan],
    past: &'a [PastSync],
    current: &'a CurrentState,
    net_changes: &'a [NetChange<'a>],
    force: bool,
    run: &'a RunId,
    /// The command that forces this revert, as messages quote it.
    force_command: String,
    /// The tables as they are now, by the index of the sync and the id of the table.
    tables: HashMap<(usize, TableId), TargetTable>,
    /// The deleted records to restore, each with the index of its net change.
    restored: HashMap<&'a RecordId, usize>,
    /// The created records to delete.
    removed: HashSet<&'a RecordId>,
    /// By net change, why the record or some of its cells are not reverted.
    kept_reasons: HashMap<usize, Vec<String>>,
    /// By net change, the members of lists that cannot be brought back.
    unrestored: HashMap<usize, Cells>,
}

impl<'a> Undo<'a> {
    pub fn new(
        plans: &'a mut [SyncPlan],
        run: &'a RunId,
        past: &'a [PastSync],
        current: &'a CurrentState,
        net_changes: &'a [NetChange<'a>],
        force: bool,
    ) -> Self {
        let mut tables = HashMap::new();
        for (sync, plan) in plans.iter().enumerate() {
            for target in plan.destination.iter().flat_map(|destination| &destination.tables) {
                tables.insert((sync, target.table.id), target.clone());
            }
        }
        let force_command = format!("`revert {run} --force`");
        Self {
            plans,
            past,
            current,
            net_changes,
            force,
            run,
            force_command,
            tables,
            restored: HashMap::new(),
            removed: HashSet::new(),
            kept_reasons: HashMap::new(),
            unrestored: HashMap::new(),
        }
    }

    pub fn plan(mut self) {
        self.choose_restored();
        self.choose_removed();
        let mut changes: Vec<Option<Change>> =
            (0..self.net_changes.len()).map(|index| self.change(index)).collect();
        self.link_from_one_side(&mut changes);
        for (index, (net, change)) in self.net_changes.iter().zip(changes).enumerate() {
            let kept_reasons = self.kept_reasons.remove(&index);
            if let Some(reasons) = &kept_reasons {
                let message = format!("{}: {}", net.op.label(), reasons.join("; "));
                self.plans[net.sync].problems.push(Severity::Kept.problem(message));
            }
            let ops = self.ops(index, change);
            let plan = &mut self.plans[net.sync];
            plan.summary.unchanged += usize::from(ops.is_empty() && kept_reasons.is_none());
            plan.changes.extend(ops);
        }
    }

    /// The ops for one record: its change, followed by its comments if the record is restored.
    fn ops(&self, index: usize, change: Option<Change>) -> Vec<Op> {
        let net = &self.net_changes[index];
        let now = self.current.records.get(net.record).map(|now| &now.cells);
        let Some(cells) = now.or(change.as_ref().map(Change::cells)) else { return Vec::new() };
        let mut key = self.table(index).key.key_of(cells);
        // Of two equal keys, prefer the run's, whose links show the names of their records.
        if key == net.op.key {
            key = net.op.key.clone();
        }
        let is_restored = self.restored.contains_key(net.record);
        let record = if is_restored { self.new_record(index) } else { Ref::Id(net.record.clone()) };
        let new_op =
            |origin, change| Op::new(OpId(index as u32), net.op.table, key.clone(), origin, change);

        let mut ops = Vec::new();
        if let Some(change) = change {
            let mut op = new_op(Origin::Revert, change);
            if matches!(op.change, Change::Delete { .. })
                && let Some(deleted) = self.current.records.get(net.record)
            {
                op.why = Some("the run created it".into());
                op.comments_seen = deleted.comments;
            }
            op.unrestored = self.unrestored.get(&index).cloned().map(Box::new);
            ops.push(op);
        }
        if (is_restored || self.may_be_partly_restored(net))
            && let Some(belongings) = net.deleted.and_then(Change::belongings)
        {
            for comment in &belongings.comments {
                let change =
                    Change::Comment { record: record.clone(), text: attributed_text(comment) };
                ops.push(new_op(Origin::FollowUp, change));
            }
        }
        ops
    }

    /// Whether an earlier revert restored the deleted record, but may have stopped before it restored the
    /// record's belongings.
    fn may_be_partly_restored(&self, net: &NetChange<'_>) -> bool {
        self.current.last_revert_was_cut_short && self.was_restored(net)
    }

    /// Whether an earlier revert has brought the deleted record back.
    fn was_restored(&self, net: &NetChange<'_>) -> bool {
        !net.was_created && self.is_undone(net.record, None)
    }

    fn table(&self, index: usize) -> &TargetTable {
        &self.tables[&(self.net_changes[index].sync, self.net_changes[index].op.table)]
    }

    /// Whether an earlier revert has taken back this cell or, with no field, the record's create or delete.
    fn is_undone(&self, record: &RecordId, field: Option<FieldId>) -> bool {
        self.current.undone.contains(&(record.clone(), field))
    }

    /// The change that reverts one record, if any is needed and allowed.
    fn change(&mut self, index: usize) -> Option<Change> {
        let net = &self.net_changes[index];
        match (net.deleted, self.current.records.get(net.record).map(|now| &now.cells)) {
            (Some(deleted), _) if self.restored.contains_key(net.record) => {
                let cells = self.cells_before_run(index, deleted.cells());
                let cells = self.restorable(index, cells).filter(|_, value| !value.is_empty());
                Some(Change::Create { cells, restores: Some(net.record.clone()) })
            }
            (Some(deleted), Some(now)) if self.was_restored(net) => {
                self.complete_restore(index, deleted.cells(), now)
            }
            (Some(deleted), Some(now))
                if !net.was_created && self.table(index).table.identifier.is_some() =>
            {
                self.overwrite_successor(index, deleted.cells(), now)
            }
            (_, Some(now)) if self.removed.contains(net.record) => Some(Change::delete(
                Ref::Id(net.record.clone()),
                self.pick(now, self.table(index).table.writable_ids()),
            )),
            _ if net.was_created => None,
            (_, Some(now)) => self.update(index, now),
            _ if !net.before.fields().any(|field| self.needs_revert(index, field)) => None,
            (Some(_), None) => None,
            (None, None) => {
                self.report_kept(index, "deleted since".to_owned());
                None
            }
        }
    }

    /// How the plan refers to a record that it restores, which has no id yet.
    fn new_record(&self, index: usize) -> Ref {
        Ref::new(&self.plans[self.net_changes[index].sync].name, OpId(index as u32))
    }

    /// Between two restored records a link is written on one side only, and the server fills in the
    /// other. That saves a call, and neither side can then overwrite the other with a partial list.
    fn link_from_one_side(&self, changes: &mut [Option<Change>]) {
        let mut moves = Vec::new();
        for (index, change) in changes.iter_mut().enumerate() {
            let Some(Change::Create { cells, .. }) = change else { continue };
            let fields = self.table(index).table.fields.iter();
            for (field, inverse) in
                fields.filter_map(|field| Some((field.id, field.details.linked?.inverse?)))
            {
                // The side with the higher rank writes the link: a key field first, then a field
                // that takes a single link. A link in a key never moves.
                let rank = |index: usize, id: FieldId| {
                    let target = self.table(index);
                    let linked = target.table.field(id).and_then(|field| field.details.linked);
                    (
                        target.key.fields.contains(&id),
                        linked.is_some_and(|linked| linked.single),
                        id,
                    )
                };
                let is_key = self.table(index).key.fields.contains(&field);
                let link_back =
                    Value::link(self.new_record(index), &self.net_changes[index].op.label());
                let mut staying = Vec::new();
                for link in cells.value(field).items() {
                    match link.links().find_map(Ref::as_new).map(|new| new.op.0 as usize) {
                        Some(other) if !is_key && rank(other, inverse) > rank(index, field) => {
                            moves.push((other, inverse, link_back.clone()))
                        }
                        _ => staying.push(link.clone()),
                    }
                }
                cells.set(field, Value::set(staying));
            }
            *cells = std::mem::take(cells).filter(|_, value| !value.is_empty());
        }
        for (index, field, link) in moves {
            if let Some(Change::Create { cells, .. }) = &mut changes[index] {
                cells.set(field, cells.value(field).union(&link));
            }
        }
    }

    /// Tells the user why the record, or a part of it, is not reverted.
    fn report_kept(&mut self, index: usize, reason: String) {
        self.kept_reasons.entry(index).or_default().push(reason);
    }
}

/// A restored comment appears under the token's user, so its text has to name the original author. A
/// comment that was restored before names the author already.
fn attributed_text(Comment { author, written_at, text }: &Comment) -> String {
    const OPENING: &str = "Restored comment by ";
    if text.starts_with(OPENING) {
        return text.clone();
    }
    format!("{OPENING}{author}, {}:\n{text}", moment(*written_at))
}
