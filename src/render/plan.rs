//! A plan as a review: counts first, then the changes, then the cost and the next step.

use super::{BOLD, DIM, GREEN, Layout, RED, YELLOW, changes, paint, safe};
use crate::model::{Plan, Severity, Status, Summary, SyncPlan, Target};
use crate::text::count;

/// Formats a plan for a terminal. The text does not say why a sync is blocked or held: for that, see
/// [`super::error`] and [`holds`].
pub fn plan(plan: &Plan, layout: &Layout) -> String {
    let mut blocks =
        vec![plan.syncs.iter().map(|sync| headline(sync, layout)).collect::<Vec<_>>().join("\n")];
    for sync in plan.syncs.iter().filter(|sync| sync.status != Status::Blocked) {
        let details = details(sync, plan, layout);
        if plan.syncs.len() > 1 && !details.is_empty() {
            blocks.push(paint(BOLD, &format!("── {} ──", safe(&sync.name))));
        }
        blocks.extend(details);
    }
    if plan.has_changes() {
        let reverts =
            plan.reverts.as_ref().map(|run| format!(" reverts run {run} and")).unwrap_or_default();
        blocks.push(format!(
            "Plan {}{} takes {}.",
            paint(BOLD, plan.id.as_str()),
            safe(&reverts),
            cost(plan)
        ));
    } else if !plan.any_is(Status::Blocked) {
        let has_shortfall = plan.syncs.iter().any(|sync| sync.shortfall() > 0);
        blocks
            .push(if has_shortfall { "No changes can be made." } else { "No changes." }.to_owned());
    }
    blocks.join("\n\n")
}

/// Why syncs are held, and the command that approves them. `None` if no sync is held.
pub fn holds(plan: &Plan, layout: &Layout) -> Option<String> {
    let mut lines = Vec::new();
    for sync in plan.syncs.iter().filter(|sync| sync.status == Status::Held) {
        for problem in sync.problems.iter().filter(|problem| problem.severity.holds()) {
            lines.push(super::problem(Some(&sync.name), problem.severity, &problem.detail));
        }
    }
    if lines.is_empty() {
        return None;
    }
    let hint = paint(BOLD, "hint:");
    let program = &layout.program;
    Some(format!(
        "{}\n{hint} if that is what you want, run `{program} apply {} --approve`",
        lines.join("\n"),
        plan.id
    ))
}

/// The name of the sync's table, followed by its base or dataset id, and by its server unless that is
/// Airtable's own.
pub(super) fn destination_label(Target { address, tables }: &Target) -> Option<String> {
    let table = &tables.first()?.table;
    let id = match address.base.as_str() {
        "" if table.id.is_planned() => "new",
        "" => table.id.as_str(),
        base => base,
    };
    let server = if address.server == "https://api.airtable.com" {
        String::new()
    } else {
        format!(", {}", address.server)
    };
    Some(format!("{} ({id}{server})", table.name))
}

/// A sync's name, destination and counts. The counts move to a second line if the first is too wide.
fn headline(sync: &SyncPlan, layout: &Layout) -> String {
    let Summary { create, update, delete, unchanged, skipped } = sync.summary;
    let destination = sync
        .destination
        .as_ref()
        .and_then(destination_label)
        .map(|label| safe(&format!(" → {label}")));
    let mut counts = format!(
        "{create} to create, {update} to update, {delete} to delete, {unchanged} unchanged"
    );
    if skipped > 0 {
        counts += &format!(", {}", paint(YELLOW, &format!("{skipped} skipped")));
    }
    let verdict = match sync.status {
        Status::Ready => counts,
        Status::Held => format!("{counts}; {}", paint(YELLOW.bold(), "held")),
        Status::Blocked => paint(RED.bold(), "blocked"),
    };
    let title = format!("{}{}:", paint(BOLD, &safe(&sync.name)), destination.unwrap_or_default());
    let length =
        anstream::adapter::strip_str(&format!("{title} {verdict}")).to_string().chars().count();
    format!(
        "{title}{}{verdict}",
        if layout.width.is_some_and(|width| length > width.into()) { "\n  " } else { " " }
    )
}

/// The blocks of text below a sync's headline: steps, new options, changes, skipped rows and notes.
fn details(sync: &SyncPlan, plan: &Plan, layout: &Layout) -> Vec<String> {
    let ops: Vec<_> = sync.changes.iter().map(|op| (op, None)).collect();
    let sections = sync
        .destination
        .iter()
        .flat_map(|target| changes::sections(&ops, target, plan.id.as_str(), layout));
    let mut blocks: Vec<String> = sections.collect();

    let own_table = sync.destination.as_ref().and_then(|target| target.tables.first());
    if let Some(target) = own_table
        && !sync.new_options.is_empty()
    {
        let title = paint(
            GREEN.bold(),
            &format!("+ Add {} (a revert leaves them)", count(sync.new_options.len(), "option")),
        );
        let lines = sync
            .new_options
            .iter()
            .map(|option| format!("{}: {}", target.table.field_name(&option.field), option.name));
        blocks.insert(0, listing(&title, lines, plan, layout));
    }
    for (comes_first, title) in [
        (true, "+ Set up (a revert cannot take this back)"),
        (false, "+ Then (a revert cannot take this back)"),
    ] {
        let mut lines = sync
            .steps
            .iter()
            .filter(|step| step.comes_first() == comes_first)
            .map(ToString::to_string)
            .peekable();
        if lines.peek().is_some() {
            let block = listing(
                &paint(GREEN.bold(), title),
                lines,
                plan,
                &Layout { full: true, ..layout.clone() },
            );
            blocks.insert(if comes_first { 0 } else { blocks.len() }, block);
        }
    }
    let skipped = sync.summary.skipped;
    if skipped > 0 {
        let title = if plan.reverts.is_some() { "Kept" } else { "Skipped" };
        let lines = sync
            .problems
            .iter()
            .filter(|problem| problem.severity.leaves_out())
            .map(|problem| problem.detail.message.clone());
        blocks.push(listing(
            &paint(YELLOW.bold(), &format!("! {title} {skipped}")),
            lines,
            plan,
            layout,
        ));
    }
    let warnings = sync
        .problems_of(Severity::Warning)
        .map(|warning| super::problem(None, Severity::Warning, warning));
    let notes = sync
        .problems_of(Severity::Note)
        .map(|note| format!("{} {}", paint(DIM, "note:"), safe(&note.message)));
    let notes: Vec<String> = warnings.chain(notes).collect();
    if !notes.is_empty() {
        blocks.push(notes.join("\n"));
    }
    blocks
}

/// A title with as many of `lines` as the layout allows, and a count of the rest.
fn listing(
    title: &str,
    mut lines: impl Iterator<Item = String>,
    plan: &Plan,
    layout: &Layout,
) -> String {
    let mut shown = title.to_owned();
    for line in lines.by_ref().take(layout.max_rows()) {
        shown += "\n  ";
        shown += &safe(&line);
    }
    match lines.count() {
        0 => shown,
        more => {
            format!("{shown}\n  … and {more} more: `{} show {}` lists all", layout.program, plan.id)
        }
    }
}

fn rough_duration(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{} s", seconds.max(1)),
        120..7200 => format!("{} min", seconds.div_ceil(60)),
        _ => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// What applying the plan takes, such as "6 API calls, about 2 s".
pub fn cost(plan: &Plan) -> String {
    let calls = count(plan.syncs.iter().map(|sync| sync.cost.api_calls).sum(), "API call");
    format!(
        "{calls}, about {}",
        rough_duration(plan.syncs.iter().map(|sync| sync.cost.seconds).sum())
    )
}
