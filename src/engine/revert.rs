//! Planning the inverse of a run.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::Engine;
use super::apply::Prepared;
use super::session::{Connection, Session};
use crate::current;
use crate::destination::Select;
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::model::{
    Action, Address, Entry, Key, Kind, Plan, RecordId, Ref, Run, RunSync, Severity, State,
    SyncPlan, TableId, Target,
};
use crate::plan::{Past, Present, cost, inverse};

impl Engine {
    /// Takes the lock and plans the inverse of a run, given by its id or as `last`. What people
    /// have changed since is kept, unless `force` is set. Guardrails do not hold a revert.
    pub async fn prepare_revert(&self, run: &str, force: bool) -> Result<Prepared<'_>> {
        let mut session = Session::locked(self, "revert").await?;
        // Before settling: should the last run turn out to have written nothing, `last` must not
        // slip to the good run before it.
        let id = self.run_id(run)?;
        session.settle().await;
        let mut run = self.find_run(id.as_str(), |state| state == State::Done)?;
        let order: Vec<String> = run.syncs.iter().map(|part| part.name.clone()).collect();
        let mut bases: IndexMap<Address, Vec<RunSync>> = IndexMap::new();
        for part in std::mem::take(&mut run.syncs) {
            bases.entry(part.destination.address.clone()).or_default().push(part);
        }
        let mut syncs = Vec::new();
        for parts in bases.into_values() {
            let names: Vec<String> = parts.iter().map(|part| part.name.clone()).collect();
            let planned = plan_base(&session, &run, parts, force).await;
            syncs.extend(planned.unwrap_or_else(|error| {
                names.iter().map(|name| SyncPlan::failed(name, error.clone())).collect()
            }));
        }
        syncs.sort_by_key(|sync| order.iter().position(|name| *name == sync.name));
        let plan = Plan::new(syncs, Some(run.id))?;
        self.journal.store_plan(&plan)?;
        Ok(Prepared { session, plan, found_empty: HashMap::new() })
    }
}

async fn plan_base(
    session: &Session<'_>,
    run: &Run,
    parts: Vec<RunSync>,
    force: bool,
) -> Result<Vec<SyncPlan>> {
    let journal = &session.engine.journal;
    let mut present = Present {
        records: HashMap::new(),
        linked: HashSet::new(),
        undone: journal.undone(&run.id)?,
    };
    let (mut plans, mut past, mut limits) = (Vec::new(), Vec::new(), Vec::new());
    for RunSync { name, destination: then, mut entries, .. } in parts {
        let connection = session.connection_to(&name, &then.address)?;
        let now = as_it_is_now(&then, connection).await?;
        follow_restored(journal, &mut entries)?;
        read(connection, &now, &entries, &mut present).await?;
        let mut plan = SyncPlan::new(&name, Some(now));
        plan.follows = journal.last_write(&name, &then.address)?.map(|write| write.run);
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
        past.push(Past { target: then, entries });
        limits.push(connection.limits);
    }
    inverse(&mut plans, &run.id, &past, &present, force);
    for (plan, limits) in plans.iter_mut().zip(limits) {
        plan.cost = cost(plan, &limits, None);
    }
    Ok(plans)
}

async fn as_it_is_now(then: &Target, connection: &Connection<'_>) -> Result<Target> {
    let mut now = then.refreshed(connection.schema().await?);
    if let Some(gone) = then.tables.iter().find(|it| now.table(it.table.id).is_none()) {
        return Err(Error::new(format!(
            "table {}, or a field of its key, was deleted after the run",
            gone.table.name
        ))
        .hint("restore it from Airtable's trash, and revert again"));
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
fn follow_restored(journal: &Journal, entries: &mut [Entry]) -> Result<()> {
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
                Some(journal.current_id(id)?).filter(|now| now != id).map(|now| (id.clone(), now)),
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
    present: &mut Present,
) -> Result<()> {
    let (destination, schema) = (&*connection.destination, connection.schema().await?);
    let mut unlinked: IndexMap<TableId, IndexSet<RecordId>> = IndexMap::new();
    for target in &now.tables {
        let here = || entries.iter().filter(|entry| entry.op.table == target.table.id);
        let has_key = |entry: &&Entry| {
            entry.op.action() == Action::Delete
                && !entry.op.key.is_blank()
                && !target.key.fields.is_empty()
        };
        // A deleted record that is back from the trash is found by its key, if it has one.
        let keys: Vec<Key> = here().filter(has_key).map(|entry| entry.op.key.clone()).collect();
        let ids: IndexSet<&RecordId> =
            here().filter(|entry| !has_key(entry)).filter_map(Entry::record).collect();
        let ids: Vec<RecordId> = ids.into_iter().cloned().collect();
        let (records, holders) = tokio::try_join!(
            current::whole(destination, target, Select::Ids(&ids), None),
            current::holders(destination, schema, target, &keys),
        )?;
        present.records.extend(
            records.into_iter().chain(holders.into_values().flatten().map(|it| (it.id, it.cells))),
        );

        for entry in here() {
            for (field, before) in
                entry.op.change.before().into_iter().flat_map(|cells| cells.iter())
            {
                if let Some(linked) =
                    target.table.field(field).and_then(|field| field.details.linked)
                {
                    let cut =
                        before.without(entry.stored.value(field)).flat_map(|link| link.links());
                    unlinked
                        .entry(linked.table)
                        .or_default()
                        .extend(cut.filter_map(Ref::id).cloned());
                }
            }
        }
    }
    for (table, ids) in unlinked
        .into_iter()
        .filter_map(|(table, ids)| Some((schema.table(table)?, Vec::from_iter(ids))))
    {
        present.linked.extend(current::ids(destination, table, Select::Ids(&ids), None).await?);
    }
    Ok(())
}
