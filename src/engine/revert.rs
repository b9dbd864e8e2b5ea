//! Planning the inverse of a run.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::Engine;
use super::apply::Prepared;
use super::connection::Connection;
use super::session::Session;
use crate::connectors::Query;
use crate::current::{self, ReadOptions};
use crate::error::{Error, Result};
use crate::model::{
    Action, Address, Cells, Change, Entry, Identity, Key, Kind, Op, Origin, Plan, Record, RecordId,
    Ref, Run, RunSync, Schema, Select, Severity, State, SyncPlan, TableId, Target, TargetTable,
    Value,
};
use crate::planner::{CurrentState, PastRun, convert_entries, inverse};
use crate::store::{RecentRecords, Store};

impl Engine {
    /// Takes the lock and plans the inverse of a run, given by its id or as `last`. What people
    /// have changed since is kept, unless `force` is set. Guardrails do not hold a revert.
    pub async fn prepare_revert(&self, run: &str, force: bool) -> Result<Prepared<'_>> {
        let mut session = Session::for_reading(self).await;
        session.lock("revert").await?;
        // Before settling: should the last run turn out to have written nothing, `last` must not
        // slip to the good run before it.
        let id = self.run_id(run, &table_ids(&session).await)?;
        for part in self.find_run(id.as_str(), &[])?.syncs {
            session.connect_to(&part.destination)?;
        }
        session.settle().await;
        let mut run = self.find_run(id.as_str(), &[State::Done])?;
        let order: Vec<String> = run.syncs.iter().map(|part| part.name.clone()).collect();
        let mut bases: IndexMap<Address, Vec<RunSync>> = IndexMap::new();
        for part in std::mem::take(&mut run.syncs) {
            bases.entry(part.destination.address.clone()).or_default().push(part);
        }
        let mut syncs = Vec::new();
        for (address, parts) in bases {
            let names: Vec<String> = parts.iter().map(|part| part.name.clone()).collect();
            let planned = plan_base(&session, &run, &address, parts, force).await;
            syncs.extend(planned.unwrap_or_else(|error| {
                names.iter().map(|name| SyncPlan::failed(name, error.clone())).collect()
            }));
        }
        syncs.sort_by_key(|sync| order.iter().position(|name| *name == sync.name));
        let plan = Plan::new(syncs, Some(run.id))?;
        self.store.plans.save(&plan)?;
        Ok(Prepared { session, plan, found_empty: HashMap::new(), heeds_pauses: false })
    }
}

/// The table of each sync that has had another destination in the same base. That may be the same
/// table under an older name, which only the schema can tell.
async fn table_ids<'a>(session: &'a Session<'_>) -> HashMap<&'a str, TableId> {
    let (stored, mut tables) = (session.engine.own_syncs().unwrap_or_default(), HashMap::new());
    for connection in session.connections() {
        let name = connection.sync.name.as_str();
        let had_another = stored.iter().any(|sync| {
            sync.name == name
                && sync.number != connection.number
                && sync.address() == Some(connection.address())
        });
        if had_another
            && let Ok(schema) = connection.schema().await
            && let Some(table) = schema.table_named(connection.parsed.destination.table())
        {
            tables.insert(name, table.id);
        }
    }
    tables
}

async fn plan_base(
    session: &Session<'_>,
    run: &Run,
    address: &Address,
    parts: Vec<RunSync>,
    force: bool,
) -> Result<Vec<SyncPlan>> {
    let store = &session.engine.store;
    let mut present = CurrentState {
        records: HashMap::new(),
        linked: HashMap::new(),
        undone: store.history.undone(address, &run.id)?,
        unrestored: store.history.unrestored(address, &run.id)?,
        newcomers: HashMap::new(),
        resumes: store.history.has_unfinished_revert(address, &run.id)?,
        restored_files: store.history.files_restored_since(&run.id)?,
    };
    let (mut plans, mut past, mut connections) = (Vec::new(), Vec::new(), Vec::new());
    for RunSync { name, destination: mut then, mut entries, .. } in parts {
        let connection = session.connection_to(&name, &then)?;
        add_inbound(&mut then, &mut entries, connection.schema().await?);
        // One that wrote nothing may have failed to create its table.
        let now =
            if entries.is_empty() { then.clone() } else { as_it_is_now(&then, connection).await? };
        follow_restored(store, address, &mut entries)?;
        convert_entries(&mut entries, &then, &now);
        read(connection, &now, &entries, &mut present).await?;
        for target in &now.tables {
            let is_keyless_delete = |entry: &Entry| {
                entry.op.table == target.table.id
                    && entry.op.action() == Action::Delete
                    && (entry.op.key.is_blank() || target.key.fields.is_empty())
            };
            if entries.iter().any(is_keyless_delete) {
                present.newcomers.insert(
                    target.table.id,
                    newcomers(store, connection, run, &name, target).await?,
                );
            }
        }
        let mut plan = SyncPlan::new(&name, Some(now));
        plan.follows = store
            .history
            .last_write(connection.number_in(store, Some(&run.id), &name)?)?
            .map(|write| write.run);
        if entries.is_empty() {
            plan.problems.push(Severity::Note.problem(format!(
                "run {} wrote nothing here; `history` lists earlier runs",
                run.id
            )));
        } else if let Some(original) = &run.reverts {
            plan.problems.push(Severity::Note.problem(format!(
                "run {} was a revert, so this does run {original} again",
                run.id
            )));
        }
        plans.push(plan);
        past.push(PastRun { target: then, entries });
        connections.push(connection);
    }
    inverse(&mut plans, &run.id, &past, &present, force);
    for (plan, connection) in plans.iter_mut().zip(connections) {
        let deletes = plan.changes.iter().filter(|op| op.action() == Action::Delete);
        let deleted = deletes.filter_map(|op| present.records.get(op.change.record()?.id()?));
        let commented = deleted.filter(|record| record.comments != Some(0)).count();
        plan.cost = connection.cost(plan, &HashMap::new(), commented).await?;
    }
    Ok(plans)
}

/// The records that are newer than the run's part `name`, and that no run of this journal has made.
async fn newcomers(
    store: &Store,
    connection: &Connection<'_>,
    run: &Run,
    name: &str,
    target: &TargetTable,
) -> Result<Vec<Record>> {
    let Some(part) = store.history.sync_run_of(&run.id, name)? else { return Ok(Vec::new()) };
    // A run of version 0.1 did not note them before it deleted.
    let recent = store
        .journal
        .recent(part, target.table.id)?
        .unwrap_or(RecentRecords { since: run.started_at, ids: HashSet::new() });
    let newer = current::whole(
        &*connection.destination,
        target,
        Select::CreatedSince(recent.since),
        ReadOptions::default(),
    )
    .await?;
    let made = store.history.created_since(part)?;
    Ok(newer
        .into_values()
        .filter(|record| !recent.ids.contains(&record.id) && !made.contains(&record.id))
        .collect())
}

/// Deleting a record also took it out of the cells that linked to it one way. Each of those is an
/// update to take back, like any other.
fn add_inbound(then: &mut Target, entries: &mut Vec<Entry>, schema: &Schema) {
    let mut cuts = Vec::new();
    for entry in entries.iter() {
        let Some((belongings, record)) = entry.op.change.belongings().zip(entry.op.change.record())
        else {
            continue;
        };
        for (inbound, table) in
            belongings.inbound.iter().filter_map(|it| Some((it, schema.table(it.table)?)))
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
            cuts.push(Entry::new(
                Op::new(entry.op.id, table.id, Key::default(), Origin::Link, change),
                State::Done,
            ));
        }
    }
    entries.append(&mut cuts);
}

async fn as_it_is_now(then: &Target, connection: &Connection<'_>) -> Result<Target> {
    let mut now = then.refreshed(connection.schema().await?);
    if let Some(gone) = then.tables.iter().find(|it| now.table(it.table.id).is_none()) {
        return Err(Error::new(format!(
            "table {}, or a field of its key, was deleted after the run",
            gone.table.name
        ))
        .hint("restore it from the trash, and revert again"));
    }
    for target in &mut now.tables {
        // The records to take away are those that the run made, in whatever view.
        target.view = None;
        // A record that comes back cannot be given a computed key, nor be found by it.
        if target.key.fields.iter().any(|field| target.table.kind(*field) == Some(Kind::Computed)) {
            target.key.fields.clear();
        }
    }
    Ok(now)
}

/// Puts each record that was deleted and brought back since under its new id.
fn follow_restored(store: &Store, address: &Address, entries: &mut [Entry]) -> Result<()> {
    for entry in entries {
        let change = &entry.op.change;
        let links = change
            .cells()
            .links()
            .chain(change.before().into_iter().flat_map(|cells| cells.links()))
            .chain(entry.stored.links());
        let mut moved: HashMap<RecordId, RecordId> = HashMap::new();
        for id in links.filter_map(Ref::id).chain(entry.record()) {
            moved.extend(
                Some(store.history.current_id(address, id)?)
                    .filter(|now| now != id)
                    .map(|now| (id.clone(), now)),
            );
        }
        let to = |record: &Ref| moved.get(record.id()?).cloned().map(Ref::Id);
        if !moved.is_empty() {
            entry.op.relink(&to);
            entry.stored.values_mut().for_each(|value| value.relink(&to));
            entry.created = entry.created.take().map(|id| moved.get(&id).cloned().unwrap_or(id));
        }
    }
    Ok(())
}

async fn read(
    connection: &Connection<'_>,
    now: &Target,
    entries: &[Entry],
    present: &mut CurrentState,
) -> Result<()> {
    let (destination, schema) = (&*connection.destination, connection.schema().await?);
    let mut relinked: IndexMap<TableId, IndexSet<RecordId>> = IndexMap::new();
    for target in &now.tables {
        let here = || entries.iter().filter(|entry| entry.op.table == target.table.id);
        let has_key = |entry: &&Entry| {
            entry.op.action() == Action::Delete
                && !entry.op.key.is_blank()
                && !target.key.fields.is_empty()
        };
        // A deleted record that is back from the trash is found by its key, if it has one.
        let keys: Vec<Key> = here().filter(has_key).map(|entry| entry.op.key.clone()).collect();
        let is_back = |entry: &Entry| {
            entry.record().is_some_and(|id| present.undone.contains(&(id.clone(), None)))
        };
        let ids: IndexSet<&RecordId> = here()
            .filter(|entry| !has_key(entry) || present.resumes || is_back(entry))
            .filter_map(Entry::record)
            .collect();
        let ids: Vec<RecordId> = ids.into_iter().cloned().collect();
        let (records, holders) = tokio::try_join!(
            current::whole(
                destination,
                target,
                Select::Ids(&ids),
                ReadOptions { view: None, count_comments: true }
            ),
            current::holders(destination, schema, target, &keys),
        )?;
        for record in records.into_values().chain(holders.into_values().flatten()) {
            present.records.entry(record.id.clone()).or_insert(record);
        }
        for id in here().filter_map(|entry| entry.created.as_ref()) {
            // Airtable's count is optional, and a comment keeps a created record.
            if let Some(record) = present.records.get_mut(id).filter(|it| it.comments.is_none()) {
                record.comments =
                    destination.comments(&target.table, id).await?.map(|all| all.len() as u32);
            }
        }

        for entry in here() {
            let cells =
                entry.op.change.before().into_iter().chain([&entry.stored]).flat_map(Cells::iter);
            for (field, value) in cells.filter(|(_, value)| value.links().next().is_some()) {
                if let Some(linked) =
                    target.table.field(field).and_then(|field| field.details.linked)
                {
                    relinked
                        .entry(linked.table)
                        .or_default()
                        .extend(value.links().filter_map(Ref::id).cloned());
                }
            }
        }
    }
    for (table, ids) in
        relinked.into_iter().filter_map(|(table, ids)| Some((schema.table(table)?, ids)))
    {
        let primary = table.primary_ids();
        let (known, unknown): (Vec<RecordId>, Vec<RecordId>) =
            ids.into_iter().partition(|id| present.records.contains_key(id));
        let read = destination.read_all(Query::new(table, Select::Ids(&unknown), &primary)).await?;
        let name = |record: &Record| {
            primary
                .iter()
                .filter_map(|field| record.cells.get(*field))
                .map(Value::to_string)
                .collect()
        };
        let records = read.iter().chain(known.iter().filter_map(|id| present.records.get(id)));
        present.linked.extend(records.map(|record| (record.id.clone(), name(record))));
    }
    Ok(())
}
