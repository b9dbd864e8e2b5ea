//! Removes the old files of a cell, but only once the files that replace them have arrived.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::SyncContext;
use crate::error::Result;
use crate::model::{
    Cells, Change, Entry, File, Op, Record, RecordId, Select, State, TargetTable, Value,
};
use crate::snapshot::current::{self, ReadOptions};

/// How long to wait for the server to fetch a file. A file that takes longer is left for a later run to find.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// The records of `ops`, read again until the server has fetched their new files or has given up on them.
pub async fn await_files(
    context: &SyncContext<'_>,
    target: &TargetTable,
    ops: &[Op],
) -> Result<HashMap<RecordId, Record>> {
    let until = Instant::now() + LONGEST_WAIT.min(context.connection.limits.settle);
    let mut records = HashMap::new();
    let mut pause = Duration::from_secs(1);
    let mut waiting: Vec<(&RecordId, &Op)> =
        ops.iter().filter_map(|op| Some((op.change.record()?.id()?, op))).collect();
    loop {
        let ids: Vec<RecordId> = waiting.iter().map(|(id, _)| (*id).clone()).collect();
        records.retain(|id, _| !ids.contains(id));
        records.extend(
            current::whole(
                context.destination(),
                target,
                Select::Ids(&ids),
                ReadOptions::default(),
            )
            .await?,
        );
        waiting.retain(|(id, op)| {
            let missing = records.get(*id).and_then(|record| first_missing(op, &record.cells));
            missing.is_some_and(|missing| missing.is_pending)
        });
        if waiting.is_empty() || Instant::now() + pause > until {
            return Ok(records);
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
    }
}

/// The entry of an op that removes replaced files, given the cells of its record `now`.
pub fn remove_replaced(op: Op, now: &Cells) -> Entry {
    let Change::Update { record, before, after } = &op.change else {
        return Entry::new(op, State::Unneeded);
    };
    let without_replaced = |field| {
        let replaced = Value::set(before.value(field).without(after.value(field)).cloned());
        (field, Value::set(now.value(field).without(&replaced).cloned()))
    };
    let rest = after
        .fields()
        .map(without_replaced)
        .collect::<Cells>()
        .filter(|field, rest| rest != now.value(field));
    if rest.is_empty() {
        return Entry::new(op, State::Unneeded);
    }
    if let Some(Missing { file, is_pending }) = first_missing(&op, now) {
        let (state, outcome) = match (file.needs_upload(), is_pending) {
            (true, _) => (State::Unsent, "was not uploaded"),
            (false, true) => (State::Rejected, "has not been fetched yet"),
            (false, false) => (State::Rejected, "could not be fetched"),
        };
        let reason = format!("{} {outcome}, so the old files stay", file.address());
        return Entry::new(op, state).because(reason);
    }
    let change =
        Change::Update { record: record.clone(), before: now.pick(rest.fields()), after: rest };
    Entry::new(Op { change, ..op }, State::Sending)
}

/// A new file that has not arrived.
struct Missing<'a> {
    file: &'a File,
    /// Whether the cell still lists the file, which means that the server is still fetching it.
    is_pending: bool,
}

fn first_missing<'a>(op: &'a Op, now: &Cells) -> Option<Missing<'a>> {
    let before = op.change.before()?;
    for (field, wanted) in op.change.cells().iter() {
        let mut added: Vec<&File> =
            now.value(field).without(before.value(field)).filter_map(Value::as_file).collect();
        added.sort_by_key(|file| !file.has_arrived());
        for file in wanted.files().filter(|file| file.id.is_none()) {
            let index = added.iter().position(|added| added.resembles(file));
            let Some(index) = index else { return Some(Missing { file, is_pending: false }) };
            if !added.remove(index).has_arrived() {
                return Some(Missing { file, is_pending: true });
            }
        }
    }
    None
}
