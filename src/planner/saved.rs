//! Decides whether a plan that was made earlier, or elsewhere, may still be applied.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::model::{
    Action, Cells, FieldId, Op, Plan, PlanId, Problem, RunId, Schema, Severity, Status, Step,
    Summary, SyncPlan, TableCreation, Target, TargetTable,
};
use crate::spec::{OnMissing, SyncSpec};
use crate::text::count;

/// Above this many creates, it is worth one call to see whether the table is empty, which spares looking up each key.
const MANY_CREATES: usize = 250;

/// What has happened to one sync since its plan was made.
pub struct SincePlanned {
    /// The run that has applied this very plan.
    pub applied_in: Option<RunId>,
    /// A later run that has written for the sync.
    pub outdated_by: Option<RunId>,
    /// A step of the plan that the config no longer asks for.
    pub unwanted_step: Option<Step>,
    pub creation: Option<TableCreation>,
}

/// Leaves out the syncs that an earlier run of this plan has `applied`, so that approving its held syncs
/// is not refused because of them. If nothing else is left, they stay, and are reported as applied.
pub fn drop_applied(plan: &mut Plan, applied: &[String]) {
    if plan.syncs.iter().any(|sync| sync.has_changes() && !applied.contains(&sync.name)) {
        plan.syncs.retain(|sync| !applied.contains(&sync.name));
    }
}

/// A held plan may be approved hours after it was made, so it keeps only the changes that a `fresh` plan also has.
pub fn drop_stale_changes(saved: &mut SyncPlan, fresh: &SyncPlan) {
    // Ops are compared without their ids and row numbers, which move with the other rows.
    let identity = |op: &Op| serde_json::to_string(&(op.table, &op.key, &op.change)).ok();
    let wanted: HashSet<_> = fresh.changes.iter().map(identity).collect();
    let planned = saved.changes.len();
    saved.changes.retain(|op| wanted.contains(&identity(op)));
    // The source may have been fixed since, and an approval accepts only what it shows now.
    saved.learned.clone_from(&fresh.learned);
    saved.problems.extend(fresh.problems_of(Severity::Error).cloned().map(Problem::from));
    if saved.changes.len() < planned && fresh.status != Status::Blocked {
        let stale = count(planned - saved.changes.len(), "change");
        saved.problems.push(
            Severity::Note.problem(format!("left out {stale} that the source no longer asks for")),
        );
    }
    saved.recount();
}

pub fn check_history(id: &PlanId, plan: &SyncPlan, since: &SincePlanned) -> Result<()> {
    if let Some(run) = &since.applied_in {
        return Err(plan_again(format!("plan {id} was already applied, in run {run}")));
    }
    if let Some(run) = &since.outdated_by {
        return Err(plan_again(format!("plan {id} is out of date: run {run} has written since")));
    }
    if let Some(step) = &since.unwanted_step {
        return Err(plan_again(format!(
            "plan {id} would {step}, which the config no longer asks for"
        )));
    }
    // Each step on a created table is taken once: someone may have undone it since, on purpose.
    if let Some(TableCreation { table: Some(_), due, .. }) = &since.creation
        && let Some(step) = plan.steps.iter().find(|step| !due.contains(step))
    {
        return Err(plan_again(format!(
            "plan {id} would {step}, which was done after it was made"
        )));
    }
    Ok(())
}

/// Checks that the config still names the plan's table, key and view, and still asks for what it removes.
pub fn check_config(id: &PlanId, plan: &SyncPlan, spec: &SyncSpec) -> Result<()> {
    let planned = plan.destination.as_ref().and_then(Target::own);
    if let Some(difference) = planned.and_then(|planned| difference(planned, &spec.target)) {
        return Err(plan_again(format!("plan {id} is for another {difference} than the config's")));
    }
    if spec.policy.missing == OnMissing::Keep && plan.removes_missing() {
        return Err(plan_again(format!(
            "plan {id} removes missing records, which the config no longer asks for"
        )));
    }
    Ok(())
}

/// Gives the plan its tables as `schema` has them. Fails if a table or a field that it writes has changed.
pub fn refresh_tables(id: &PlanId, plan: &mut SyncPlan, schema: &Schema) -> Result<()> {
    let planned = target_of(id, plan)?;
    let now = planned.refreshed(schema);
    if let Some(changed) = plan.changes.iter().find_map(|op| changed_part(op, planned, &now)) {
        return Err(plan_again(format!(
            "{changed} was deleted or changed its type after plan {id} was made"
        )));
    }
    plan.destination = Some(now);
    Ok(())
}

pub fn target_of<'a>(id: &PlanId, plan: &'a SyncPlan) -> Result<&'a Target> {
    plan.destination.as_ref().ok_or_else(|| plan_again(format!("plan {id} has no destination")))
}

/// Whether the plan is large, and was made for a table with no records.
pub fn is_first_load(plan: &SyncPlan) -> bool {
    let Summary { create, update, delete, unchanged, .. } = plan.summary;
    unchanged + update + delete == 0 && create > MANY_CREATES
}

fn plan_again(message: String) -> Error {
    Error::new(message).hint("plan again")
}

fn difference(planned: &TargetTable, wanted: &TargetTable) -> Option<String> {
    let view_id = |target: &TargetTable| target.view.as_ref().map(|view| view.id);
    if planned.table.id != wanted.table.id {
        Some(format!("table ({})", planned.table.name))
    } else if planned.key != wanted.key {
        Some("key".to_owned())
    } else if view_id(planned) != view_id(wanted) {
        Some("view".to_owned())
    } else {
        None
    }
}

/// The table or the field that `op` needs, if it is no longer as it was planned.
fn changed_part(op: &Op, planned: &Target, now: &Target) -> Option<String> {
    let (Some(then), Some(now)) = (planned.table(op.table), now.table(op.table)) else {
        return Some(format!("table {} or its key", op.table));
    };
    let written = if op.action() == Action::Delete { Cells::none() } else { op.change.cells() };
    let has_changed = |field: &FieldId| {
        now.table.kind(*field).is_none_or(|kind| Some(kind) != then.table.kind(*field))
    };
    let field = written.fields().chain(then.key.fields.iter().copied()).find(has_changed)?;
    Some(format!("the field {}", then.table.field_name(&field)))
}
