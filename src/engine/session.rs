//! The connections, schemas and locks of one use of the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::Engine;

use super::connection::Connection;
use super::lock::Lock;
use crate::apply::settle_earlier_runs;
use crate::config::{EMBEDDED_SERVER, SyncConfig};
use crate::error::{Error, Result};
use crate::model::{Address, RunId, Target};

/// A schema that was read longer ago than this before the lock was taken is read again.
const SCHEMA_FRESH_FOR: Duration = Duration::from_secs(15);

pub struct Session<'a> {
    pub engine: &'a Engine,
    /// The selected syncs, in the order of the file.
    pub syncs: Vec<(&'a SyncConfig, Result<Connection<'a>>)>,
    locks: Mutex<BTreeMap<Address, Lock>>,
    /// No schema of the session was read before this.
    schemas_since: Instant,
}

/// However the session ends, its calls are counted. A count that is lost harms nothing.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.connections().for_each(|connection| count_calls(self.engine, connection));
    }
}

fn count_calls(engine: &Engine, connection: &Connection<'_>) {
    if connection.destination.calls() > 0 {
        _ = engine.store.health.count_calls(connection.number, connection.destination.calls());
    }
}

impl<'a> Session<'a> {
    fn new(engine: &'a Engine) -> Self {
        Self { engine, syncs: Vec::new(), locks: Mutex::default(), schemas_since: Instant::now() }
    }

    pub async fn for_reading(engine: &'a Engine) -> Self {
        let mut session = Self::new(engine);
        for sync in engine.syncs() {
            let connection = session.connect(sync).await;
            session.syncs.push((sync, connection));
        }
        session
    }

    /// Another session, with no lock, that shares this one's schemas.
    pub async fn beside(&self, syncs: Vec<&'a SyncConfig>) -> Self {
        let mut session = Self::new(self.engine);
        for sync in syncs {
            session.syncs.push((sync, self.connect(sync).await));
        }
        session
    }

    /// Waits for the lock of each base. `command` tells those who wait in turn who has it.
    pub async fn lock(&mut self, command: &str) -> Result<()> {
        let Engine { state, events, .. } = self.engine;
        // All at once and in one order, so that two runs can never each wait for a lock of the other's.
        self.unlock();
        let addresses: BTreeSet<Address> =
            self.connections().map(|it| it.address().clone()).collect();
        for address in addresses {
            let is_shared = address.server != EMBEDDED_SERVER;
            let lock = Lock::of_base(&address, is_shared, state, command, events).await?;
            if lock.was_waited_for || self.schemas_since.elapsed() > SCHEMA_FRESH_FOR {
                self.forget_schemas();
            }
            self.locks().insert(address, lock);
        }
        // The last holder may have created one.
        self.connections().try_for_each(|connection| self.adopt_table(connection))
    }

    pub fn unlock(&self) {
        self.locks().clear();
    }

    pub fn holds_every_lock(&self) -> bool {
        self.connections().all(|connection| self.locks().contains_key(connection.address()))
    }

    fn locks(&self) -> MutexGuard<'_, BTreeMap<Address, Lock>> {
        self.locks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The connections that shared a schema still share the next one.
    pub fn forget_schemas(&mut self) {
        let mut replaced: Vec<(Arc<_>, Arc<_>)> = Vec::new();
        for connection in
            self.syncs.iter_mut().filter_map(|(_, connection)| connection.as_mut().ok())
        {
            let shared = replaced.iter().find(|(old, _)| Arc::ptr_eq(old, &connection.schema));
            let new = shared.map_or_else(Arc::default, |(_, new)| Arc::clone(new));
            replaced.push((std::mem::replace(&mut connection.schema, Arc::clone(&new)), new));
        }
        self.schemas_since = Instant::now();
    }

    /// The last run that wrote for each sync.
    pub fn last_writes(&self) -> Result<Vec<Option<RunId>>> {
        let last_write = |(sync, _): &(&SyncConfig, _)| {
            Ok(self
                .engine
                .store
                .history
                .last_write(self.engine.number(sync))?
                .map(|write| write.run))
        };
        self.syncs.iter().map(last_write).collect()
    }

    pub fn leave_out_paused(&mut self) {
        let engine = self.engine;
        for (_, connection) in self.syncs.extract_if(.., |(sync, _)| engine.is_paused(sync)) {
            connection.iter().for_each(|connection| count_calls(engine, connection));
        }
    }

    /// A base that cannot be settled fails its syncs.
    pub async fn settle(&mut self) {
        let mut settled: Vec<(Connection<'_>, Result<()>)> = Vec::new();
        for (_, slot) in &mut self.syncs {
            let Ok(connection) = slot else { continue };
            let outcome = match settled
                .iter()
                .find(|(other, _)| Arc::ptr_eq(&other.schema, &connection.schema))
            {
                Some((_, outcome)) => outcome.clone(),
                None => {
                    settle_earlier_runs(
                        &*connection.destination,
                        &self.engine.store,
                        &self.engine.events,
                    )
                    .await
                }
            };
            settled.push((connection.clone(), outcome.clone()));
            if let Err(error) = outcome {
                *slot = Err(error);
            }
        }
    }

    /// Tells the destination which table an earlier apply has created for it.
    pub fn adopt_table(&self, connection: &Connection<'_>) -> Result<()> {
        connection
            .made(&self.engine.store)?
            .and_then(|made| made.table)
            .inspect(|table| connection.destination.adopt(*table));
        Ok(())
    }

    /// The connection of the sync called `name`, if it still leads to `address`.
    pub fn connection(&self, name: &str, address: &Address) -> Result<&Connection<'a>> {
        let (_, connection) =
            self.syncs.iter().find(|(sync, _)| sync.name == name).ok_or_else(|| {
                Error::new(format!("the config has no sync `{name}`"))
                    .hint("name the right config with `-c FILE`")
            })?;
        let connection = connection.as_ref().map_err(Error::clone)?;
        if connection.address() != address {
            return Err(Error::new(format!(
                "this is for {address}, but the config's destination is {}",
                connection.address()
            ))
            .hint("name the right config with `-c FILE`, or plan again"));
        }
        Ok(connection)
    }

    /// A connection for the table of a run. The run outlives its sync's name, and may be another config's.
    pub fn connection_to(&self, name: &str, target: &Target) -> Result<&Connection<'a>> {
        let mut reaching: Vec<_> =
            self.connections().filter(|connection| connection.reaches(target)).collect();
        reaching.sort_by_key(|connection| connection.sync.name != name);
        reaching.first().copied().map_or_else(|| self.connection(name, &target.address), Ok)
    }

    /// Adds a connection for a table that no sync of the config names, if one can lend its credentials.
    pub fn connect_to(&mut self, target: &Target) -> Result<()> {
        if self.connections().any(|connection| connection.reaches(target)) {
            return Ok(());
        }
        let lender = self.connections().find(|connection| *connection.address() == target.address);
        if let Some((lender, own)) = lender.zip(target.own())
            && let Some(destination) = lender.destination.sibling(own.table.id)?
        {
            let sibling = Connection { destination, schema: Arc::default(), ..lender.clone() };
            self.syncs.push((sibling.sync, Ok(sibling)));
        }
        Ok(())
    }

    pub async fn close(self) {
        join_all(self.connections().map(|connection| connection.destination.close())).await;
    }

    pub fn connections(&self) -> impl DoubleEndedIterator<Item = &Connection<'a>> {
        self.syncs.iter().filter_map(|(_, connection)| connection.as_ref().ok())
    }
}
