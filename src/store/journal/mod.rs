//! Writes down each run, and each of its changes with what that change replaced.

mod entries;
mod files;
mod prune;
mod runs;

use std::sync::Arc;

use super::database::Database;

pub use entries::UncertainWrites;
pub use prune::Pruned;
pub use runs::RecentRecords;

/// The write-ahead log of the tables: a batch is committed here before it is sent.
pub struct Journal {
    pub(super) database: Arc<Database>,
}
