//! Reads records again just before they are written, so that no unseen edit is overwritten and no key is
//! created twice.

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
    /// Whether this is a first load, whose creates need no key lookup.
    pub was_empty: bool,
    /// Whether an op may share a call with one that needs `typecast`.
    pub may_typecast: bool,
}

/// Returns an entry for each of `ops`, in order, and the time at which the records were read.
///
/// If an op can be sent, its entry is `Sending` and holds every value that the op replaces. Otherwise the
/// entry is `Unneeded` or `Conflict`.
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
        Action::Create => (check_creates(context, target, ops).await?, Instant::now()),
        _ => check_existing(context, target, action, ops).await?,
    };
    if may_typecast {
        refuse_dead_links(context, target, &mut entries).await?;
    }
    Ok((entries, read_at))
}

/// Makes a conflict of each entry that adds a link to a deleted record. In a call with `typecast`, Airtable
/// would take the deleted record's id for the name of a record to create.
async fn refuse_dead_links(
    context: &SyncContext<'_>,
    target: &TargetTable,
    entries: &mut [Entry],
) -> Result<()> {
    for field in &target.table.fields {
        let Some(table) =
            field.details.linked.and_then(|linked| context.schema.table(linked.table))
        else {
            continue;
        };
        let added = |entry: &Entry| -> Vec<RecordId> {
            if entry.state != State::Sending {
                return Vec::new();
            }
            let change = &entry.op.change;
            let before = change.before().map_or(&Value::Empty, |cells| cells.value(field.id));
            let added = change.cells().value(field.id).without(before).flat_map(Value::links);
            added.filter_map(Ref::id).cloned().collect()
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

/// Looks up the key of each create, in case a record has gained that key since the plan was made.
async fn check_creates(
    context: &SyncContext<'_>,
    target: &TargetTable,
    ops: Vec<Op>,
) -> Result<Vec<Entry>> {
    let keys: Vec<Key> = ops.iter().map(|op| op.key.clone()).collect();
    let holders = current::holders(context.destination(), &context.schema, target, &keys).await?;
    let entry = |op: Op| {
        let similar = holders.get(&target.key.resembling(&op.key));
        match clashing_records(&op, target, similar).as_slice() {
            [] => Entry::new(op, State::Sending),
            // The record exists already, so links to the planned record can use its id.
            [twin] if holds_all(&twin.cells, op.change.cells()) => {
                Entry { created: Some(twin.id.clone()), ..Entry::new(op, State::Unneeded) }
            }
            _ => conflict(op, "a record with this key was added after the plan was made"),
        }
    };
    Ok(ops.into_iter().map(entry).collect())
}

/// Whether a record with the cells `now` could be the result of creating `sent`.
pub fn holds_all(now: &Cells, sent: &Cells) -> bool {
    sent.iter().all(|(field, sent)| holds(now.value(field), sent))
}

/// Whether a cell has the value that was sent. It may have more links or files, since those can be added
/// after a create.
pub fn holds(now: &Value, sent: &Value) -> bool {
    let can_grow = sent.links().next().is_some() || sent.files().next().is_some();
    now.fulfils(sent)
        || (can_grow
            && sent.items().iter().all(|sent| now.items().iter().any(|now| now.fulfils(sent))))
}

/// The records that a create would duplicate, among the `holders` of a key that resembles its own.
///
/// For a restore only the same key counts, because the record coexisted with the similar keys before it
/// was deleted.
pub fn clashing_records<'a>(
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

/// Reads the records that the ops change, and compares each op with its record.
async fn check_existing(
    context: &SyncContext<'_>,
    target: &TargetTable,
    action: Action,
    ops: Vec<Op>,
) -> Result<(Vec<Entry>, Instant)> {
    let destination = context.destination();
    let id_of = |op: &Op| op.change.record().and_then(Ref::id).cloned();
    let mut ids: Vec<RecordId> = ops.iter().filter_map(id_of).collect();
    ids.dedup();
    let view = if action.removes() { target.view.as_ref().map(|view| view.id) } else { None };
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
    // A record that was not found in the view has either left the view or been deleted.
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
