//! Takes each base through the planner: the snapshot, then whatever else the planner asks for.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;

use crate::error::Result;
use crate::model::{Address, Plan, SyncPlan};
use crate::planner::{self, Planned, Ready};
use crate::session::Session;
use crate::snapshot::{BaseSnapshot, EmptyTable, Prefetched, Purpose, SyncSource, read_base};

/// This many bases stay within the 50 calls a second that Airtable allows one user.
const BASES_AT_ONCE: usize = 8;

pub struct Plans {
    /// One for each sync of the session, in its order.
    pub syncs: Vec<SyncPlan>,
    /// The syncs whose tables have no records, by name.
    pub empty_tables: HashMap<String, EmptyTable>,
}

pub async fn plan_unlocked(session: &Session) -> Result<Plan> {
    Plan::new(plan_syncs(session, Prefetched::default(), Purpose::Preview).await?.syncs, None)
}

/// Boxed, or the future of every caller would contain all of planning.
pub fn plan_syncs(
    session: &Session,
    mut prefetched: Prefetched,
    purpose: Purpose,
) -> BoxFuture<'_, Result<Plans>> {
    let mut bases: IndexMap<&Address, Vec<SyncSource<'_>>> = IndexMap::new();
    for connection in session.connections() {
        bases.entry(connection.address()).or_default().push(prefetched.take(connection));
    }
    let tasks: Vec<_> = bases
        .into_iter()
        .map(|(address, sources)| plan_base(session, address, sources, purpose))
        .collect();
    Box::pin(async move {
        let unconnected = session.syncs.iter().filter_map(|(sync, connection)| {
            Some(SyncPlan::failed(&sync.name, connection.as_ref().err()?.clone()))
        });
        let mut plans = Plans { syncs: unconnected.collect(), empty_tables: HashMap::new() };
        for base in stream::iter(tasks).buffered(BASES_AT_ONCE).collect::<Vec<_>>().await {
            let base = base?;
            plans.syncs.extend(base.syncs);
            plans.empty_tables.extend(base.empty_tables);
        }
        plans.syncs.sort_unstable_by_key(|plan| {
            session.syncs.iter().position(|(sync, _)| sync.name == plan.name)
        });
        for plan in &mut plans.syncs {
            session.workspace.redact(plan);
        }
        Ok(plans)
    })
}

async fn plan_base<'a>(
    session: &'a Session,
    address: &Address,
    sources: Vec<SyncSource<'a>>,
    purpose: Purpose,
) -> Result<Plans> {
    let BaseSnapshot { snapshot, reader, failed, empty_tables, lookups, extensible_tables } =
        read_base(session, address, sources, purpose).await?;
    let mut planned = planner::plan(snapshot);
    let Ready { mut plans, files } = loop {
        let pending = match planned {
            Planned::Ready(ready) => break ready,
            Planned::Needs(pending) => pending,
        };
        let mut results = Vec::new();
        for read in pending.reads() {
            results.push(reader.read(read).await?);
        }
        planned = pending.resume(results);
    };

    // These are facts about the table and about requests that were paid for, and hold whether or not the plan
    // is applied. What the plan has learned of the source is stored only by a run.
    let store = &session.workspace.store;
    store.observations.remember_files(address, &files)?;
    for table in &extensible_tables {
        store.catalog.remember_names(address, table)?;
    }
    for (plan, (sync, lookups)) in plans.iter().zip(&lookups) {
        store.lookups.record(*sync, &lookups.without_changes(plan))?;
    }
    plans.extend(failed);
    Ok(Plans { syncs: plans, empty_tables })
}
