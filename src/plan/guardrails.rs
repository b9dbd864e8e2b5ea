//! Holds a plan that does more than the config allows unasked.

use crate::config::Guardrails;
use crate::model::{Action, Severity, SyncPlan};
use crate::text::count;

/// Replaces any earlier verdict, so that a saved plan answers to the limits of today.
pub fn judge(plan: &mut SyncPlan, limits: &Guardrails) {
    plan.problems.retain(|problem| problem.severity != Severity::Guardrail);
    plan.recount();
    let mut breaches = Vec::new();

    let (deletes, deletable) = (plan.summary.delete, plan.deletable);
    if deletes as f64 * 100.0 > limits.max_delete_share * deletable as f64 {
        // Rounded up, so that a share just over the limit does not print as equal to it.
        let share = (deletes * 1000).div_ceil(deletable.max(1)) as f64 / 10.0;
        breaches.push(format!(
            "the plan would delete {deletes} of {} ({share}%); `max_delete_share` is {}%",
            count(deletable, "record"),
            limits.max_delete_share
        ));
    }
    let counts = [limits.max_creates, limits.max_updates, limits.max_deletes];
    for (action, most) in Action::ALL.into_iter().zip(counts) {
        let (verb, planned) = (action.verb(), plan.summary.of(action));
        if let Some(most) = most.filter(|most| planned > *most) {
            let records = count(planned, "record");
            breaches.push(format!("the plan would {verb} {records}; `max_{verb}s` is {most}"));
        }
    }
    if let Some(most) = limits.max_api_calls.filter(|most| plan.cost.api_calls > *most) {
        let calls = count(plan.cost.api_calls, "API call");
        breaches.push(format!("the plan would take {calls}; `max_api_calls` is {most}"));
    }

    plan.problems.extend(breaches.into_iter().map(|breach| Severity::Guardrail.problem(breach)));
    plan.recount();
}
