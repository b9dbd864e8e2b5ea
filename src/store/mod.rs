//! Everything that is kept between runs, in one SQLite file, `journal.db`. Each kind of data has its own type.
//!
//! Every method blocks. `engine` keeps them off the threads of an async runtime.

mod cache;
mod catalog;
mod columns;
mod database;
mod health;
mod history;
mod journal;
mod lookups;
mod observations;
mod plans;
mod rows;
mod syncs;

use std::path::Path;
use std::sync::Arc;

use crate::error::Result;
use catalog::Catalog;
use database::Database;
use health::Health;
use lookups::Lookups;
use observations::Observations;
use plans::Plans;
use syncs::Syncs;

pub use cache::{Cache, MirrorUpdate, Version};
pub use history::History;
pub use journal::{Journal, Pruned, RecentRecords, UncertainWrites};
pub use lookups::LastLookup;
pub use rows::SyncRunId;
pub use syncs::{StoredSync, SyncNumber};

/// The open store. Its fields share one connection to the database.
pub struct Store {
    pub syncs: Syncs,
    pub plans: Plans,
    pub journal: Journal,
    pub history: History,
    pub observations: Observations,
    pub lookups: Lookups,
    pub catalog: Catalog,
    pub cache: Cache,
    pub health: Health,
}

impl Store {
    /// Opens the store in the state folder, and creates both if they are missing.
    pub fn open(state: &Path) -> Result<Self> {
        Database::open(state).map(Self::new)
    }

    /// A store in memory, for a dry run. It starts with what the state folder's store has learned.
    pub fn scratch(state: &Path) -> Result<Self> {
        Database::scratch(state).map(Self::new)
    }

    fn new(database: Database) -> Self {
        let database = Arc::new(database);
        let shared = || Arc::clone(&database);
        Self {
            syncs: Syncs { database: shared() },
            plans: Plans { database: shared() },
            journal: Journal { database: shared() },
            history: History { database: shared() },
            observations: Observations { database: shared() },
            lookups: Lookups { database: shared() },
            catalog: Catalog { database: shared() },
            cache: Cache { database: shared() },
            health: Health { database: shared() },
        }
    }
}
