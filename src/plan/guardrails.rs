//! Holds a plan that does more than the config allows unasked.

use crate::config::Guardrails;
use crate::error::Error;
use crate::model::{Action, Severity, Status, SyncPlan};
use crate::text::count;

/// Fewer cleared cells than this are never a mass clearing.
const FEW_CELLS: usize = 10;
/// More new options than this suggest that a column of free text is mapped to a select.
const MANY_OPTIONS: usize = 100;

/// Replaces any earlier verdict, so that a saved plan answers to the limits of today.
pub fn judge(plan: &mut SyncPlan, limits: &Guardrails) {
    plan.problems.retain(|problem| problem.severity != Severity::Guardrail);
    plan.recount();
    if plan.status == Status::Blocked {
        return;
    }
    let mut breaches = Vec::new();
    let share = |part: usize, whole: usize, most: f64| {
        let percent = part as f64 * 100.0 / whole.max(1) as f64;
        // A share just over the limit must not print as equal to it.
        let shown = ((percent * 10.0).round() / 10.0).max(((most * 10.0).floor() + 1.0) / 10.0);
        (percent > most).then(|| format!("{part} of {} ({shown}%)", count(whole, "record")))
    };

    let marks = plan.changes.iter().filter(|op| op.action() == Action::Mark).count();
    let (removals, verb) =
        (plan.summary.delete + marks, if marks > 0 { "mark as missing" } else { "delete" });
    if let Some(share) = share(removals, plan.basis.deletable, limits.max_delete_share) {
        breaches.push(format!(
            "the plan would {verb} {share}; `max_delete_share` is {}%",
            limits.max_delete_share
        ));
    }
    let table = plan.destination.as_ref().and_then(|target| target.tables.first());
    for (field, cleared) in plan.basis.cleared.iter().filter(|(_, cleared)| **cleared >= FEW_CELLS)
    {
        if let Some((share, target)) =
            share(*cleared, plan.basis.matched, limits.max_clear_share).zip(table)
        {
            let field = target.table.field_name(field);
            breaches.push(format!(
                "the plan would empty {field} in {share}; `max_clear_share` is {}%",
                limits.max_clear_share
            ));
        }
    }
    let counts = [
        ("create", plan.summary.create, "record", "max_creates", limits.max_creates),
        ("update", plan.summary.update - marks, "record", "max_updates", limits.max_updates),
        (verb, removals, "record", "max_deletes", limits.max_deletes),
        ("take", plan.cost.api_calls, "API call", "max_api_calls", limits.max_api_calls),
    ];
    for (verb, planned, noun, setting, most) in counts {
        if let Some(most) = most.filter(|most| planned > *most) {
            breaches.push(format!(
                "the plan would {verb} {}; `{setting}` is {most}",
                count(planned, noun)
            ));
        }
    }
    if plan.new_options.len() > MANY_OPTIONS {
        breaches.push(format!(
            "the plan would add {} options, which no revert can remove",
            plan.new_options.len()
        ));
    }

    plan.problems.extend(breaches.into_iter().map(|breach| Severity::Guardrail.problem(breach)));
    plan.recount();
}

/// A sync that needs the new records of a held or blocked one shares its fate.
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
            _ => Error::new(message("blocked")).hint(format!("mend `{other}` first")).into(),
        });
        plans[index].recount();
    }
}
