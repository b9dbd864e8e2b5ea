//! Runs each sync on its schedule, until it is stopped.

mod clock;
mod commands;
mod watcher;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::blocking::run_off_workers;
use crate::config::{Config, ParsedSync};
use crate::engine::{Engine, Pass, outage};
use crate::error::{Error, Result};
use crate::http::Limiters;
use crate::model::Address;
use crate::notify;
use crate::session::Options;
use commands::Command;
use watcher::ConfigWatcher;

pub use clock::{Clock, SystemClock};
pub use commands::DaemonHandle;

/// How often the config and the clock are checked. A machine may sleep, or have its time set.
const POLL: Duration = Duration::from_millis(500);

/// What a [`Daemon`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum DaemonEvent {
    /// These syncs are scheduled, at the start or by a changed config.
    Loaded(Vec<String>),
    /// The changed config is broken, so the old one stays in use.
    KeptConfig(Error),
    Passed(Pass),
    /// A pass of these syncs could not even be recorded.
    Failed(Vec<String>, Error),
}

/// Runs the syncs of one base that are due together as one pass, and different bases side by side.
///
/// Each pass opens the journal afresh, so that it finds a state folder that was restored meanwhile.
pub struct Daemon {
    config: Arc<Config>,
    options: Options,
    limiters: Limiters,
    watcher: ConfigWatcher,
    /// When each sync's last pass began or, if it has had none, when its cron line was first seen.
    began: HashMap<String, Timestamp>,
    /// The syncs that a command has asked to run, and that have not started yet.
    requested: HashSet<String>,
    handle: DaemonHandle,
    commands: mpsc::UnboundedReceiver<Command>,
}

/// A resource that only one pass may use at a time.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Claim {
    Base(Address),
    /// A changed config can move a sync to another base, so its name is claimed too.
    Sync(String),
}

impl Daemon {
    /// Fails if a selected sync's settings are wrong, or if none has a schedule.
    pub fn open(options: Options) -> Result<Self> {
        let watcher = ConfigWatcher::new(&options.config);
        let (config, limiters) = (load(&options)?, Limiters::default());
        let engine = Engine::with_config(Arc::clone(&config), options.clone(), limiters.clone())?;
        engine.note_scheduled()?;
        let began = engine
            .status()?
            .into_iter()
            .filter_map(|sync| Some((sync.name, sync.standing.last_pass?)))
            .collect();
        let (sender, commands) = mpsc::unbounded_channel();
        Ok(Self {
            config,
            options,
            limiters,
            watcher,
            began,
            requested: HashSet::new(),
            handle: DaemonHandle(sender),
            commands,
        })
    }

    pub fn handle(&self) -> DaemonHandle {
        self.handle.clone()
    }

    /// Once `stop` is ready no pass starts, and those under way record what they have in flight.
    pub async fn run(
        mut self,
        clock: impl Clock,
        stop: impl Future<Output = ()>,
        mut report: impl FnMut(DaemonEvent),
    ) {
        let (token, mut stop) = (CancellationToken::new(), std::pin::pin!(stop));
        let (mut running, mut claimed) = (FuturesUnordered::new(), HashSet::new());
        let mut polled_at = clock.now();
        report(self.loaded());
        while !token.is_cancelled() || !running.is_empty() {
            let now = clock.now();
            if now.duration_since(polled_at).unsigned_abs() >= POLL {
                polled_at = now;
                if self.watcher.poll() {
                    report(self.reload().await);
                }
            }
            let (due, next) = if token.is_cancelled() {
                Default::default()
            } else {
                self.take_due(now, &claimed)
            };
            for (base, names) in due {
                let claims: Vec<Claim> =
                    names.iter().cloned().map(Claim::Sync).chain([base]).collect();
                claimed.extend(claims.iter().cloned());
                let pass = tokio::spawn(self.pass(names.clone(), token.clone()));
                running.push(async move { (claims, names, pass.await) });
            }
            let until_next = next.and_then(|next| next.duration_since(now).try_into().ok());
            tokio::select! {
                biased;
                () = &mut stop, if !token.is_cancelled() => token.cancel(),
                Some((claims, names, pass)) = running.next() => {
                    claimed.retain(|claim| !claims.contains(claim));
                    report(match pass {
                        Ok(Ok(pass)) => DaemonEvent::Passed(pass),
                        Ok(Err(error)) => DaemonEvent::Failed(names, error),
                        Err(cause) => DaemonEvent::Failed(names, Error::new(format!("the pass was cut short: {cause}"))),
                    });
                }
                Some(command) = self.commands.recv(), if !token.is_cancelled() => self.execute(command),
                () = clock.sleep(POLL.min(until_next.unwrap_or(POLL))) => {}
            }
        }
    }

    fn execute(&mut self, Command::RunNow { sync, accepted }: Command) {
        let known = || selected(&self.config, &self.options).map(|(name, _)| name);
        let result = if known().any(|name| name == sync) {
            self.requested.insert(sync);
            Ok(())
        } else {
            Err(Error::new(format!("the scheduler has no sync `{sync}`")).suggest(&sync, known()))
        };
        // The caller may have stopped waiting.
        _ = accepted.send(result);
    }

    /// Opening the journal blocks, so it is done off the runtime's workers.
    fn open_engine(&self, syncs: Vec<String>) -> impl Future<Output = Result<Engine>> + use<> {
        let (config, limiters) = (Arc::clone(&self.config), self.limiters.clone());
        let options = Options { syncs, ..self.options.clone() };
        run_off_workers(Box::pin(async move { Engine::with_config(config, options, limiters) }))
    }

    fn pass(
        &self,
        syncs: Vec<String>,
        stop: CancellationToken,
    ) -> BoxFuture<'static, Result<Pass>> {
        let (engine, config) = (self.open_engine(syncs.clone()), Arc::clone(&self.config));
        let options = Options { syncs, ..self.options.clone() };
        Box::pin(async move {
            match engine.await {
                Ok(engine) => engine.run(stop.cancelled()).await,
                Err(error) => {
                    outage::report(&config, &options, &error).await;
                    Err(error)
                }
            }
        })
    }

    /// The syncs to start now, by base, and the time at which the next one is due.
    fn take_due(
        &mut self,
        now: Timestamp,
        claimed: &HashSet<Claim>,
    ) -> (IndexMap<Claim, Vec<String>>, Option<Timestamp>) {
        let (mut due, mut later): (IndexMap<_, Vec<_>>, Vec<_>) = Default::default();
        for (name, sync) in selected(&self.config, &self.options) {
            let base = Claim::Base(sync.destination.table_address().address);
            let is_free =
                !claimed.contains(&base) && !claimed.contains(&Claim::Sync(name.to_owned()));
            let time = if self.requested.contains(name) {
                Some(now)
            } else {
                sync.settings.due(self.began.get(name).copied(), now)
            };
            match time {
                Some(time) if time > now => {
                    later.push(time);
                    // A clock that was set back must not put off the next pass.
                    let began = self.began.entry(name.to_owned()).or_insert(now);
                    *began = now.min(*began);
                }
                Some(_) if is_free => {
                    due.entry(base).or_default().push(name.to_owned());
                    self.began.insert(name.to_owned(), now);
                    self.requested.remove(name);
                }
                _ => {}
            }
        }
        (due, later.into_iter().min())
    }

    async fn reload(&mut self) -> DaemonEvent {
        self.config = match load(&self.options) {
            Ok(config) => config,
            Err(error) => return DaemonEvent::KeptConfig(error),
        };
        let engine = self.open_engine(self.options.syncs.clone());
        // If the journal is at fault, the next pass reports that.
        _ = run_off_workers(Box::pin(async move { engine.await?.note_scheduled() })).await;
        self.loaded()
    }

    fn loaded(&self) -> DaemonEvent {
        let scheduled = selected(&self.config, &self.options)
            .filter(|(_, sync)| sync.settings.schedule.is_some());
        DaemonEvent::Loaded(scheduled.map(|(name, _)| name.to_owned()).collect())
    }
}

/// Fails unless the config can be scheduled.
fn load(options: &Options) -> Result<Arc<Config>> {
    let config = options.load_config()?;
    config.check_names(&options.syncs)?;
    notify::validated_settings(&config)?;
    for sync in config.syncs.iter().filter(|sync| options.selects(&sync.name)) {
        sync.parsed.as_ref().map_err(|error| error.clone().within(&sync.name))?;
    }
    if selected(&config, options).all(|(_, sync)| sync.settings.schedule.is_none()) {
        return Err(
            Error::new("no sync has a `schedule`").hint("give one `schedule: 15m`, or a cron line")
        );
    }
    Ok(config.into())
}

/// The selected syncs, by name. [`load`] has checked that none has a mistake.
fn selected<'a>(
    config: &'a Config,
    options: &'a Options,
) -> impl Iterator<Item = (&'a str, &'a ParsedSync)> {
    let syncs = config.syncs.iter().filter(|sync| options.selects(&sync.name));
    syncs.filter_map(|sync| Some((sync.name.as_str(), &**sync.parsed.as_ref().ok()?)))
}
