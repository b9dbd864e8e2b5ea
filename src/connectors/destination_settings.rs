//! What a destination's settings provide before any call is made.

use std::sync::Arc;

use url::Url;

use super::Destination;
use crate::error::Result;
use crate::http::Limiters;
use crate::model::{
    Address, Capabilities, Events, FieldId, Problem, RecordId, Step, Table, TableAddress,
    TableCreation, TableId,
};
use crate::secrets::Credential;
use crate::settings::{ConfigPath, SyncSettings};

pub trait DestinationSettings: Send + Sync {
    fn credentials() -> &'static [Credential]
    where
        Self: Sized,
    {
        &[]
    }

    /// Where a person can open the record. `None` if the address belongs to another connector, or if this system has no page for a record.
    fn record_url(_address: &Address, _table: TableId, _record: &RecordId) -> Option<String>
    where
        Self: Sized,
    {
        None
    }

    /// The server, the base and the table, as the config names them. Syncs with one address share a lock.
    fn table_address(&self) -> TableAddress;

    /// The name or id to look for in the schema. `None` if the destination has only one table.
    fn table(&self) -> Option<&str> {
        None
    }

    /// Only the records in this view may be deleted.
    fn view(&self) -> Option<&str> {
        None
    }

    /// The name to give the table if it is missing. `None` if nothing may be created.
    fn new_table(&self) -> Option<&str> {
        None
    }

    /// Whether the settings ask for this change to the table itself.
    fn allows(&self, step: &Step) -> bool {
        match step {
            Step::Table { name, .. } => self.new_table() == Some(name),
            _ => self.new_table().is_some(),
        }
    }

    /// Hooks for tracking a table that the sync may create. Only a system that cannot look up a table by name needs them.
    fn lifecycle(&self) -> Option<&dyn Lifecycle> {
        None
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// A hash of what decides which schema is visible, such as the token. Syncs with the same address and the same hash share one read of the schema.
    fn schema_key(&self) -> Option<blake3::Hash> {
        None
    }

    /// Checks these settings. `config_path` points to them in the config.
    fn check(&self, _config_path: &ConfigPath) -> Result<()> {
        Ok(())
    }

    /// Checks the sync's other settings, before the schema is known. `config_path` points to the sync in the config.
    fn check_sync(&self, sync: &SyncSettings, config_path: &ConfigPath) -> Result<()> {
        let has_identifier = false;
        sync.check_mode(has_identifier, config_path)
    }

    /// As [`Self::check_sync`], once the table is known.
    fn check_table(
        &self,
        _sync: &SyncSettings,
        _table: &Table,
        _config_path: &ConfigPath,
    ) -> Result<()> {
        Ok(())
    }

    /// Builds the [`Destination`], without any network request.
    fn connect(&self, context: ConnectContext<'_>) -> Result<Arc<dyn Destination>>;
}

pub struct ConnectContext<'a> {
    /// What [`Destination::address`] has to return.
    pub address: Address,
    /// For a system that limits the rate of calls.
    pub limiters: &'a Limiters,
    pub events: &'a Events,
    /// Set if the config's sandbox stands in for the real server.
    pub sandbox: Option<SandboxAccess<'a>>,
}

pub struct SandboxAccess<'a> {
    pub url: Url,
    /// It takes the place of every credential.
    pub token: &'a str,
    pub base: String,
}

/// Tracks the creation of a table that the system cannot look up by name, so that it is never created twice. The store keeps a [`TableCreation`] for it.
pub trait Lifecycle: Sync {
    /// The name under which the store saves the table's [`TableCreation`].
    fn name(&self) -> &str;

    /// Why a plan that creates the table has to wait for a person. `earlier` is an attempt that got no clear response.
    fn reasons_to_hold(&self, earlier: Option<&TableCreation>, is_unattended: bool)
    -> Vec<Problem>;

    /// Checks the `steps` that are still due for a table that an earlier run created, and returns any notes.
    /// `listed` are the fields that the sync's settings name, and `config_path` points to the sync in the config.
    fn resume(
        &self,
        table: &Table,
        steps: &[Step],
        listed: &[FieldId],
        config_path: &ConfigPath,
    ) -> Result<Vec<Problem>>;

    /// What to tell the user once the table has this id.
    fn created_note(&self, table: TableId) -> String;

    /// What to do after a call to create it got no clear response.
    fn uncertain_hint(&self) -> String;
}
