//! Which syncs of a plan are held together, and whether a held plan still stands.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::model::{Plan, Ref, Severity, Status, SyncPlan};

/// Holds or blocks each sync that needs the new records of a held or blocked sync.
pub fn hold_dependants(plans: &mut [SyncPlan]) {
    loop {
        let stuck = plans.iter().enumerate().find_map(|(index, plan)| {
            let needs = plan.needs();
            let worst = plans
                .iter()
                .filter(|other| needs.contains(other.name.as_str()))
                .max_by_key(|other| other.status)?;
            (worst.status > plan.status).then(|| (index, worst.name.clone(), worst.status))
        });
        let Some((index, other, status)) = stuck else { return };
        let message = |state| format!("it needs records that the {state} sync `{other}` creates");
        plans[index].problems.push(match status {
            Status::Held => Severity::Guardrail.problem(message("held")),
            _ => Error::new(message("blocked")).hint(format!("fix `{other}` first")).into(),
        });
        plans[index].recount();
    }
}

/// A plan of only the held sync called `name` and the held syncs whose new records it needs. That
/// plan's id does not change when the other syncs do. Returns the whole plan if a record of a sync
/// that is not held is needed.
pub fn held_plan(plan: &Plan, name: &str) -> Result<Plan> {
    let by_name: HashMap<&str, &SyncPlan> =
        plan.syncs.iter().map(|sync| (sync.name.as_str(), sync)).collect();
    let mut names = IndexSet::from([name]);
    let mut visited = 0;
    while let Some(sync) = names.get_index(visited).and_then(|name| by_name.get(name)) {
        if sync.status != Status::Held {
            return Ok(plan.clone());
        }
        names.extend(sync.needs());
        visited += 1;
    }
    Plan::new(
        plan.syncs.iter().filter(|sync| names.contains(sync.name.as_str())).cloned().collect(),
        None,
    )
}

/// Whether the plan that an alert `announced` can still be approved now that a pass has `held` a newer one.
/// It can if the newer plan removes every record that the announced plan removes.
pub fn is_still_approvable(announced: &Plan, held: &Plan) -> bool {
    // If the announced plan had a ready sync, that sync has written since, so the whole plan is out of date.
    !announced.any_is(Status::Ready) && removed_records(announced).is_subset(&removed_records(held))
}

fn removed_records(plan: &Plan) -> HashSet<&Ref> {
    let ops = plan.syncs.iter().flat_map(|sync| &sync.changes);
    ops.filter(|op| op.action().removes()).filter_map(|op| op.change.record()).collect()
}
