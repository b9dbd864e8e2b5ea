//! A pass may run only some of a config's syncs. This checks their plans against the other syncs too.

use std::sync::Arc;

use super::planning::plan_syncs;
use crate::config::SyncConfig;
use crate::error::Result;
use crate::model::SyncPlan;
use crate::planner::{copy_overlap_errors, may_undo};
use crate::session::Session;
use crate::snapshot::{Prefetched, Purpose};

/// The config's syncs that are not in the session, that write to one of its bases, and whose source can be read.
pub fn of(session: &Session) -> Vec<&Arc<SyncConfig>> {
    let is_neighbour = |sync: &&Arc<SyncConfig>| {
        can_read_source(sync)
            && !session.has_sync(&sync.name)
            && session.connections().any(|connection| Some(connection.address()) == sync.address())
    };
    session.workspace.config.syncs.iter().filter(is_neighbour).collect()
}

fn can_read_source(sync: &SyncConfig) -> bool {
    sync.parsed.as_ref().is_ok_and(|sync| sync.can_read_source_again())
}

/// Blocks each of `plans` that a neighbour would undo. A neighbour's source is read only if its settings let
/// it touch what a plan changes, and no lock is held meanwhile.
pub async fn block_overlaps(
    session: &Session,
    sources: Prefetched,
    plans: &mut [SyncPlan],
) -> Result<()> {
    let mut suspects = Vec::new();
    for neighbour in of(session) {
        if may_undo_any(session, neighbour, plans).await {
            suspects.push(&neighbour.name);
        }
    }
    if suspects.is_empty() {
        return Ok(());
    }
    session.unlock();
    let is_compared = |sync: &&Arc<SyncConfig>| {
        let has_changes = plans.iter().any(|plan| plan.name == sync.name && plan.has_changes());
        suspects.contains(&&sync.name) || (has_changes && can_read_source(sync))
    };
    let together = session
        .with_syncs(session.workspace.config.syncs.iter().filter(is_compared).cloned().collect())
        .await;
    let compared = plan_syncs(&together, sources, Purpose::Preview).await?;
    for plan in plans {
        copy_overlap_errors(plan, &compared.syncs);
    }
    Ok(())
}

async fn may_undo_any(session: &Session, neighbour: &SyncConfig, plans: &[SyncPlan]) -> bool {
    let (Ok(sync), Some(table)) = (&neighbour.parsed, &neighbour.id.destination) else {
        return false;
    };
    for plan in plans.iter().filter(|plan| plan.has_changes()) {
        if let Ok(connection) = session.connection(&plan.name, &table.address)
            && let Ok(schema) = connection.schema().await
            && schema.table_named(Some(&table.table)).is_some()
            && sync.resolve(schema).is_ok_and(|spec| may_undo(&spec, plan))
        {
            return true;
        }
    }
    false
}
