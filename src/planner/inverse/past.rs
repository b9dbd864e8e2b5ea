//! Brings a past run up to date with the base, before its inverse is planned.

use std::collections::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::model::{
    Cells, Change, Entry, Identity, Key, Kind, Op, Origin, RecordId, Ref, Schema, State, Target,
    TargetTable, Value,
};

/// Deleting a record also removed it from the cells that linked to it one way. Adds an entry for each
/// such cell, so that the link is reverted like any other update.
pub fn add_inbound_links(then: &mut Target, entries: &mut Vec<Entry>, schema: &Schema) {
    let mut unlinks = Vec::new();
    for entry in entries.iter() {
        let Some((belongings, record)) = entry.op.change.belongings().zip(entry.op.change.record())
        else {
            continue;
        };
        for (inbound, table) in
            belongings.inbound.iter().filter_map(|link| Some((link, schema.table(link.table)?)))
        {
            if then.table(table.id).is_none() {
                then.tables.push(TargetTable {
                    table: table.clone(),
                    key: Identity { fields: Vec::new(), case: None },
                    view: None,
                });
            }
            let cell = |value| Cells::from_iter([(inbound.field, value)]);
            let before = cell(Value::set([Value::link(record.clone(), &entry.op.label())]));
            let change = Change::Update {
                record: Ref::Id(inbound.record.clone()),
                before,
                after: cell(Value::Empty),
            };
            unlinks.push(Entry::new(
                Op::new(entry.op.id, table.id, Key::default(), Origin::Link, change),
                State::Done,
            ));
        }
    }
    entries.append(&mut unlinks);
}

/// The tables that a run wrote, as `schema` has them today.
pub fn current_target(then: &Target, schema: &Schema) -> Result<Target> {
    let mut now = then.refreshed(schema);
    if let Some(gone) = then.tables.iter().find(|old| now.table(old.table.id).is_none()) {
        let message =
            format!("table {}, or a field of its key, was deleted after the run", gone.table.name);
        return Err(Error::new(message).hint("restore it from the trash, and revert again"));
    }
    for target in &mut now.tables {
        // A revert deletes the records that the run created, whatever view they are in.
        target.view = None;
        // A restored record cannot be given a computed key, and so cannot be found by it.
        if target.key.fields.iter().any(|field| target.table.kind(*field) == Some(Kind::Computed)) {
            target.key.fields.clear();
        }
    }
    Ok(now)
}

/// Every record that the entries write or link to.
pub fn mentioned_records(entries: &[Entry]) -> HashSet<&RecordId> {
    let mut records = HashSet::new();
    for entry in entries {
        let change = &entry.op.change;
        let cells = [change.cells(), &entry.stored].into_iter().chain(change.before());
        records.extend(cells.flat_map(Cells::links).filter_map(Ref::id).chain(entry.record()));
    }
    records
}

/// Replaces the id of each record that was deleted and then restored by the id that it has now.
pub fn follow_restored(entries: &mut [Entry], new_ids: &HashMap<RecordId, RecordId>) {
    if new_ids.is_empty() {
        return;
    }
    let new_ref = |record: &Ref| new_ids.get(record.id()?).cloned().map(Ref::Id);
    for entry in entries {
        entry.op.relink(&new_ref);
        for value in entry.stored.values_mut() {
            value.relink(&new_ref);
        }
        if let Some(new_id) = entry.created.as_ref().and_then(|id| new_ids.get(id)) {
            entry.created = Some(new_id.clone());
        }
    }
}
