//! The last look before a write, so that nothing unseen is overwritten and no key is doubled.

use indexmap::IndexSet;
use tokio::time::Instant;

use super::{Context, OwnWrites, replace, save};
use crate::current::{self, ReadOptions};
use crate::error::Result;
use crate::model::{
    Action, Cells, Change, Entry, FieldId, Key, Kind, Op, Record, RecordId, Ref, Select, State,
    TargetTable, Value,
};
use crate::planner::{rebase, reconcile};
use crate::text::list;

/// What decides how much has to be looked up.
#[derive(Clone, Copy)]
pub struct PreflightOptions {
    pub was_empty: bool,
    /// Whether an op may share a call with one that needs `typecast`.
    pub may_typecast: bool,
}

/// An entry for each of `ops`, in order: `Sending` if it can go, and then holding all that it
/// replaces; otherwise `Unneeded` or `Conflict`. With the time at which the records were read.
pub async fn prepare(
    context: &Context<'_>,
    target: &TargetTable,
    action: Action,
    ops: Vec<Op>,
    PreflightOptions { was_empty, may_typecast }: PreflightOptions,
) -> Result<(Vec<Entry>, Instant)> {
    let (mut entries, read_at) = match action {
        Action::Create if was_empty => {
            (ops.into_iter().map(|op| Entry::new(op, State::Sending)).collect(), Instant::now())
        }
        Action::Create => (creates(context, target, ops).await?, Instant::now()),
        _ => existing(context, target, action, ops).await?,
    };
    if may_typecast {
        refuse_dead_links(context, target, &mut entries).await?;
    }
    Ok((entries, read_at))
}

/// In a call with `typecast`, Airtable takes the id of a deleted record for the name of one to create.
async fn refuse_dead_links(
    context: &Context<'_>,
    target: &TargetTable,
    entries: &mut [Entry],
) -> Result<()> {
    for field in &target.table.fields {
        let Some(table) = field.details.linked.and_then(|it| context.schema.table(it.table)) else {
            continue;
        };
        let added = |entry: &Entry| -> Vec<RecordId> {
            let change = &entry.op.change;
            let before = change.before().map_or(&Value::Empty, |cells| cells.value(field.id));
            let added = change.cells().value(field.id).without(before).flat_map(Value::links);
            added.filter_map(Ref::id).filter(|_| entry.state == State::Sending).cloned().collect()
        };
        let ids = Vec::from_iter(entries.iter().flat_map(added).collect::<IndexSet<_>>());
        let alive = current::ids(&**context.destination, table, Select::Ids(&ids), None).await?;
        for entry in
            entries.iter_mut().filter(|entry| added(entry).iter().any(|id| !alive.contains(id)))
        {
            let reason = format!(
                "a record that it links to in {} was deleted after the plan was made",
                field.name
            );
            *entry = conflict(entry.op.clone(), &reason);
        }
    }
    Ok(())
}

async fn creates(context: &Context<'_>, target: &TargetTable, ops: Vec<Op>) -> Result<Vec<Entry>> {
    let keys: Vec<Key> = ops.iter().map(|op| op.key.clone()).collect();
    let holders = current::holders(&**context.destination, context.schema, target, &keys).await?;
    let entry = |op: Op| match rivals(&op, target, holders.get(&target.key.resembling(&op.key)))
        .as_slice()
    {
        [] => Entry::new(op, State::Sending),
        // What links to the planned record can link to this one.
        [twin] if holds_all(&twin.cells, op.change.cells()) => {
            Entry { created: Some(twin.id.clone()), ..Entry::new(op, State::Unneeded) }
        }
        _ => conflict(op, "a record with this key was added after the plan was made"),
    };
    Ok(ops.into_iter().map(entry).collect())
}

/// Whether a record is what creating `sent` leads to. More links and files may follow a create.
pub fn holds_all(now: &Cells, sent: &Cells) -> bool {
    sent.iter().all(|(field, sent)| holds(now.value(field), sent))
}

pub fn holds(now: &Value, sent: &Value) -> bool {
    let can_grow = sent.links().next().is_some() || sent.files().next().is_some();
    now.fulfils(sent)
        || (can_grow
            && sent.items().iter().all(|sent| now.items().iter().any(|now| now.fulfils(sent))))
}

/// Of the records whose key resembles a create's, those that it must not stand beside. A record that
/// comes back stood beside its look-alikes before.
pub fn rivals<'a>(
    op: &Op,
    target: &TargetTable,
    holders: Option<&'a Vec<Record>>,
) -> Vec<&'a Record> {
    let is_restored = matches!(op.change, Change::Create { restores: Some(_), .. });
    let is_same = |record: &Record| {
        target.key.matching(&target.key.key_of(&record.cells)) == target.key.matching(&op.key)
    };
    holders.into_iter().flatten().filter(|record| !is_restored || is_same(record)).collect()
}

async fn existing(
    context: &Context<'_>,
    target: &TargetTable,
    action: Action,
    ops: Vec<Op>,
) -> Result<(Vec<Entry>, Instant)> {
    let destination = &**context.destination;
    let id_of = |op: &Op| op.change.record().and_then(Ref::id).cloned();
    let mut ids: Vec<RecordId> = ops.iter().filter_map(id_of).collect();
    ids.dedup();
    let view = target.view.as_ref().filter(|_| action.removes()).map(|view| view.id);
    let count_comments = matches!(action, Action::Comment | Action::Delete);
    let found = match action {
        Action::Detach => replace::await_files(context, target, &ops).await?,
        _ => {
            current::whole(
                destination,
                target,
                Select::Ids(&ids),
                ReadOptions { view, count_comments },
            )
            .await?
        }
    };
    ids.retain(|id| view.is_some() && !found.contains_key(id));
    let out_of_view = current::ids(destination, &target.table, Select::Ids(&ids), None).await?;

    let entry = |op: Op| match id_of(&op).map(|id| (found.get(&id), out_of_view.contains(&id))) {
        Some((Some(now), _)) => Look {
            target,
            own_writes: &context.shared.own_writes,
            record: &now.id,
            now: &now.cells,
        }
        .judge(op),
        Some((None, true)) => conflict(op, "it left the view after the plan was made"),
        _ if action.removes() => Entry::new(op, State::Unneeded),
        _ => conflict(op, "it was deleted after the plan was made"),
    };
    let mut entries: Vec<Entry> = ops.into_iter().map(entry).collect();
    let ended_at = Instant::now();
    if count_comments {
        save::belongings(context, target, &found, &mut entries).await?;
    }
    save::removed_files(context, &mut entries).await?;
    Ok((entries, ended_at))
}

/// A record as it is now.
struct Look<'a> {
    target: &'a TargetTable,
    own_writes: &'a OwnWrites,
    record: &'a RecordId,
    now: &'a Cells,
}

impl Look<'_> {
    fn judge(&self, op: Op) -> Entry {
        if op.action() == Action::Detach && self.same_key(&op.key).is_ok() {
            return match replace::remove_replaced(op, self.now) {
                entry
                    if entry.state != State::Unneeded && self.own_writes.has_left(self.record) =>
                {
                    conflict(entry.op, "its other changes were not made")
                }
                entry => entry,
            };
        }
        let verdict = self.same_key(&op.key).and_then(|()| match &op.change {
            Change::Update { before, after, .. } => self.update(before, after),
            Change::Attach { before, after, .. } => Ok(self.attach(before, after)),
            Change::Delete { seen, .. } => self.delete(seen).map(Some),
            Change::Create { .. } | Change::Comment { .. } => Ok(Some(op.change.clone())),
        });
        match verdict {
            // Its old file is still there, so the new one would stand beside it.
            Ok(Some(Change::Attach { .. })) if self.own_writes.has_left(self.record) => {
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

    /// `None` unless the field holds links.
    fn rebase(&self, field: FieldId, before: &Value, after: &Value) -> Option<Option<Value>> {
        let is_ours = |link: &Ref| self.own_writes.explains(self.record, link);
        (self.target.table.kind(field) == Some(Kind::Links))
            .then(|| rebase(before, after, self.now.value(field), is_ours))
    }

    /// The change with this run's own doing to its links taken into account.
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

    fn update(&self, before: &Cells, after: &Cells) -> Result<Option<Change>, Vec<FieldId>> {
        let (mut before, after) = self.rebased(before, after);
        let verdict = reconcile(&before, &after, self.now);
        if !verdict.conflicts.is_empty() {
            return Err(verdict.conflicts);
        }
        // Only files that were just read can be downloaded.
        for (field, files) in self.now.iter().filter(|(_, value)| value.files().next().is_some()) {
            before.set(field, files.clone());
        }
        let (record, pending) = (Ref::Id(self.record.clone()), verdict.pending);
        Ok((!pending.is_empty()).then(|| Change::Update {
            record,
            before: before.pick(pending.clone()),
            after: after.pick(pending),
        }))
    }

    fn attach(&self, before: &Cells, after: &Cells) -> Option<Change> {
        let is_there = after.iter().any(|(field, wanted)| {
            let arrived =
                self.now.value(field).without(before.value(field)).filter_map(Value::as_file);
            arrived
                .filter(|file| !self.own_writes.has_seen(file))
                .any(|file| wanted.files().any(|wanted| file.resembles(wanted)))
        });
        let (record, before) = (Ref::Id(self.record.clone()), self.now.pick(after.fields()));
        (!is_there).then(|| Change::Attach { record, before, after: after.clone() })
    }

    /// With the whole record, and the links that it lost only because this run deleted their records.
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

fn conflict(op: Op, reason: &str) -> Entry {
    Entry::new(op, State::Conflict).because(reason)
}
