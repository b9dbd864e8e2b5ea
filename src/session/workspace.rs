//! A config with its store.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::OnceCell;

use super::Options;
use crate::config::{Config, EMBEDDED_SERVER, SyncConfig};
use crate::connectors::{ConnectContext, Destination, DestinationSettings, SandboxAccess};
use crate::error::{Error, Result};
use crate::http::Limiters;
use crate::model::{Event, Problem, SyncId, SyncPlan};
use crate::sandbox::{self, Sandbox, Seed};
use crate::store::{Store, StoredSync, SyncNumber};

/// Clones share the store, the limiters and the sandbox.
#[derive(Clone)]
pub struct Workspace {
    pub config: Arc<Config>,
    pub options: Options,
    /// The state folder.
    pub state: PathBuf,
    pub store: Arc<Store>,
    /// Set for `check` and `init`, which leave nothing in the state folder.
    pub dry_run: Option<Arc<DryRun>>,
    /// The store's number for each sync of the config, by name.
    numbers: Arc<HashMap<String, SyncNumber>>,
    limiters: Limiters,
    /// The config's sandbox, with a random token so that other users of the machine cannot call it.
    embedded: Arc<OnceCell<(Sandbox, String)>>,
}

/// What the workspaces of one `check` or `init` share.
#[derive(Default)]
pub struct DryRun {
    limiters: Limiters,
    /// Whether `for_each` has sent the one request that a dry run allows.
    pub has_sent_lookup: AtomicBool,
}

impl Workspace {
    /// Workspaces that share `limiters` share their rate limits. This sends no network request.
    pub fn open(config: Arc<Config>, options: Options, limiters: Limiters) -> Result<Self> {
        Self::new(config, options, limiters, None)
    }

    pub fn for_dry_run(config: Config, options: Options, dry_run: Arc<DryRun>) -> Result<Self> {
        Self::new(config.into(), options, dry_run.limiters.clone(), Some(dry_run))
    }

    fn new(
        config: Arc<Config>,
        options: Options,
        limiters: Limiters,
        dry_run: Option<Arc<DryRun>>,
    ) -> Result<Self> {
        config.check_names(&options.syncs)?;
        let state = options.state.clone().unwrap_or_else(|| config.folder.join(".rowplan"));
        let store = if dry_run.is_some() { Store::scratch(&state)? } else { Store::open(&state)? };
        let ids: Vec<SyncId> = config.syncs.iter().map(|sync| sync.id.clone()).collect();
        let numbers = store.syncs.register(&config.path, &ids)?;
        let numbers = Arc::new(ids.into_iter().map(|id| id.name).zip(numbers).collect());
        Ok(Self {
            config,
            options,
            state,
            store: store.into(),
            dry_run,
            numbers,
            limiters,
            embedded: Arc::default(),
        })
    }

    pub fn report(&self, event: Event) {
        (self.options.events)(event);
    }

    /// The selected syncs, in the order of the file.
    pub fn syncs(&self) -> impl Iterator<Item = &Arc<SyncConfig>> {
        self.config.syncs.iter().filter(|sync| self.options.selects(&sync.name))
    }

    /// `sync` has to be one of this config's.
    pub fn number(&self, sync: &SyncConfig) -> SyncNumber {
        self.numbers[&sync.name]
    }

    /// `None` if the config has no sync of this name.
    pub fn number_of(&self, name: &str) -> Option<SyncNumber> {
        self.numbers.get(name).copied()
    }

    /// The selected syncs that this config has or once had, under any destination.
    pub fn stored_syncs(&self) -> Result<Vec<StoredSync>> {
        let mut syncs = self.store.syncs.all()?;
        syncs.retain(|sync| {
            let is_current = self.syncs().any(|current| self.number(current) == sync.number);
            is_current
                || (self.options.selects(&sync.name)
                    && !sync.is_of_another_config(&self.config.path))
        });
        Ok(syncs)
    }

    /// False if the store cannot be read. That error then fails the sync where the store is next used.
    pub fn is_paused(&self, sync: &SyncConfig) -> bool {
        matches!(self.store.health.pause_of(self.number(sync)), Ok(Some(_)))
    }

    /// A message may quote any setting, and a credential may have been put into any of them.
    pub fn redact(&self, plan: &mut SyncPlan) {
        let redact = |problem: Problem| Problem {
            detail: self.config.secrets.redact_error(problem.detail),
            ..problem
        };
        plan.problems = std::mem::take(&mut plan.problems).into_iter().map(redact).collect();
    }

    /// Builds the sync's destination, without any network request. If the config has a sandbox, the destination uses it.
    pub async fn connect(
        &self,
        settings: &dyn DestinationSettings,
    ) -> Result<Arc<dyn Destination>> {
        let (mut address, mut access) = (settings.table_address().address, None);
        if self.config.sandbox.is_some() {
            let (sandbox, token) = self.embedded.get_or_try_init(|| self.start_embedded()).await?;
            let url = sandbox
                .url()
                .parse()
                .map_err(|cause| Error::new(format!("cannot reach the sandbox: {cause}")))?;
            access = Some(SandboxAccess { url, token, base: sandbox.base_id() });
            EMBEDDED_SERVER.clone_into(&mut address.server);
        }
        settings.connect(ConnectContext {
            address,
            limiters: &self.limiters,
            events: &self.options.events,
            sandbox: access,
        })
    }

    async fn start_embedded(&self) -> Result<(Sandbox, String)> {
        let token = format!("{:032x}", fastrand::u128(..));
        let options =
            sandbox::Options { token: Some(token.clone()), ..sandbox::Options::default() };
        Ok((self.start_sandbox(options).await?, token))
    }

    /// Serves the config's `sandbox` base, with the records that earlier runs have left in it.
    pub async fn start_sandbox(&self, options: sandbox::Options) -> Result<Sandbox> {
        let no_sandbox = || {
            Error::new("the config has no sandbox").hint("name a base file with `sandbox: FILE`")
        };
        let file = self.config.sandbox.as_ref().ok_or_else(no_sandbox)?;
        let seed = Seed::load(file).map_err(|error| self.config.secrets.redact_error(error))?;
        let records = self.state.join("sandbox.db");
        let state = (self.dry_run.is_none() || records.exists()).then_some(records);
        Sandbox::start(&seed, sandbox::Options { state, ..options }).await
    }
}
