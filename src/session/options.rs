//! What an engine is opened with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::Config;
use crate::connectors::{self, Registry};
use crate::error::Result;
use crate::model::Events;

/// Where an [`Engine`](crate::Engine) finds its config and keeps its state.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The config file.
    pub config: PathBuf,
    /// The state folder, which holds the journal. By default it is `.rowplan` beside the config.
    pub state: Option<PathBuf>,
    /// The syncs to work on. If it is empty, that is all of them.
    pub syncs: Vec<String>,
    /// Receives progress events. By default, events are dropped.
    pub events: Events,
    /// Whether tables are read whole even if they have a mirror.
    pub refresh: bool,
    /// The kinds of source and destination that the config can name.
    pub(crate) connectors: Arc<Registry>,
}

impl Options {
    /// The defaults, for the config file at this path.
    pub fn new(config: impl Into<PathBuf>) -> Self {
        Self {
            config: config.into(),
            state: None,
            syncs: Vec::new(),
            events: Arc::new(|_| {}),
            refresh: false,
            connectors: Arc::new(connectors::built_in()),
        }
    }

    pub(crate) fn load_config(&self) -> Result<Config> {
        Config::load(&self.config, &self.connectors)
    }

    pub(crate) fn selects(&self, sync: &str) -> bool {
        self.syncs.is_empty() || self.syncs.iter().any(|name| name == sync)
    }

    /// The start of a command that finds the same config and journal from any folder.
    pub(crate) fn program(&self) -> String {
        let flag = |flag: &str, path: &Path| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            format!(" {flag} {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default())
        };
        let mut program = format!("rowplan{}", flag("-c", &self.config));
        program.extend(self.state.as_ref().map(|state| flag("--state", state)));
        program
    }
}
