//! A pass may hold only some syncs of a config. This checks their plans against the other syncs too.

use std::sync::Arc;

use super::plan::{Purpose, plan_syncs};
use super::session::Session;
use super::sources::Sources;
use crate::config::SyncConfig;
use crate::error::{ErrorKind, Result};
use crate::model::{Severity, SyncPlan};
use crate::planner::may_undo;

/// The config's syncs that are not in the session, and that write to one of its bases.
pub fn neighbours<'a>(session: &Session<'a>) -> Vec<&'a SyncConfig> {
    let is_neighbour = |sync: &&SyncConfig| {
        let address = sync.id.destination.as_ref().map(|table| &table.address);
        can_be_read_at_will(sync)
            && session.syncs.iter().all(|(own, _)| own.name != sync.name)
            && session.connections().any(|connection| Some(connection.address()) == address)
    };
    session.engine.config.syncs.iter().map(Arc::as_ref).filter(is_neighbour).collect()
}

/// Standard input is not there for them, and `for_each` may be paid by the request.
fn can_be_read_at_will(sync: &SyncConfig) -> bool {
    sync.parsed.as_ref().is_ok_and(|parsed| parsed.can_read_source_again())
}

/// Blocks each of `plans` that a neighbour would undo. A neighbour's source is read only if its
/// settings let it touch what a plan changes, and no lock is held meanwhile.
pub async fn block_overlaps(
    session: &Session<'_>,
    sources: Sources,
    plans: &mut [SyncPlan],
) -> Result<()> {
    let mut rivals = Vec::new();
    for neighbour in neighbours(session) {
        if could_undo_any(session, neighbour, plans).await {
            rivals.push(neighbour.name.as_str());
        }
    }
    if rivals.is_empty() {
        return Ok(());
    }
    session.unlock();
    let is_compared = |sync: &&SyncConfig| {
        let has_changes = plans.iter().any(|plan| plan.name == sync.name && plan.has_changes());
        rivals.contains(&sync.name.as_str()) || (has_changes && can_be_read_at_will(sync))
    };
    let together = session
        .beside(session.engine.config.syncs.iter().map(Arc::as_ref).filter(is_compared).collect())
        .await;
    let (compared, _) = plan_syncs(&together, sources, Purpose::Look).await?;

    for plan in plans {
        let own = compared.iter().filter(|compared| compared.name == plan.name);
        let errors = own.flat_map(|compared| compared.problems_of(Severity::Error));
        plan.problems.extend(
            errors.filter(|error| error.kind == ErrorKind::Overlap).cloned().map(Into::into),
        );
        plan.recount();
    }
    Ok(())
}

async fn could_undo_any(session: &Session<'_>, neighbour: &SyncConfig, plans: &[SyncPlan]) -> bool {
    let (Ok(parsed), Some(table)) = (&neighbour.parsed, &neighbour.id.destination) else {
        return false;
    };
    for plan in plans.iter().filter(|plan| plan.has_changes()) {
        if let Ok(connection) = session.connection(&plan.name, &table.address)
            && let Ok(schema) = connection.schema().await
            && schema.table_named(Some(&table.table)).is_some()
            && parsed.resolve(schema).is_ok_and(|spec| may_undo(&spec, plan))
        {
            return true;
        }
    }
    false
}
