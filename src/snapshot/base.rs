//! Builds the planner's snapshot of one base.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{FutureExt, TryFutureExt};

use super::feed::open_mirrors;
use super::lookups::{LookupRound, SourceRows};
use super::setup::{Setup, read_setup};
use super::tables::{BaseData, PendingRows, read_all};
use super::{EmptyTable, Purpose, Reader, SourceHandle};
use crate::error::{Error, Result};
use crate::model::{Address, FieldId, Memory, RecordId, RunId, SyncPlan, Table};
use crate::planner::{FailedSync, Snapshot, SyncSnapshot};
use crate::session::{Connection, Session};
use crate::spec::{Identify, SyncSpec};
use crate::store::{Store, SyncNumber};

/// One sync, with what has been read of its source so far.
pub struct SyncSource<'a> {
    pub connection: &'a Connection,
    pub(super) handle: SourceHandle,
    /// Set if `for_each` has sent its requests.
    pub(super) rows: Option<Result<SourceRows>>,
}

pub struct BaseSnapshot<'a> {
    pub snapshot: Snapshot,
    /// Serves the further reads that the planner asks for.
    pub reader: Reader<'a>,
    /// A blocked plan for each sync that could not be read. These are not in the snapshot.
    pub failed: Vec<SyncPlan>,
    /// The syncs whose tables have no records, by name.
    pub empty_tables: HashMap<String, EmptyTable>,
    /// One for each sync of the snapshot.
    pub lookups: Vec<(SyncNumber, LookupRound)>,
    /// The tables that syncs may add fields to.
    pub extensible_tables: Vec<Table>,
}

/// A sync that is resolved against its table.
struct ResolvedSync<'a> {
    connection: &'a Connection,
    setup: Setup,
    last_run: Option<RunId>,
}

/// `sources` has the source of each of the session's syncs that write to `address`.
pub async fn read_base<'a>(
    session: &'a Session,
    address: &Address,
    sources: Vec<SyncSource<'a>>,
    purpose: Purpose,
) -> Result<BaseSnapshot<'a>> {
    let (workspace, is_unattended) = (&session.workspace, purpose == Purpose::Unattended);
    let connections: Vec<&Connection> = sources.iter().map(|source| source.connection).collect();
    let mirrors = open_mirrors(workspace, &connections, purpose).map_ok(Arc::new).boxed().shared();
    let mut failed = Vec::new();
    let read = async {
        let mut resolving = Vec::new();
        for source in sources {
            match resolve(session, &source, is_unattended).await {
                Ok(sync) => resolving.push(with_rows(session, sync, source)),
                Err(error) => failed.push(SyncPlan::failed(&source.connection.name, error)),
            }
        }
        let (syncs, rows): (Vec<ResolvedSync<'a>>, Vec<PendingRows>) =
            join_all(resolving).await.into_iter().unzip();
        let specs: Vec<(&Connection, &SyncSpec)> =
            syncs.iter().map(|sync| (sync.connection, &sync.setup.spec)).collect();
        let data = read_all(session, &specs, rows, mirrors.clone()).boxed().await?;
        Ok::<_, Error>((syncs, data))
    };
    // The feed is polled while the schema and the sources are read.
    let (_, read) = tokio::join!(biased; mirrors.clone(), read.boxed());
    let (syncs, BaseData { rows, tables, empty_tables }) = read?;

    let snapshot = Snapshot {
        address: address.clone(),
        syncs: Vec::new(),
        tables,
        memory: Memory::default(),
        failed: Vec::new(),
        is_unattended,
    };
    let mut base = BaseSnapshot {
        snapshot,
        reader: Reader::new(session),
        failed,
        empty_tables: HashMap::new(),
        lookups: Vec::new(),
        extensible_tables: Vec::new(),
    };
    for (sync, rows) in syncs.into_iter().zip(rows) {
        if let Some(emptiness) = empty_tables.get(&sync.setup.spec.target.table.id) {
            base.empty_tables.insert(sync.connection.name.clone(), *emptiness);
        }
        base.add(&workspace.store, sync, rows).await?;
    }
    base.snapshot.memory = read_memory(&workspace.store, &base.snapshot)?;
    Ok(base)
}

async fn resolve<'a>(
    session: &Session,
    source: &SyncSource<'a>,
    is_unattended: bool,
) -> Result<ResolvedSync<'a>> {
    let connection = source.connection;
    let setup = read_setup(session, connection, &source.handle, is_unattended).await?;
    // Before the table is read, so that a run that ends meanwhile outdates this plan.
    let last_run =
        session.workspace.store.history.last_write(connection.number)?.map(|write| write.run);
    Ok(ResolvedSync { connection, setup, last_run })
}

/// With no `fields`, only the source tells which fields and linked tables have to be read. So it is read
/// before the tables if that is quick, or if it may spare reading a linked table.
async fn with_rows<'a>(
    session: &Session,
    mut sync: ResolvedSync<'a>,
    source: SyncSource<'a>,
) -> (ResolvedSync<'a>, PendingRows) {
    if let Some(rows) = source.rows {
        return (sync, PendingRows::Read(rows.into()));
    }
    let (connection, spec) = (sync.connection, &mut sync.setup.spec);
    let maps_by_name = !spec.lists_fields && spec.for_each.is_none();
    let has_links = spec.rules.iter().any(|rule| rule.link.is_some());
    if !(maps_by_name && (connection.sync.source_info.is_local || has_links)) {
        return (sync, PendingRows::Unread(source.handle));
    }
    let desired = source.handle.desired(session, connection, spec).await;
    spec.narrow(desired.as_ref().map_or(&[], |desired| &desired.fields));
    let rows = desired.map(|desired| SourceRows { desired, lookups: LookupRound::default() });
    (sync, PendingRows::Read(rows.into()))
}

impl<'a> BaseSnapshot<'a> {
    async fn add(
        &mut self,
        store: &Store,
        sync: ResolvedSync<'a>,
        rows: Result<SourceRows>,
    ) -> Result<()> {
        let ResolvedSync { connection, setup, last_run } = sync;
        let (name, spec) = (connection.name.clone(), Arc::new(setup.spec));
        self.extensible_tables.extend(setup.extensible_table);
        let SourceRows { desired, lookups } = match rows {
            Ok(rows) => rows,
            Err(error) => {
                self.failed.push(SyncPlan::failed(&name, error));
                if spec.policy.may_create() {
                    self.snapshot.failed.push(FailedSync { name, table: spec.target.table.id });
                }
                return Ok(());
            }
        };
        self.reader.add(connection, Arc::clone(&spec));
        self.lookups.push((connection.number, lookups));
        self.snapshot.syncs.push(SyncSnapshot {
            name,
            spec,
            desired,
            facts: connection.facts().await?,
            steps: setup.steps,
            setup_problems: setup.problems,
            last_run,
            has_uncertain_writes: store.journal.has_uncertain_writes(connection.number)?,
            learned: store.observations.learned(connection.number)?,
        });
        Ok(())
    }
}

fn read_memory(
    store: &Store,
    Snapshot { address, syncs, tables, .. }: &Snapshot,
) -> Result<Memory> {
    let fields: Vec<FieldId> = syncs.iter().flat_map(|sync| sync.spec.fields()).collect();
    let mut memory = store.observations.memory(address, &fields)?;
    for SyncSnapshot { spec, desired, .. } in syncs {
        if !matches!(spec.policy.identify, Identify::RecordId(_)) {
            continue;
        }
        // A source that matches by record ids may name a record that an earlier run has deleted.
        let present: HashSet<&RecordId> = tables
            .get(&spec.target.table.id)
            .into_iter()
            .flatten()
            .map(|record| &record.id)
            .collect();
        for id in desired.rows.iter().filter_map(|row| row.record.as_ref()) {
            if !present.contains(id) && store.history.has_deleted(address, id)? {
                let current_id = store.history.current_id(address, id)?;
                memory
                    .deleted
                    .insert(id.clone(), present.contains(&current_id).then_some(current_id));
            }
        }
    }
    Ok(memory)
}
