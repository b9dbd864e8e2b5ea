//! Exit codes.

use crate::model::{Condition, Plan, RunSync, Status};
use crate::{Approval, Pass, Report, SyncStatus};

/// How a command ended. The variants are ordered from least to most serious, so the exit for several
/// syncs is the `max` of their exits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    Pending,
    Waiting,
    Partial,
    Failed,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Pending => 2,
            Exit::Waiting => 3,
            Exit::Partial => 4,
        })
    }
}

impl Exit {
    pub fn of_plan(plan: &Plan, detailed: bool) -> Self {
        if plan.any_is(Status::Blocked) {
            Self::Failed
        } else if detailed && plan.any_is(Status::Held) {
            Self::Waiting
        } else if detailed && plan.has_changes() {
            Self::Pending
        } else {
            Self::Done
        }
    }

    pub fn of_report(report: &Report, approval: Approval) -> Self {
        let planned = report.plan.syncs.iter().map(|sync| match sync.status {
            Status::Blocked => Self::Failed,
            Status::Held if !approval.covers(sync) => Self::Waiting,
            _ if !approval.covers(sync) && sync.has_changes() => Self::Failed,
            _ if sync.shortfall() > 0 => Self::Partial,
            _ => Self::Done,
        });
        let applied = report.run.iter().flat_map(|run| &run.syncs).map(Self::of_sync_run);
        let has_written = report.run.iter().any(|run| run.wrote());
        let cut_short =
            report.error.as_ref().map(|_| if has_written { Self::Partial } else { Self::Failed });
        planned.chain(applied).chain(cut_short).max().unwrap_or(Self::Done)
    }

    pub fn of_pass(pass: &Pass) -> Self {
        let ended = pass.syncs.iter().map(|sync| match sync.standing.state {
            Condition::Ok | Condition::Warning => Self::Done,
            Condition::Partial => Self::Partial,
            Condition::Held | Condition::Paused if !sync.failed => Self::Waiting,
            _ => Self::Failed,
        });
        ended.max().unwrap_or(if pass.interrupted { Self::Failed } else { Self::Done })
    }

    pub fn of_status(syncs: &[SyncStatus]) -> Self {
        let exits = syncs.iter().map(|sync| match sync.standing.state {
            Condition::Failing | Condition::Overdue => Self::Failed,
            Condition::Held | Condition::Paused => Self::Waiting,
            Condition::Ok | Condition::Warning | Condition::Partial => Self::Done,
        });
        exits.max().unwrap_or(Self::Done)
    }

    fn of_sync_run(sync: &RunSync) -> Self {
        let tally = &sync.summary;
        if tally.is_complete() {
            Self::Done
        } else if sync.error.is_some() && !tally.wrote() && tally.rejected + tally.conflicts == 0 {
            Self::Failed
        } else {
            Self::Partial
        }
    }
}
