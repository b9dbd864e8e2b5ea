//! How one sync fared in a pass.

use crate::engine::Report;
use crate::error::{Error, ErrorKind};
use crate::model::{Condition, RunId, Severity, Status, Summary};
use crate::render;

const MOST_ROWS: &str = "most rows are left out";

pub struct PassOutcome {
    pub state: Condition,
    pub detail: String,
    /// Whether it counts towards a pause. Rows that are wrong, or that someone has edited, do not.
    pub failed: bool,
    pub run: Option<RunId>,
    /// What is worth an alert of its own when it is new, even if the state stays the same.
    pub reported: Vec<String>,
}

impl PassOutcome {
    pub fn failed(error: &Error) -> Self {
        let failed = error.kind != ErrorKind::SourceChanged;
        Self {
            state: Condition::Failing,
            detail: error.one_line(),
            failed,
            run: None,
            reported: Vec::new(),
        }
    }

    /// `None` for a sync that was not planned.
    pub fn of(report: &Report, name: &str) -> Option<Self> {
        let plan = report.plan.syncs.iter().find(|sync| sync.name == name)?;
        if let Some(error) = plan.problems_of(Severity::Error).next() {
            return Some(Self::failed(error));
        }
        if plan.status == Status::Held {
            let holds = plan.problems.iter().filter(|problem| problem.severity.holds());
            let detail =
                holds.map(|problem| problem.detail.one_line()).collect::<Vec<_>>().join("; ");
            return Some(Self {
                state: Condition::Held,
                detail,
                failed: false,
                run: None,
                reported: Vec::new(),
            });
        }
        let run = report.run.as_ref();
        let part = run.and_then(|run| run.syncs.iter().find(|part| part.name == name));
        let mut tally = part.map(|part| part.summary).unwrap_or_default();
        tally.skipped = plan.shortfall();
        let cut_short = report.error.as_ref().filter(|_| plan.has_changes());
        let failed = cut_short.is_some() || tally.unsent + tally.uncertain > 0;
        let state = match () {
            () if failed && !tally.wrote() && tally.rejected == 0 => Condition::Failing,
            () if failed || !tally.is_complete() => Condition::Partial,
            () => Condition::Ok,
        };
        let cause = cut_short
            .or(part.and_then(|part| part.error.as_ref()))
            .or(plan.problems_of(Severity::Invalid).chain(plan.problems_of(Severity::Kept)).next())
            .map(Error::one_line)
            .or_else(|| {
                part?.entries.iter().find_map(|entry| {
                    Some(format!("{}: {}", entry.op.label(), entry.reason.as_ref()?))
                })
            });
        let warnings: Vec<&Error> = plan.problems_of(Severity::Warning).collect();
        let mut reported: Vec<String> =
            warnings.iter().map(|warning| warning.message.clone()).collect();
        let Summary { create, update, unchanged, .. } = plan.summary;
        let left_out = tally.skipped + tally.rejected;
        if left_out > (create + update + unchanged).saturating_sub(tally.rejected) {
            reported.push(MOST_ROWS.to_owned());
        }
        let detail = match cause.filter(|_| state != Condition::Ok) {
            Some(cause) => format!("{}: {cause}", render::tally(&tally)),
            None if part.is_some() => render::tally(&tally),
            None => match plan
                .problems_of(Severity::Note)
                .next()
                .filter(|_| plan.summary.unchanged == 0)
            {
                Some(note) => note.one_line(),
                None => "no changes".to_owned(),
            },
        };
        let mut lines: Vec<String> = warnings.iter().map(|warning| warning.one_line()).collect();
        if reported.iter().any(|cause| cause == MOST_ROWS) {
            lines.insert(0, MOST_ROWS.to_owned());
        }
        lines.push(detail);
        let state =
            if state == Condition::Ok && !warnings.is_empty() { Condition::Warning } else { state };
        let run = part.and(run).map(|run| run.id.clone());
        Some(Self { state, detail: lines.join("; "), failed, run, reported })
    }
}
