//! Holds a plan that does more than the config allows without approval.

use crate::error::Error;
use crate::model::{Action, FieldId, Origin, Problem, Severity, Status, Suspicion, SyncPlan};
use crate::settings::Guardrails;
use crate::text::count;

/// `max_clear_share` does not apply to a field with fewer filled cells than this.
const FEW_CELLS: usize = 10;
/// More new options than this suggest that a column of free text is mapped to a select.
const MANY_OPTIONS: usize = 100;

/// Replaces any earlier guardrail problems, so that a saved plan is checked against today's limits.
///
/// `shrunk` is how many more records the sync's recent runs have removed than created.
pub fn apply_guardrails(plan: &mut SyncPlan, limits: &Guardrails, shrinkage: usize) {
    plan.problems.retain(|problem| problem.severity != Severity::Guardrail);
    plan.recount();
    if plan.status == Status::Blocked {
        return;
    }
    let mut breaches = Vec::from_iter(too_many_removed(plan, limits, shrinkage));
    breaches.extend(too_many_cleared(plan, limits));
    breaches.extend(exceeded_counts(plan, limits));
    if plan.new_options.len() > MANY_OPTIONS {
        breaches.push(format!(
            "the plan would add {} options, which no revert can remove",
            plan.new_options.len()
        ));
    }
    plan.problems.extend(breaches.into_iter().map(|breach| Severity::Guardrail.problem(breach)));
    for Suspicion { check, detail } in &plan.basis.suspicions {
        if !limits.allow.contains(check) {
            let message = format!("{} (the check `{}`)", detail.message, check.name());
            plan.problems.push(Problem {
                severity: Severity::Guardrail,
                detail: Error { message, ..detail.clone() },
            });
            continue;
        }
        // The config allows this check to fail, but a reviewer should still see what it found.
        let note = Severity::Note.problem(&detail.message);
        if !plan.problems.contains(&note) {
            plan.problems.push(note);
        }
    }
    plan.recount();
}

/// How many records the sync must have for the removal of `removed` of them to be within the shares of
/// `limits`.
pub fn min_records_for_removal(removed: usize, limits: &Guardrails, shrinkage: usize) -> f64 {
    let needed = |removed: usize, share: f64| removed as f64 * 100.0 / share;
    needed(removed, limits.max_delete_share)
        .max(needed(removed + shrinkage, limits.max_shrink_share()))
}

/// Describes a share as in "3 of 20 records (15%)", if it is over `limit` percent.
fn share_over(part: usize, whole: usize, limit: f64, noun: &str) -> Option<String> {
    let percent = part as f64 * 100.0 / whole.max(1) as f64;
    // A share just over the limit must not print as equal to it.
    let shown = ((percent * 10.0).round() / 10.0).max(((limit * 10.0).floor() + 1.0) / 10.0);
    (percent > limit).then(|| format!("{part} of {} ({shown}%)", count(whole, noun)))
}

fn marks(plan: &SyncPlan) -> usize {
    plan.changes.iter().filter(|op| op.action() == Action::Mark).count()
}

fn removal_verb(plan: &SyncPlan) -> &'static str {
    if marks(plan) > 0 { "mark as missing" } else { "delete" }
}

fn too_many_removed(plan: &SyncPlan, limits: &Guardrails, shrinkage: usize) -> Option<String> {
    let removals = plan.removals();
    let verb = removal_verb(plan);
    let deletable = plan.basis.deletable;
    if removals == 0 {
        return None;
    }
    if let Some(share) = share_over(removals, deletable, limits.max_delete_share, "record") {
        return Some(format!(
            "the plan would {verb} {share}; `max_delete_share` is {}%",
            limits.max_delete_share
        ));
    }
    // A marked record whose row has come back is not lost.
    let shrinkage = plan.basis.marked.map_or(shrinkage, |marked| marked.min(shrinkage));
    let creates = (plan.changes.iter())
        .filter(|op| op.action() == Action::Create && op.origin == Origin::Row);
    let lost = (shrinkage + removals).saturating_sub(creates.count());
    let limit = limits.max_shrink_share();
    let share = share_over(lost, deletable + shrinkage, limit, "record")?;
    Some(format!(
        "the plan would {verb} {}, so that the sync has lost {share} within 7 days; `max_shrink_share` is {limit}%",
        count(removals, "record")
    ))
}

fn too_many_cleared(plan: &SyncPlan, limits: &Guardrails) -> Vec<String> {
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else {
        return Vec::new();
    };
    let breach = |(field, cleared): (&FieldId, &usize)| {
        let filled = plan.basis.filled.get(field).copied().unwrap_or(*cleared);
        // It is ordinary to empty a field that few records fill, such as a notice.
        if filled < FEW_CELLS || filled * 10 < plan.basis.matched {
            return None;
        }
        let share = share_over(*cleared, filled, limits.max_clear_share, "filled cell")?;
        let field = own.table.field_name(field);
        Some(format!(
            "the plan would empty {field} in {share}; `max_clear_share` is {}%",
            limits.max_clear_share
        ))
    };
    plan.basis.cleared.iter().filter_map(breach).collect()
}

fn exceeded_counts(plan: &SyncPlan, limits: &Guardrails) -> Vec<String> {
    let counts = [
        ("create", plan.summary.create, "record", "max_creates", limits.max_creates),
        ("update", plan.summary.update - marks(plan), "record", "max_updates", limits.max_updates),
        (removal_verb(plan), plan.removals(), "record", "max_deletes", limits.max_deletes),
        ("take", plan.cost.api_calls, "API call", "max_api_calls", limits.max_api_calls),
    ];
    let mut breaches = Vec::new();
    for (verb, planned, noun, setting, limit) in counts {
        if let Some(limit) = limit.filter(|limit| planned > *limit) {
            breaches.push(format!(
                "the plan would {verb} {}; `{setting}` is {limit}",
                count(planned, noun)
            ));
        }
    }
    breaches
}
