//! Preparing the revert of a run.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{Engine, Prepared};
use crate::apply::recover;
use crate::blocking::run_off_workers;
use crate::error::Result;
use crate::model::{Address, Plan, RunSync, State, SyncPlan, TableId};
use crate::planner::plan_inverse;
use crate::session::Session;
use crate::snapshot::read_inverse;

impl Engine {
    /// Takes the lock and plans the inverse of a run, given by its id or as `last`. What people have changed
    /// since is kept, unless `force` is set. Guardrails do not hold a revert.
    pub async fn prepare_revert(&self, run: &str, force: bool) -> Result<Prepared> {
        run_off_workers(Box::pin(self.clone().plan_revert(run.to_owned(), force))).await
    }

    async fn plan_revert(self, run: String, force: bool) -> Result<Prepared> {
        let mut session = Session::open(&self.workspace).await;
        session.lock("revert").await?;
        // `last` is resolved before recovery. If the last run turns out to have written nothing, `last` must
        // not come to mean the good run before it.
        let id = self.run_id(&run, &table_ids(&session).await)?;
        for sync in self.find_run(id.as_str(), &[])?.syncs {
            session.connect_to(&sync.destination)?;
        }
        recover(&mut session).await;

        let mut run = self.find_run(id.as_str(), &[State::Done])?;
        let order: Vec<String> = run.syncs.iter().map(|sync| sync.name.clone()).collect();
        let mut bases: IndexMap<Address, Vec<RunSync>> = IndexMap::new();
        for sync in std::mem::take(&mut run.syncs) {
            bases.entry(sync.destination.address.clone()).or_default().push(sync);
        }
        let mut plans = Vec::new();
        for (address, syncs) in bases {
            let names: Vec<String> = syncs.iter().map(|sync| sync.name.clone()).collect();
            match read_inverse(&session, &run, &address, syncs, force).await {
                Ok(snapshot) => plans.extend(plan_inverse(&snapshot)),
                Err(error) => {
                    plans.extend(names.iter().map(|name| SyncPlan::failed(name, error.clone())))
                }
            }
        }
        plans.sort_by_key(|plan| order.iter().position(|name| *name == plan.name));
        let plan = Plan::new(plans, Some(run.id))?;
        self.store().plans.save(&plan)?;
        Ok(Prepared { session, plan, empty_tables: HashMap::new(), obeys_pauses: false })
    }
}

/// The id of the table of each sync that once had another destination in the same base. That may have been
/// the same table under an older name, which only the schema can tell.
async fn table_ids(session: &Session) -> HashMap<&str, TableId> {
    let (stored, mut tables) =
        (session.workspace.stored_syncs().unwrap_or_default(), HashMap::new());
    for connection in session.connections() {
        let had_another = stored.iter().any(|sync| {
            sync.name == connection.name
                && sync.number != connection.number
                && sync.address() == Some(connection.address())
        });
        if had_another
            && let Ok(schema) = connection.schema().await
            && let Some(table) = schema.table_named(connection.sync.destination.table())
        {
            tables.insert(connection.name.as_str(), table.id);
        }
    }
    tables
}
