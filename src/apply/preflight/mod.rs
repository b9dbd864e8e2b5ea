//! The last look before a write, so that nothing unseen is overwritten and no key is doubled.

mod compare;
mod first_load;
mod removed;
mod replaced_files;

use indexmap::IndexSet;
use tokio::time::Instant;

use super::context::SyncContext;
use crate::error::Result;
use crate::model::{
    Action, Cells, Change, Entry, Key, Op, Record, RecordId, Ref, Select, State, TargetTable, Value,
};
use crate::snapshot::current::{self, ReadOptions};
use compare::{CurrentRecord, conflict};

pub use first_load::{FirstLoad, note_recent_records};

/// What decides how much has to be looked up.
#[derive(Clone, Copy)]
pub struct PreflightOptions {
    pub was_empty: bool,
    /// Whether an op may share a call with one that needs `typecast`.
    pub may_typecast: bool,
}

/// An entry for each of `ops`, in order: `Sending` if it can go, and then holding all that it
/// replaces; otherwise `Unneeded` or `Conflict`. With the time at which the records were read.
pub async fn preflight(
    context: &SyncContext<'_>,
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
    context: &SyncContext<'_>,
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
        let alive = current::ids(context.destination(), table, Select::Ids(&ids), None).await?;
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

async fn creates(
    context: &SyncContext<'_>,
    target: &TargetTable,
    ops: Vec<Op>,
) -> Result<Vec<Entry>> {
    let keys: Vec<Key> = ops.iter().map(|op| op.key.clone()).collect();
    let holders = current::holders(context.destination(), &context.schema, target, &keys).await?;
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
    context: &SyncContext<'_>,
    target: &TargetTable,
    action: Action,
    ops: Vec<Op>,
) -> Result<(Vec<Entry>, Instant)> {
    let destination = context.destination();
    let id_of = |op: &Op| op.change.record().and_then(Ref::id).cloned();
    let mut ids: Vec<RecordId> = ops.iter().filter_map(id_of).collect();
    ids.dedup();
    let view = target.view.as_ref().filter(|_| action.removes()).map(|view| view.id);
    let count_comments = matches!(action, Action::Comment | Action::Delete);
    let found = match action {
        Action::Detach => replaced_files::await_files(context, target, &ops).await?,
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
        Some((Some(now), _)) => CurrentRecord {
            target,
            own_writes: context.own_writes,
            record: &now.id,
            now: &now.cells,
        }
        .check(op),
        Some((None, true)) => conflict(op, "it left the view after the plan was made"),
        _ if action.removes() => Entry::new(op, State::Unneeded),
        _ => conflict(op, "it was deleted after the plan was made"),
    };
    let mut entries: Vec<Entry> = ops.into_iter().map(entry).collect();
    let ended_at = Instant::now();
    if count_comments {
        removed::belongings(context, target, &found, &mut entries).await?;
    }
    removed::removed_files(context, &mut entries).await?;
    Ok((entries, ended_at))
}
