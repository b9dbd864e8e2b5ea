//! Compares a planned change with its record as that is now.

use super::replaced_files::remove_replaced;
use crate::apply::own_writes::OwnWrites;
use crate::model::{
    Action, Cells, Change, Entry, FieldId, Key, Kind, Op, RecordId, Ref, State, TargetTable, Value,
};
use crate::planner::{rebase, reconcile};
use crate::text::list;

/// A record as it is now.
pub struct CurrentRecord<'a> {
    pub target: &'a TargetTable,
    pub own_writes: &'a OwnWrites,
    pub record: &'a RecordId,
    pub now: &'a Cells,
}

impl CurrentRecord<'_> {
    /// The op's entry. If the op can be sent, the entry is `Sending` and holds every value that the op
    /// replaces. Otherwise it is `Unneeded` or `Conflict`.
    pub fn check(&self, op: Op) -> Entry {
        if op.action() == Action::Detach && self.same_key(&op.key).is_ok() {
            let entry = remove_replaced(op, self.now);
            if entry.state != State::Unneeded && self.own_writes.has_unapplied_change(self.record) {
                return conflict(entry.op, "its other changes were not made");
            }
            return entry;
        }
        let outcome = self.same_key(&op.key).and_then(|()| match &op.change {
            Change::Update { before, after, .. } => self.update(before, after),
            Change::Attach { before, after, .. } => Ok(self.attach(before, after)),
            Change::Delete { seen, .. } => self.delete(seen).map(Some),
            Change::Create { .. } | Change::Comment { .. } => Ok(Some(op.change.clone())),
        });
        match outcome {
            // The old file is still in the cell, so the upload would leave the record with both.
            Ok(Some(Change::Attach { .. }))
                if self.own_writes.has_unapplied_change(self.record) =>
            {
                conflict(op, "its other changes were not made")
            }
            Ok(Some(change)) => Entry::new(Op { change, ..op }, State::Sending),
            Ok(None) => Entry::new(op, State::Unneeded),
            Err(edited) => {
                let names = list(edited.iter().map(|field| self.target.table.field_name(field)));
                conflict(op, &format!("it was edited after the plan was made ({names})"))
            }
        }
    }

    /// Checks that the record still has this key, apart from links that this run has changed. The error
    /// lists the key's fields.
    fn same_key(&self, key: &Key) -> Result<(), Vec<FieldId>> {
        let identity = &self.target.key;
        let parts = identity.fields.iter().zip(key.parts()).map(|(field, part)| {
            match self.rebase(*field, part, part) {
                Some(Some(_)) => part,
                _ => self.now.value(*field),
            }
        });
        if identity.matching(&parts.collect()) == identity.matching(key) {
            Ok(())
        } else {
            Err(identity.fields.clone())
        }
    }

    /// Moves a change of links onto the cell as it is now. Returns `None` if the field does not hold
    /// links, and `Some(None)` if someone else has changed them.
    fn rebase(&self, field: FieldId, before: &Value, after: &Value) -> Option<Option<Value>> {
        let is_ours = |link: &Ref| self.own_writes.explains_link(self.record, link);
        (self.target.table.kind(field) == Some(Kind::Links))
            .then(|| rebase(before, after, self.now.value(field), is_ours))
    }

    /// `before` and `after`, adjusted for the links that this run has itself changed in the record.
    fn rebased(&self, before: &Cells, after: &Cells) -> (Cells, Cells) {
        let (mut before, mut rebased) = (before.clone(), after.clone());
        for (field, wanted) in after
            .iter()
            .filter(|(field, _)| before.value(*field) != self.now.value(*field))
            .collect::<Vec<_>>()
        {
            if let Some(Some(wanted)) = self.rebase(field, before.value(field), wanted) {
                before.set(field, self.now.value(field).clone());
                rebased.set(field, wanted);
            }
        }
        (before, rebased)
    }

    /// What is left of an update, or `None` if it is all done. The error lists the edited fields.
    fn update(&self, before: &Cells, after: &Cells) -> Result<Option<Change>, Vec<FieldId>> {
        let (mut before, after) = self.rebased(before, after);
        let outcome = reconcile(&before, &after, self.now);
        if !outcome.conflicts.is_empty() {
            return Err(outcome.conflicts);
        }
        // Take the files from this read, because only files that were just read can be downloaded.
        for (field, files) in self.now.iter().filter(|(_, value)| value.files().next().is_some()) {
            before.set(field, files.clone());
        }
        let record = Ref::Id(self.record.clone());
        let pending = outcome.pending;
        Ok((!pending.is_empty()).then(|| Change::Update {
            record,
            before: before.pick(pending.clone()),
            after: after.pick(pending),
        }))
    }

    /// The upload to send, or `None` if the cell has gained the file since the plan was made.
    fn attach(&self, before: &Cells, after: &Cells) -> Option<Change> {
        let is_there = after.iter().any(|(field, wanted)| {
            let arrived =
                self.now.value(field).without(before.value(field)).filter_map(Value::as_file);
            arrived
                .filter(|file| !self.own_writes.has_seen(file))
                .any(|file| wanted.files().any(|wanted| file.resembles(wanted)))
        });
        let record = Ref::Id(self.record.clone());
        let before = self.now.pick(after.fields());
        (!is_there).then(|| Change::Attach { record, before, after: after.clone() })
    }

    /// The delete to send. It holds the whole record, including the links that the record lost only because
    /// this run deleted their targets. The error lists the edited fields.
    fn delete(&self, seen: &Cells) -> Result<Change, Vec<FieldId>> {
        let (expected, _) = self.rebased(seen, seen);
        let edited = reconcile(&expected, &expected, self.now).conflicts;
        if !edited.is_empty() {
            return Err(edited);
        }
        let mut whole = self.now.clone();
        for (field, planned) in seen.iter().filter(|(_, value)| value.links().next().is_some()) {
            let now = self.now.value(field);
            let is_kept = |link: &&Value| {
                now.items().contains(link)
                    || link.links().filter_map(Ref::id).any(|id| self.own_writes.has_deleted(id))
            };
            whole.set(
                field,
                Value::set(planned.items().iter().filter(is_kept).chain(now.items()).cloned()),
            );
        }
        Ok(Change::delete(Ref::Id(self.record.clone()), whole.filter(|_, value| !value.is_empty())))
    }
}

pub fn conflict(op: Op, reason: &str) -> Entry {
    Entry::new(op, State::Conflict).because(reason)
}
