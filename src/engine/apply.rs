//! Applying a plan that was prepared under the lock.

use std::collections::HashSet;

use serde::Serialize;
use tokio::time::Instant;

use super::session::Session;
use crate::apply::{Context, apply};
use crate::error::Result;
use crate::model::{Plan, Run, RunId, State, Status, SyncPlan};

/// A plan that may be applied. It holds the lock of each base until it is applied or dropped.
pub struct Prepared<'a> {
    pub(super) session: Session<'a>,
    pub(super) plan: Plan,
    /// By sync: when its table was seen to have no records.
    pub(super) found_empty: Vec<Option<Instant>>,
}

/// Which syncs of a plan are to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    /// None: the plan was only looked at.
    Nothing,
    ReadyOnly,
    /// A person has seen what the guardrails hold, and wants it.
    AlsoHeld,
}

/// What applying a plan came to.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// With the entries that went wrong. `None` if there was nothing to send.
    pub run: Option<Run>,
    pub plan: Plan,
}

impl Approval {
    pub fn covers(self, sync: &SyncPlan) -> bool {
        match sync.status {
            Status::Ready => self != Self::Nothing,
            Status::Held => self == Self::AlsoHeld,
            Status::Blocked => false,
        }
    }
}

impl Prepared<'_> {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Applies the approved syncs in order, as one run. One that fails does not stop the others:
    /// the report tells how each fared. An error means that the journal could not be used.
    pub async fn apply(self, approval: Approval) -> Result<Report> {
        let engine = self.session.engine;
        let id = self.run(approval).await;
        self.session.close().await;
        let went_wrong =
            |state| matches!(state, State::Conflict | State::Rejected | State::Uncertain);
        let run = id?.map(|id| engine.find_run(id.as_str(), went_wrong)).transpose()?;
        Ok(Report { run, plan: self.plan })
    }

    async fn run(&self, approval: Approval) -> Result<Option<RunId>> {
        let (engine, syncs) = (self.session.engine, self.plan.syncs.iter().enumerate());
        let due: Vec<_> =
            syncs.filter(|(_, sync)| approval.covers(sync) && !sync.changes.is_empty()).collect();
        if due.is_empty() {
            return Ok(None);
        }
        let run = engine.journal.begin_run(&self.plan)?;
        let mut written = HashSet::new();
        for (index, sync) in due {
            let Some(target) = &sync.destination else { continue };
            let connection = self.session.connection_to(&sync.name, &target.address)?;
            // An earlier sync of this run may have filled the table since it was found empty.
            let first_writes = target
                .tables
                .iter()
                .filter(|it| written.insert((&target.address, it.table.id)))
                .count();
            let found_empty = self.found_empty.get(index).copied().flatten();
            let context = Context {
                destination: &connection.destination,
                journal: &engine.journal,
                events: &engine.events,
                target,
                limits: connection.limits,
                found_empty: found_empty.filter(|_| first_writes == target.tables.len()),
            };
            apply(&context, &run, sync).await?;
        }
        engine.journal.finish_run(&run)?;
        Ok(Some(run))
    }
}
