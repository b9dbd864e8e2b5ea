//! Preparing a plan that was made earlier, or elsewhere.

use std::sync::Arc;

use super::planning::plan_unlocked;
use super::{Engine, Prepared};
use crate::apply::recover;
use crate::blocking::run_off_workers;
use crate::config::SyncConfig;
use crate::error::{Error, Result};
use crate::model::{Plan, PlanId, RunId, Status, SyncPlan, Target};
use crate::planner::saved::{
    check_config, check_history, drop_applied, drop_stale_changes, is_first_load, refresh_tables,
    target_of,
};
use crate::planner::{apply_guardrails, hold_dependants, recount_changes, recount_table};
use crate::session::{Connection, Session};
use crate::snapshot::EmptyTable;
use crate::snapshot::saved::{applied_in, records_to_recount, since_planned};

impl Engine {
    /// Takes the lock and checks each sync of `plan`. A sync is blocked if it is for another destination than the
    /// config's, or if it has written since. The guardrails of today's config are applied afresh.
    pub async fn prepare_saved(&self, plan: Plan) -> Result<Prepared> {
        run_off_workers(Box::pin(self.clone().check_saved(plan))).await
    }

    async fn check_saved(self, mut plan: Plan) -> Result<Prepared> {
        let store = self.store();
        // A plan with no checksum may have been edited, and the stored copy has not.
        if plan.checksum.is_none()
            && let Some(stored) = store.plans.get(plan.id.as_str())?
        {
            plan = stored;
        }
        let mut session = Session::open(&self.workspace).await;
        if plan.reverts.is_some() {
            for target in plan.syncs.iter().filter_map(|sync| sync.destination.as_ref()) {
                session.connect_to(target)?;
            }
        }
        store.plans.save(&plan)?;
        plan.syncs.retain(|sync| self.workspace.options.selects(&sync.name));
        if plan.syncs.is_empty() {
            return Err(Error::new(format!(
                "plan {} has none of the syncs that `--sync` names",
                plan.id
            ))
            .hint("leave out `--sync`"));
        }
        if store.health.is_waiting(&plan.id)? {
            refresh_held(&session, &mut plan).await?;
        }
        session.lock("apply").await?;
        recover(&mut session).await;

        let mut applied = Vec::new();
        for sync in &plan.syncs {
            if applied_in(store, &plan.id, sync)?.is_some() {
                applied.push(sync.name.clone());
            }
        }
        drop_applied(&mut plan, &applied);
        for sync in plan.syncs.iter_mut().filter(|sync| sync.status != Status::Blocked) {
            if let Err(error) =
                check_sync(&session, &plan.id, plan.reverts.as_ref(), plan.checksum.is_some(), sync)
                    .await
            {
                *sync = SyncPlan::failed(&sync.name, error);
            }
        }
        hold_dependants(&mut plan.syncs);
        let first_loads = plan.syncs.iter().filter(|sync| is_first_load(sync));
        let empty_tables =
            first_loads.map(|sync| (sync.name.clone(), EmptyTable::Likely)).collect();
        Ok(Prepared { session, plan, empty_tables, obeys_pauses: false })
    }
}

/// Plans the syncs of a held plan again, and drops the changes that their sources no longer ask for.
async fn refresh_held(session: &Session, plan: &mut Plan) -> Result<()> {
    let can_plan_again = |sync: &&Arc<SyncConfig>| {
        plan.syncs.iter().any(|saved| saved.name == sync.name)
            && sync.parsed.as_ref().is_ok_and(|sync| sync.can_read_source_again())
    };
    let session = session
        .with_syncs(session.workspace.syncs().filter(can_plan_again).cloned().collect())
        .await;
    for fresh in plan_unlocked(&session).await?.syncs {
        if let Some(saved) = plan.syncs.iter_mut().find(|saved| saved.name == fresh.name) {
            drop_stale_changes(saved, &fresh);
        }
    }
    Ok(())
}

async fn check_sync(
    session: &Session,
    id: &PlanId,
    reverts: Option<&RunId>,
    has_checksum: bool,
    plan: &mut SyncPlan,
) -> Result<()> {
    let (store, target) = (&*session.workspace.store, target_of(id, plan)?);
    let connection = match reverts {
        Some(_) => session.connection_to(&plan.name, target)?,
        None => session.connection(&plan.name, &target.address)?,
    };
    check_history(id, plan, &since_planned(store, connection, id, reverts, plan)?)?;
    let schema = connection.schema_after(&plan.steps).await?;
    if reverts.is_some() {
        return refresh_tables(id, plan, &schema);
    }
    let spec = connection.sync.resolve(&schema)?;
    check_config(id, plan, &spec)?;
    refresh_tables(id, plan, &schema)?;

    if !has_checksum {
        recount(connection, plan).await?;
    }
    let shrinkage =
        if plan.removals() > 0 { store.history.shrinkage(connection.number)? } else { 0 };
    apply_guardrails(plan, &spec.guardrails, shrinkage);
    Ok(())
}

async fn recount(connection: &Connection, plan: &mut SyncPlan) -> Result<()> {
    recount_changes(plan, &connection.limits);
    let depends_on_table = plan.removals() > 0 || !plan.basis.cleared.is_empty();
    if let (Some(own), true) = (plan.destination.as_ref().and_then(Target::own), depends_on_table) {
        let (records, in_view) = records_to_recount(connection, plan, own).await?;
        recount_table(plan, &records, in_view.as_ref());
    }
    Ok(())
}
