//! The use cases, one to a file. Reports progress as events and never prints.

mod apply;
mod archive;
mod each;
mod lock;
mod plan;
mod reading;
mod revert;
mod saved;
mod session;
mod sources;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

pub use apply::{Approval, Prepared, Report};
pub use archive::Stored;

use crate::config::{Config, SyncConfig};
use crate::error::{Error, Result};
use crate::http::Limiter;
use crate::journal::Journal;
use crate::model::{Address, Events};
use crate::sandbox::{self, Sandbox, Seed};

/// Where an [`Engine`] finds its config and keeps its state.
#[non_exhaustive]
pub struct Options {
    pub config: PathBuf,
    /// The folder of the journal; by default `.rowplan` beside the config.
    pub state: Option<PathBuf>,
    /// The syncs to work on; none means all.
    pub syncs: Vec<String>,
    pub events: Events,
}

impl Options {
    pub fn new(config: impl Into<PathBuf>) -> Self {
        Self { config: config.into(), state: None, syncs: Vec::new(), events: Arc::new(|_| {}) }
    }
}

/// A config and its journal.
pub struct Engine {
    config: Config,
    selected: Vec<String>,
    state: PathBuf,
    journal: Journal,
    events: Events,
    limiters: Mutex<HashMap<Address, Arc<Limiter>>>,
    /// With the token that it takes, made up so that other users of the machine cannot call it.
    embedded: OnceCell<(Sandbox, String)>,
}

impl Engine {
    /// Reads the config and opens the journal. Makes no call.
    pub fn open(options: Options) -> Result<Self> {
        let config = Config::load(&options.config)?;
        config.check_names(&options.syncs)?;
        let state = options.state.unwrap_or_else(|| config.folder.join(".rowplan"));
        Ok(Self {
            journal: Journal::open(&state)?,
            config,
            selected: options.syncs,
            state,
            events: options.events,
            limiters: Mutex::default(),
            embedded: OnceCell::new(),
        })
    }

    /// Serves the config's `sandbox` base, with the records that this engine's runs have left in it.
    pub async fn sandbox(&self, options: sandbox::Options) -> Result<Sandbox> {
        let file = self.config.sandbox.as_ref().ok_or_else(|| {
            Error::new("the config has no sandbox").hint("name a base file with `sandbox: FILE`")
        })?;
        let state = Some(self.state.join("sandbox.db"));
        Sandbox::start(&Seed::load(file)?, sandbox::Options { state, ..options }).await
    }

    fn is_selected(&self, sync: &str) -> bool {
        self.selected.is_empty() || self.selected.iter().any(|name| name == sync)
    }

    /// In the order of the file.
    fn syncs(&self) -> impl Iterator<Item = &SyncConfig> {
        self.config.syncs.iter().filter(|sync| self.is_selected(&sync.name))
    }
}
