//! What tells one sync from another in a journal that several configs share.

use super::Address;

/// Identifies a sync. It is made from the config alone, so that `status` needs no API call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyncId {
    /// The file's name without its folder, so that a project can be moved or checked out elsewhere.
    pub config_file: String,
    pub name: String,
    /// `None` if the sync's destination has a mistake in the config.
    pub destination: Option<TableAddress>,
}

/// A table as the config names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableAddress {
    pub address: Address,
    /// Its name or its id.
    pub table: String,
}
