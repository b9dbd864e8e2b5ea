//! Executes any plan, forward or inverse.
//!
//! `steps` creates what is missing of a table.
//! `prepare` reads each record again just before it is written, `send` keeps the journal ahead of
//! the table and the rate limit in use, and `settle` finds out what became of a write that got no
//! clear answer. A run takes every sync through one [`Action`] before any starts the next, so that
//! links find their records and nothing is removed until all else is done.

mod ledger;
mod own_writes;
mod prepare;
mod queue;
mod replace;
mod save;
mod send;
mod settle;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::connectors::{Destination, DestinationSettings};
use crate::current;
use crate::error::Result;
use crate::model::{Action, Check, Events, FieldId, Limits, Op, RunId, Schema, SyncPlan, Target};
use crate::settings::SyncSettings;
use crate::store::{Store, SyncNumber};
use ledger::Ledger;
use send::Sender;

pub use own_writes::OwnWrites;
pub use settle::settle_earlier_runs;
pub use steps::{StepRunner, StepsOutcome};

/// What was read longer ago than this is read again before it is acted on.
const FRESH_FOR: Duration = Duration::from_secs(15);

/// How far this machine's clock may be from the server's.
const CLOCK_SKEW: Duration = Duration::from_secs(600);

/// What a run's syncs in one base share.
pub struct Shared<'a> {
    pub store: &'a Store,
    pub events: &'a Events,
    /// Once it is cancelled, nothing more is sent.
    pub stop: &'a CancellationToken,
    /// The run that this one takes back.
    pub reverts: Option<&'a RunId>,
    /// Whether a sync that is paused meanwhile stops sending.
    pub heeds_pauses: bool,
    pub own_writes: OwnWrites,
}

/// What applying one sync's plan needs.
pub struct Context<'a> {
    pub shared: &'a Shared<'a>,
    pub number: SyncNumber,
    pub plan: &'a SyncPlan,
    /// The plan's tables as they are now.
    pub target: &'a Target,
    pub schema: &'a Schema,
    pub settings: &'a SyncSettings,
    pub destination_settings: &'a dyn DestinationSettings,
    pub destination: &'a Arc<dyn Destination>,
    pub limits: Limits,
    /// The folder of each field's local files.
    pub folders: Vec<(FieldId, std::path::PathBuf)>,
    pub found_empty: Option<Empty>,
    /// The steps that come before the records.
    pub taken: StepsOutcome,
}

impl Context<'_> {
    /// Whether the run may remove what no revert could bring back. A record can gain such a thing
    /// after the plan was made, or without its mirror showing it, so this is asked again at the write.
    fn may_lose(&self) -> bool {
        self.shared.reverts.is_some()
            || self.plan.basis.suspects(Check::Unrecoverable)
            || self.settings.guardrails.allow.contains(&Check::Unrecoverable)
    }
}

/// What is known of a sync's own table having no records, which spares looking up keys.
#[derive(Clone, Copy)]
pub enum Empty {
    Seen(Instant),
    /// By a mirror, or by a plan from earlier.
    Likely,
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
                    .extract_if(.., |at| context.shared.own_writes.can_bind(&changes[*at]))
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
    for ledger in &mut ledgers {
        ledger.take_last_steps().await?;
    }
    ledgers.into_iter().try_for_each(Ledger::close)
}

async fn send_wave<'a>(ledger: &mut Ledger<'a>, action: Action, ops: &[&'a Op]) -> Result<()> {
    let context = ledger.context;
    let calls_before = context.destination.calls();
    for target in &context.target.tables {
        let ops: Vec<&Op> = ops.iter().copied().filter(|op| op.table == target.table.id).collect();
        if ops.is_empty() {
            continue;
        }
        if action == Action::Create && ledger.may_send(action) {
            ledger.confirm_empty(target).await;
        }
        let adds_or_deletes = matches!(action, Action::Create | Action::Delete);
        if adds_or_deletes && ledger.may_send(action) && ops.iter().any(|op| op.key.is_blank()) {
            ledger.note_recent(target).await?;
        }
        if action == Action::Delete && ledger.may_send(action) {
            match current::inbound(&**context.destination, context.schema, target.table.id).await {
                Ok(inbound) => context.shared.own_writes.note_inbound(inbound),
                Err(error) => ledger.fail(error),
            }
        }
        Sender::new(ledger, target, action, ops).run().await?;
        ledger.settle().await?;
    }
    ledger.calls += context.destination.calls() - calls_before;
    Ok(())
}
