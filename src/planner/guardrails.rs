//! Holds a plan that does more than the config allows unasked.

use std::collections::HashSet;

use super::remarks::new_options;
use crate::error::Error;
use crate::model::{
    Action, Change, FieldId, Kind, Origin, Problem, Record, RecordId, Severity, Status, Suspicion,
    SyncPlan,
};
use crate::settings::Guardrails;
use crate::text::count;

/// A field with fewer filled cells than this is never cleared en masse.
const FEW_CELLS: usize = 10;
/// More new options than this suggest that a column of free text is mapped to a select.
const MANY_OPTIONS: usize = 100;

/// Replaces any earlier verdict, so that a saved plan answers to the limits of today.
///
/// `shrunk` is how many more records the sync's recent runs have removed than created.
pub fn judge(plan: &mut SyncPlan, limits: &Guardrails, shrunk: usize) {
    plan.problems.retain(|problem| problem.severity != Severity::Guardrail);
    plan.recount();
    if plan.status == Status::Blocked {
        return;
    }
    let mut breaches = Vec::from_iter(too_many_removed(plan, limits, shrunk));
    breaches.extend(too_many_cleared(plan, limits));
    breaches.extend(past_counts(plan, limits));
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
        // What is allowed is still worth a reviewer's glance.
        let note = Severity::Note.problem(&detail.message);
        if !plan.problems.contains(&note) {
            plan.problems.push(note);
        }
    }
    plan.recount();
}

/// How many records have to stay for the removal of `removed` others to pass the shares of `limits`.
pub fn records_to_stay(removed: usize, limits: &Guardrails, shrunk: usize) -> f64 {
    let needed = |removed: usize, share: f64| removed as f64 * 100.0 / share;
    needed(removed, limits.max_delete_share)
        .max(needed(removed + shrunk, limits.max_shrink_share()))
}

/// As in "3 of 20 records (15%)", if that is over `most` percent.
fn share_over(part: usize, whole: usize, most: f64, noun: &str) -> Option<String> {
    let percent = part as f64 * 100.0 / whole.max(1) as f64;
    // A share just over the limit must not print as equal to it.
    let shown = ((percent * 10.0).round() / 10.0).max(((most * 10.0).floor() + 1.0) / 10.0);
    (percent > most).then(|| format!("{part} of {} ({shown}%)", count(whole, noun)))
}

fn marks(plan: &SyncPlan) -> usize {
    plan.changes.iter().filter(|op| op.action() == Action::Mark).count()
}

fn removal_verb(plan: &SyncPlan) -> &'static str {
    if marks(plan) > 0 { "mark as missing" } else { "delete" }
}

fn too_many_removed(plan: &SyncPlan, limits: &Guardrails, shrunk: usize) -> Option<String> {
    let (removals, verb, deletable) = (plan.removals(), removal_verb(plan), plan.basis.deletable);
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
    let shrunk = plan.basis.marked.map_or(shrunk, |marked| marked.min(shrunk));
    let creates = (plan.changes.iter())
        .filter(|op| op.action() == Action::Create && op.origin == Origin::Row);
    let (lost, most) =
        ((shrunk + removals).saturating_sub(creates.count()), limits.max_shrink_share());
    let share = share_over(lost, deletable + shrunk, most, "record")?;
    Some(format!(
        "the plan would {verb} {}, so that the sync has lost {share} within 7 days; `max_shrink_share` is {most}%",
        count(removals, "record")
    ))
}

fn too_many_cleared(plan: &SyncPlan, limits: &Guardrails) -> Vec<String> {
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else {
        return Vec::new();
    };
    let breach = |(field, cleared): (&FieldId, &usize)| {
        let filled = plan.basis.filled.get(field).copied().unwrap_or(*cleared);
        // A field that few records fill, such as a notice, comes and goes.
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

fn past_counts(plan: &SyncPlan, limits: &Guardrails) -> Vec<String> {
    let counts = [
        ("create", plan.summary.create, "record", "max_creates", limits.max_creates),
        ("update", plan.summary.update - marks(plan), "record", "max_updates", limits.max_updates),
        (removal_verb(plan), plan.removals(), "record", "max_deletes", limits.max_deletes),
        ("take", plan.cost.api_calls, "API call", "max_api_calls", limits.max_api_calls),
    ];
    let mut breaches = Vec::new();
    for (verb, planned, noun, setting, most) in counts {
        if let Some(most) = most.filter(|most| planned > *most) {
            breaches.push(format!(
                "the plan would {verb} {}; `{setting}` is {most}",
                count(planned, noun)
            ));
        }
    }
    breaches
}

/// Counts from the changes what a plan with no checksum says of them, since it may have been edited.
pub fn recount_changes(plan: &mut SyncPlan) {
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else { return };
    plan.new_options = new_options(plan, &own.table);
    plan.basis.marked = None;
    // Whether a checkbox was unticked or left blank is known only to the plan.
    let is_checkbox = |field: &FieldId| own.table.kind(*field) == Some(Kind::Checkbox);
    plan.basis.cleared.retain(|field, _| is_checkbox(field));
    for op in plan.changes.iter().filter(|op| op.origin == Origin::Row) {
        let Change::Update { after, .. } = &op.change else { continue };
        for (field, _) in
            after.iter().filter(|(field, value)| value.is_empty() && !is_checkbox(field))
        {
            *plan.basis.cleared.entry(field).or_default() += 1;
        }
    }
}

/// Likewise for what it says of the table. `records` are all of its records, with their keys and the
/// fields that the plan clears; `in_view` are those of the sync's view, if it has one.
pub fn recount_table(plan: &mut SyncPlan, records: &[Record], in_view: Option<&HashSet<RecordId>>) {
    let Some(own) = plan.destination.as_ref().and_then(|target| target.own()) else { return };
    let is_deletable = |record: &&Record| {
        (own.key.fields.is_empty() || !own.key.key_of(&record.cells).is_blank())
            && in_view.is_none_or(|ids| ids.contains(&record.id))
    };
    let basis = &mut plan.basis;
    basis.deletable = basis.deletable.min(records.iter().filter(is_deletable).count());
    basis.matched = basis.matched.min(records.len());
    for (field, cleared) in &basis.cleared {
        let filled = records.iter().filter(|record| !record.cells.value(*field).is_empty()).count();
        basis.filled.insert(*field, filled.min(basis.matched).max(*cleared));
    }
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
