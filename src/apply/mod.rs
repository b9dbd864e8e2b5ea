//! Executes any plan, forward or inverse.
//!
//! `prepare` reads each record again just before it is written, `send` keeps the journal ahead of
//! the table and the rate limit in use, and `settle` finds out what became of a write that got no
//! clear answer. A run takes every sync through one [`Action`] before any starts the next, so that
//! links find their records and nothing is removed until all else is done.

mod known;
mod ledger;
mod prepare;
mod queue;
mod save;
mod send;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use known::Known;
pub use settle::settle_earlier_runs;

use crate::config::SyncSettings;
use crate::current;
use crate::destination::{Destination, Query, Select};
use crate::error::Result;
use crate::journal::Journal;
use crate::model::{
    Action, Events, FieldId, Limits, Op, RunId, Schema, SyncPlan, Target, TargetTable,
};
use ledger::Ledger;
use send::Sender;

/// What was read longer ago than this is read again before it is acted on.
const FRESH_FOR: Duration = Duration::from_secs(15);

/// For so long, a table that planning found empty is taken to be so still.
const EMPTY_FOR: Duration = Duration::from_secs(3);

/// What the syncs of a run share.
pub struct Shared<'a> {
    pub journal: &'a Journal,
    pub events: &'a Events,
    /// Once it is cancelled, nothing more is sent.
    pub stop: &'a CancellationToken,
    pub known: Known,
}

/// What applying one sync's plan needs.
pub struct Context<'a> {
    pub shared: &'a Shared<'a>,
    pub plan: &'a SyncPlan,
    /// The plan's tables as they are now.
    pub target: &'a Target,
    pub schema: &'a Schema,
    pub settings: &'a SyncSettings,
    pub destination: &'a Arc<dyn Destination>,
    pub limits: Limits,
    /// The folder of each field's local files.
    pub folders: Vec<(FieldId, std::path::PathBuf)>,
    /// When the sync's own table was found empty, if it was.
    pub found_empty: Option<Instant>,
}

/// Applies the syncs as `run`. The outcome is in the journal: an error here is the journal's.
pub async fn apply(run: &RunId, contexts: &[Context<'_>]) -> Result<()> {
    let mut ledgers =
        contexts.iter().map(|context| Ledger::open(context, run)).collect::<Result<Vec<_>>>()?;
    for action in Action::ALL {
        let of_action = |context: &'_ Context<'_>| {
            context
                .plan
                .changes
                .iter()
                .enumerate()
                .filter(|it| it.1.action() == action)
                .map(|it| it.0)
                .collect()
        };
        let mut waiting: Vec<Vec<usize>> = contexts.iter().map(of_action).collect();
        // In waves, since a create can need the id of a record that another one makes.
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (ledger, waiting) in ledgers.iter_mut().zip(&mut waiting) {
                let (context, changes) = (ledger.context, &ledger.context.plan.changes);
                let due: Vec<&Op> = waiting
                    .extract_if(.., |at| context.shared.known.can_bind(&changes[*at]))
                    .map(|at| &changes[at])
                    .collect();
                has_moved |= !due.is_empty();
                send_wave(ledger, action, &due).await?;
            }
        }
        for (ledger, waiting) in ledgers.iter_mut().zip(waiting) {
            ledger
                .strand(waiting.into_iter().map(|at| &ledger.context.plan.changes[at]).collect())?;
        }
    }
    ledgers.into_iter().try_for_each(Ledger::close)
}

async fn send_wave<'a>(ledger: &mut Ledger<'a>, action: Action, ops: &[&'a Op]) -> Result<()> {
    let context = ledger.context;
    let calls_before = context.destination.calls();
    for (index, target) in context.target.tables.iter().enumerate() {
        let ops: Vec<&Op> = ops.iter().copied().filter(|op| op.table == target.table.id).collect();
        if ops.is_empty() {
            continue;
        }
        let mut was_empty = false;
        if action == Action::Create && ledger.may_send(action) {
            was_empty = index == 0 && was_empty_at_start(ledger, target).await;
            if ops.iter().any(|op| op.key.is_blank()) {
                ledger.note_recent(target, was_empty).await?;
            }
        }
        if action == Action::Delete && ledger.may_send(action) {
            match current::inbound(&**context.destination, context.schema, target.table.id).await {
                Ok(inbound) => context.shared.known.note_inbound(inbound),
                Err(error) => ledger.fail(error),
            }
        }
        Sender::new(ledger, target, action, ops, was_empty).run().await?;
        ledger.settle().await?;
    }
    ledger.calls += context.destination.calls() - calls_before;
    Ok(())
}

/// Whether the table was empty when the sync began to fill it, so that no key needs looking up.
/// If that was seen too long ago, one call confirms it.
async fn was_empty_at_start(ledger: &mut Ledger<'_>, target: &TargetTable) -> bool {
    if let Some(known) = ledger.was_empty {
        return known;
    }
    let was_empty = match ledger.context.found_empty {
        None => false,
        Some(seen) if seen.elapsed() < EMPTY_FOR => true,
        Some(_) => {
            let query = Query::new(&target.table, Select::All, &target.key.fields);
            // Should the call fail, so will the look-up, which reports it.
            matches!(ledger.context.destination.read(query).try_next().await, Ok(Some(page)) if page.is_empty())
        }
    };
    *ledger.was_empty.insert(was_empty)
}
