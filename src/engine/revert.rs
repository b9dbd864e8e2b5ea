//! Planning the inverse of a run.

use super::Engine;
use super::apply::Prepared;
use super::session::Session;
use crate::current;
use crate::destination::{Destination, Select};
use crate::error::{Error, Result};
use crate::model::{
    Action, Change, Entry, Key, Plan, RecordId, RunId, RunSync, State, SyncPlan, TargetTable,
};
use crate::plan::{Past, Present, cost, inverse};

impl Engine {
    /// Takes the lock and plans the inverse of a run, given by its id or as `last`. What people
    /// have changed since is kept, unless `force` is set. Guardrails do not hold a revert.
    pub async fn prepare_revert(&self, run: &str, force: bool) -> Result<Prepared<'_>> {
        let session = Session::for_writing(self, "revert").await?;
        let run = self.find_run(run, |state| state == State::Done)?;
        let mut syncs = Vec::new();
        for part in run.syncs {
            let name = part.name.clone();
            let planned = plan_revert(&session, &run.id, part, force).await;
            syncs.push(planned.unwrap_or_else(|error| SyncPlan::failed(&name, error)));
        }
        let plan = Plan::new(syncs, Some(run.id))?;
        self.journal.store_plan(&plan)?;
        Ok(Prepared { session, plan, found_empty: Vec::new() })
    }
}

async fn plan_revert(
    session: &Session<'_>,
    run: &RunId,
    part: RunSync,
    force: bool,
) -> Result<SyncPlan> {
    let RunSync { name, destination: then, mut entries, .. } = part;
    let (journal, connection) =
        (&session.engine.journal, session.connection_to(&name, &then.address)?);
    let mut now = then.refreshed(connection.schema().await?);
    // The records to take away are those that the run made, in whatever view.
    now.tables.iter_mut().for_each(|table| table.view = None);

    for entry in &mut entries {
        let record = match &mut entry.op.change {
            Change::Create { .. } => entry.created.as_mut(),
            Change::Update { record, .. } | Change::Delete { record, .. } => Some(record),
        };
        if let Some(record) = record {
            *record = journal.current_id(record)?;
        }
    }
    let past = Past { entries, undone: journal.undone(run, &name)? };
    let mut plan = SyncPlan::new(&name, Some(now.clone()));
    plan.follows = journal.last_write(&name, &then.address)?.map(|write| write.run);
    for then in then.tables.iter().map(|target| &target.table) {
        let target = now.table(then.id).ok_or_else(|| {
            Error::new(format!(
                "table {}, or a field of its key, was deleted after the run",
                then.name
            ))
            .hint("restore it from Airtable's trash, and revert again")
        })?;
        let present = present(&*connection.destination, target, &past.entries).await?;
        inverse(&mut plan, &past, then, &present, force);
    }
    plan.recount();
    plan.cost = cost(&plan.summary, &connection.limits, false);
    Ok(plan)
}

async fn present(
    destination: &dyn Destination,
    target: &TargetTable,
    entries: &[Entry],
) -> Result<Present> {
    let here = entries.iter().filter(|entry| entry.op.table == target.table.id);
    let (deleted, others): (Vec<&Entry>, Vec<&Entry>) =
        here.partition(|it| it.op.change.action() == Action::Delete);
    let keys: Vec<Key> = deleted.iter().map(|entry| entry.op.key.clone()).collect();
    let ids: Vec<RecordId> = others.iter().filter_map(|entry| entry.record().cloned()).collect();
    let (mut records, holders) = tokio::try_join!(
        current::whole(destination, &target.table, Select::Ids(&ids), None),
        current::whole(destination, &target.table, Select::Keys(&target.key.fields, &keys), None),
    )?;
    records.extend(holders);
    Ok(Present { target: target.clone(), records })
}
