//! Reads the sources before any lock is taken, so that a slow one keeps nobody else out of the base.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::lookups::{SourceRows, look_up, lookup_fields};
use super::setup::read_setup;
use super::sources::Sources;
use super::{FirstRead, SourceHandle, SyncSource};
use crate::config::ParsedSync;
use crate::error::Result;
use crate::mapping;
use crate::planner::MissingFields;
use crate::session::{Connection, Session};

/// What has been read so far. Whatever it lacks is read during planning. A failure is kept in the place of
/// its data, and is reported when its sync is planned.
#[derive(Default)]
pub struct Prefetched {
    sources: Sources,
    /// The rows of the syncs that have `for_each`, by name.
    lookups: HashMap<String, Result<SourceRows>>,
}

impl Prefetched {
    pub fn take<'a>(&mut self, connection: &'a Connection) -> SyncSource<'a> {
        SyncSource {
            connection,
            handle: self.sources.handle(connection),
            rows: self.lookups.remove(&connection.name),
        }
    }

    /// A copy for planning again from the same reads. The responses of `for_each` are not copied.
    pub fn share_sources(&self) -> Self {
        Self { sources: self.sources.clone(), lookups: HashMap::new() }
    }
}

/// Also returns the first read of each file, by the name of its sync.
pub async fn prefetch(session: &Session) -> (Prefetched, HashMap<String, FirstRead>) {
    let mut sources = Sources::default();
    let (per_record, whole): (Vec<_>, Vec<_>) = session
        .connections()
        .map(|connection| (connection, sources.handle(connection)))
        .partition(|(connection, _)| connection.sync.settings.for_each.is_some());
    let reads: Vec<_> =
        whole.iter().map(|(connection, source)| read_whole(session, connection, source)).collect();
    let (files, lookups) =
        tokio::join!(join_all(reads), Box::pin(look_up_all(session, &per_record)));
    (Prefetched { sources, lookups }, files.into_iter().flatten().collect())
}

async fn read_whole(
    session: &Session,
    connection: &Connection,
    source: &SourceHandle,
) -> Option<(String, FirstRead)> {
    let info = &connection.sync.source_info;
    // Only a source that needs to know its columns has to wait for the schema.
    let wanted = if info.needs_columns { wanted_columns(connection).await? } else { Vec::new() };
    let data = source.data(session, connection, &wanted).await.ok()?;
    info.file.is_some().then(|| (connection.name.clone(), FirstRead::of(&data)))
}

/// `None` if the sync has a mistake, which planning will report.
async fn wanted_columns(connection: &Connection) -> Option<Vec<String>> {
    let ParsedSync { settings, destination, config_path, .. } = &*connection.sync;
    connection.schema().await.ok()?;
    match connection.spec(&[]).await {
        Ok(spec) => mapping::wanted_columns(&spec).ok(),
        // The table or its fields may be yet to be created.
        Err(_) if destination.new_table().is_some() => {
            mapping::columns_of(&MissingFields::listed_in(settings, config_path)).ok()
        }
        Err(_) => None,
    }
}

async fn look_up_all(
    session: &Session,
    syncs: &[(&Connection, SourceHandle)],
) -> HashMap<String, Result<SourceRows>> {
    let mut specs = Vec::new();
    for (connection, source) in syncs {
        if let Ok(setup) = read_setup(session, connection, source, false).await {
            specs.push((*connection, setup.spec));
        }
    }
    let mut lookups = Vec::new();
    for (connection, spec) in &specs {
        let Some(lookup) = &spec.for_each else { continue };
        let in_base = specs.iter().filter(|(other, _)| other.address() == connection.address());
        let fields = lookup_fields(in_base.map(|(_, spec)| spec), spec.target.table.id);
        lookups.push(async move {
            (
                connection.name.clone(),
                look_up(&session.workspace, connection, spec, lookup, &fields).await,
            )
        });
    }
    join_all(lookups).await.into_iter().collect()
}
