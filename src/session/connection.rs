//! One sync's way to its destination.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::config::ParsedSync;
use crate::connectors::Destination;
use crate::error::{Error, Result};
use crate::model::{Address, Limits, NewField, RunId, Schema, Step, TableCreation, Target};
use crate::planner::{TableFacts, setup};
use crate::spec::SyncSpec;
use crate::store::{Store, SyncNumber};

#[derive(Clone)]
pub struct Connection {
    pub name: String,
    pub number: SyncNumber,
    /// Equal among the syncs whose sources have the same settings.
    pub source_id: usize,
    pub sync: Arc<ParsedSync>,
    pub destination: Arc<dyn Destination>,
    /// The destination's limits, lowered to what its server has been seen to accept.
    pub limits: Limits,
    /// Read once, and shared by the syncs that reach one base with the same credentials.
    pub(super) schema: Arc<OnceCell<Result<Arc<Schema>>>>,
}

impl Connection {
    pub fn address(&self) -> &Address {
        self.destination.address()
    }

    pub fn shares_schema_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.schema, &other.schema)
    }

    /// An earlier run's attempt to create this sync's table, if the system cannot find it by its name.
    pub fn creation(&self, store: &Store) -> Result<Option<TableCreation>> {
        match self.sync.destination.lifecycle() {
            Some(lifecycle) => store.catalog.creation(self.address(), lifecycle.name()),
            None => Ok(None),
        }
    }

    /// Tells the destination which table an earlier run has created for it.
    pub(super) fn adopt_created_table(&self, store: &Store) -> Result<()> {
        if let Some(TableCreation { table: Some(table), .. }) = self.creation(store)? {
            self.destination.adopt(table);
        }
        Ok(())
    }

    /// The sync under which to journal the part of a plan that is called `name`. A revert belongs to the
    /// sync that made the run, even if another sync lends it this connection.
    pub fn journaled_as(
        &self,
        store: &Store,
        reverts: Option<&RunId>,
        name: &str,
    ) -> Result<SyncNumber> {
        let Some(run) = reverts else { return Ok(self.number) };
        Ok(store.history.sync_of(run, name)?.unwrap_or(self.number))
    }

    /// Whether the table that a plan or a run wrote can be reached through this connection.
    pub fn reaches(&self, target: &Target) -> bool {
        *self.address() == target.address
            && target.own().is_none_or(|own| {
                own.table.id.is_planned() || self.destination.reaches(own.table.id)
            })
    }

    pub async fn schema(&self) -> Result<&Arc<Schema>> {
        let read = || async { self.destination.schema().await.map(Arc::new) };
        self.schema.get_or_init(read).await.as_ref().map_err(Error::clone)
    }

    /// The schema as it will be after these steps.
    pub async fn schema_after(&self, steps: &[Step]) -> Result<Arc<Schema>> {
        let schema = self.schema().await?;
        if steps.is_empty() {
            return Ok(Arc::clone(schema));
        }
        let preview = |field: &NewField| Ok(self.destination.schema_writer()?.preview(field));
        setup::schema_after(schema, self.sync.destination.table(), steps, preview).map(Arc::new)
    }

    /// The sync, resolved against its table as that will be after these steps.
    pub async fn spec(&self, steps: &[Step]) -> Result<SyncSpec> {
        self.sync.resolve(&*self.schema_after(steps).await?)
    }

    pub async fn facts(&self) -> Result<TableFacts> {
        let schema = Arc::clone(self.schema().await?);
        Ok(TableFacts {
            schema,
            limits: self.limits,
            dialect: self.sync.destination.capabilities().dialect,
        })
    }
}
