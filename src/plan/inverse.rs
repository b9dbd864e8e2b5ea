//! The plan that takes a run back: it restores what the run changed and keeps what people changed since.

use std::collections::{HashMap, HashSet};

use super::reconcile;
use crate::model::{
    Cells, Change, Entry, FieldId, Key, Op, OpId, RecordId, Severity, State, SyncPlan, Table,
    TargetTable, Value,
};
use crate::text::list;

/// What one sync of a run did, and what the journal knows of it since.
pub struct Past {
    /// With each record under the id that it has today.
    pub entries: Vec<Entry>,
    /// The ops that earlier reverts took back, with the fields that they wrote.
    pub undone: HashMap<OpId, Vec<FieldId>>,
}

/// The records that the run's entries are about, and those that now hold a deleted record's key.
pub struct Present {
    pub target: TargetTable,
    pub records: HashMap<RecordId, Cells>,
}

/// Adds to `plan` the inverse of the entries about one table, which was `then` at the time of the
/// run. With `force`, later edits are overwritten instead of kept.
pub fn inverse(plan: &mut SyncPlan, past: &Past, then: &Table, present: &Present, force: bool) {
    let identity = &present.target.key;
    let keys = present.records.values().map(|cells| identity.matching(&identity.key_of(cells)));
    let mut undo = Undo { plan, then, present, force, taken: keys.collect() };
    for entry in past.entries.iter().filter(|it| it.state == State::Done && it.op.table == then.id)
    {
        let undone = past.undone.get(&entry.op.id);
        let problems = undo.plan.problems.len();
        let change = match &entry.op.change {
            Change::Update { before, .. } => {
                undo.update(entry, before, undone.map_or(&[], Vec::as_slice))
            }
            _ if undone.is_some() => None,
            Change::Create { .. } => undo.create(entry),
            Change::Delete { record, seen } => undo.delete(entry, record, seen),
        };
        let Some(change) = change else {
            undo.plan.summary.unchanged += usize::from(undo.plan.problems.len() == problems);
            continue;
        };
        let now = change.record().and_then(|id| present.records.get(id));
        let key = now.map_or_else(|| entry.op.key.clone(), |cells| identity.key_of(cells));
        let id = OpId(undo.plan.changes.len() as u32);
        undo.plan.changes.push(Op {
            id,
            table: then.id,
            key,
            row: None,
            undoes: Some(entry.op.id),
            change,
        });
    }
}

struct Undo<'a> {
    plan: &'a mut SyncPlan,
    then: &'a Table,
    present: &'a Present,
    force: bool,
    taken: HashSet<Key>,
}

impl Undo<'_> {
    fn create(&mut self, entry: &Entry) -> Option<Change> {
        let (record, now) = self.present.records.get_key_value(entry.record()?)?;
        let seen = now.pick(self.present.target.table.writable_ids());
        let edited: Vec<FieldId> = seen
            .iter()
            .filter(|(field, value)| *value != entry.stored.value(*field))
            .map(|it| it.0)
            .collect();
        if !edited.is_empty() && !self.force {
            self.keep(
                entry,
                format!("edited since ({}); `--force` deletes it", self.names(&edited)),
            );
            return None;
        }
        Some(Change::Delete { record: record.clone(), seen })
    }

    fn update(&mut self, entry: &Entry, before: &Cells, undone: &[FieldId]) -> Option<Change> {
        let wanted = before.clone().filter(|field, _| !undone.contains(&field));
        if wanted.is_empty() {
            return None;
        }
        let Some((record, now)) = self.present.records.get_key_value(entry.record()?) else {
            self.keep(entry, "deleted since".to_owned());
            return None;
        };
        let wanted = self.restorable(entry, wanted);
        let verdict = reconcile(&entry.stored, &wanted, now);
        let mut fields = verdict.pending;
        if self.force {
            fields.extend(verdict.conflicts);
        } else if !verdict.conflicts.is_empty() {
            let names = self.names(&verdict.conflicts);
            self.keep(entry, format!("edited since ({names}); `--force` overwrites the edit"));
        }
        (!fields.is_empty()).then(|| Change::Update {
            record: record.clone(),
            before: now.pick(fields.iter().copied()),
            after: wanted.pick(fields),
        })
    }

    fn delete(&mut self, entry: &Entry, record: &RecordId, seen: &Cells) -> Option<Change> {
        if self.present.records.contains_key(record) {
            return None;
        }
        let key = &entry.op.key;
        if !key.is_blank() && self.taken.contains(&self.present.target.key.matching(key)) {
            self.keep(
                entry,
                "another record has its key now, so it is not brought back".to_owned(),
            );
            return None;
        }
        let cells = self.restorable(entry, seen.clone().filter(|_, value| !value.is_empty()));
        Some(Change::Create { cells, restores: Some(record.clone()) })
    }

    /// Leaves out, and reports, the cells that the table can no longer take.
    fn restorable(&mut self, entry: &Entry, cells: Cells) -> Cells {
        let mut lost = Vec::new();
        let cells = cells.filter(|field, value| {
            let fits = self.fits(field, value);
            lost.extend((!fits).then(|| format!("{} = {value}", self.then.field_name(&field))));
            fits
        });
        if !lost.is_empty() {
            self.keep(entry, format!("cannot restore {}", list(lost)));
        }
        cells
    }

    fn fits(&self, field: FieldId, value: &Value) -> bool {
        let (Some(then), Some(now)) =
            (self.then.field(field), self.present.target.table.field(field))
        else {
            return false;
        };
        then.kind == now.kind && now.kind.is_plain() && now.unknown_options(value).next().is_none()
    }

    fn names(&self, fields: &[FieldId]) -> String {
        list(fields.iter().map(|field| self.present.target.table.field_name(field)))
    }

    fn keep(&mut self, entry: &Entry, reason: String) {
        self.plan.problems.push(Severity::Skip.problem(format!("{}: {reason}", entry.op.key)));
    }
}
