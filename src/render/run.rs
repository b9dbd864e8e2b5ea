//! Runs as text: the outcome of a run that has just ended, a stored run in full, and the history.

use super::{BOLD, DIM, Layout, changes, indent, paint, safe};
use crate::error::Error;
use crate::model::{Entry, Run, State, Tally};
use crate::store::Pruned;
use crate::text::{count, moment};

/// What a run that has just ended did, what went wrong, and how to take it back.
pub fn outcome(run: &Run, layout: &Layout) -> String {
    let mut blocks = sync_blocks(run, layout);
    let id = &run.id;
    let program = &layout.program;
    if run.wrote() {
        blocks.push(format!(
            "Run {}. To take it back: `{program} revert {id}`",
            paint(BOLD, id.as_str())
        ));
    } else {
        blocks.push(format!("Run {} wrote nothing.", paint(BOLD, id.as_str())));
    }
    blocks.join(if run.syncs.iter().all(|sync| sync.entries.is_empty()) { "\n" } else { "\n\n" })
}

/// A run, row by row.
pub fn run(run: &Run, layout: &Layout) -> String {
    let title = format!(
        "Run {}, {}: {}",
        paint(BOLD, run.id.as_str()),
        moment(run.started_at),
        purpose(run)
    );
    let errors = run
        .syncs
        .iter()
        .filter_map(|sync| Some(super::error(Some(&sync.name), sync.error.as_ref()?)));
    [title]
        .into_iter()
        .chain(sync_blocks(run, layout))
        .chain(errors)
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn history(runs: &[Run], layout: &Layout) -> String {
    if runs.is_empty() {
        return "No runs yet.".to_owned();
    }
    let mut table = layout.table(["Run", "Started", "What", "Sync", "Result"]);
    for run in runs {
        let mut heading = [run.id.to_string(), moment(run.started_at), purpose(run)];
        for sync in &run.syncs {
            // Only the run's first line has the heading. Later lines get empty strings.
            let heading = std::mem::take(&mut heading).into_iter();
            table.add_row(
                heading.chain([safe(&sync.name), tally(&sync.summary)]).collect::<Vec<_>>(),
            );
        }
    }
    indent(&table)
}

pub fn pruned(pruned: &Pruned) -> String {
    let runs = count(pruned.runs, "run");
    let files = count(pruned.files, "saved file");
    let megabytes = pruned.bytes as f64 / 1e6;
    let kept = match pruned.unsettled {
        0 => String::new(),
        runs => {
            format!(" Kept {} that uncertain writes or older runs still need.", count(runs, "run"))
        }
    };
    format!("Removed {runs} and {files}, which freed {megabytes:.1} MB.{kept}")
}

/// Which plan the run applied or which run it reverted, and whether it is unfinished.
pub(super) fn purpose(run: &Run) -> String {
    let purpose = run
        .reverts
        .as_ref()
        .map_or_else(|| format!("plan {}", run.plan), |run| format!("revert of {run}"));
    safe(&purpose) + if run.finished_at.is_some() { "" } else { " (not finished)" }
}

/// For each sync of the run, a title with its counts and steps, and then its entries.
fn sync_blocks(run: &Run, layout: &Layout) -> Vec<String> {
    let mut blocks = Vec::new();
    for sync in &run.syncs {
        let calls = count(sync.api_calls, "API call");
        let mut title =
            format!("{}: {} ({calls})", paint(BOLD, &safe(&sync.name)), tally(&sync.summary));
        for step in &sync.steps {
            title += &format!("\n  done: {}", safe(step));
        }
        blocks.push(title);
        let ops: Vec<_> = sync.entries.iter().map(|entry| (&entry.op, remark(entry))).collect();
        blocks.extend(changes::sections(&ops, &sync.destination, run.id.as_str(), layout));
    }
    blocks
}

/// A sync run's counts, such as "2 created, 0 updated, 0 deleted, 1 rejected".
pub fn tally(tally: &Tally) -> String {
    let always =
        [(tally.created, "created"), (tally.updated, "updated"), (tally.deleted, "deleted")];
    let if_any = [
        (tally.linked, "linked"),
        (tally.uploaded, "uploaded"),
        (tally.replaced, "with files replaced"),
        (tally.commented, "commented"),
        (tally.steps, "set-up steps"),
        (tally.unneeded, "already so"),
        (tally.skipped, "skipped"),
        (tally.conflicts, "changed by someone else"),
        (tally.rejected, "rejected"),
        (tally.uncertain, "uncertain"),
        (tally.unsent, "not sent"),
    ];
    let counts = always.into_iter().chain(if_any.into_iter().filter(|(number, _)| *number > 0));
    counts.map(|(number, what)| format!("{number} {what}")).collect::<Vec<_>>().join(", ")
}

/// Why the entry's op was not done. `None` if it was done.
pub(super) fn remark(entry: &Entry) -> Option<String> {
    let state = match entry.state {
        State::Done => return None,
        State::Unneeded => "already so",
        State::Conflict => "left",
        State::Rejected => "rejected",
        State::Sending | State::Uncertain => "uncertain",
        State::Unsent => "not sent",
    };
    Some(
        entry
            .reason
            .as_ref()
            .map_or_else(|| state.to_owned(), |reason| format!("{state}: {reason}")),
    )
}

/// The note for a sync that met an error, but whose records all turned out to have been written.
pub fn recovered(sync: &str, error: &Error) -> String {
    let text = safe(&format!("{sync}: {}", error.message));
    format!(
        "{} {text}. Its records are in the table; `plan` shows whether they lack anything",
        paint(DIM, "note:")
    )
}
