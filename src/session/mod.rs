//! What the use cases share. A [`Workspace`] is a config with its store. A [`Session`] is one use of it, with
//! a [`Connection`] for each sync and the locks of their bases.

mod connection;
mod lock;
mod options;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::config::{EMBEDDED_SERVER, SyncConfig};
use crate::connectors::DestinationSettings;
use crate::error::{Error, Result};
use crate::model::{Address, RunId, Target};

pub use connection::Connection;
pub use lock::{Lock, user_folder};
pub use options::Options;
pub use workspace::{DryRun, Workspace};

/// A schema that was read longer ago than this when the lock is taken is read again.
const SCHEMA_FRESH_FOR: Duration = Duration::from_secs(15);

pub struct Session {
    pub workspace: Workspace,
    /// In the order of the file. A sync that cannot be connected has its error.
    pub syncs: Vec<(Arc<SyncConfig>, Result<Connection>)>,
    locks: Mutex<BTreeMap<Address, Lock>>,
    /// No schema of the session was read before this.
    schemas_since: Instant,
}

/// However the session ends, its calls are counted.
impl Drop for Session {
    fn drop(&mut self) {
        for connection in self.connections() {
            count_calls(&self.workspace, connection);
        }
    }
}

fn count_calls(workspace: &Workspace, connection: &Connection) {
    let calls = connection.destination.calls();
    if calls > 0 {
        // The count is only shown in `status`, so a failure to store it is ignored.
        _ = workspace.store.health.count_calls(connection.number, calls);
    }
}

impl Session {
    fn empty(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            syncs: Vec::new(),
            locks: Mutex::default(),
            schemas_since: Instant::now(),
        }
    }

    /// Connects the selected syncs. It takes no lock and makes no call.
    pub async fn open(workspace: &Workspace) -> Self {
        let mut session = Self::empty(workspace);
        for sync in workspace.syncs() {
            let connection = session.connect(sync).await;
            session.syncs.push((Arc::clone(sync), connection));
        }
        session
    }

    /// A session for other `syncs` of the config. It shares this one's schemas, and holds no lock.
    pub async fn with_syncs(&self, syncs: Vec<Arc<SyncConfig>>) -> Self {
        let mut session = Self::empty(&self.workspace);
        for sync in syncs {
            let connection = self.connect(&sync).await;
            session.syncs.push((sync, connection));
        }
        session
    }

    async fn connect(&self, config: &SyncConfig) -> Result<Connection> {
        let (workspace, sync) = (&self.workspace, config.parsed.clone()?);
        let destination = workspace.connect(&*sync.destination).await?;
        let mut limits = destination.limits();
        if workspace.store.cache.needs_small_batches(destination.address())? {
            limits.creates_per_call = limits.writes_per_call;
        }
        let sharer = self.with_same_schema(destination.address(), &*sync.destination);
        let schema = sharer.map(|other| Arc::clone(&other.schema)).unwrap_or_default();
        let connection = Connection {
            name: config.name.clone(),
            number: workspace.number(config),
            source_id: config.source_id,
            sync,
            destination,
            limits,
            schema,
        };
        connection.adopt_created_table(&workspace.store)?;
        Ok(connection)
    }

    /// A connection that sees the same schema as `settings` would at `address`.
    pub fn with_same_schema(
        &self,
        address: &Address,
        settings: &dyn DestinationSettings,
    ) -> Option<&Connection> {
        let key = settings.schema_key()?;
        self.connections().find(|other| {
            other.address() == address && other.sync.destination.schema_key() == Some(key)
        })
    }

    /// Waits for the lock of each base. Processes that wait for this session report `command` as the holder.
    pub async fn lock(&mut self, command: &str) -> Result<()> {
        // All locks are taken together and in a fixed order, so that two runs can never wait for each other.
        self.unlock();
        let addresses: BTreeSet<Address> =
            self.connections().map(|connection| connection.address().clone()).collect();
        for address in addresses {
            let is_shared = address.server != EMBEDDED_SERVER;
            let Workspace { state, options, .. } = &self.workspace;
            let lock = Lock::of_base(&address, is_shared, state, command, &options.events).await?;
            if lock.was_waited_for || self.schemas_since.elapsed() > SCHEMA_FRESH_FOR {
                self.forget_schemas();
            }
            self.locks().insert(address, lock);
        }
        // The previous holder may have created a table.
        self.connections()
            .try_for_each(|connection| connection.adopt_created_table(&self.workspace.store))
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

    /// Connections that shared a schema will share the next one too.
    pub fn forget_schemas(&mut self) {
        let mut replaced: Vec<(Arc<_>, Arc<_>)> = Vec::new();
        for connection in
            self.syncs.iter_mut().filter_map(|(_, connection)| connection.as_mut().ok())
        {
            let shared = replaced.iter().find(|(old, _)| Arc::ptr_eq(old, &connection.schema));
            let new = shared.map_or_else(Arc::default, |(_, new)| Arc::clone(new));
            let old = std::mem::replace(&mut connection.schema, Arc::clone(&new));
            replaced.push((old, new));
        }
        self.schemas_since = Instant::now();
    }

    /// The last run that wrote for each sync.
    pub fn last_writes(&self) -> Result<Vec<Option<RunId>>> {
        let mut runs = Vec::new();
        for (sync, _) in &self.syncs {
            let write = self.workspace.store.history.last_write(self.workspace.number(sync))?;
            runs.push(write.map(|write| write.run));
        }
        Ok(runs)
    }

    pub fn remove_paused_syncs(&mut self) {
        let workspace = &self.workspace;
        for (_, connection) in self.syncs.extract_if(.., |(sync, _)| workspace.is_paused(sync)) {
            if let Ok(connection) = connection {
                count_calls(workspace, &connection);
            }
        }
    }

    pub fn has_sync(&self, name: &str) -> bool {
        self.syncs.iter().any(|(sync, _)| sync.name == name)
    }

    /// The connection of the sync called `name`. Fails if it no longer leads to `address`.
    pub fn connection(&self, name: &str, address: &Address) -> Result<&Connection> {
        let Some((_, connection)) = self.syncs.iter().find(|(sync, _)| sync.name == name) else {
            return Err(Error::new(format!("the config has no sync `{name}`"))
                .hint("name the right config with `-c FILE`"));
        };
        let connection = connection.as_ref().map_err(Error::clone)?;
        if connection.address() != address {
            let message = format!(
                "this is for {address}, but the config's destination is {}",
                connection.address()
            );
            return Err(
                Error::new(message).hint("name the right config with `-c FILE`, or plan again")
            );
        }
        Ok(connection)
    }

    /// A connection to the table of a run, preferably that of the sync called `name`. That sync may have
    /// been renamed since the run, or may belong to another config.
    pub fn connection_to(&self, name: &str, target: &Target) -> Result<&Connection> {
        let reaching = self.connections().filter(|connection| connection.reaches(target));
        match reaching.min_by_key(|connection| connection.name != name) {
            Some(connection) => Ok(connection),
            None => self.connection(name, &target.address),
        }
    }

    /// Adds a connection to a table that no sync of the config names, if a sync can lend its credentials.
    pub fn connect_to(&mut self, target: &Target) -> Result<()> {
        if self.connections().any(|connection| connection.reaches(target)) {
            return Ok(());
        }
        let lender = self.syncs.iter().find_map(|(sync, connection)| {
            let connection = connection.as_ref().ok()?;
            (*connection.address() == target.address).then_some((sync, connection))
        });
        if let (Some((sync, lender)), Some(own)) = (lender, target.own())
            && let Some(destination) = lender.destination.sibling(own.table.id)?
        {
            let sibling = Connection { destination, schema: Arc::default(), ..lender.clone() };
            self.syncs.push((Arc::clone(sync), Ok(sibling)));
        }
        Ok(())
    }

    pub async fn close(self) {
        join_all(self.connections().map(|connection| connection.destination.close())).await;
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.syncs.iter().filter_map(|(_, connection)| connection.as_ref().ok())
    }
}
