//! A plan from earlier, or from elsewhere: whether it may still be applied.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::Engine;
use super::apply::Prepared;
use super::plan::plan_unlocked;
use super::session::Session;
use crate::apply::Empty;
use crate::config::SyncConfig;
use crate::connectors::Query;
use crate::current;
use crate::error::{Error, Result};
use crate::model::{
    Action, FieldId, Op, Plan, PlanId, Problem, RunId, Select, Severity, Status, SyncPlan, Target,
};
use crate::planner::{hold_dependants, recount_changes, recount_table};
use crate::spec::{OnMissing, SyncSpec};
use crate::text::count;

/// Above this, one call that may find the table empty is a good bet against looking up each key.
const MANY_CREATES: usize = 250;

impl Engine {
    /// Takes the lock and checks each sync of `plan`: one that is for another destination than the
    /// config's, or that has written since, is blocked. Guardrails are judged afresh.
    pub async fn prepare_saved(&self, mut plan: Plan) -> Result<Prepared<'_>> {
        if plan.checksum.is_none()
            && let Some(stored) = self.store.plans.get(plan.id.as_str())?
        {
            plan = stored;
        }
        let mut session = Session::for_reading(self).await;
        if plan.reverts.is_some() {
            for target in plan.syncs.iter().filter_map(|sync| sync.destination.as_ref()) {
                session.connect_to(target)?;
            }
        }
        self.store.plans.save(&plan)?;
        plan.syncs.retain(|sync| self.is_selected(&sync.name));
        if plan.syncs.is_empty() {
            return Err(Error::new(format!("plan {} has none of the syncs named", plan.id))
                .hint("leave out `--sync`"));
        }

        if self.store.health.is_waiting(&plan.id)? {
            drop_stale(&session, &mut plan).await?;
        }
        session.lock("apply").await?;
        session.settle().await;

        // Approving a plan's held sync must not trip over those that were applied without it.
        let mut applied = Vec::new();
        for sync in &plan.syncs {
            let address = sync.destination.as_ref().map(|target| &target.address);
            let last = address
                .map(|address| self.store.history.last_write_by_name(&sync.name, address))
                .transpose()?
                .flatten();
            applied.extend(last.filter(|last| last.plan == plan.id).map(|_| sync.name.clone()));
        }
        if plan.syncs.iter().any(|sync| sync.has_changes() && !applied.contains(&sync.name)) {
            plan.syncs.retain(|sync| !applied.contains(&sync.name));
        }

        for sync in plan.syncs.iter_mut().filter(|sync| sync.status != Status::Blocked) {
            let checked = async {
                check(&session, &plan.id, plan.reverts.as_ref(), sync).await?;
                if plan.reverts.is_none() {
                    judge(&session, sync, plan.checksum.is_some()).await?;
                }
                Ok(())
            };
            if let Err(error) = checked.await {
                *sync = SyncPlan::failed(&sync.name, error);
            }
        }
        hold_dependants(&mut plan.syncs);
        let is_first_load = |sync: &&SyncPlan| {
            sync.summary.unchanged + sync.summary.update + sync.summary.delete == 0
                && sync.summary.create > MANY_CREATES
        };
        let found_empty = plan
            .syncs
            .iter()
            .filter(is_first_load)
            .map(|sync| (sync.name.clone(), Empty::Likely))
            .collect();
        Ok(Prepared { session, plan, found_empty, heeds_pauses: false })
    }
}

/// A hold may be approved hours after the pass that made it, so only the changes that the source
/// still asks for are kept.
async fn drop_stale(session: &Session<'_>, plan: &mut Plan) -> Result<()> {
    // Standard input cannot be read again, and `for_each` would pay for its answers twice.

    let is_due = |sync: &&SyncConfig| {
        plan.syncs.iter().any(|planned| planned.name == sync.name)
            && sync.parsed.as_ref().is_ok_and(|parsed| parsed.can_read_source_again())
    };
    let fresh =
        plan_unlocked(&session.beside(session.engine.syncs().filter(is_due).collect()).await).await;
    let essence = |op: &Op| serde_json::to_string(&(op.table, &op.key, &op.change)).ok();
    for fresh in fresh?.syncs {
        let Some(sync) = plan.syncs.iter_mut().find(|sync| sync.name == fresh.name) else {
            continue;
        };
        let (wanted, planned): (HashSet<_>, _) =
            (fresh.changes.iter().map(essence).collect(), sync.changes.len());
        sync.changes.retain(|op| wanted.contains(&essence(op)));
        // The source may have been mended since, and an approval accepts only what it shows now.
        sync.learned.clone_from(&fresh.learned);
        sync.problems.extend(fresh.problems_of(Severity::Error).cloned().map(Problem::from));
        if sync.changes.len() < planned && fresh.status != Status::Blocked {
            let stale = count(planned - sync.changes.len(), "change");
            sync.problems.push(
                Severity::Note
                    .problem(format!("left out {stale} that the source no longer asks for")),
            );
        }
        sync.recount();
    }
    Ok(())
}

async fn check(
    session: &Session<'_>,
    id: &PlanId,
    reverts: Option<&RunId>,
    sync: &mut SyncPlan,
) -> Result<()> {
    let is_revert = reverts.is_some();
    let again = |message: String| Error::new(message).hint("plan again");
    let planned =
        sync.destination.as_ref().ok_or_else(|| again(format!("plan {id} has no destination")))?;
    let (name, address) = (&sync.name, &planned.address);
    let connection = if is_revert {
        session.connection_to(name, planned)
    } else {
        session.connection(name, address)
    }?;

    let store = &session.engine.store;
    if let Some(last) =
        store.history.last_write_by_name(name, address)?.filter(|last| last.plan == *id)
    {
        return Err(again(format!("plan {id} was already applied, in run {}", last.run)));
    }
    if let Some(last) = store.history.last_write(connection.number_in(store, reverts, name)?)?
        && store.history.outdates(&last, id, sync.follows.as_ref())?
    {
        return Err(again(format!("plan {id} is out of date: run {} has written since", last.run)));
    }
    if let Some(step) = sync.steps.iter().find(|step| !connection.parsed.destination.allows(step)) {
        return Err(again(format!("plan {id} would {step}, which the config no longer asks for")));
    }
    // Each of a dataset's steps is taken once: someone may have undone it since, on purpose.
    let made = connection.made(store)?;
    if let Some(step) = made
        .filter(|it| it.table.is_some())
        .and_then(|made| sync.steps.iter().find(|step| !made.due.contains(step)))
    {
        return Err(again(format!("plan {id} would {step}, which was done after it was made")));
    }
    let schema = &connection.schema_after(&sync.steps).await?;
    if !is_revert {
        let spec = connection.spec(&sync.steps).await?;
        if let Some(difference) = difference(planned, &spec) {
            return Err(again(format!("plan {id} is for another {difference} than the config's")));
        }
        if spec.policy.missing == OnMissing::Keep && sync.removes_missing() {
            return Err(again(format!(
                "plan {id} removes missing records, which the config no longer asks for"
            )));
        }
    }
    let now = planned.refreshed(schema);
    if let Some(lost) = lost(sync, planned, &now) {
        return Err(again(format!(
            "{lost} was deleted or changed its type after plan {id} was made"
        )));
    }
    sync.destination = Some(now);
    Ok(())
}

/// The counts of a plan with no checksum may have been edited, so they are taken afresh.
async fn judge(session: &Session<'_>, sync: &mut SyncPlan, has_checksum: bool) -> Result<()> {
    let Some(target) = sync.destination.clone() else { return Ok(()) };
    let connection = session.connection(&sync.name, &target.address)?;
    if !has_checksum {
        recount_changes(sync);
        sync.cost.api_calls =
            sync.cost.api_calls.max(sync.changes.len() / connection.limits.creates_per_call);
        if let Some(own) = target.own()
            && (sync.removals() > 0 || !sync.basis.cleared.is_empty())
        {
            let (destination, table) = (&*connection.destination, &own.table);
            let fields: IndexSet<FieldId> = (table.primary_ids().into_iter())
                .chain(own.key.fields.iter().chain(sync.basis.cleared.keys()).copied())
                .collect();
            let records = destination
                .read_all(Query::new(table, Select::All, &Vec::from_iter(fields)))
                .await?;
            let in_view = match &own.view {
                Some(view) => {
                    Some(current::ids(destination, table, Select::All, Some(view.id)).await?)
                }
                None => None,
            };
            recount_table(sync, &records, in_view.as_ref());
        }
    }
    connection.judge(&session.engine.store, sync)
}

fn difference(planned: &Target, spec: &SyncSpec) -> Option<String> {
    let (planned, wanted) = (planned.tables.first()?, &spec.target);
    if planned.table.id != wanted.table.id {
        Some(format!("table ({})", planned.table.name))
    } else if planned.key != wanted.key {
        Some("key".to_owned())
    } else {
        let [planned, wanted] = [planned, wanted].map(|it| it.view.as_ref().map(|view| view.id));
        (planned != wanted).then(|| "view".to_owned())
    }
}

/// The first table or field that the changes write and that is no longer as it was.
fn lost(sync: &SyncPlan, planned: &Target, now: &Target) -> Option<String> {
    sync.changes.iter().find_map(|op| {
        let (Some(then), Some(now)) = (planned.table(op.table), now.table(op.table)) else {
            return Some(format!("table {} or its key", op.table));
        };
        let kinds = |field| [then, now].map(|it| it.table.kind(field));
        let written = op.change.cells().fields().filter(|_| op.action() != Action::Delete);
        let mut fields = written.chain(then.key.fields.iter().copied());
        let field = fields
            .find(|field| matches!(kinds(*field), [then, now] if then != now || now.is_none()))?;
        Some(format!("the field {}", then.table.field_name(&field)))
    })
}
