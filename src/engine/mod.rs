//! The use cases, one to a file, beside what they share: a `session` of connections, and the parts of
//! planning. Reports progress as events and never prints.

mod apply;
mod archive;
mod check;
mod connect;
mod connection;
mod each;
mod feed;
mod file_check;

mod lock;
pub(crate) mod outage;
mod pass;
mod plan;
mod prefetch;
mod reading;
mod revert;
mod rivals;
mod saved;
pub(crate) mod session;
mod setup;
pub(crate) mod sources;
mod status;
mod under_way;
mod verdict;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::OnceCell;

use crate::config::{Config, SyncConfig};
use crate::connectors::{self, Registry};
use crate::error::{Error, Result};
use crate::http::Limiters;
use crate::model::{Events, Problem, SyncPlan};
use crate::sandbox::{self, Sandbox, Seed};
use crate::store::{Store, SyncNumber};

pub use apply::{Approval, Prepared, Report};
pub use archive::Stored;
pub use check::Finding;
pub use pass::{Pass, SyncPass};
pub use status::SyncStatus;
pub use under_way::PassUnderWay;

/// Where an [`Engine`] finds its config and keeps its state.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The config file.
    pub config: PathBuf,
    /// The folder of the journal; by default `.rowplan` beside the config.
    pub state: Option<PathBuf>,
    /// The syncs to work on; none means all.
    pub syncs: Vec<String>,
    /// Told of progress; by default, nobody is.
    pub events: Events,
    /// Whether tables are read whole even where they have a mirror.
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
}

/// A config and its journal.
pub struct Engine {
    config: Arc<Config>,
    /// The start of a command that finds the same config and journal.
    program: String,
    selected: Vec<String>,
    state: PathBuf,
    store: Arc<Store>,
    /// The journal's number for each sync of the config, by name.
    numbers: HashMap<String, SyncNumber>,
    pub(crate) events: Events,
    refresh: bool,
    limiters: Limiters,
    dry_run: Option<Arc<DryRun>>,
    /// With the token that it takes, made up so that other users of the machine cannot call it.
    embedded: Arc<OnceCell<(Sandbox, String)>>,
}

/// What the engines of one `check` or `init` share.
#[derive(Default)]
pub(crate) struct DryRun {
    limiters: Limiters,
    /// Whether `for_each` has sent its one request.
    has_asked: AtomicBool,
}

impl Engine {
    /// Reads the config and opens the journal. Makes no call.
    pub fn open(options: Options) -> Result<Self> {
        Self::with(Config::load(&options.config, &options.connectors)?, &options, None)
    }

    /// With a config that is loaded already, and with the pace of earlier engines.
    pub(crate) fn reopen(
        config: Arc<Config>,
        options: &Options,
        limiters: Limiters,
    ) -> Result<Self> {
        Ok(Self { limiters, ..Self::with(config, options, None)? })
    }

    /// With a `trial`, it leaves nothing in the state folder.
    pub(crate) fn with(
        config: impl Into<Arc<Config>>,
        options: &Options,
        dry_run: Option<Arc<DryRun>>,
    ) -> Result<Self> {
        let config = config.into();
        config.check_names(&options.syncs)?;
        let state = options.state.clone().unwrap_or_else(|| config.folder.join(".rowplan"));
        let store = if dry_run.is_some() { Store::scratch(&state) } else { Store::open(&state) }?;
        Ok(Self {
            numbers: register(&store, &config)?,
            store: store.into(),
            config,
            program: program_of(options),
            selected: options.syncs.clone(),
            state,
            events: Arc::clone(&options.events),
            refresh: options.refresh,
            limiters: dry_run.as_ref().map(|it| it.limiters.clone()).unwrap_or_default(),
            dry_run,
            embedded: Arc::default(),
        })
    }

    /// Serves the config's `sandbox` base, with the records that this engine's runs have left in it.
    pub(crate) async fn sandbox(&self, options: sandbox::Options) -> Result<Sandbox> {
        let file = self.config.sandbox.as_ref().ok_or_else(|| {
            Error::new("the config has no sandbox").hint("name a base file with `sandbox: FILE`")
        })?;
        let state = Some(self.state.join("sandbox.db"))
            .filter(|file| self.dry_run.is_none() || file.exists());
        let seed = Seed::load(file).map_err(|error| self.config.secrets.redact_error(error))?;
        Sandbox::start(&seed, sandbox::Options { state, ..options }).await
    }

    /// The same engine, which reports its progress to `events`.
    fn with_events(&self, events: Events) -> Self {
        Self {
            config: Arc::clone(&self.config),
            program: self.program.clone(),
            selected: self.selected.clone(),
            state: self.state.clone(),
            store: Arc::clone(&self.store),
            numbers: self.numbers.clone(),
            events,
            refresh: self.refresh,
            limiters: self.limiters.clone(),
            dry_run: self.dry_run.clone(),
            embedded: Arc::clone(&self.embedded),
        }
    }

    /// A message may quote any setting, and a credential may have been put into any.
    fn redact(&self, plan: &mut SyncPlan) {
        let redact = |problem: Problem| Problem {
            detail: self.config.secrets.redact_error(problem.detail),
            ..problem
        };
        plan.problems = std::mem::take(&mut plan.problems).into_iter().map(redact).collect();
    }

    /// A journal that cannot be read says no, and fails the sync where it is next used.
    fn is_paused(&self, sync: &SyncConfig) -> bool {
        matches!(self.store.health.pause_of(self.number(sync)), Ok(Some(_)))
    }

    /// `sync` is one of this engine's config.
    fn number(&self, sync: &SyncConfig) -> SyncNumber {
        self.numbers[&sync.name]
    }

    fn is_selected(&self, sync: &str) -> bool {
        self.selected.is_empty() || self.selected.iter().any(|name| name == sync)
    }

    /// In the order of the file.
    pub(crate) fn syncs(&self) -> impl Iterator<Item = &SyncConfig> {
        self.config.syncs.iter().map(Arc::as_ref).filter(|sync| self.is_selected(&sync.name))
    }
}

/// The start of a command that finds the same config and journal from any folder.
pub(crate) fn program_of(options: &Options) -> String {
    let flag = |flag: &str, path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        format!(" {flag} {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default())
    };
    let mut program = format!("rowplan{}", flag("-c", &options.config));
    program.extend(options.state.as_ref().map(|state| flag("--state", state)));
    program
}

fn register(store: &Store, config: &Config) -> Result<HashMap<String, SyncNumber>> {
    let ids: Vec<_> = config.syncs.iter().map(|sync| sync.id.clone()).collect();
    let numbers = store.syncs.register(&config.path, &ids)?;
    Ok(ids.into_iter().map(|id| id.name).zip(numbers).collect())
}
