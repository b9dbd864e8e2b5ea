//! The last look before a write, so that nothing unseen is overwritten and no key is doubled.

use super::Context;
use crate::current;
use crate::destination::Select;
use crate::error::Result;
use crate::model::{Action, Cells, Change, Entry, FieldId, Key, Op, RecordId, State, TargetTable};
use crate::plan::reconcile;
use crate::text::list;

/// An entry for each of `ops`, in order: `Sending` if it can go, and then holding all that it
/// replaces; otherwise `Unneeded` or `Conflict`.
pub async fn prepare(
    context: &Context<'_>,
    target: &TargetTable,
    action: Action,
    ops: &[&Op],
) -> Result<Vec<Entry>> {
    match action {
        Action::Create if context.found_empty.is_some() => {
            Ok(ops.iter().map(|op| go(op, op.change.clone())).collect())
        }
        Action::Create => creates(context, target, ops).await,
        Action::Update | Action::Delete => existing(context, target, action, ops).await,
    }
}

async fn creates(context: &Context<'_>, target: &TargetTable, ops: &[&Op]) -> Result<Vec<Entry>> {
    let keys: Vec<Key> = ops.iter().map(|op| op.key.clone()).collect();
    let holders = current::holders(&**context.destination, target, &keys).await?;
    let entry = |op: &&Op| match holders.get(&target.key.resembling(&op.key)).map(Vec::as_slice) {
        None => go(op, op.change.clone()),
        Some([twin]) if differing(op.change.cells(), &twin.cells).is_empty() => unneeded(op),
        Some(_) => {
            conflict(op, "a record with this key was added after the plan was made".to_owned())
        }
    };
    Ok(ops.iter().map(entry).collect())
}

async fn existing(
    context: &Context<'_>,
    target: &TargetTable,
    action: Action,
    ops: &[&Op],
) -> Result<Vec<Entry>> {
    let (destination, table) = (&**context.destination, &target.table);
    let mut ids: Vec<RecordId> = ops.iter().filter_map(|op| op.change.record().cloned()).collect();
    let view = target.view.as_ref().filter(|_| action == Action::Delete).map(|view| view.id);
    let found = current::whole(destination, table, Select::Ids(&ids), view).await?;
    ids.retain(|id| view.is_some() && !found.contains_key(id));
    let out_of_view = current::whole(destination, table, Select::Ids(&ids), None).await?;

    let entry = |op: &&Op| match op
        .change
        .record()
        .map(|id| (found.get(id), out_of_view.contains_key(id)))
    {
        Some((Some(now), _)) => against(op, now, target),
        Some((None, true)) => conflict(op, "it left the view after the plan was made".to_owned()),
        _ if action == Action::Delete => unneeded(op),
        _ => conflict(op, "it was deleted after the plan was made".to_owned()),
    };
    Ok(ops.iter().map(entry).collect())
}

fn against(op: &Op, now: &Cells, target: &TargetTable) -> Entry {
    let edited = |fields: &[FieldId]| {
        let names = list(fields.iter().map(|field| target.table.field_name(field)));
        conflict(op, format!("it was edited after the plan was made ({names})"))
    };
    if target.key.matching(&target.key.key_of(now)) != target.key.matching(&op.key) {
        return edited(&target.key.fields);
    }
    match &op.change {
        Change::Update { record, before, after } => match reconcile(before, after, now) {
            verdict if !verdict.conflicts.is_empty() => edited(&verdict.conflicts),
            verdict if verdict.pending.is_empty() => unneeded(op),
            verdict => {
                let (before, after) =
                    (now.pick(verdict.pending.clone()), after.pick(verdict.pending));
                go(op, Change::Update { record: record.clone(), before, after })
            }
        },
        Change::Delete { record, seen } => match differing(seen, now) {
            fields if fields.is_empty() => {
                go(op, Change::Delete { record: record.clone(), seen: now.clone() })
            }
            fields => edited(&fields),
        },
        Change::Create { .. } => go(op, op.change.clone()),
    }
}

fn differing(expected: &Cells, now: &Cells) -> Vec<FieldId> {
    reconcile(expected, expected, now).conflicts
}

fn go(op: &Op, change: Change) -> Entry {
    Entry::new(Op { change, key: op.key.clone(), ..*op }, State::Sending)
}

fn unneeded(op: &Op) -> Entry {
    Entry::new(op.clone(), State::Unneeded)
}

fn conflict(op: &Op, reason: String) -> Entry {
    Entry::new(op.clone(), State::Conflict).because(reason)
}
