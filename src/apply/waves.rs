//! The order in which a run sends its ops.
//!
//! Every sync finishes one [`Action`] before any starts the next, so that links find their records and nothing
//! is removed until all else is done. Within an action, ops go in waves, since a create can need the id of a
//! record that another one creates.

use super::context::SyncContext;
use super::preflight::note_recent_records;
use super::send::Sender;
use super::sync_run::SyncRun;
use crate::error::{Error, Result};
use crate::model::{Action, Entry, Op, RunId, State, TargetTable};
use crate::snapshot::current;

/// The outcome is in the journal. An error here is a failure of the journal itself.
pub async fn run(run: &RunId, contexts: &[SyncContext<'_>]) -> Result<()> {
    let mut syncs =
        contexts.iter().map(|context| SyncRun::begin(context, run)).collect::<Result<Vec<_>>>()?;
    for action in Action::ALL {
        send_action(&mut syncs, action).await?;
    }
    for sync in &mut syncs {
        sync.take_final_steps().await?;
    }
    syncs.into_iter().try_for_each(SyncRun::end)
}

async fn send_action<'a>(syncs: &mut [SyncRun<'a>], action: Action) -> Result<()> {
    let mut waiting: Vec<Vec<&'a Op>> = syncs
        .iter()
        .map(|sync| sync.context.plan.changes.iter().filter(|op| op.action() == action).collect())
        .collect();
    loop {
        let mut has_sent = false;
        for (sync, waiting) in syncs.iter_mut().zip(&mut waiting) {
            let wave: Vec<&Op> =
                waiting.extract_if(.., |op| sync.context.own_writes.can_bind(op)).collect();
            has_sent |= !wave.is_empty();
            send_wave(sync, action, &wave).await?;
        }
        if !has_sent {
            break;
        }
    }
    for (sync, stranded) in syncs.iter_mut().zip(waiting) {
        give_up(sync, &stranded)?;
    }
    Ok(())
}

async fn send_wave<'a>(sync: &mut SyncRun<'a>, action: Action, wave: &[&'a Op]) -> Result<()> {
    let context = sync.context;
    let calls_before = context.destination().calls();
    for target in &context.target.tables {
        let ops: Vec<&Op> = wave.iter().copied().filter(|op| op.table == target.table.id).collect();
        if ops.is_empty() {
            continue;
        }
        if sync.may_send(action) {
            read_before_wave(sync, target, action, &ops).await?;
        }
        Sender::new(sync, target, action, ops).run().await?;
        sync.verify_unconfirmed().await?;
    }
    sync.api_calls += context.destination().calls() - calls_before;
    Ok(())
}

/// The reads that are made once for a whole wave, and not for each batch.
async fn read_before_wave(
    sync: &mut SyncRun<'_>,
    target: &TargetTable,
    action: Action,
    ops: &[&Op],
) -> Result<()> {
    let context = sync.context;
    if action == Action::Create {
        sync.first_load.confirm(context, target).await;
    }
    if matches!(action, Action::Create | Action::Delete) && ops.iter().any(|op| op.key.is_blank()) {
        let is_empty = sync.first_load.applies_to(context, target);
        if let Err(error) = note_recent_records(context, sync.id, &target.table, is_empty).await? {
            sync.failures.record_fatal(error);
        }
    }
    if action == Action::Delete && sync.may_send(action) {
        match current::inbound(context.destination(), &context.schema, target.table.id).await {
            Ok(inbound) => context.own_writes.note_inbound(inbound),
            Err(error) => sync.failures.record_fatal(error),
        }
    }
    Ok(())
}

/// `ops` need records that were never created.
fn give_up(sync: &mut SyncRun<'_>, ops: &[&Op]) -> Result<()> {
    if ops.is_empty() {
        return Ok(());
    }
    sync.failures.record_partial(
        Error::new("some changes need records that were not created")
            .hint("fix what kept those records from being created, and apply again"),
    );
    let unsent = |op: &&Op| {
        Entry::new((*op).clone(), State::Unsent).because("it needs a record that was not created")
    };
    sync.finish(ops.iter().map(unsent).collect())
}
