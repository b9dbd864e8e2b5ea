//! Planning under the lock, so that the plan can be applied.

use std::collections::HashMap;

use futures_util::future::BoxFuture;

use super::planning::{Plans, plan_syncs};
use super::{Engine, Prepared, neighbours};
use crate::apply::recover;
use crate::blocking::run_off_workers;
use crate::error::Result;
use crate::model::{Event, Phase, Plan, RunId, SyncPlan};
use crate::planner::hold_dependants;
use crate::session::Session;
use crate::snapshot::{EmptyTable, FirstRead, Purpose, prefetch};

impl Engine {
    /// Plans as [`Self::plan`] does, but reads the tables under the lock, so that the plan can be applied.
    pub async fn prepare(&self) -> Result<Prepared> {
        let engine = self.clone();
        run_off_workers(Box::pin(async move {
            let prepared =
                plan_locked(Session::open(&engine.workspace).await, Purpose::Apply).await?;
            engine.store().plans.save(prepared.plan())?;
            Ok(prepared)
        }))
        .await
    }
}

/// The locks are released whenever a source has to be waited for. If one of the syncs writes meanwhile, what
/// was read may be older than what it wrote, so planning starts over.
pub fn plan_locked(mut session: Session, purpose: Purpose) -> BoxFuture<'static, Result<Prepared>> {
    Box::pin(async move {
        let Plans { mut syncs, empty_tables } = loop {
            match try_to_plan(&mut session, purpose).await? {
                Some(plans) => break plans,
                None => session.forget_schemas(),
            }
        };
        let is_unattended = purpose == Purpose::Unattended;
        if is_unattended {
            session.remove_paused_syncs();
            syncs.retain(|plan| session.has_sync(&plan.name));
        }
        Ok(Prepared {
            session,
            plan: Plan::new(syncs, None)?,
            empty_tables,
            obeys_pauses: is_unattended,
        })
    })
}

/// `None` if another run wrote for one of the syncs while no lock was held.
async fn try_to_plan(session: &mut Session, purpose: Purpose) -> Result<Option<Plans>> {
    let is_unattended = purpose == Purpose::Unattended;
    let command = if is_unattended { "run" } else { "apply" };
    // First wait until the bases are free. A source that was read before a long wait would be stale after it.
    session.lock(command).await?;
    session.unlock();
    if is_unattended {
        session.remove_paused_syncs();
    }

    let last_writes = session.last_writes()?;
    session.workspace.report(Event::Phase(Phase::ReadingSource));
    let (prefetched, files) = prefetch(session).await;
    if !lock_if_unchanged(session, command, &last_writes).await? {
        return Ok(None);
    }

    let last_writes = session.last_writes()?;
    let has_neighbours = is_unattended && !neighbours::of(session).is_empty();
    let sources_for_neighbours = has_neighbours.then(|| prefetched.share_sources());
    session.workspace.report(Event::Phase(Phase::ReadingTable));
    let mut plans = plan_syncs(session, prefetched, purpose).await?;
    if let Some(sources) = sources_for_neighbours {
        neighbours::block_overlaps(session, sources, &mut plans.syncs).await?;
    }
    block_changed_files(session, &files, &mut plans.syncs, is_unattended).await;
    hold_dependants(&mut plans.syncs);

    if !session.holds_every_lock() {
        if !lock_if_unchanged(session, command, &last_writes).await? {
            return Ok(None);
        }
        // Another sync's run may have come between, so no table is still known to be empty.
        plans.empty_tables.values_mut().for_each(|emptiness| *emptiness = EmptyTable::Likely);
    }
    Ok(Some(plans))
}

/// Takes the locks, and recovers earlier runs. Returns false if any sync has written since `last_writes`.
async fn lock_if_unchanged(
    session: &mut Session,
    command: &str,
    last_writes: &[Option<RunId>],
) -> Result<bool> {
    session.lock(command).await?;
    if session.last_writes()? != last_writes {
        return Ok(false);
    }
    recover(session).await;
    Ok(true)
}

async fn block_changed_files(
    session: &Session,
    files: &HashMap<String, FirstRead>,
    plans: &mut [SyncPlan],
    is_unattended: bool,
) {
    for connection in session.connections() {
        let plan = plans.iter_mut().find(|plan| plan.name == connection.name && plan.has_changes());
        if let (Some(plan), Some(first_read)) = (plan, files.get(&connection.name))
            && let Err(error) = first_read.confirm(session, connection, plan, is_unattended).await
        {
            plan.problems.push(error.into());
            plan.recount();
            session.workspace.redact(plan);
        }
    }
}
