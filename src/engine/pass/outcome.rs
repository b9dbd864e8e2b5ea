//! The result of one sync in a pass, as `status` and alerts report it.

use crate::engine::Report;
use crate::error::{Error, ErrorKind};
use crate::model::{Condition, RunId, RunSync, Severity, Status, Summary, SyncPlan, Tally};
use crate::render;

const MOST_ROWS: &str = "most rows are left out";

pub struct PassOutcome {
    pub state: Condition,
    pub detail: String,
    /// Whether the pass counts towards `pause_after_failures`. Invalid rows and edited records do not.
    pub failed: bool,
    pub run: Option<RunId>,
    /// The warnings. A new one gets an alert even if the state stays the same.
    pub reported: Vec<String>,
}

impl PassOutcome {
    pub fn failed(error: &Error) -> Self {
        Self {
            state: Condition::Failing,
            detail: error.one_line(),
            failed: error.kind != ErrorKind::SourceChanged,
            run: None,
            reported: Vec::new(),
        }
    }

    /// `None` if the sync was not planned.
    pub fn of(report: &Report, name: &str) -> Option<Self> {
        let plan = report.plan.syncs.iter().find(|sync| sync.name == name)?;
        Some(match plan.problems_of(Severity::Error).next() {
            Some(error) => Self::failed(error),
            None if plan.status == Status::Held => Self::held(plan),
            None => Self::applied(plan, report),
        })
    }

    fn held(plan: &SyncPlan) -> Self {
        let holds = plan.problems.iter().filter(|problem| problem.severity.holds());
        let reasons: Vec<String> = holds.map(|problem| problem.detail.one_line()).collect();
        Self {
            state: Condition::Held,
            detail: reasons.join("; "),
            failed: false,
            run: None,
            reported: Vec::new(),
        }
    }

    fn applied(plan: &SyncPlan, report: &Report) -> Self {
        let run = report.run.as_ref();
        let sync_run = run.and_then(|run| run.syncs.iter().find(|sync| sync.name == plan.name));
        let mut tally = sync_run.map(|sync| sync.summary).unwrap_or_default();
        tally.skipped = plan.shortfall();
        // An error that stopped the run does not concern a sync with nothing to write.
        let run_error = if plan.has_changes() { report.error.as_ref() } else { None };
        let failed = run_error.is_some() || tally.unsent + tally.uncertain > 0;
        let warnings: Vec<&Error> = plan.problems_of(Severity::Warning).collect();
        let state = if failed && !tally.wrote() && tally.rejected == 0 {
            Condition::Failing
        } else if failed || !tally.is_complete() {
            Condition::Partial
        } else if !warnings.is_empty() {
            Condition::Warning
        } else {
            Condition::Ok
        };

        let mut reported: Vec<String> =
            warnings.iter().map(|warning| warning.message.clone()).collect();
        let mut lines: Vec<String> = warnings.iter().map(|warning| warning.one_line()).collect();
        if leaves_out_most_rows(plan, &tally) {
            reported.push(MOST_ROWS.to_owned());
            lines.insert(0, MOST_ROWS.to_owned());
        }
        let cause = match state {
            Condition::Failing | Condition::Partial => first_cause(run_error, sync_run, plan),
            _ => None,
        };
        lines.push(match cause {
            Some(cause) => format!("{}: {cause}", render::tally(&tally)),
            None if sync_run.is_some() => render::tally(&tally),
            None => why_nothing_changed(plan),
        });
        let run = sync_run.and(run).map(|run| run.id.clone());
        Self { state, detail: lines.join("; "), failed, run, reported }
    }
}

fn leaves_out_most_rows(plan: &SyncPlan, tally: &Tally) -> bool {
    let Summary { create, update, unchanged, .. } = plan.summary;
    let used = (create + update + unchanged).saturating_sub(tally.rejected);
    tally.skipped + tally.rejected > used
}

/// The most important reason why not every row was written.
fn first_cause(
    run_error: Option<&Error>,
    sync_run: Option<&RunSync>,
    plan: &SyncPlan,
) -> Option<String> {
    let mut left_out = plan.problems_of(Severity::Invalid).chain(plan.problems_of(Severity::Kept));
    let error = run_error.or_else(|| sync_run?.error.as_ref()).or_else(|| left_out.next());
    if let Some(error) = error {
        return Some(error.one_line());
    }
    let mut entries = sync_run?.entries.iter();
    entries.find_map(|entry| Some(format!("{}: {}", entry.op.label(), entry.reason.as_ref()?)))
}

/// If no row matched a record, the plan's first note says why, such as that the source is empty.
fn why_nothing_changed(plan: &SyncPlan) -> String {
    match plan.problems_of(Severity::Note).next() {
        Some(note) if plan.summary.unchanged == 0 => note.one_line(),
        _ => "no changes".to_owned(),
    }
}
