//! Executes any plan, forward or inverse.
//!
//! `prepare` reads each record again just before it is written, `send` keeps the journal ahead of
//! the table and the rate limit in use, and `settle` finds out what became of a write that got no
//! clear answer.

mod prepare;
mod send;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use settle::settle_earlier_runs;

use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::journal::{Journal, PartId};
use crate::model::{Action, Entry, Event, Events, Limits, Op, RunId, State, SyncPlan, Target};
use send::Sender;

/// What was read longer ago than this is read again before it is acted on.
const FRESH_FOR: Duration = Duration::from_secs(15);

/// What applying one sync's plan needs.
pub struct Context<'a> {
    pub destination: &'a Arc<dyn Destination>,
    pub journal: &'a Journal,
    pub events: &'a Events,
    /// The plan's tables as they are now.
    pub target: &'a Target,
    pub limits: Limits,
    /// When the table was found empty, if it was: for a short while, no key needs looking up.
    pub found_empty: Option<Instant>,
}

/// One sync's part of the run, as it is written down.
struct Ledger<'a> {
    context: &'a Context<'a>,
    plan: &'a SyncPlan,
    part: PartId,
    finished: usize,
    uncertain: Vec<Entry>,
}

/// Applies `plan` as a part of `run`. The outcome is in the journal: an error here is the journal's.
pub async fn apply(context: &Context<'_>, run: &RunId, plan: &SyncPlan) -> Result<()> {
    // Decided once: a first load fills the table itself, and can take longer than a read stays fresh.
    let found_empty = context.found_empty.filter(|at| at.elapsed() < FRESH_FOR);
    let context = &Context { found_empty, ..*context };
    let Context { destination, journal, target, .. } = context;
    let part = journal.begin_part(run, plan, target)?;
    let calls_before = destination.calls();
    let mut ledger = Ledger { context, plan, part, finished: 0, uncertain: Vec::new() };
    ledger.report();

    // Deletes go last, and after a failure nothing further goes at all.
    let mut failure: Option<Error> = None;
    for action in Action::ALL {
        for table in &target.tables {
            let is_due = |op: &&Op| op.change.action() == action && op.table == table.table.id;
            let ops: Vec<&Op> = plan.changes.iter().filter(is_due).collect();
            failure = Sender::new(&mut ledger, table, action, ops, failure).run().await?;
        }
    }

    if !ledger.uncertain.is_empty() {
        // If this look fails too, the entries stay uncertain and the next run looks again.
        let landed = settle::look(&***destination, target, &mut ledger.uncertain).await;
        journal.record(part, &landed.unwrap_or_default())?;
    }
    journal.finish_part(part, destination.calls() - calls_before, failure.as_ref())
}

impl Ledger<'_> {
    /// Commits ops that are about to be sent.
    fn announce<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Result<()> {
        self.context.journal.record(self.part, entries)
    }

    /// Commits what became of ops.
    fn finish(&mut self, entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.context.journal.record(self.part, &entries)?;
        self.finished += entries.len();
        self.uncertain.extend(entries.into_iter().filter(|entry| entry.state == State::Uncertain));
        self.report();
        Ok(())
    }

    fn report(&self) {
        let (sync, total) = (self.plan.name.as_str(), self.plan.changes.len());
        (self.context.events)(Event::Applying { sync, done: self.finished, total });
    }
}
