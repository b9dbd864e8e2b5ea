//! The library's API, with one file for each use case. It makes no planning decision, reports progress as
//! events, and never prints.

mod apply;
mod archive;
mod check;
mod neighbours;
mod pass;
mod plan;
mod planning;
mod prepare;
mod revert;
mod saved;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::config::Config;
use crate::error::Result;
use crate::http::Limiters;
use crate::session::{Options, Workspace};
use crate::store::Store;

pub use apply::{Approval, Prepared, Report};
pub use archive::Stored;
pub use check::Finding;
pub(crate) use pass::outage;
pub use pass::{Pass, PassUnderWay, SyncPass};
pub use status::SyncStatus;

/// A config and its journal. It is cheap to clone, and clones share the journal and each base's rate limit.
///
/// On a multi-threaded runtime, its async methods do their work off the runtime's worker threads. The other
/// methods block while they use the journal.
#[derive(Clone)]
pub struct Engine {
    pub(crate) workspace: Workspace,
}

impl Engine {
    /// Reads the config and opens the journal. It sends no network request.
    pub fn open(options: Options) -> Result<Self> {
        Self::with_config(options.load_config()?.into(), options, Limiters::default())
    }

    /// With a config that is loaded already, and at the pace of the engines that share `limiters`.
    pub(crate) fn with_config(
        config: Arc<Config>,
        options: Options,
        limiters: Limiters,
    ) -> Result<Self> {
        Ok(Self { workspace: Workspace::open(config, options, limiters)? })
    }

    fn store(&self) -> &Store {
        &self.workspace.store
    }
}
