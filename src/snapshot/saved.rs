//! Reads what it takes to check a plan that was made earlier, or elsewhere.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::current;
use crate::connectors::Query;
use crate::error::Result;
use crate::model::{FieldId, PlanId, Record, RecordId, RunId, Select, SyncPlan, TargetTable};
use crate::planner::saved::SincePlanned;
use crate::session::Connection;
use crate::store::Store;

/// The run that has applied this sync's part of the plan `id`, if that is the last that wrote for it.
pub fn applied_in(store: &Store, id: &PlanId, plan: &SyncPlan) -> Result<Option<RunId>> {
    let Some(target) = &plan.destination else { return Ok(None) };
    let last = store.history.last_write_by_name(&plan.name, &target.address)?;
    Ok(last.filter(|last| last.plan == *id).map(|last| last.run))
}

/// `reverts` is the run that the plan reverts, if it is a revert.
pub fn since_planned(
    store: &Store,
    connection: &Connection,
    id: &PlanId,
    reverts: Option<&RunId>,
    plan: &SyncPlan,
) -> Result<SincePlanned> {
    let outdated_by = match store
        .history
        .last_write(connection.journaled_as(store, reverts, &plan.name)?)?
    {
        Some(last) if store.history.outdates(&last, id, plan.follows.as_ref())? => Some(last.run),
        _ => None,
    };
    Ok(SincePlanned {
        applied_in: applied_in(store, id, plan)?,
        outdated_by,
        unwanted_step: plan
            .steps
            .iter()
            .find(|step| !connection.sync.destination.allows(step))
            .cloned(),
        creation: connection.creation(store)?,
    })
}

/// What [`recount_table`](crate::planner::recount_table) needs: every record of the plan's own table, and the
/// ids of those in its view.
pub async fn records_to_recount(
    connection: &Connection,
    plan: &SyncPlan,
    own: &TargetTable,
) -> Result<(Vec<Record>, Option<HashSet<RecordId>>)> {
    let (destination, table) = (&*connection.destination, &own.table);
    let mut fields: IndexSet<FieldId> = table.primary_ids().into_iter().collect();
    fields.extend(own.key.fields.iter().chain(plan.basis.cleared.keys()));
    let records =
        destination.read_all(Query::new(table, Select::All, &Vec::from_iter(fields))).await?;
    let in_view = match &own.view {
        Some(view) => Some(current::ids(destination, table, Select::All, Some(view.id)).await?),
        None => None,
    };
    Ok((records, in_view))
}
