//! Builds the planner's snapshot for reverting a run in one base.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::current::{self, ReadOptions};
use crate::connectors::Query;
use crate::error::Result;
use crate::model::{
    Action, Address, Cells, Entry, Record, RecordId, Ref, Run, RunSync, Select, TableId, Target,
    TargetTable, Value,
};
use crate::planner::{
    CurrentState, InverseSnapshot, PastSync, add_inbound_links, convert_entries, current_target,
    follow_restored, mentioned_records,
};
use crate::session::{Connection, Session};
use crate::store::{RecentRecords, Store};

/// `syncs` are the run's syncs that wrote to `address`, with the entries that are done.
pub async fn read_inverse(
    session: &Session,
    run: &Run,
    address: &Address,
    syncs: Vec<RunSync>,
    force: bool,
) -> Result<InverseSnapshot> {
    let store = &*session.workspace.store;
    let mut state = CurrentState {
        undone: store.history.undone(address, &run.id)?,
        unrestored: store.history.unrestored(address, &run.id)?,
        last_revert_was_cut_short: store.history.has_unfinished_revert(address, &run.id)?,
        restored_files: store.history.files_restored_since(&run.id)?,
        ..CurrentState::default()
    };
    let mut past = Vec::new();
    for RunSync { name, destination: mut then, mut entries, .. } in syncs {
        let connection = session.connection_to(&name, &then)?;
        let schema = connection.schema().await?;
        add_inbound_links(&mut then, &mut entries, schema);
        // A sync that wrote nothing may have failed to create its table.
        let now = if entries.is_empty() { then.clone() } else { current_target(&then, schema)? };
        let new_ids = restored_ids(store, address, &entries)?;
        follow_restored(&mut entries, &new_ids);
        convert_entries(&mut entries, &then, &now);

        for target in &now.tables {
            let entries: Vec<&Entry> =
                entries.iter().filter(|entry| entry.op.table == target.table.id).collect();
            read_records(connection, target, &entries, &mut state).await?;
            if entries
                .iter()
                .any(|entry| entry.op.action() == Action::Delete && !has_key(entry, target))
            {
                state.newcomers.insert(
                    target.table.id,
                    newcomers(store, connection, run, &name, target).await?,
                );
            }
        }
        read_link_names(connection, &now, &entries, &mut state).await?;

        let last_write =
            store.history.last_write(connection.journaled_as(store, Some(&run.id), &name)?)?;
        past.push(PastSync {
            name,
            then,
            now,
            entries,
            facts: connection.facts().await?,
            last_run: last_write.map(|write| write.run),
        });
    }
    Ok(InverseSnapshot {
        run: run.id.clone(),
        run_reverts: run.reverts.clone(),
        syncs: past,
        current: state,
        force,
    })
}

fn has_key(entry: &Entry, target: &TargetTable) -> bool {
    !entry.op.key.is_blank() && !target.key.fields.is_empty()
}

/// The new id of each record of the entries that has been deleted and restored since.
fn restored_ids(
    store: &Store,
    address: &Address,
    entries: &[Entry],
) -> Result<HashMap<RecordId, RecordId>> {
    let mut new_ids = HashMap::new();
    for id in mentioned_records(entries) {
        let current_id = store.history.current_id(address, id)?;
        if current_id != *id {
            new_ids.insert(id.clone(), current_id);
        }
    }
    Ok(new_ids)
}

/// Reads the records of `entries`, which are all in `target`.
async fn read_records(
    connection: &Connection,
    target: &TargetTable,
    entries: &[&Entry],
    state: &mut CurrentState,
) -> Result<()> {
    let (destination, schema) = (&*connection.destination, connection.schema().await?);
    let (mut ids, mut keys) = (IndexSet::new(), Vec::new());
    for entry in entries {
        // A deleted record is looked for by its key, which also finds it if it is back from the trash.
        let is_found_by_key = entry.op.action() == Action::Delete && has_key(entry, target);
        if is_found_by_key {
            keys.push(entry.op.key.clone());
        }
        let Some(id) = entry.record() else { continue };
        if !is_found_by_key
            || state.last_revert_was_cut_short
            || state.undone.contains(&(id.clone(), None))
        {
            ids.insert(id.clone());
        }
    }
    let (ids, options) = (Vec::from_iter(ids), ReadOptions { view: None, count_comments: true });
    let (by_id, by_key) = tokio::try_join!(
        current::whole(destination, target, Select::Ids(&ids), options),
        current::holders(destination, schema, target, &keys)
    )?;
    for record in by_id.into_values().chain(by_key.into_values().flatten()) {
        state.records.entry(record.id.clone()).or_insert(record);
    }

    // A comment keeps a created record from being deleted, and the server may not have counted them.
    for entry in entries {
        if let Some(record) = entry.created.as_ref().and_then(|id| state.records.get_mut(id))
            && record.comments.is_none()
        {
            record.comments = destination
                .comments(&target.table, &record.id)
                .await?
                .map(|comments| comments.len() as u32);
        }
    }
    Ok(())
}

/// Reads the name of each record that the entries linked or unlinked, which also shows whether it still exists.
async fn read_link_names(
    connection: &Connection,
    now: &Target,
    entries: &[Entry],
    state: &mut CurrentState,
) -> Result<()> {
    let schema = connection.schema().await?;
    for (table, ids) in linked_records(now, entries) {
        let Some(table) = schema.table(table) else { continue };
        let primary = table.primary_ids();
        let (known, unknown): (Vec<RecordId>, Vec<RecordId>) =
            ids.into_iter().partition(|id| state.records.contains_key(id));
        let read = connection
            .destination
            .read_all(Query::new(table, Select::Ids(&unknown), &primary))
            .await?;
        for record in read.iter().chain(known.iter().filter_map(|id| state.records.get(id))) {
            let name = primary
                .iter()
                .filter_map(|field| record.cells.get(*field))
                .map(Value::to_string)
                .collect();
            state.linked.insert(record.id.clone(), name);
        }
    }
    Ok(())
}

fn linked_records(now: &Target, entries: &[Entry]) -> IndexMap<TableId, IndexSet<RecordId>> {
    let mut records: IndexMap<TableId, IndexSet<RecordId>> = IndexMap::new();
    for entry in entries {
        let Some(target) = now.table(entry.op.table) else { continue };
        let cells =
            entry.op.change.before().into_iter().chain([&entry.stored]).flat_map(Cells::iter);
        for (field, value) in cells.filter(|(_, value)| value.links().next().is_some()) {
            if let Some(linked) = target.table.field(field).and_then(|field| field.details.linked) {
                records
                    .entry(linked.table)
                    .or_default()
                    .extend(value.links().filter_map(Ref::id).cloned());
            }
        }
    }
    records
}

/// The records that are newer than the run of the sync called `name`, and that no run of this journal has created.
async fn newcomers(
    store: &Store,
    connection: &Connection,
    run: &Run,
    name: &str,
    target: &TargetTable,
) -> Result<Vec<Record>> {
    let Some(sync_run) = store.history.sync_run_of(&run.id, name)? else { return Ok(Vec::new()) };
    // A run of version 0.1 did not note the recent records before it deleted.
    let recent = store
        .journal
        .recent(sync_run, target.table.id)?
        .unwrap_or(RecentRecords { since: run.started_at, ids: HashSet::new() });
    let newer = current::whole(
        &*connection.destination,
        target,
        Select::CreatedSince(recent.since),
        ReadOptions::default(),
    )
    .await?;
    let created_by_runs = store.history.created_since(sync_run)?;
    Ok(newer
        .into_values()
        .filter(|record| !recent.ids.contains(&record.id) && !created_by_runs.contains(&record.id))
        .collect())
}
