//! Executes any plan, forward or inverse.
//!
//! `steps` creates what is missing of a table. `preflight` reads each record again just before it is written.
//! `send` commits each batch to the journal and then sends it. `recovery` finds out what became of a write
//! that got no clear response.

mod context;
mod failures;
mod own_writes;
mod pacing;
mod preflight;
mod recovery;
mod send;
mod steps;
mod stored;
mod sync_run;
mod waves;

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::model::{Address, PlanId, RunId, Step, SyncPlan, Target};
use crate::snapshot::applied_lookups;
use context::SyncContext;
use own_writes::OwnWrites;

pub use context::RunContext;
pub use recovery::recover;

/// A run that has begun.
pub struct StartedRun {
    pub id: RunId,
    /// Set if the journal failed during the run. Every other failure is in the journal.
    pub error: Option<Error>,
}

/// Applies the `approved` syncs of the plan `id` as one run. Call it while the session holds its locks.
///
/// Returns `None` if there is nothing to write. After an error, no record has been written.
pub async fn apply(
    context: &RunContext<'_>,
    id: &PlanId,
    mut approved: Vec<&mut SyncPlan>,
) -> Result<Option<StartedRun>> {
    let (workspace, store) = (&context.session.workspace, &*context.session.workspace.store);
    let mut first_steps = HashMap::new();
    for plan in approved.iter_mut().filter(|plan| plan.steps.iter().any(Step::comes_first)) {
        first_steps
            .insert(plan.name.clone(), steps::take_first_steps(context.session, plan).await?);
    }
    for plan in &approved {
        if let (Some(number), Some(learned)) = (workspace.number_of(&plan.name), &plan.learned) {
            store.observations.store_learned(number, learned)?;
        }
    }
    let due: Vec<(&SyncPlan, &Target)> = approved
        .iter()
        .filter(|plan| plan.has_changes())
        .filter_map(|plan| Some((&**plan, plan.destination.as_ref()?)))
        .collect();
    if due.is_empty() {
        return Ok(None);
    }

    // A held sync may link to records that another sync created in an earlier run of this plan.
    let mut created = store.history.created_by(id)?;
    created.retain(|record, _| due.iter().all(|(plan, _)| plan.name != record.sync));
    // One for each base, since a duplicated base has the record ids of its original.
    let own_writes: HashMap<&Address, OwnWrites> =
        due.iter().map(|(_, target)| (&target.address, OwnWrites::new(created.clone()))).collect();
    let mut syncs = Vec::new();
    for (plan, target) in due {
        let steps = first_steps.remove(&plan.name).unwrap_or_default();
        syncs.push(
            SyncContext::new(context, plan, target, &own_writes[&target.address], steps).await?,
        );
    }
    for sync in &syncs {
        prepare_store(sync)?;
    }

    let run = store.journal.begin_run(id, context.reverts)?;
    let error = waves::run(&run, &syncs).await.and_then(|()| store.journal.finish_run(&run)).err();
    Ok(Some(StartedRun { id: run, error }))
}

/// What has to be stored before the sync's first write.
fn prepare_store(sync: &SyncContext<'_>) -> Result<()> {
    let store = sync.store();
    if let Some(lookup) = sync.spec.as_ref().and_then(|spec| spec.for_each.as_ref()) {
        store.lookups.record(sync.number, &applied_lookups(sync.plan, lookup))?;
    }
    store.health.release_hold(sync.number)?;
    match sync.run.reverts {
        Some(run) => pause_after_revert(sync, run),
        None => Ok(()),
    }
}

/// The next pass would undo a revert. So this pauses the sync that made the run and, if that sync has left
/// the config, the syncs that write its table now.
fn pause_after_revert(sync: &SyncContext<'_>, run: &RunId) -> Result<()> {
    let (session, health) = (sync.run.session, &sync.store().health);
    let (workspace, reason) = (&session.workspace, format!("run {run} was reverted"));
    health.pause(sync.number, &reason)?;

    let is_in_config =
        workspace.config.syncs.iter().any(|config| workspace.number(config) == sync.number);
    let has_left_config = !is_in_config
        && workspace.stored_syncs()?.iter().any(|stored| stored.number == sync.number);
    let (true, Some(reverted)) = (has_left_config, sync.target.own()) else { return Ok(()) };
    for connection in
        session.connections().filter(|connection| *connection.address() == sync.target.address)
    {
        let table =
            sync.schema.table_named(Some(&connection.sync.destination.table_address().table));
        if table.is_some_and(|table| table.id == reverted.table.id) {
            health.pause(connection.number, &reason)?;
        }
    }
    Ok(())
}
