//! Reads the journal back.

mod records;
mod runs;
mod trends;

use std::sync::Arc;

use super::database::Database;

/// What past runs have done. It never writes.
pub struct History {
    pub(super) database: Arc<Database>,
}
