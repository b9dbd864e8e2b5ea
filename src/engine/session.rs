//! The connections, schemas and locks of one use of the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Engine;

use super::connection::Connection;
use super::lock::Lock;
use crate::apply::settle_earlier_runs;
use crate::config::{EMBEDDED_SERVER, SyncConfig};
use crate::error::{Error, Result};
use crate::model::{Address, Target};

pub struct Session<'a> {
    pub engine: &'a Engine,
    /// The selected syncs, in the order of the file.
    pub syncs: Vec<(&'a SyncConfig, Result<Connection<'a>>)>,
    locks: Vec<Lock>,
}

/// However the session ends, its calls are counted. A count that is lost harms nothing.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        for connection in self.connections().filter(|it| it.destination.calls() > 0) {
            _ = self.engine.journal.count_calls(connection.number, connection.destination.calls());
        }
    }
}

impl<'a> Session<'a> {
    pub async fn for_reading(engine: &'a Engine) -> Self {
        let mut session = Self { engine, syncs: Vec::new(), locks: Vec::new() };
        for sync in engine.syncs() {
            let connection = session.connect(sync).await;
            session.syncs.push((sync, connection));
        }
        session
    }

    /// Waits for each base's lock, then settles what earlier runs left in doubt there.
    pub async fn for_writing(engine: &'a Engine, purpose: &str) -> Result<Self> {
        let mut session = Self::locked(engine, purpose).await?;
        session.settle().await;
        Ok(session)
    }

    pub async fn locked(engine: &'a Engine, purpose: &str) -> Result<Self> {
        let mut session = Self::for_reading(engine).await;
        session.lock(purpose).await?;
        Ok(session)
    }

    pub async fn lock(&mut self, purpose: &str) -> Result<()> {
        let Engine { state, events, .. } = self.engine;
        // In one order everywhere, so that two runs can never each wait for a lock of the other's.
        let addresses: BTreeSet<Address> =
            self.connections().map(|it| it.address().clone()).collect();
        for address in addresses {
            let is_shared = address.server != EMBEDDED_SERVER;
            self.locks.push(Lock::take(&address, is_shared, state, purpose, events).await?);
        }
        // The last holder may have created one.
        self.connections().try_for_each(|connection| self.adopt_table(connection))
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
                        &self.engine.journal,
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
            .made(&self.engine.journal)?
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
        join_all(self.connections().map(|connection| connection.limiter.drain())).await;
    }

    pub fn connections(&self) -> impl DoubleEndedIterator<Item = &Connection<'a>> {
        self.syncs.iter().filter_map(|(_, connection)| connection.as_ref().ok())
    }
}
